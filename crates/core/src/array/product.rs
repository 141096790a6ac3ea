//! The matrix product and the outer product.

use isoshard_kernels::Dims;
use isoshard_kernels::expression::Op;

use super::Array;
use super::size_mismatch;
use crate::error::{or_panic, refuse};
use crate::primitive::operation::{Fold, Form};
use crate::{DType, Error};

impl Array {
    /// The matrix product, as NumPy's `matmul`: leading dimensions are batches and broadcast, and a
    /// vector counts as one row on the left or one column on the right.
    ///
    /// # Panics
    /// If the inner sizes differ, or the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn matmul(&self, rhs: &Array) -> Array {
        or_panic(self.product(rhs))
    }

    /// Like [`matmul`](Array::matmul), for operands whose shapes come from outside the program.
    ///
    /// # Errors
    /// Where that panics, and if the product is too large or needs a forbidden gather.
    pub fn try_matmul(&self, rhs: &Array) -> Result<Array, Error> {
        self.product(rhs)?.known_good()
    }

    /// [`matmul`](Array::matmul) of both operands cast to `dtype`. With `float32`, that is a product
    /// of 16-bit floats before it is rounded.
    ///
    /// # Panics
    /// As [`Array::matmul`].
    #[track_caller]
    pub fn matmul_as(&self, rhs: &Array, dtype: DType) -> Array {
        or_panic(Array::try_composed([self, rhs], |[a, b]| a.cast(dtype).product(&b.cast(dtype))))
    }

    /// The product of each element with each of `rhs`, with the dimensions of both, as NumPy's
    /// `multiply.outer`.
    ///
    /// # Panics
    /// If the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn outer(&self, rhs: &Array) -> Array {
        let all: Dims = (0..self.rank() + rhs.rank()).collect();
        let (left, right) = all.split_at(self.rank());
        let operands = [(self, left), (rhs, right)];
        or_panic(Array::combine("outer", Form::Apply(Op::Mul), &operands, all.len()))
    }

    fn product(&self, rhs: &Array) -> Result<Array, Error> {
        if let Some(scalar) = [self, rhs].into_iter().find(|operand| operand.rank() == 0) {
            refuse!(Shape, "matmul: {scalar} is a scalar, not a matrix or a vector");
        }
        let inner = ((self, self.rank() - 1), (rhs, rhs.rank().saturating_sub(2)));
        if self.shape()[inner.0.1] != rhs.shape()[inner.1.1] {
            return Err(size_mismatch(inner.0, inner.1).about("matmul"));
        }
        let batches = self.rank().max(rhs.rank()).saturating_sub(2);
        let row = (self.rank() > 1).then_some(batches);
        let column = (rhs.rank() > 1).then_some(batches + row.iter().len());
        let rank = batches + row.iter().len() + column.iter().len();
        let batches_of = |operand: &Array| batches - operand.rank().saturating_sub(2)..batches;
        let left: Dims = batches_of(self).chain(row).chain([rank]).collect();
        let right: Dims = batches_of(rhs).chain([rank]).chain(column).collect();
        Array::combine("matmul", Form::Fold(Fold::Dot), &[(self, &left), (rhs, &right)], rank)
    }
}

//! The matrix product.

use isoshard_kernels::Dims;

use super::Array;
use super::size_mismatch;
use crate::Error;
use crate::error::{or_panic, refuse};
use crate::primitive::operation::{Fold, Form};

impl Array {
    /// The matrix product, as NumPy's `matmul`: leading dimensions are batches and broadcast, and a
    /// vector counts as one row on the left or one column on the right.
    ///
    /// # Panics
    /// If the shapes do not fit, the meshes differ, or the elements are not floats.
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

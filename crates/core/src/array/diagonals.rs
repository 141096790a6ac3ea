//! Diagonals, triangles and bands, along any two dimensions.

use std::ops::{Bound, RangeBounds};

use isoshard_kernels::Dims;
use isoshard_kernels::expression::Op;

use super::operand::literal;
use super::{Array, Dimension, Domain};
use crate::error::{or_panic, refuse};
use crate::primitive::operation::Form;
use crate::{Element, Error};

impl Array {
    /// Keeps the elements whose index along `columns` is at most that along `rows`, and puts `fill`
    /// in place of the others. Nothing moves, and no mask is stored.
    ///
    /// ```
    /// # use isoshard_core::Array;
    /// let x = Array::from_slice(&[2, 2], &[1, 2, 3, 4], None)?;
    /// assert_eq!(x.tril(0, 1, 0).to_vec::<i32>()?, [1, 0, 3, 4]);
    /// assert_eq!(x.band(0, 1, 1.., -1).to_vec::<i32>()?, [-1, 2, -1, -1]);
    /// assert_eq!(x.diagonal(0, 1).diag().to_vec::<i32>()?, [1, 0, 0, 4]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the two are not different dimensions of this array, or its elements cannot hold `fill`.
    #[track_caller]
    pub fn tril(&self, rows: impl Dimension, columns: impl Dimension, fill: impl Element) -> Array {
        or_panic(self.banded("tril", (rows, columns), ..=0, fill))
    }

    /// As [`tril`](Array::tril), but keeps those whose column is at least their row.
    ///
    /// # Panics
    /// As [`Array::tril`].
    #[track_caller]
    pub fn triu(&self, rows: impl Dimension, columns: impl Dimension, fill: impl Element) -> Array {
        or_panic(self.banded("triu", (rows, columns), 0.., fill))
    }

    /// As [`tril`](Array::tril), but keeps those whose column minus their row is in `offsets`.
    ///
    /// # Panics
    /// As [`Array::tril`].
    #[track_caller]
    pub fn band(
        &self,
        rows: impl Dimension,
        columns: impl Dimension,
        offsets: impl RangeBounds<i64>,
        fill: impl Element,
    ) -> Array {
        or_panic(self.banded("band", (rows, columns), offsets, fill))
    }

    /// The elements whose indices along `rows` and `columns` are equal. As in NumPy, a last dimension
    /// takes the place of those two.
    ///
    /// # Panics
    /// If the two are not different dimensions of this array.
    #[track_caller]
    pub fn diagonal(&self, rows: impl Dimension, columns: impl Dimension) -> Array {
        or_panic(self.diagonal_of("diagonal", (rows, columns)))
    }

    /// The [`sum`](Array::sum) along the [`diagonal`](Array::diagonal).
    ///
    /// # Panics
    /// If the elements are `bool`, and as [`Array::diagonal`].
    #[track_caller]
    pub fn trace(&self, rows: impl Dimension, columns: impl Dimension) -> Array {
        or_panic(Domain::Numbers.common_type("trace", [self]));
        or_panic(self.diagonal_of("trace", (rows, columns))).sum(-1)
    }

    /// Square matrices with the last dimension on their diagonals, and zeros elsewhere. Their rows
    /// are split as that dimension is.
    ///
    /// # Panics
    /// If the array is a scalar.
    #[track_caller]
    pub fn diag(&self) -> Array {
        let len = self.shape()[or_panic(self.resolve_one("diag", -1))];
        let shape = [self.shape(), &[len]].concat();
        Array::composed([self], |[x]| {
            x.expand_dims(-1).broadcast_to(&shape).band(-2, -1, 0..=0, false)
        })
    }

    fn banded(
        &self,
        name: &str,
        dims: (impl Dimension, impl Dimension),
        offsets: impl RangeBounds<i64>,
        fill: impl Element,
    ) -> Result<Array, Error> {
        let ([rows, columns], fill) =
            (self.matrix_dims(name, dims)?, literal(name, fill.weak(), self.dtype())?);
        Ok(Array::composed([self], |[x]| {
            let offset = x.indices_along(columns) - x.indices_along(rows);
            let above = match offsets.start_bound() {
                Bound::Included(&least) => Some(offset.greater_equal(least)),
                Bound::Excluded(&below) => Some(offset.greater(below)),
                Bound::Unbounded => None,
            };
            let below = match offsets.end_bound() {
                Bound::Included(&most) => Some(offset.less_equal(most)),
                Bound::Excluded(&above) => Some(offset.less(above)),
                Bound::Unbounded => None,
            };
            above.into_iter().chain(below).reduce(|a, b| a & b).map_or(x.clone(), |is_kept| {
                Array::elementwise(Op::Select, &[&is_kept, x, &x.literal(fill, x.dtype())])
            })
        }))
    }

    fn diagonal_of(
        &self,
        name: &str,
        dims: (impl Dimension, impl Dimension),
    ) -> Result<Array, Error> {
        let dims = self.matrix_dims(name, dims)?;
        let len = self.shape()[dims[0]].min(self.shape()[dims[1]]);
        let longer = dims.into_iter().find(|&dim| self.shape()[dim] > len);
        let square = longer.map_or(self.clone(), |dim| self.slice(dim, ..len));
        let index = |dim| match dims.contains(&dim) {
            true => self.rank() - 2,
            false => dim - dims.iter().filter(|&&other| other < dim).count(),
        };
        let indices: Dims = (0..self.rank()).map(index).collect();
        Array::indexed(name, Form::Copy, &[(&square, &indices)], self.rank() - 1, self.dtype())
    }

    fn matrix_dims(
        &self,
        name: &str,
        (rows, columns): (impl Dimension, impl Dimension),
    ) -> Result<[usize; 2], Error> {
        let dims = [self.resolve_one(name, rows)?, self.resolve_one(name, columns)?];
        if dims[0] == dims[1] {
            refuse!(Shape, "{name}: dimension {} of {self} is both rows and columns", dims[0]);
        }
        Ok(dims)
    }
}

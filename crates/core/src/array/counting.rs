//! Constructors whose elements follow from their indices. Each device computes only its shard.

use std::ops::Range;

use isoshard_kernels::expression::Op;
use isoshard_layout::NamedSharding;

use super::{Array, Dimension};
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::primitive::operation::Form;
use crate::{DType, Error, Float};

impl Array {
    /// The whole numbers in `range`, cast to `dtype`.
    ///
    /// ```
    /// # use isoshard_core::{Array, DType};
    /// assert_eq!(Array::arange(-1..2, DType::I8, None)?.to_vec::<i8>()?, [-1, 0, 1]);
    /// assert_eq!(Array::linspace(3, 1.0, 2.0, None)?.to_vec::<f64>()?, [1.0, 1.5, 2.0]);
    /// assert_eq!(Array::eye(&[2, 2], DType::U8, None)?.to_vec::<u8>()?, [1, 0, 0, 1]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the range is reversed, and as [`Array::full`].
    pub fn arange<'a>(
        range: Range<i64>,
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        if range.start > range.end {
            refuse!(Argument, "arange: the range {range:?} is reversed");
        }
        let len = usize::try_from(range.end.abs_diff(range.start)).unwrap_or(usize::MAX);
        counted(ArrayType::new(dtype, &[len], sharding.into())?, |index| index(0) + range.start)
    }

    /// An array of the given shape that holds each element's index along `dim`, cast to `dtype`.
    ///
    /// # Errors
    /// If there is no such dimension, and as [`Array::full`].
    pub fn iota<'a>(
        shape: &[usize],
        dim: impl Dimension,
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let of = ArrayType::new(dtype, shape, sharding.into())?;
        let Some(dim) = super::dimensions::from_front(dim, shape.len()) else {
            refuse!(Shape, "iota: {of} has no dimension {dim}");
        };
        counted(of, |index| index(dim))
    }

    /// `count` evenly spaced numbers from `first` to `last`, both included. As in NumPy, each is
    /// `index * step + first` in `f64`, rounded to `T`.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn linspace<'a, T: Float>(
        count: usize,
        first: T,
        last: T,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let (first, last, steps): (f64, f64, _) = (first.into(), last.into(), count.max(2) - 1);
        counted(ArrayType::new(T::DTYPE, &[count], sharding.into())?, |index| {
            let spaced = index(0).convert(DType::F64) * ((last - first) / steps as f64) + first;
            index(0).equal(steps as u64).select(last, spaced)
        })
    }

    /// Ones where all indices are equal, and zeros elsewhere: with two dimensions, an identity matrix.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn eye<'a>(
        shape: &[usize],
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let of = ArrayType::new(dtype, shape, sharding.into())?;
        if shape.len() < 2 {
            return Array::ones(shape, dtype, &of.sharding);
        }
        counted(of, |index| {
            let is_equal = |dim| Array::elementwise(Op::Equal, &[&index(0), &index(dim)]);
            (2..shape.len()).fold(is_equal(1), |all, dim| all & is_equal(dim))
        })
    }
}

/// The array of the type `of` that `body` makes, in one pass, of the `i64` indices along its dimensions.
fn counted(
    of: ArrayType,
    body: impl FnOnce(&dyn Fn(usize) -> Array) -> Array,
) -> Result<Array, Error> {
    let indices = ArrayType { dtype: DType::I64, ..of.clone() };
    // Only what lies beside an operand is recorded, and so fused.
    let anchor = Array::zeros(&[], DType::I64, &NamedSharding::replicated(of.mesh()))?;
    let array = Array::composed([&anchor], |[anchor]| {
        body(&|dim| anchor.beside(Form::Iota(dim), &indices)).convert(of.dtype)
    });
    Ok(array.known_good()?.spelled(&of.sharding))
}

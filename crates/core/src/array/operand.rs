//! Operands that may be Rust scalars.

use std::borrow::Cow;

use super::Array;
use crate::dtype::Literal;
use crate::dtype::sealed::{Plain, Weak};
use crate::error::{or_panic, refuse};
use crate::{DType, Error, bf16, f16};

/// An [`Array`], a scalar of an [`Element`](crate::Element) type, or a reference to either.
///
/// A scalar takes the element type of the array that it meets, so `x * 0.5` never widens `x`. The
/// operation panics if the scalar is a float and the array is not, or an integer out of its range.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither an `Array` nor a scalar")]
pub trait ArrayLike: sealed::Operand {}
#[diagnostic::do_not_recommend]
impl<T: sealed::Operand> ArrayLike for T {}

pub(super) mod sealed {
    use super::{Array, Weak};

    #[derive(Clone, Copy, Debug)]
    pub enum Given<'a> {
        Array(&'a Array),
        /// With the type that it has where it meets no array.
        Scalar(Weak, crate::DType),
    }

    pub trait Operand {
        fn given(&self) -> Given<'_>;
    }
}
use self::sealed::{Given, Operand};

impl Operand for Array {
    fn given(&self) -> Given<'_> {
        Given::Array(self)
    }
}

impl<T: Operand> Operand for &T {
    fn given(&self) -> Given<'_> {
        T::given(self)
    }
}

macro_rules! scalars {
    ($($T:ty),*) => {$(
        impl Operand for $T {
            fn given(&self) -> Given<'_> {
                Given::Scalar(self.weak(), <$T as crate::Element>::DTYPE)
            }
        }
    )*};
}
scalars!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64);

impl Array {
    /// `other` as an array, for the operation `name`. A scalar takes this one's element type.
    #[track_caller]
    pub(crate) fn meet<'a>(&self, name: &str, other: &'a impl ArrayLike) -> Cow<'a, Array> {
        self.meet_as(name, other.given(), self.dtype())
    }

    /// [`Array::meet`], with a scalar in the type `dtype`.
    #[track_caller]
    pub(super) fn meet_as<'a>(&self, name: &str, other: Given<'a>, dtype: DType) -> Cow<'a, Array> {
        match other {
            Given::Array(array) => Cow::Borrowed(array),
            Given::Scalar(value, _) => {
                Cow::Owned(self.literal(or_panic(literal(name, value, dtype)), dtype))
            }
        }
    }
}

/// `value` in the type `dtype`, for the operation `name`.
pub(super) fn literal(name: &str, value: Weak, dtype: DType) -> Result<Literal, Error> {
    match value {
        Weak::Bool(value) => Ok(Literal::nearest(value.into(), dtype)),
        Weak::Float(value) if dtype.is_float() => Ok(Literal::nearest(value, dtype)),
        Weak::Float(value) => {
            refuse!(DType, "{name}: the float {value:?} cannot meet {dtype}; cast the array first")
        }
        Weak::Integer(value) if dtype.is_float() => Ok(Literal::nearest(value as f64, dtype)),
        Weak::Integer(value) => {
            let count = if dtype == DType::Bool { 2 } else { 1 << (8 * dtype.size()) };
            let least = if dtype.is_signed() { -count / 2 } else { 0 };
            if !(least..least + count).contains(&value) {
                refuse!(DType, "{name}: {value} is out of the range of {dtype}");
            }
            Ok(Literal::wrapping(value, dtype))
        }
    }
}

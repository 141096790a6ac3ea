//! Comparisons, and choosing by their results.

use isoshard_kernels::expression::Op;

use super::indexed::{check_broadcast, trailing};
use super::operand::sealed::Given;
use super::{Array, ArrayLike, Domain};
use crate::DType;
use crate::error::or_panic;
use crate::primitive::operation::Form;

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        /// If the [operands do not fit](Array#operands).
        #[track_caller]
        pub fn $name(&self, other: impl ArrayLike) -> Array {
            let ($a, $b) = (self, &*self.meet(stringify!($name), &other));
            $body
        }
    )*};
}

impl Array {
    comparisons! {
        /// Whether each element is less than its partner. NaN is neither less nor greater.
        less |a, b| compare("less", Op::Less, [a, b]);
        /// Whether each element is less than its partner, or equal to it.
        less_equal |a, b| compare("less_equal", Op::LessEqual, [a, b]);
        /// Whether each element is greater than its partner.
        greater |a, b| compare("greater", Op::Less, [b, a]);
        /// Whether each element is greater than its partner, or equal to it.
        greater_equal |a, b| compare("greater_equal", Op::LessEqual, [b, a]);
        /// Whether each element equals its partner. NaN equals nothing, and -0 equals +0.
        equal |a, b| compare("equal", Op::Equal, [a, b]);
        /// The opposite of [`equal`](Array::equal).
        not_equal |a, b| !compare("not_equal", Op::Equal, [a, b]);
    }

    /// Whether each element is within `absolute + relative * |other|` of its partner, as NumPy's
    /// `isclose`. An infinity is close only to itself, and NaN to nothing.
    ///
    /// # Panics
    /// If the elements are not floats, or the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn is_close(&self, other: impl ArrayLike, relative: f64, absolute: f64) -> Array {
        let operands = [self, &self.meet("is_close", &other)];
        or_panic(check_broadcast("is_close", operands));
        Array::widened("is_close", operands, |[a, b]| {
            let gap = (a - b).abs();
            (gap.less_equal(b.abs() * relative + absolute) & gap.is_finite()) | a.equal(b)
        })
    }

    /// Whether all elements [equal](Array::equal) their partners.
    ///
    /// # Panics
    /// If the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn all_equal(&self, other: impl ArrayLike) -> Array {
        self.equal(other).all(..)
    }

    /// Whether all elements [are close](Array::is_close) to their partners.
    ///
    /// # Panics
    /// As [`Array::is_close`].
    #[track_caller]
    pub fn all_close(&self, other: impl ArrayLike, relative: f64, absolute: f64) -> Array {
        self.is_close(other, relative, absolute).all(..)
    }

    /// Whether each element is NaN.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn is_nan(&self) -> Array {
        Array::widened("is_nan", [self], |[x]| x.not_equal(x))
    }

    /// Whether each element is neither infinite nor NaN.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn is_finite(&self) -> Array {
        Array::widened("is_finite", [self], |[x]| x.abs().less(f64::INFINITY))
    }

    /// `then` where this array is true, and else `otherwise`: NumPy's `where`.
    ///
    /// A scalar takes the type of the other choice. Of two scalars, `then` gives the type.
    ///
    /// # Panics
    /// If this array is not of `bool`, or the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn select(&self, then: impl ArrayLike, otherwise: impl ArrayLike) -> Array {
        let choices = [then.given(), otherwise.given()];
        let (near, dtype) = match choices {
            [Given::Array(array), _] | [_, Given::Array(array)] => (array, array.dtype()),
            [Given::Scalar(_, dtype), _] => (self, dtype),
        };
        let then = near.meet_as("select", choices[0], dtype);
        select(self, &then, &near.meet_as("select", choices[1], dtype))
    }
}

#[track_caller]
fn compare(name: &str, op: Op, [a, b]: [&Array; 2]) -> Array {
    let (rank, [left, right]) = trailing([a, b]);
    or_panic(Array::combine(name, Form::Apply(op), &[(a, &left), (b, &right)], rank))
}

#[track_caller]
fn select(mask: &Array, then: &Array, otherwise: &Array) -> Array {
    assert!(mask.dtype() == DType::Bool, "select: the condition must be of bool, not {mask}");
    let operands = [mask, then, otherwise];
    if then.dtype() == otherwise.dtype() {
        return Array::elementwise(Op::Select, &operands);
    }
    let dtype = or_panic(Domain::Any.common_type("select", [then, otherwise]));
    or_panic(check_broadcast("select", operands));
    Array::composed(operands, |[mask, a, b]| select(mask, &a.convert(dtype), &b.convert(dtype)))
}

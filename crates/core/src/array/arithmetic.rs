//! Operators, casts, the other elementwise operations that integers have too, and transposition.

use std::iter::Sum;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use isoshard_kernels::expression::Op;

use super::indexed::check_broadcast;
use super::promote::Domain;
use super::reduce::inverse;
use super::{Array, ArrayLike, Dimensions};
use crate::DType;
use crate::error::{or_panic, refuse};
use crate::primitive::operation::Form;
use crate::transform::stop_gradient;

impl Array {
    /// Reorders the dimensions: dimension `d` of the result is `order[d]` of this array, and keeps its
    /// mesh axes. No element moves or is copied.
    ///
    /// # Panics
    /// Unless `order` lists every dimension once.
    #[track_caller]
    pub fn transpose(&self, order: impl Dimensions) -> Array {
        let attempt = || {
            let order = self.resolve("transpose", order)?;
            if order.len() != self.rank() {
                refuse!(Shape, "transpose: {order:?} does not list every dimension of {self}");
            }
            Array::combine("transpose", Form::Copy, &[(self, &inverse(&order))], self.rank())
        };
        or_panic(attempt())
    }

    /// Converts to any element type.
    ///
    /// A float is the nearest one, rounded once. A float becomes an integer by dropping its fraction;
    /// it saturates, and NaN gives 0. An integer becomes a narrower one by wrapping. All but zero is
    /// `true`.
    pub fn cast(&self, dtype: DType) -> Array {
        self.convert(dtype)
    }

    /// The same bits in another type of the same size. Any NaN reads as the positive quiet one.
    ///
    /// # Panics
    /// If the sizes differ, or `dtype` is `bool`, of which not every byte is a value.
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Array {
        if dtype == self.dtype() {
            return self.clone();
        }
        let fits = dtype.size() == self.dtype().size() && dtype != DType::Bool;
        assert!(fits, "bitcast: the bits of {} do not make a {dtype}", self.dtype());
        Array::elementwise_as(Op::Bitcast, &[self], dtype)
    }

    /// The square of each element.
    ///
    /// # Panics
    /// If the elements are `bool`.
    #[track_caller]
    pub fn square(&self) -> Array {
        self * self
    }

    /// The magnitude of each element. Its derivative at zero is 1.
    ///
    /// # Panics
    /// If the elements are `bool`.
    #[track_caller]
    pub fn abs(&self) -> Array {
        self.unary(Op::Abs)
    }

    /// -1 for each negative element and 1 for each positive one. Zeros and NaN stay as they are.
    ///
    /// # Panics
    /// If the elements are `bool`.
    #[track_caller]
    pub fn sign(&self) -> Array {
        or_panic(Domain::Numbers.common_type("sign", [self]));
        Array::composed([&stop_gradient(self)], |[x]| {
            x.greater(0).select(1, x.less(0).select(x.scalar(-1.0), x))
        })
    }

    /// The larger of each pair of elements. NaN wins, and -0 is less than +0. Equal elements share
    /// the derivative equally.
    ///
    /// # Panics
    /// If the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn maximum(&self, other: impl ArrayLike) -> Array {
        self.binary(Op::Maximum, &other)
    }

    /// The smaller of each pair of elements, as for [`maximum`](Array::maximum).
    ///
    /// # Panics
    /// If the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn minimum(&self, other: impl ArrayLike) -> Array {
        self.binary(Op::Minimum, &other)
    }

    /// `self.maximum(low).minimum(high)`.
    ///
    /// # Panics
    /// If the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn clip(&self, low: impl ArrayLike, high: impl ArrayLike) -> Array {
        let operands = [self, &self.meet("clip", &low), &self.meet("clip", &high)];
        or_panic(Domain::Any.common_type("clip", operands));
        or_panic(check_broadcast("clip", operands));
        Array::composed(operands, |[x, low, high]| x.maximum(low).minimum(high))
    }

    #[track_caller]
    pub(crate) fn unary(&self, op: Op) -> Array {
        Array::promoted(op, [self])
    }

    #[track_caller]
    pub(super) fn binary(&self, op: Op, other: &impl ArrayLike) -> Array {
        Array::promoted(op, [self, &self.meet(op.name(), other)])
    }
}

macro_rules! binary_operators {
    ($($Trait:ident $method:ident $op:ident: $($Scalar:ty)*;)*) => {$(
        binary_operators!(@left $Trait $method $op: Array, &Array);
        $(binary_operators!(@right $Trait $method $op $Scalar: Array, &Array);)*
    )*};
    (@left $Trait:ident $method:ident $op:ident: $($Array:ty),*) => {$(
        impl<R: ArrayLike> $Trait<R> for $Array {
            type Output = Array;

            #[track_caller]
            fn $method(self, other: R) -> Array {
                self.binary(Op::$op, &other)
            }
        }
    )*};
    (@right $Trait:ident $method:ident $op:ident $Scalar:ty: $($Array:ty),*) => {$(
        impl $Trait<$Array> for $Scalar {
            type Output = Array;

            #[track_caller]
            fn $method(self, array: $Array) -> Array {
                Array::promoted(Op::$op, [&array.meet(Op::$op.name(), &self), &array])
            }
        }
    )*};
}
// With one scalar type of each kind on the left, a literal there needs no suffix.
binary_operators! {
    Add add Add: f64 i64;
    Sub sub Sub: f64 i64;
    Mul mul Mul: f64 i64;
    Div div Div: f64 i64;
    Rem rem Rem: i64;
    BitAnd bitand And: i64;
    BitOr bitor Or: i64;
    BitXor bitxor Xor: i64;
    Shl shl ShiftLeft: i64;
    Shr shr ShiftRight: i64;
}

macro_rules! unary_operators {
    ($($Op:ident $method:ident: $Array:ty),*) => {$(
        impl $Op for $Array {
            type Output = Array;

            #[track_caller]
            fn $method(self) -> Array {
                self.unary(Op::$Op)
            }
        }
    )*};
}
unary_operators!(Neg neg: Array, Neg neg: &Array, Not not: Array, Not not: &Array);

/// `x += y` is `x = &x + y`: it changes no clone of `x`.
macro_rules! assignments {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident;)*) => {$(
        impl<R: ArrayLike> std::ops::$Assign<R> for Array {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = $Trait::$method(&*self, other);
            }
        }
    )*};
}
assignments! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
    Rem rem RemAssign rem_assign;
    BitAnd bitand BitAndAssign bitand_assign;
    BitOr bitor BitOrAssign bitor_assign;
    BitXor bitxor BitXorAssign bitxor_assign;
    Shl shl ShlAssign shl_assign;
    Shr shr ShrAssign shr_assign;
}

/// Adds the terms from left to right, as `a + b + c` does. It panics if there is none, since nothing
/// then tells the shape.
impl Sum for Array {
    fn sum<I: Iterator<Item = Array>>(terms: I) -> Array {
        terms.reduce(Add::add).expect("sum: there is no term; fold from zeros instead")
    }
}

impl<'a> Sum<&'a Array> for Array {
    fn sum<I: Iterator<Item = &'a Array>>(terms: I) -> Array {
        terms.cloned().sum()
    }
}

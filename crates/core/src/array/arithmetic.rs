//! Elementwise operations, and transposition.

use std::ops::{Add, Div, Mul, Neg, Sub};

use isoshard_kernels::Dims;
use isoshard_kernels::expression::Op;

use super::reduce::inverse;
use super::{Array, Dimensions};
use crate::DType;
use crate::error::{or_panic, refuse};
use crate::primitive::operation::Form;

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

    /// Converts between the float types, rounding once to nearest.
    ///
    /// # Panics
    /// If the types differ and one is not a float type.
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Array {
        let is_known = dtype == self.dtype() || (dtype.is_float() && self.dtype().is_float());
        assert!(is_known, "cast: cannot convert {self} to {dtype}; only floats convert");
        self.convert(dtype)
    }

    /// The square of each element.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn square(&self) -> Array {
        self * self
    }

    /// The square root of each element, correctly rounded.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn sqrt(&self) -> Array {
        self.unary(Op::Sqrt)
    }

    /// The magnitude of each element.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn abs(&self) -> Array {
        self.unary(Op::Abs)
    }

    /// The larger of each pair of elements. NaN wins, and -0 is less than +0.
    ///
    /// # Panics
    /// If the shapes do not broadcast, the meshes differ, or the elements are not floats.
    #[track_caller]
    pub fn maximum(&self, other: &Array) -> Array {
        self.binary(Op::Maximum, other)
    }

    /// The smaller of each pair of elements. NaN wins, and -0 is less than +0.
    ///
    /// # Panics
    /// As [`Array::maximum`].
    #[track_caller]
    pub fn minimum(&self, other: &Array) -> Array {
        self.binary(Op::Minimum, other)
    }

    #[track_caller]
    pub(crate) fn unary(&self, op: Op) -> Array {
        let primitive = Form::Apply(op);
        or_panic(Array::combine(
            op.name(),
            primitive,
            &[(self, &self.trailing(self.rank()))],
            self.rank(),
        ))
    }

    #[track_caller]
    fn binary(&self, op: Op, other: &Array) -> Array {
        let rank = self.rank().max(other.rank());
        let operands = [(self, &self.trailing(rank)[..]), (other, &other.trailing(rank))];
        or_panic(Array::combine(op.name(), Form::Apply(op), &operands, rank))
    }

    /// The indices of the dimensions when they are aligned with the last of `rank`, as in NumPy.
    fn trailing(&self, rank: usize) -> Dims {
        (rank - self.rank()..rank).collect()
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident),*) => {$(
        operators!($Op $op: Array);
        operators!($Op $op: &Array);
    )*};
    ($Op:ident $op:ident: $Lhs:ty) => {
        operators!($Op $op: |a: $Lhs, b: Array| a.binary(Op::$Op, &b));
        operators!($Op $op: |a: $Lhs, b: &Array| a.binary(Op::$Op, b));
        operators!($Op $op: |a: $Lhs, b: f64| a.binary(Op::$Op, &a.scalar(b)));
        operators!($Op $op: |a: f64, b: $Lhs| b.scalar(a).binary(Op::$Op, &b));
    };
    ($Op:ident $op:ident: |$a:ident: $Lhs:ty, $b:ident: $Rhs:ty| $body:expr) => {
        impl $Op<$Rhs> for $Lhs {
            type Output = Array;

            #[track_caller]
            fn $op(self, $b: $Rhs) -> Array {
                let $a = self;
                $body
            }
        }
    };
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Array {
    type Output = Array;

    #[track_caller]
    fn neg(self) -> Array {
        self.unary(Op::Neg)
    }
}

impl Neg for Array {
    type Output = Array;

    #[track_caller]
    fn neg(self) -> Array {
        -&self
    }
}

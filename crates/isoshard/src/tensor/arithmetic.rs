//! Operators, casts, and the other elementwise operations that integers have too. Axes meet by name.

use std::iter::Sum;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use isoshard_core::internal::{self, Op};

use super::like::pairwise;
use super::operand::{Operand, positions};
use super::{Tensor, TensorLike, elementwise};
use crate::shape::info::ShapeInfo;
use crate::shape::{Axes, Broadcast};
use crate::{Array, Bitwise, Element, Integer, Number, bf16, f16};

impl<S, T: Element> Tensor<S, T> {
    /// Each element as another type, by the rules of [`Array::cast`].
    ///
    /// ```
    /// # use isoshard::{bf16, prelude::*};
    /// # axes!(Batch);
    /// let x = Tensor::from_vec(Batch.of(3), vec![-1.5, 257.0, f32::NAN])?;
    /// assert_eq!(x.cast::<i8>().to_vec()?, [-1, 127, 0]);
    /// assert_eq!(x.cast::<bf16>().to_vec()?[1].to_f32(), 256.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cast<U: Element>(&self) -> Tensor<S, U> {
        Tensor::unchecked(self.array.cast(U::DTYPE))
    }

    /// The same bits as another type, which must have the same size for the program to build.
    pub fn bitcast<U: Number>(&self) -> Tensor<S, U> {
        const { assert!(size_of::<T>() == size_of::<U>(), "bitcast: the types differ in size") };
        Tensor::unchecked(self.array.bitcast(U::DTYPE))
    }

    elementwise! {
        /// Zeros with this tensor's sizes and sharding.
        zeros_like -> T;
        /// Ones with this tensor's sizes and sharding.
        ones_like -> T;
    }

    /// `value` everywhere, with this tensor's sizes and sharding.
    pub fn full_like(&self, value: T) -> Self {
        Tensor::unchecked(self.array.full_like(value))
    }
}

impl<S, T: Number> Tensor<S, T> {
    elementwise! {
        /// The square of each element.
        square -> T;
        /// The magnitude of each element. Its derivative at zero is 1.
        abs -> T;
        /// -1 for each negative element and 1 for each positive one. Zeros and NaN stay as they are.
        sign -> T;
    }
}

impl<S: Axes, T: Element> Tensor<S, T> {
    pairwise! {
        /// The larger of each pair of elements. NaN wins, and -0 is below +0. Equal elements share
        /// the derivative equally.
        ///
        /// ```
        /// # use isoshard::prelude::*;
        /// # axes!(Batch);
        /// let x = Tensor::from_vec(Batch.of(2), vec![-1.0, 2.0])?;
        /// assert_eq!(x.maximum(0.0).to_vec()?, [0.0, 2.0]);
        /// assert_eq!(x.minimum(x.mean(Batch)).to_vec()?, [-1.0, 0.5]);
        /// # Ok::<(), Error>(())
        /// ```
        maximum -> T;
        /// The smaller of each pair of elements, as for [`maximum`](Tensor::maximum).
        minimum -> T;
    }

    /// `self.maximum(low).minimum(high)`.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn clip<L, H>(&self, low: L, high: H) -> Tensor<H::Output, T>
    where
        L: TensorLike<S, T>,
        H: TensorLike<L::Output, T>,
    {
        let bounds = [low.labelled(&self.array), high.labelled(&self.array)];
        let (x, [low, high]) = self.lined_up("clip", bounds, H::Output::INFO);
        Tensor::unchecked(x.clip(low, high))
    }
}

#[track_caller]
fn binary(
    op: Op,
    (a, a_axes): (&Array, ShapeInfo),
    (b, b_axes): (&Array, ShapeInfo),
    result: ShapeInfo,
) -> Array {
    Operand::new(a_axes, a).assert_meets(&Operand::new(b_axes, b), op.name());
    internal::binary(op, a, &positions(a_axes, result), b, &positions(b_axes, result), result.len())
}

macro_rules! binary_operators {
    ($($Trait:ident $method:ident $op:ident: $Bound:ident;)*) => {$(
        binary_operators!(@left $Trait $method $op $Bound: Tensor<S, T>, &Tensor<S, T>);
    )*};
    (@left $Trait:ident $method:ident $op:ident $Bound:ident: $($Left:ty),*) => {$(
        binary_operators!(@tensors $Trait $method $op $Bound $Left: Tensor<R, T>, &Tensor<R, T>);

        impl<S, T: $Bound> $Trait<T> for $Left {
            type Output = Tensor<S, T>;

            fn $method(self, scalar: T) -> Tensor<S, T> {
                Tensor::unchecked((&self.array).$method(internal::scalar(scalar, &self.array)))
            }
        }
    )*};
    (@tensors $Trait:ident $method:ident $op:ident $Bound:ident $Left:ty: $($Right:ty),*) => {$(
        impl<S: Broadcast<R>, R, T: $Bound> $Trait<$Right> for $Left {
            type Output = Tensor<S::Output, T>;

            #[track_caller]
            fn $method(self, other: $Right) -> Self::Output {
                let (left, right) = ((&self.array, S::INFO), (&other.array, S::RIGHT));
                Tensor::unchecked(binary(Op::$op, left, right, S::Output::INFO))
            }
        }
    )*};
}
binary_operators! {
    Add add Add: Number;
    Sub sub Sub: Number;
    Mul mul Mul: Number;
    Div div Div: Number;
    Rem rem Rem: Integer;
    Shl shl ShiftLeft: Integer;
    Shr shr ShiftRight: Integer;
    BitAnd bitand And: Bitwise;
    BitOr bitor Or: Bitwise;
    BitXor bitxor Xor: Bitwise;
}

// Coherence allows no impl for a generic scalar on the left.
macro_rules! scalars_on_the_left {
    ($($T:ty),*) => {$(
        scalars_on_the_left!(@each $T, Tensor<S, $T>: Add add, Sub sub, Mul mul, Div div);
        scalars_on_the_left!(@each $T, &Tensor<S, $T>: Add add, Sub sub, Mul mul, Div div);
    )*};
    (@each $T:ty, $Right:ty: $($Trait:ident $method:ident),*) => {$(
        impl<S> $Trait<$Right> for $T {
            type Output = Tensor<S, $T>;

            fn $method(self, tensor: $Right) -> Self::Output {
                Tensor::unchecked(internal::scalar(self, &tensor.array).$method(&tensor.array))
            }
        }
    )*};
}
scalars_on_the_left!(f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! unary_operators {
    ($($Trait:ident $method:ident $Bound:ident: $Tensor:ty;)*) => {$(
        impl<S, T: $Bound> $Trait for $Tensor {
            type Output = Tensor<S, T>;

            fn $method(self) -> Tensor<S, T> {
                Tensor::unchecked((&self.array).$method())
            }
        }
    )*};
}
unary_operators! {
    Neg neg Number: Tensor<S, T>;
    Neg neg Number: &Tensor<S, T>;
    Not not Bitwise: Tensor<S, T>;
    Not not Bitwise: &Tensor<S, T>;
}

/// `x += y` is `x = x + y`, where that keeps the axes of `x`. It changes no clone of `x`.
macro_rules! assignments {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident;)*) => {$(
        impl<S, T, R> std::ops::$Assign<R> for Tensor<S, T>
        where
            Self: $Trait<R, Output = Self>,
        {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = self.clone().$method(other);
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
/// then tells the sizes.
impl<S: Axes, T: Number> Sum for Tensor<S, T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let add = |sum: Self, term: Self| {
            let [sum, term] = [&sum, &term].map(|it| (&it.array, S::INFO));
            Tensor::unchecked(binary(Op::Add, sum, term, S::INFO))
        };
        terms.reduce(add).expect("sum: there is no term; fold from zeros instead")
    }
}

impl<'a, S: Axes, T: Number> Sum<&'a Self> for Tensor<S, T> {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.cloned().sum()
    }
}

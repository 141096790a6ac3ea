//! Elementwise operations. Axes meet by name.

use std::ops::{Add, Div, Mul, Neg, Sub};

use isoshard_core::internal::{self, Op};

use super::Tensor;
use super::operand::{Operand, positions};
use crate::shape::info::ShapeInfo;
use crate::shape::{Axes, Broadcast};
use crate::{Array, Float};

impl<S, T: Float> Tensor<S, T> {
    /// The square of each element.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// assert_eq!(Tensor::full((), -3.0).square().item()?, 9.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn square(&self) -> Self {
        Self::unchecked(self.array.square())
    }

    /// The square root of each element, correctly rounded.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// assert_eq!(Tensor::full((), 9.0).sqrt().item()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sqrt(&self) -> Self {
        Self::unchecked(self.array.sqrt())
    }

    /// The absolute value of each element.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// assert_eq!(Tensor::full((), -3.0).abs().item()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn abs(&self) -> Self {
        Self::unchecked(self.array.abs())
    }

    /// Each element as the nearest value of another floating-point type.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// assert_eq!(Tensor::full((), 0.1_f64).cast::<f32>().item()?, 0.1_f32);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cast<U: Float>(&self) -> Tensor<S, U> {
        Tensor::unchecked(self.array.cast(U::DTYPE))
    }

    /// The larger of each pair of elements, paired as by `+`. NaN wins, and -0 is below +0.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// let x = Tensor::from_vec(Batch.of(2), vec![-1.0, 2.0])?;
    /// assert_eq!(x.maximum(&Tensor::zeros(())).to_vec()?, [0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn maximum<R>(&self, other: &Tensor<R, T>) -> Tensor<S::Output, T>
    where
        S: Broadcast<R>,
    {
        self.binary(Op::Maximum, other)
    }

    /// The smaller of each pair of elements, paired as by `+`. NaN wins, and -0 is below +0.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// let x = Tensor::from_vec(Batch.of(2), vec![-1.0, 2.0])?;
    /// assert_eq!(x.minimum(&Tensor::zeros(())).to_vec()?, [-1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn minimum<R>(&self, other: &Tensor<R, T>) -> Tensor<S::Output, T>
    where
        S: Broadcast<R>,
    {
        self.binary(Op::Minimum, other)
    }

    #[track_caller]
    fn binary<R>(&self, op: Op, other: &Tensor<R, T>) -> Tensor<S::Output, T>
    where
        S: Broadcast<R>,
    {
        let (left, right) = ((&self.array, S::INFO), (&other.array, S::RIGHT));
        Tensor::unchecked(binary(op, left, right, S::Output::INFO))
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

macro_rules! operators {
    ($($Op:ident $op:ident),*) => {$(
        operators!(@left $Op $op: Tensor<S, T>);
        operators!(@left $Op $op: &Tensor<S, T>);
        // Coherence allows no impl for a generic scalar on the left.
        operators!(@scalar $Op $op: f32, Tensor<S, f32>);
        operators!(@scalar $Op $op: f32, &Tensor<S, f32>);
        operators!(@scalar $Op $op: f64, Tensor<S, f64>);
        operators!(@scalar $Op $op: f64, &Tensor<S, f64>);
    )*};
    (@left $Op:ident $op:ident: $Left:ty) => {
        operators!(@tensors $Op $op: $Left, Tensor<R, T>);
        operators!(@tensors $Op $op: $Left, &Tensor<R, T>);

        impl<S, T: Float> $Op<T> for $Left {
            type Output = Tensor<S, T>;

            fn $op(self, scalar: T) -> Tensor<S, T> {
                Tensor::unchecked($Op::$op(&self.array, Into::<f64>::into(scalar)))
            }
        }
    };
    (@tensors $Op:ident $op:ident: $Left:ty, $Right:ty) => {
        impl<S: Broadcast<R>, R, T: Float> $Op<$Right> for $Left {
            type Output = Tensor<S::Output, T>;

            #[track_caller]
            fn $op(self, other: $Right) -> Self::Output {
                self.binary(Op::$Op, &other)
            }
        }
    };
    (@scalar $Op:ident $op:ident: $Scalar:ty, $Right:ty) => {
        impl<S> $Op<$Right> for $Scalar {
            type Output = Tensor<S, $Scalar>;

            fn $op(self, tensor: $Right) -> Self::Output {
                Tensor::unchecked($Op::$op(f64::from(self), &tensor.array))
            }
        }
    };
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S, T: Float> Neg for &Tensor<S, T> {
    type Output = Tensor<S, T>;

    fn neg(self) -> Tensor<S, T> {
        Tensor::unchecked(-&self.array)
    }
}

impl<S, T: Float> Neg for Tensor<S, T> {
    type Output = Self;

    fn neg(self) -> Self {
        Tensor::unchecked(-self.array)
    }
}

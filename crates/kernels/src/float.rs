//! The floating-point types that kernels compute in.

use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;

use crate::simd::Vectorised;

/// `f32` or `f64`.
pub trait Float:
    Pod
    + Vectorised
    + Debug
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// Positive zero.
    const ZERO: Self;
    /// The one NaN: positive, quiet and without payload.
    const NAN: Self;

    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;

    /// Whether this is any NaN.
    fn is_nan(self) -> bool;

    /// Replaces any NaN by [`Float::NAN`].
    #[inline(always)]
    fn canonical(self) -> Self {
        if self.is_nan() { Self::NAN } else { self }
    }

    /// The last step of a sum or a dot product: -0 becomes +0, and any NaN the one NaN.
    ///
    /// It may be applied to inner nodes as well, since the sign of a zero term can only show in the
    /// sign of a zero total.
    #[inline(always)]
    fn root(self) -> Self {
        (self + Self::ZERO).canonical()
    }
}

macro_rules! float {
    ($T:ident, $nan:literal) => {
        impl Float for $T {
            const ZERO: Self = 0.0;
            const NAN: Self = $T::from_bits($nan);

            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                $T::is_nan(self)
            }
        }
    };
}
float!(f32, 0x7fc0_0000);
float!(f64, 0x7ff8_0000_0000_0000);

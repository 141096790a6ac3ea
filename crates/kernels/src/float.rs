//! The floating-point types that kernels compute in.

use std::fmt::Debug;
use std::hint::black_box;
use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;

use crate::simd::Vectorised;

/// `f32` or `f64`.
pub trait Float:
    Pod
    + Vectorised
    + From<f32>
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
    /// One.
    const ONE: Self;
    /// The one NaN: positive, quiet and without payload.
    const NAN: Self;

    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;

    /// The magnitude.
    fn abs(self) -> Self;

    /// The square root, rounded once.
    fn sqrt(self) -> Self;

    /// The largest whole number that is not above it.
    fn floor(self) -> Self;

    /// The largest normal power of two that is at most the magnitude, or else the smallest there is.
    /// A NaN counts as an infinity.
    fn binade(self) -> Self;

    /// The smaller of two, as IEEE 754-2019 has it: any NaN wins, and -0 is less than +0.
    fn minimum(self, other: Self) -> Self;

    /// The larger of two, in the order of [`Float::minimum`]. Any NaN wins here too.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        -Float::minimum(-self, -other)
    }

    /// Whether this is any NaN.
    fn is_nan(self) -> bool;

    /// Replaces any NaN by [`Float::NAN`].
    fn canonical(self) -> Self;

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
            const ONE: Self = 1.0;
            const NAN: Self = $T::from_bits($nan);

            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn abs(self) -> Self {
                $T::abs(self)
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                $T::sqrt(self)
            }

            #[inline(always)]
            fn floor(self) -> Self {
                $T::floor(self)
            }

            #[inline(always)]
            fn binade(self) -> Self {
                let (least, exponent) = ($T::MIN_POSITIVE.to_bits(), $T::INFINITY.to_bits());
                $T::from_bits((self.to_bits() & exponent).clamp(least, exponent - least))
            }

            #[inline(always)]
            fn minimum(self, other: Self) -> Self {
                // The two picks differ only for zeros and NaNs, and a bitwise or keeps both a minus
                // sign and a NaN. With no branch, loops over this vectorise.
                let one_way = if self < other { self } else { other };
                let other_way = if other < self { other } else { self };
                $T::from_bits(one_way.to_bits() | other_way.to_bits())
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                $T::is_nan(self)
            }

            #[inline(always)]
            fn canonical(self) -> Self {
                // To the compiler one NaN is as good as another, so it may drop a choice between
                // floats, and does after a square root. It has to keep one between integers.
                let (bits, infinity) = (self.to_bits(), $T::INFINITY.to_bits());
                let is_nan = (bits << 1 >> 1).cast_signed() > infinity.cast_signed();
                $T::from_bits(if is_nan { $nan } else { bits })
            }
        }
    };
}
float!(f32, 0x7fc0_0000);
float!(f64, 0x7ff8_0000_0000_0000);

/// Whether this thread rounds to nearest and keeps subnormal numbers. It takes three additions.
#[inline]
pub fn is_in_default_mode() -> bool {
    let sum = |a: f32, b: f32| (black_box(a) + black_box(b)).to_bits();
    let (tiny, one) = (f32::from_bits(1), 1_f32.to_bits());
    sum(tiny, tiny) == 2
        && sum(1.0, 0.25 * f32::EPSILON) == one
        && sum(1.0, 0.75 * f32::EPSILON) == one + 1
}

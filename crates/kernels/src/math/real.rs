//! The scalar operations that math functions are written in.
//!
//! Nothing here reveals a value: a comparison gives a [`Real::Mask`], which only a selection can
//! use. So a type that records operations sees a whole function in one call. Constants are made
//! through an existing value, which gives such a type somewhere to record them.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// An IEEE 754 binary format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// That of `f32`.
    F32,
    /// That of `f64`.
    F64,
}

impl Format {
    /// `single` for `f32`, and `double` for `f64`.
    #[inline(always)]
    pub(super) const fn pick<T: Copy>(self, single: T, double: T) -> T {
        match self {
            Format::F32 => single,
            Format::F64 => double,
        }
    }

    /// The number of bits below the exponent.
    #[inline(always)]
    pub const fn fraction_bits(self) -> u32 {
        match self {
            Format::F32 => 23,
            Format::F64 => 52,
        }
    }

    /// What the exponent field holds for the number 1.
    #[inline(always)]
    pub const fn exponent_bias(self) -> u32 {
        match self {
            Format::F32 => 127,
            Format::F64 => 1023,
        }
    }

    /// The smallest positive number that is not subnormal.
    #[inline(always)]
    pub const fn smallest_normal(self) -> f64 {
        match self {
            Format::F32 => f32::MIN_POSITIVE as f64,
            Format::F64 => f64::MIN_POSITIVE,
        }
    }
}

/// A float, or a stand-in for one. Every operation rounds once, to nearest, and keeps subnormals.
pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// Its format.
    const FORMAT: Format;
    /// An unsigned integer of the same width.
    type Bits: Bits;
    /// The outcome of a comparison.
    type Mask: Copy;

    /// `value`, rounded to this format. The value of `self` plays no part.
    fn constant(self, value: f64) -> Self;

    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;

    /// The square root.
    fn sqrt(self) -> Self;

    /// The nearest whole number, ties to even.
    fn round(self) -> Self;

    /// `self < other`, which is false if either is NaN.
    fn less(self, other: Self) -> Self::Mask;

    /// `self == other`, which is false if either is NaN and true of zeros of either sign.
    fn equal(self, other: Self) -> Self::Mask;

    /// `then` where `mask` holds, and `otherwise` elsewhere.
    fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self;

    /// Its bit pattern.
    fn to_bits(self) -> Self::Bits;

    /// The float with this bit pattern.
    fn from_bits(bits: Self::Bits) -> Self;
}

/// The bit pattern of a [`Real`].
pub trait Bits: Copy {
    /// The sum, modulo the width.
    fn wrapping_add(self, other: Self) -> Self;

    /// The difference, modulo the width.
    fn wrapping_sub(self, other: Self) -> Self;

    /// The bits that both have.
    fn and(self, other: Self) -> Self;

    /// The bits that either has.
    fn or(self, other: Self) -> Self;

    /// The bits that just one has.
    fn xor(self, other: Self) -> Self;

    /// Moves the bits up by less than the width, with zeros coming in.
    fn shift_left(self, count: u32) -> Self;

    /// Moves the bits down by less than the width, with zeros coming in.
    fn shift_right(self, count: u32) -> Self;
}

macro_rules! real {
    ($T:ident, $Bits:ident, $format:ident) => {
        impl Real for $T {
            const FORMAT: Format = Format::$format;
            type Bits = $Bits;
            type Mask = bool;

            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                value as $T
            }

            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                $T::sqrt(self)
            }

            #[inline(always)]
            fn round(self) -> Self {
                self.round_ties_even()
            }

            #[inline(always)]
            fn less(self, other: Self) -> bool {
                self < other
            }

            #[inline(always)]
            fn equal(self, other: Self) -> bool {
                self == other
            }

            #[inline(always)]
            fn select(mask: bool, then: Self, otherwise: Self) -> Self {
                std::hint::select_unpredictable(mask, then, otherwise)
            }

            #[inline(always)]
            fn to_bits(self) -> $Bits {
                $T::to_bits(self)
            }

            #[inline(always)]
            fn from_bits(bits: $Bits) -> Self {
                $T::from_bits(bits)
            }
        }

        impl Bits for $Bits {
            #[inline(always)]
            fn wrapping_add(self, other: Self) -> Self {
                $Bits::wrapping_add(self, other)
            }

            #[inline(always)]
            fn wrapping_sub(self, other: Self) -> Self {
                $Bits::wrapping_sub(self, other)
            }

            #[inline(always)]
            fn and(self, other: Self) -> Self {
                self & other
            }

            #[inline(always)]
            fn or(self, other: Self) -> Self {
                self | other
            }

            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                self ^ other
            }

            #[inline(always)]
            fn shift_left(self, count: u32) -> Self {
                self << count
            }

            #[inline(always)]
            fn shift_right(self, count: u32) -> Self {
                self >> count
            }
        }
    };
}
real!(f32, u32, F32);
real!(f64, u64, F64);

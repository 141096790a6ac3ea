//! Scaling by powers of two, which is exact, to keep squares within range.

use super::matrix::Matrix;
use crate::{Float, Isa, ReduceOp, View, ViewMut, copy, reduce};

/// A float type with its limits.
pub trait Precision: Float {
    /// The distance from one to the next number.
    const EPSILON: Self;
    /// The smallest positive number that is not subnormal.
    const SMALLEST_NORMAL: Self;

    /// The same number.
    fn to_f64(self) -> f64;

    /// The nearest number.
    fn from_f64(value: f64) -> Self;
}

macro_rules! precision {
    ($($T:ident),*) => {$(
        impl Precision for $T {
            const EPSILON: Self = $T::EPSILON;
            const SMALLEST_NORMAL: Self = $T::MIN_POSITIVE;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $T
            }
        }
    )*};
}
precision!(f32, f64);

/// The greatest power of two up to `magnitude`, but no less than the smallest normal number.
pub(super) fn power_of_two<T: Precision>(magnitude: T) -> T {
    let bits = magnitude.maximum(T::SMALLEST_NORMAL).to_f64().to_bits();
    T::from_f64(f64::from_bits(bits & f64::INFINITY.to_bits()))
}

/// The power of two by which to divide `a` for its largest magnitude to be below two, and at least
/// one unless it is subnormal. There is none if an element is not finite.
pub fn unit<T: Precision>(isa: Isa, a: &View<T>) -> Option<T> {
    // The order plays no part, so go the way of memory.
    let a = if a.strides()[0] < a.strides()[1] { a.clone().transposed() } else { a.clone() };
    let mut extremes = Matrix::zeros(2, a.shape()[0]);
    for (row, op) in [ReduceOp::Min, ReduceOp::Max].into_iter().enumerate() {
        reduce(isa, op, &a, extremes.view_mut().at(0, row));
    }
    let largest = extremes.values.iter().fold(T::ZERO, |largest, x| largest.maximum(x.abs()));
    largest.to_f64().is_finite().then(|| power_of_two(largest))
}

/// Multiplies `a` by `numerator / denominator`: two [`unit`]s, whose quotient may be out of range.
pub fn rescale<T: Precision>(isa: Isa, numerator: T, denominator: T, a: ViewMut<T>) {
    let exponent = |unit: T| (unit.to_f64().to_bits() >> 52) as i64;
    let total = exponent(numerator) - exponent(denominator);
    // Three factors on the same side of one are each in range, and none overshoots.
    let factors = [total / 3, total / 3, total - total / 3 * 2]
        .map(|exponent| f64::from_bits(((exponent + 1023) as u64) << 52));
    let a = if a.strides()[0] < a.strides()[1] { a.transposed() } else { a };
    let mut scaled = Matrix::copy_of(isa, &a.as_view());
    for x in &mut scaled.values {
        *x = T::from_f64(x.to_f64() * factors[0] * factors[1] * factors[2]);
    }
    copy(isa, &scaled.view(), a);
}

//! Scaling by powers of two, which is exact, to keep squares within range.

use crate::{Float, Isa, ReduceOp, View, ViewMut, reduce};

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

/// Whether `a` holds neither NaN nor infinity.
pub fn is_finite<T: Precision>(isa: Isa, a: &View<T>) -> bool {
    largest_magnitudes(isa, a).is_some()
}

/// Raises each element of the row `units` to the *unit* of its column of `a`: the power of two by
/// which to divide the column for its largest magnitude to be below two, and at least one unless it
/// is subnormal. Fails if an element is not finite.
#[must_use]
pub fn raise_units<T: Precision>(isa: Isa, a: &View<T>, mut units: ViewMut<T>) -> Option<()> {
    for (column, largest) in largest_magnitudes(isa, a)?.into_iter().enumerate() {
        let unit = units.as_view().get(&[0, column]).maximum(largest.binade());
        units.set(&[0, column], unit);
    }
    Some(())
}

/// That of each column, if all are finite.
fn largest_magnitudes<T: Precision>(isa: Isa, a: &View<T>) -> Option<Vec<T>> {
    let [least, most] = [ReduceOp::Min, ReduceOp::Max].map(|op| {
        let mut extremes = vec![T::ZERO; a.shape()[1]];
        reduce(isa, op, &a.clone().transposed(), ViewMut::new(&mut extremes, &a.shape()[1..]));
        extremes
    });
    let largest = least.into_iter().zip(most).map(|(least, most)| most.maximum(-least));
    largest.map(|largest| largest.to_f64().is_finite().then_some(largest.abs())).collect()
}

/// Multiplies each column of `a`, whose rows are contiguous, by its unit in each of up to two rows of
/// `units`, to the power given with that: 1, -1, or one of each. A single unit serves all columns.
pub fn rescale<T: Precision>(units: &[(View<T>, i64)], a: ViewMut<T>) {
    let exponent = |units: &View<T>, column: usize| {
        let unit = units.get(&[0, column.min(units.shape()[1] - 1)]);
        (unit.to_f64().to_bits() >> 52) as i64 - 1023
    };
    // The quotient may be out of range, and its halves are not.
    let halves = |column| {
        let total: i64 = units.iter().map(|(units, power)| power * exponent(units, column)).sum();
        [total / 2, total - total / 2].map(|half| f64::from_bits(((half + 1023) as u64) << 52))
    };
    let factors: Vec<_> = (0..a.shape()[1]).map(halves).collect();
    for row in a.into_rows() {
        for (x, [first, second]) in row.iter_mut().zip(&factors) {
            *x = T::from_f64(x.to_f64() * first * second);
        }
    }
}

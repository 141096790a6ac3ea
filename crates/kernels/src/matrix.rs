//! The small steps around a factorisation, which take time in proportion to their elements.

use std::f64::consts::{LN_2, SQRT_2};

use crate::copy::flattened;
use crate::factor::{Diagonal, Triangle};
use crate::{Float, Isa, View, ViewMut, copy, fill, math};

/// Makes all of `a` outside `triangle` zero, and with [`Diagonal::Unit`] the diagonal one.
pub fn keep_triangle<T: Float>(triangle: Triangle, diagonal: Diagonal, mut a: ViewMut<T>) {
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    for i in 0..rows {
        let outside = match triangle {
            Triangle::Lower => columns.min(i + 1)..columns,
            Triangle::Upper => 0..columns.min(i),
        };
        fill(T::ZERO, a.reborrow().at(0, i).narrow(0, outside));
        if diagonal == Diagonal::Unit && i < columns {
            a.set(&[i, i], T::ONE);
        }
    }
}

/// Makes a square matrix symmetric from its lower triangle, and adds `shift` to its diagonal.
pub fn mirror<T: Float>(isa: Isa, shift: T, mut a: ViewMut<T>) {
    for i in 0..a.shape()[0] {
        a.set(&[i, i], a.as_view().get(&[i, i]) + shift);
        let (above, rest) = a.reborrow().split_at(0, i);
        copy(isa, &rest.as_view().at(0, 0).narrow(0, 0..i), above.at(1, i));
    }
}

/// Makes row `i` of `to` a copy of row `rows[i]` of `from`.
pub fn take_rows<T: Float>(isa: Isa, from: &View<T>, rows: &[u64], mut to: ViewMut<T>) {
    for (i, &row) in rows.iter().enumerate() {
        if from.shape()[1] == 1 {
            to.set(&[i, 0], from.get(&[row as usize, 0]));
        } else {
            copy(isa, &from.clone().at(0, row as usize), to.reborrow().at(0, i));
        }
    }
}

/// The first index at which the diagonal of a square matrix is zero.
pub fn first_zero<T: Float>(a: &View<T>) -> Option<usize> {
    (0..a.shape()[0]).find(|&i| a.get(&[i, i]) == T::ZERO)
}

/// For each row, the first column that holds a NaN or an infinity.
pub fn first_not_finite<T: Float>(isa: Isa, a: &View<T>) -> Vec<Option<usize>> {
    let is_not_finite = |&value: &T| (value * T::ZERO).is_nan();
    let values = flattened(isa, a);
    values.chunks(a.shape()[1].max(1)).map(|row| row.iter().position(is_not_finite)).collect()
}

/// For each row, the first column in which two matrices of one shape differ.
pub fn first_difference<T: Float>(isa: Isa, a: &View<T>, b: &View<T>) -> Vec<Option<usize>> {
    let (columns, a, b) = (a.shape()[1].max(1), flattened(isa, a), flattened(isa, b));
    let rows = a.chunks(columns).zip(b.chunks(columns));
    rows.map(|(a, b)| a.iter().zip(b).position(|(a, b)| a != b)).collect()
}

/// A running product, `fraction * 2^exponent`, which neither overflows nor underflows on the way.
///
/// ```
/// # use isoshard_kernels::matrix::Product;
/// let product = [1e300, 1e300, -1e-300].into_iter().fold(Product::new(1.0), Product::times);
/// assert!((product.value() / -1e300 - 1.0).abs() < 1e-15);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// From 1 to below 2 in magnitude, unless it is zero or not finite.
    pub fraction: f64,
    /// A whole number.
    pub exponent: f64,
}

impl Product {
    /// The product of one factor.
    pub fn new(value: f64) -> Self {
        if value == 0.0 || !value.is_finite() {
            return Product { fraction: value, exponent: 0.0 };
        }
        // A subnormal has no exponent to read until it is scaled up.
        let shift = if value.is_normal() { 0 } else { 64 };
        let normal = value * power_of_two(shift);
        let exponent = (normal.binade().to_bits() >> 52) as i32 - 1023 - shift;
        Product { fraction: normal / normal.binade(), exponent: exponent.into() }
    }

    /// With one more factor, rounded once.
    #[must_use]
    pub fn times(self, factor: f64) -> Self {
        let factor = Product::new(factor);
        let product = Product::new(self.fraction * factor.fraction);
        Product { exponent: self.exponent + factor.exponent + product.exponent, ..product }
    }

    /// The nearest number. A zero is positive.
    pub fn value(self) -> f64 {
        // The first half of the scaling is exact, so a subnormal result is rounded once.
        let exponent = self.exponent.clamp(-2040.0, 2040.0) as i32;
        (self.fraction * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)).root()
    }

    /// 1, -1, 0 or NaN.
    pub fn sign(self) -> f64 {
        if self.fraction == 0.0 { 0.0 } else { self.fraction.signum().canonical() }
    }

    /// The natural logarithm of the magnitude.
    pub fn log(self) -> f64 {
        // With the fraction on either side of 1, the terms cannot cancel for a product just below 1.
        let (size, exponent) = (self.fraction.abs(), self.exponent);
        let (size, exponent) =
            if size > SQRT_2 { (size / 2.0, exponent + 1.0) } else { (size, exponent) };
        exponent.fma(LN_2, math::log(size)).canonical()
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

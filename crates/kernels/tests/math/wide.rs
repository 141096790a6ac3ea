//! Arithmetic of about 100 bits.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// The sum of two floats, the second too small to change the first.
#[derive(Clone, Copy)]
pub(crate) struct Wide(pub(crate) f64, pub(crate) f64);

pub(crate) const fn wide(value: f64) -> Wide {
    Wide(value, 0.0)
}

fn exact_sum(a: f64, b: f64) -> Wide {
    let sum = a + b;
    let from_b = sum - a;
    Wide(sum, (a - (sum - from_b)) + (b - from_b))
}

impl Wide {
    /// Its product with `2^power`, which itself may be out of range.
    pub(crate) fn scaled(self, power: i32) -> Wide {
        let third = power / 3;
        let factors = [third, third, power - 2 * third].map(|part| 2_f64.powi(part));
        factors.iter().fold(self, |x, factor| Wide(x.0 * factor, x.1 * factor))
    }
}

impl Neg for Wide {
    type Output = Wide;
    fn neg(self) -> Wide {
        Wide(-self.0, -self.1)
    }
}

impl Add for Wide {
    type Output = Wide;
    fn add(self, other: Wide) -> Wide {
        let Wide(high, low) = exact_sum(self.0, other.0);
        exact_sum(high, low + self.1 + other.1)
    }
}

impl Sub for Wide {
    type Output = Wide;
    fn sub(self, other: Wide) -> Wide {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Wide;
    fn mul(self, other: Wide) -> Wide {
        let high = self.0 * other.0;
        exact_sum(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Wide {
    type Output = Wide;
    fn div(self, other: Wide) -> Wide {
        let high = self.0 / other.0;
        exact_sum(high, (self - other * wide(high)).0 / other.0)
    }
}

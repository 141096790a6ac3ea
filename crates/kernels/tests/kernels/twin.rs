//! The numerics contract in its plainest form, and values on which a departure from it shows.

use std::cmp::{Ordering, max_by, min_by};

use isoshard_kernels::Float;
use rand::prelude::*;

/// A float that tests can make and take apart without the code under test.
pub(crate) trait Sample: Float + Into<f64> {
    const SUBNORMAL: Self;
    const LARGEST: Self;
    fn nearest(value: f64) -> Self;
}

impl Sample for f32 {
    const SUBNORMAL: f32 = f32::from_bits(3);
    const LARGEST: f32 = f32::MAX;
    fn nearest(value: f64) -> f32 {
        value as f32
    }
}

impl Sample for f64 {
    const SUBNORMAL: f64 = f64::from_bits(3);
    const LARGEST: f64 = f64::MAX;
    fn nearest(value: f64) -> f64 {
        value
    }
}

/// Picks one of several kinds of data, and returns a source of it.
pub(crate) fn values<T: Sample>(rng: &mut SmallRng) -> impl Fn(&mut SmallRng) -> T + Copy + use<T> {
    let kind = rng.random_range(0..8);
    move |rng| {
        let payload_nan = T::nearest(f64::from_bits(0x7ffc_1234_5678_9abc));
        let special = [T::ZERO, T::SUBNORMAL, T::LARGEST, T::nearest(f64::INFINITY), payload_nan];
        let magnitude = match kind {
            0 => T::ZERO,
            1 => return -T::ZERO,
            2 if rng.random() => *special.choose(rng).unwrap(),
            3 if rng.random_ratio(1, 300) => *special.choose(rng).unwrap(),
            // Spread over enough octaves that any other order of additions rounds differently.
            _ => T::nearest(rng.random::<f64>() * f64::from(1 << rng.random_range(0..8))),
        };
        if rng.random() { magnitude } else { -magnitude }
    }
}

pub(crate) fn maximum<T: Sample>(a: T, b: T) -> T {
    if a.is_nan() || b.is_nan() { T::NAN } else { max_by(a, b, total_order) }
}

pub(crate) fn minimum<T: Sample>(a: T, b: T) -> T {
    if a.is_nan() || b.is_nan() { T::NAN } else { min_by(a, b, total_order) }
}

fn total_order<T: Sample>(&a: &T, &b: &T) -> Ordering {
    f64::total_cmp(&a.into(), &b.into())
}

/// Combines neighbours, moves an odd last node up unchanged, and repeats.
pub(crate) fn tree<T: Copy>(mut level: Vec<T>, pair: impl Fn(T, T) -> T) -> Option<T> {
    while level.len() > 1 {
        level = level.chunks(2).filter_map(|nodes| nodes.iter().copied().reduce(&pair)).collect();
    }
    level.pop()
}

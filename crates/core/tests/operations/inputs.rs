//! Random arguments for the harness.

use std::ops::Range;

use isoshard_core::{Array, DType, Element};
use rand::prelude::*;

/// Draws an unplaced array. Floats come in the type that the harness asks for, unless it is fixed.
pub(crate) type Input = Box<dyn Fn(&mut SmallRng, DType) -> Array>;

pub(crate) const ALL_FLOATS: &[DType] = &[DType::F32, DType::F64, DType::BF16, DType::F16];

/// Floats drawn evenly from `range`.
pub(crate) fn between(range: Range<f64>, shape: &[usize]) -> Input {
    let wide = drawn(shape, move |rng| rng.random_range(range.clone()));
    Box::new(move |rng, dtype| wide(rng, dtype).cast(dtype))
}

pub(crate) fn floats(shape: &[usize]) -> Input {
    between(-2.0..2.0, shape)
}

/// Elements of a fixed type.
pub(crate) fn drawn<T: Element>(
    shape: &[usize],
    draw: impl Fn(&mut SmallRng) -> T + 'static,
) -> Input {
    let shape = shape.to_vec();
    Box::new(move |rng, _| Array::from_fn(&shape, None, |_| draw(rng)).unwrap())
}

/// Integers of the type `dtype`: half of them anywhere in its range, and half near zero.
pub(crate) fn integers(dtype: DType, shape: &[usize]) -> Input {
    let wide = drawn(shape, |rng| rng.random::<i64>() >> if rng.random() { 0 } else { 61 });
    Box::new(move |rng, float| wide(rng, float).cast(dtype))
}

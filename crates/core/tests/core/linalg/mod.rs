//! Linear algebra, and the matrices and runtimes that its tests share.

mod accuracy;
mod bits;
mod errors;
mod movement;
mod scipy;

use isoshard_core::{Array, DType, Key, Runtime, internal};
use rand::prelude::*;

const FLOATS: [DType; 2] = [DType::F32, DType::F64];

fn normal(seed: u64, shape: &[usize], dtype: DType) -> Array {
    Array::normal(Key::new(seed), shape, dtype, None).unwrap()
}

fn matrix(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f64) -> Array {
    Array::from_fn(&[rows, columns], None, |at| element(at[0], at[1])).unwrap()
}

fn diagonal(side: usize, element: impl Fn(usize) -> f64) -> Array {
    matrix(side, side, |i, j| if i == j { element(i) } else { 0.0 })
}

fn identity(side: usize, dtype: DType) -> Array {
    diagonal(side, |_| 1.0).cast(dtype)
}

fn positive_definite(side: usize, dtype: DType) -> Array {
    let x = normal(3, &[side, side + 5], dtype);
    x.matmul(&x.transpose([1, 0]))
}

/// The elements, which `f64` holds exactly.
fn elements(array: &Array) -> Vec<f64> {
    array.cast(DType::F64).to_vec().unwrap()
}

fn number(array: &Array) -> f64 {
    array.cast(DType::F64).item().unwrap()
}

fn tiled(tile: usize, is_isolated: bool) -> Runtime {
    Runtime::builder().threads(3).tile(tile).isolated(is_isolated).build().unwrap()
}

/// Any thread count, instruction set and mode, with one of `tiles`.
fn random_runtime(rng: &mut SmallRng, tiles: &[usize]) -> (Runtime, bool) {
    let is_isolated = rng.random_bool(0.6);
    let builder =
        Runtime::builder().threads(rng.random_range(1..=4)).portable(rng.random_bool(0.3));
    let builder = builder.isolated(is_isolated).tile(*tiles.choose(rng).unwrap());
    let grain = *[16, 1 << 16].choose(rng).unwrap();
    (internal::with_grain(builder, grain).build().unwrap(), is_isolated)
}

//! Random numbers and distributions, composed from primitives.
//!
//! An element is a function of a key and its own global index. So every device makes its shard alone,
//! the steps fuse into one pass, and transforms need no rules for any of it.

mod create;
mod gamma;
mod key;
mod law;
mod scalar;
mod source;
mod vector;

use isoshard_kernels::Dims;

pub use self::gamma::log_gamma;
pub use self::key::{Key, unchecked_key};
pub use self::law::{Law, Odds};
pub use self::vector::factor_and_inverse;
use crate::Array;
use crate::error::or_panic;

/// `log(2π) / 2`.
const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_8;
/// The log-density outside a distribution's support.
const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// `array` with one more dimension at the end, of size 1.
fn with_last(array: &Array) -> Array {
    or_panic(array.aligned(&(0..array.rank()).collect::<Dims>(), array.rank() + 1))
}

/// The numbers below `count`, whole on each device of `near`.
fn indices(near: &Array, count: usize) -> Array {
    or_panic(near.counting(count))
}

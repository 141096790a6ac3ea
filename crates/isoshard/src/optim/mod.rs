//! Optimizers, schedules for their rates, and gradient clipping.
//!
//! ```
//! use isoshard::optim::{Optimizer, Schedule, clip_by_global_norm};
//! use isoshard::prelude::*;
//! axes!(Embed);
//!
//! let step = jit(|mut x: Tensor<Embed>, mut optimizer: Optimizer<Tensor<Embed>>| {
//!     let gradient = grad(&x, |x| (x - 3.0).square().sum(Embed));
//!     optimizer.update(&mut x, &clip_by_global_norm(&gradient, 1.0));
//!     (x, optimizer)
//! });
//!
//! let mut x = Tensor::zeros(Embed.of(2));
//! let mut optimizer = Optimizer::adam(&x, 0.2).with_schedule(Schedule::cosine(100, 0.0));
//! for _ in 0..100 {
//!     (x, optimizer) = step.call(x, optimizer);
//! }
//! assert!(x.to_vec()?.iter().all(|x| (x - 3.0).abs() < 0.01));
//! assert_eq!(step.traces(), 1);
//! # Ok::<(), Error>(())
//! ```

mod clip;
mod optimizer;
mod rule;
mod schedule;

pub use clip::{clip_by_global_norm, global_norm};
pub use optimizer::Optimizer;
pub(crate) use optimizer::Settings;
pub use rule::Rule;
pub use schedule::Schedule;

use crate::{Array, DType};

/// `f` of a float leaf in at least 32 bits, rounded once to the leaf's type. Other leaves stay.
fn widened(leaf: &Array, f: impl FnOnce(Array) -> Array) -> Array {
    if leaf.dtype().is_float() { f(wide(leaf)).cast(leaf.dtype()) } else { leaf.clone() }
}

fn wide(leaf: &Array) -> Array {
    if leaf.dtype() == DType::F64 { leaf.clone() } else { leaf.cast(DType::F32) }
}

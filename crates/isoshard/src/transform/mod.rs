//! Transforms of functions: differentiating, mapping and compiling them.
//!
//! Each takes its [arguments](crate::Arguments) as a tree, a reference to one, or a tuple of these,
//! and calls the function once, with stand-ins that have sizes and shardings but no values.
//! Transforms nest in any order, and no sharding changes a bit of what they give.
//!
//! ```
//! use isoshard::prelude::*;
//! axes!(Batch, Feature);
//!
//! let weight = Tensor::ones(Feature.of(2));
//! let x = Tensor::from_vec((Batch.of(2), Feature.of(2)), vec![1.0, 2.0, 3.0, 4.0])?;
//!
//! let gradient = jit(|weight: &Tensor<Feature>, x: &Tensor<(Batch, Feature)>| {
//!     grad(weight, |weight| x.dot(weight, Feature).square().mean(Batch))
//! });
//! assert_eq!(gradient.call(&weight, &x).to_vec()?, [24.0, 34.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The functions are also at the root of the crate and in the [`prelude`](crate::prelude). Every
//! trait here is sealed.

mod accumulate;
mod along;
mod cache;
mod control;
mod differentiate;
mod explain;
pub(crate) mod flat;
mod jacobian;
mod jit;
mod scan;
mod vmap;

pub use accumulate::{BatchAxis, accumulate};
pub use along::{Along, Lead, Numbered};
pub use control::{custom_jvp, custom_vjp, recompute, stop_gradient};
pub use differentiate::{Loss, Objective, Pullback, grad, jvp, value_and_grad, vjp};
pub use explain::explain;
pub use jacobian::{Hessian, Jacobian, hessian, jacobian, jacobian_forward};
pub use jit::{Jit, Signature, jit};
pub use scan::scan;
pub use vmap::vmap;

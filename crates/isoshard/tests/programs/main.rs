//! Whole programs: transforms, layers and optimizers. Type annotations are assertions too.

#![allow(clippy::type_complexity)]

#[allow(dead_code, reason = "the typed tests use the rest")]
#[path = "../typed/support.rs"]
mod support;

#[path = "../../examples/train/model.rs"]
mod model;
#[path = "../../examples/train/options.rs"]
mod options;

mod accumulate;
mod advise;
mod compare;
mod derivatives;
mod jacobians;
mod jit;
mod nn;
mod optim;
mod scan;
mod tour;
mod train;
mod vmap;

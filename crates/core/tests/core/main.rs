//! Tests of `Array`. Most run in isolated mode, where nothing is shared and every transfer is a copy.

mod cases;
mod conformance;
mod distributions;
mod errors;
mod golden;
mod gradients;
#[path = "../common/layouts.rs"]
mod layouts;
mod linalg;
mod movement;
mod npy;
mod programs;
mod properties;
mod random;
mod sampling;
mod support;
mod twin;

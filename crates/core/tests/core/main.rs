//! Tests of `Array`. Most run in isolated mode, where nothing is shared and every transfer is a copy.

mod cases;
mod conformance;
mod errors;
mod golden;
#[path = "../common/layouts.rs"]
mod layouts;
mod linalg;
mod movement;
mod npy;
mod programs;
mod properties;
mod random;
mod support;
mod twin;

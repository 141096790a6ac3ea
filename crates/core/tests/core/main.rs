//! Tests of `Array`. Most run in isolated mode, where nothing is shared and every transfer is a copy.

mod cases;
mod errors;
mod golden;
mod linalg;
mod movement;
mod npy;
mod properties;
mod random;
mod support;
mod twin;

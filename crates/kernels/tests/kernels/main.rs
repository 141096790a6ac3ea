//! Each kernel against a naive twin, bit for bit, on every instruction set that runs here.

mod arrays;
mod copy;
mod expression;
mod generate;
mod orthogonal;
mod random;
mod reduce;
mod scalar;
mod sparse;
mod twin;

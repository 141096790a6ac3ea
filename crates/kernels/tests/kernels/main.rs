//! Each kernel against a naive twin, bit for bit, on every instruction set that runs here.

mod arrays;
mod copy;
mod orthogonal;
mod random;
mod reduce;
mod twin;

//! Transcendental functions that give the same bits everywhere.
//!
//! Each is one fixed sequence of correctly rounded operations, written once over [`Real`]. None
//! branches on a value, so a loop over one vectorises. The sequences and their coefficients are
//! part of the numerics contract: a change that moves one bit, even towards the truth, breaks it.
//!
//! Errors are distances from the exact result, in units of its last place (ulp), rounded up. For
//! `f32` every argument is tried, against `f64`. For `f64` some 50 million seeded samples or more
//! from all binades are judged in arithmetic of about 100 bits. The figures come from
//! `cargo test --release -p isoshard-kernels --test math -- --ignored --nocapture`.
//!
//! A result that is NaN has no particular sign or payload.

mod erfinv;
mod fitted;
mod log;
mod real;

pub use erfinv::erfinv;
pub(crate) use erfinv::{centre, in_centre, tail, w_of_rounded_square};
pub use log::{log, log1p};
pub use real::{Bits, Format, Real};

/// Horner's rule with fused multiply-adds, from the highest power down.
#[inline(always)]
fn polynomial<R: Real, const N: usize>(x: R, coefficients: &[f64; N]) -> R {
    let mut sum = x.constant(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.fma(x, x.constant(coefficient));
    }
    sum
}

//! Transcendental functions that give the same bits everywhere.
//!
//! Each is one fixed sequence of correctly rounded operations, written once over [`Real`]. None
//! branches on a value, so a loop over one vectorises. The sequences and their coefficients are
//! part of the numerics contract: a change that moves one bit, even towards the truth, breaks it.
//!
//! `docs/numerics.md` has their measured errors. A result that is NaN has no particular sign or
//! payload.

mod erf;
mod erfinv;
mod exp;
mod fitted;
mod gelu;
mod log;
mod pow;
mod real;
mod steps;
mod trig;

pub use erf::{erf, erfc};
pub(crate) use erf::{erfc_excess, erfc_from_stages, erfc_growth};
pub(crate) use erfinv::unit_to_normal;
pub use erfinv::{deviate, erfinv};
pub(crate) use exp::{decay, sigmoid_from_decay};
pub use exp::{exp, expm1, sigmoid, tanh};
pub use gelu::{GELU_TERMS, gelu, gelu_slope};
pub(crate) use gelu::{gelu_divisor, gelu_exponent, gelu_slope_from_divisor};
pub use log::{log, log1p};
pub use pow::pow;
pub use real::{Bits, Format, Real};
pub use trig::{cos, cos_of_moderate, is_huge_angle, sin, sin_of_moderate};

//! The check that a thread rounds as IEEE 754 does by default, and keeps subnormal numbers.

use std::hint::black_box;

use crate::Cause;

/// Foreign code can change a thread's mode at any time, so each task checks, for three additions.
#[inline]
pub(crate) fn check_floating_point_mode() -> Result<(), Cause> {
    let sum = |a: f32, b: f32| (black_box(a) + black_box(b)).to_bits();
    let (tiny, one) = (f32::from_bits(1), 1_f32.to_bits());
    let is_default = sum(tiny, tiny) == 2
        && sum(1.0, 0.25 * f32::EPSILON) == one
        && sum(1.0, 0.75 * f32::EPSILON) == one + 1;
    if is_default { Ok(()) } else { Err(Cause::FloatingPointMode) }
}

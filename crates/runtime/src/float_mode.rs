//! The check that a thread rounds as IEEE 754 does by default, and keeps subnormal numbers.

use isoshard_kernels::is_in_default_mode;

use crate::Cause;

/// Foreign code can change a thread's mode at any time, so each task checks.
#[inline]
pub(crate) fn check_floating_point_mode() -> Result<(), Cause> {
    if is_in_default_mode() { Ok(()) } else { Err(Cause::FloatingPointMode) }
}

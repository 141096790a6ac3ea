//! The size of a shape, and the limits on it.

/// The most dimensions that an array can have.
pub const MAX_RANK: usize = 64;

/// Small enough that a count of bytes never overflows.
const MAX_ELEMENTS: u64 = 1 << 56;

/// The number of elements, or `usize::MAX` if there are more.
#[inline]
pub(crate) fn saturating_len(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// Whether `shape` has more elements than can be addressed. An axis of length 0 does not excuse the
/// others, which strides are still made from.
#[inline]
pub(crate) fn is_too_large(shape: &[usize]) -> bool {
    shape.iter().fold(1_u64, |n, &len| n.saturating_mul(len.max(1) as u64)) > MAX_ELEMENTS
}

//! The sizes of tensors whose shapes come from files, and the limits on those.

use super::StoredType;
use crate::Result;
use crate::error::refuse;

const MOST_AXES: usize = 64;

/// Below this, no sum or product of addresses overflows. With strides of zero, the elements need
/// not be in a file.
pub(crate) const MOST_ELEMENTS: usize = 1 << 56;

/// The number of elements, or `usize::MAX`.
pub(crate) fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &len| count.saturating_mul(len))
}

/// Refuses too many axes.
pub(crate) fn check_axes(count: usize) -> Result<()> {
    if count > MOST_AXES {
        refuse!(Format, "a tensor has {count} axes, and the limit is {MOST_AXES}");
    }
    Ok(())
}

/// Refuses a shape whose addresses could overflow. An empty axis excuses none of the others.
pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    check_axes(shape.len())?;
    if shape.iter().fold(1, |count, &len| len.max(1).saturating_mul(count)) > MOST_ELEMENTS {
        refuse!(Format, "the shape {shape:?} is too large");
    }
    Ok(())
}

/// The bytes in a tensor, if its shape is within the limits.
pub(crate) fn checked_bytes(shape: &[usize], dtype: StoredType) -> Result<u64> {
    check_shape(shape).map(|()| (elements(shape) * dtype.size()) as u64)
}

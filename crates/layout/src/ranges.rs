//! Arithmetic on counts and ranges that several floors must do alike.

use std::ops::Range;

/// The piece with this `number`, when `range` is cut in `count`: whole pieces of the rounded-up length come
/// first, then a short one, then empty ones.
#[inline]
pub fn piece(range: &Range<usize>, count: usize, number: usize) -> Range<usize> {
    let len = range.len().div_ceil(count);
    let edge = |number: usize| (range.start + number * len).min(range.end);
    edge(number)..edge(number + 1)
}

/// The positions below `len` for which `start + position * step` lies in `range`.
#[inline]
pub fn positions_in(range: &Range<usize>, start: usize, step: usize, len: usize) -> Range<usize> {
    let first_from = |index: usize| index.saturating_sub(start).div_ceil(step).min(len);
    first_from(range.start)..first_from(range.end)
}

/// The sides of the squarest grid of `count` devices, the shorter first.
pub fn squarest(count: usize) -> [usize; 2] {
    let short = (1..=count.isqrt()).rfind(|&side| count.is_multiple_of(side)).unwrap_or(1);
    [short, count / short]
}

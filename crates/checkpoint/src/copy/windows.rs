//! Choosing the ranges of a blob that are read or written with one call each.

use std::ops::Range;

use super::strided::{BLOB, Strided};
use crate::Result;

/// The bounds on a window, in elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Windows {
    /// The longest window that goes through a buffer.
    pub(super) longest: u64,
    /// The longest stretch of other elements that a window may pass over. A write passes over none.
    pub(super) gap: u64,
}

impl Windows {
    /// Visits windows that together hold all of `parts`, each with the elements that lie in it.
    pub(super) fn for_each(
        self,
        parts: &[Strided],
        visit: &mut impl FnMut(Range<u64>, &[Strided]) -> Result<()>,
    ) -> Result<()> {
        // Parts that interleave, as the projections of a fused weight do, may be dense only together.
        if let [first, _, ..] = parts {
            let join = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
            let hull = parts.iter().map(Strided::span).fold(first.span(), join);
            let held: u64 = parts.iter().map(|part| part.len() as u64).sum();
            if hull.end - hull.start <= self.longest.min(held + self.gap) {
                return visit(hull, parts);
            }
        }
        parts.iter().try_for_each(|part| self.cut(part, visit))
    }

    fn cut(
        self,
        part: &Strided,
        visit: &mut impl FnMut(Range<u64>, &[Strided]) -> Result<()>,
    ) -> Result<()> {
        let Some(outer) = part.axes.first().filter(|_| part.as_run().is_none()) else {
            return visit(part.span(), std::slice::from_ref(part));
        };
        let inner = part.narrowed(0..1).span();
        let (inner, stride) = (inner.end - inner.start, outer.strides[BLOB] as u64);
        let steps = match self.longest.checked_sub(inner) {
            Some(room) if self.is_dense(part) => room.checked_div(stride).unwrap_or(u64::MAX),
            _ => 0,
        };
        let steps = steps.min(outer.len as u64 - 1) as usize + 1;
        (0..outer.len).step_by(steps).try_for_each(|start| {
            let window = part.narrowed(start..outer.len.min(start + steps));
            if steps == 1 { self.cut(&window, visit) } else { visit(window.span(), &[window]) }
        })
    }

    /// Whether no step of any axis passes over more than a gap.
    fn is_dense(self, part: &Strided) -> bool {
        let mut span = 1;
        let has_small_gaps = part.axes.iter().rev().all(|axis| {
            let stride = axis.strides[BLOB] as u64;
            let is_close = stride <= span + self.gap;
            span += (axis.len as u64 - 1) * stride;
            is_close
        });
        // Axes that interleave, as strides of 2 and 3 do, can hide holes from that test.
        has_small_gaps && (self.gap > 0 || span == part.len() as u64)
    }
}

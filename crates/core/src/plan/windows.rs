//! The plans of sliding windows: each device fetches the halo of its block, and computes that alone.

use std::ops::Range;
use std::sync::Arc;

use isoshard_layout::{Placement, Region};

use super::builder::Builder;
use super::{Cargo, Kernel, Plan};
use crate::Error;
use crate::dtype::Literal;
use crate::primitive::Call;
use crate::primitive::operation::Indices;
use crate::primitive::windows::Windows;

impl Plan {
    pub(crate) fn windows(windows: &Windows, call: &Call) -> Result<Plan, Error> {
        let mut builder = Builder::new(&call.operands, &call.results[0])?;
        let result = Arc::clone(&builder.result);
        if builder.output.shape.contains(&0) {
            return Ok(builder.full(Literal::ZERO));
        }
        let needs = Placement::overlapping(result.mesh(), |position| {
            windows.reach(&windows.space(result.block(position)?))
        });
        let input = builder.fetch(0, Arc::new(needs), Cargo::Other("exchange halos"));
        let inputs = [(input, Indices::new())].into_iter().collect();
        let value = builder.compute(Kernel::Windows(windows.clone().into()), inputs, result);
        Ok(builder.finish(value))
    }
}

/// Work is stated as a box of a *space*: the result's dimensions, with those of the taps where patches
/// have them.
impl Windows {
    /// The dimensions of the taps in a `space`.
    pub(crate) fn taps(&self, space: &Region) -> Range<usize> {
        let (Windows::Unfold(slides, _) | Windows::Overlap(slides, _)) = self;
        space.ranges().len() - 2 * slides.len()..space.ranges().len() - slides.len()
    }

    /// All the work for `block` of the result.
    pub(crate) fn space(&self, block: &Region) -> Region {
        let Windows::Overlap(slides, _) = self else { return block.clone() };
        let (lead, last) = block.ranges().split_at(block.ranges().len() - slides.len());
        let taps = slides.iter().map(|slide| 0..slide.taps);
        lead.iter().cloned().chain(taps).chain(last.iter().cloned()).collect()
    }

    /// The box of the result that `space` writes.
    pub(crate) fn block(&self, space: &Region) -> Region {
        let Windows::Overlap(..) = self else { return space.clone() };
        let (taps, ranges) = (self.taps(space), space.ranges());
        ranges[..taps.start].iter().chain(&ranges[taps.end..]).cloned().collect()
    }

    /// The box of the operand that `space` reads, if it reads any.
    pub(crate) fn reach(&self, space: &Region) -> Option<Region> {
        let (dims, ranges) = (self.taps(space), space.ranges());
        let along = ranges[dims.clone()].iter().zip(&ranges[dims.end..]);
        let reach: Region = match self {
            Windows::Unfold(slides, _) => {
                let last = slides.iter().zip(along).map(|(s, (taps, own))| s.indices(taps, own));
                ranges[..dims.start].iter().cloned().chain(last).collect()
            }
            Windows::Overlap(slides, _) => {
                let last = slides.iter().zip(along).map(|(s, (taps, own))| s.windows(taps, own));
                ranges[..dims.end].iter().cloned().chain(last).collect()
            }
        };
        (!reach.is_empty()).then_some(reach)
    }
}

//! How ZeRO packs parameters into a flat buffer, of which each rank keeps an equal part.

use std::sync::Arc;

use isoshard_layout::affine::{AffineMap, Sizes};

use crate::Result;
use crate::error::{error, refuse};
use crate::io::BlobId;
use crate::model::{Layout, MOST_ELEMENTS, Stored, StoredType, TensorView, View, elements};

/// Where the parameters of one flat buffer lie.
#[derive(Debug)]
pub(super) struct Packing {
    /// The elements that each rank keeps, with padding.
    pub(super) part: usize,
    /// Where each parameter starts: in the whole buffer if `joined` is set, and else in each part.
    starts: Vec<usize>,
    /// In stages 1 and 2, the length of the whole buffer without the padding at its end.
    joined: Option<usize>,
}

/// The elements of a parameter that one rank keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fragment {
    pub(super) rank: usize,
    /// Where they start in the flattened parameter.
    pub(super) first: usize,
    /// Where they start in the rank's part.
    pub(super) start: usize,
    pub(super) len: usize,
}

impl Packing {
    /// Stages 1 and 2: parameters lie end to end, each followed by its padding, and the whole is cut
    /// into parts of an even length. `lengths` include that padding.
    pub(super) fn joined(lengths: impl IntoIterator<Item = usize>, ranks: usize) -> Result<Self> {
        let (starts, total) = starts(lengths)?;
        Ok(Packing { part: total.div_ceil(ranks).next_multiple_of(2), starts, joined: Some(total) })
    }

    /// Stage 3: each parameter is padded and cut on its own, and a rank's cuts lie end to end.
    pub(super) fn even(lengths: impl IntoIterator<Item = usize>, ranks: usize) -> Result<Self> {
        let cut = |len: usize| if len > MOST_ELEMENTS { len } else { len.div_ceil(ranks) };
        let (starts, part) = starts(lengths.into_iter().map(cut))?;
        Ok(Packing { part, starts, joined: None })
    }

    /// The elements that `rank` keeps before the padding at the buffer's end.
    pub(super) fn used(&self, rank: usize) -> usize {
        let before = rank.saturating_mul(self.part);
        self.joined.map_or(self.part, |total| total.saturating_sub(before).min(self.part))
    }

    /// The fragments of the parameter at `index`, which has `len` elements. None is empty.
    pub(super) fn fragments(
        &self,
        index: usize,
        len: usize,
        ranks: usize,
    ) -> impl Iterator<Item = Fragment> + use<> {
        // In both schemes the parameter is a stretch of a line, which is cut at equal distances.
        let (from, step, base) = match self.joined {
            Some(_) => (self.starts[index], self.part.max(1), 0),
            None => (0, len.div_ceil(ranks).max(1), self.starts[index]),
        };
        let holders = if len == 0 { 0..0 } else { from / step..(from + len).div_ceil(step) };
        holders.map(move |rank| {
            let (low, high) = (from.max(rank * step), (from + len).min((rank + 1) * step));
            Fragment { rank, first: low - from, start: base + low - rank * step, len: high - low }
        })
    }
}

fn starts(lengths: impl IntoIterator<Item = usize>) -> Result<(Vec<usize>, usize)> {
    let (mut starts, mut total) = (Vec::new(), 0_usize);
    for len in lengths {
        starts.push(total);
        total = total.saturating_add(len);
    }
    if total > MOST_ELEMENTS {
        refuse!(Format, "the parameters of one group have more than 2^56 elements");
    }
    Ok((starts, total))
}

/// A flat buffer in the files: where each rank's part of it starts.
#[derive(Debug)]
pub(super) struct Buffer {
    pub(super) dtype: StoredType,
    packing: Arc<Packing>,
    parts: Vec<(BlobId, i64)>,
}

impl Buffer {
    pub(super) fn new(dtype: StoredType, packing: &Arc<Packing>) -> Self {
        Buffer { dtype, packing: Arc::clone(packing), parts: Vec::new() }
    }

    /// Whether `tensor` has the length of the part of `rank`, with or without the last padding.
    pub(super) fn fits(packing: &Packing, rank: usize, tensor: &TensorView) -> bool {
        let used = packing.used(rank);
        // Early releases cut a part that is all padding to an arbitrary length.
        matches!(tensor.shape[..], [len] if len == used || len == packing.part
            || (used == 0 && len < packing.part))
    }

    /// Adds the part of the next rank.
    pub(super) fn push(&mut self, tensor: &TensorView) -> Result<()> {
        let rank = self.parts.len();
        if !Buffer::fits(&self.packing, rank, tensor) || tensor.dtype != self.dtype {
            let (used, dtype) = (self.packing.used(rank), self.dtype);
            refuse!(
                Format,
                "it is {} of shape {:?}, but rank {rank} should hold {used} elements of {dtype}: \
                 the file belongs to another rank or checkpoint",
                tensor.dtype,
                &tensor.shape[..]
            );
        }
        if !tensor.is_dense() || tensor.view.is_negated {
            refuse!(Unsupported, "it is a strided or negated view, which DeepSpeed never saves");
        }
        self.parts.push((tensor.view.blob, tensor.view.addresses.offset));
        Ok(())
    }

    /// The layout of the parameter at `index`, once every rank's part is there.
    pub(super) fn layout(self: &Arc<Self>, index: usize, shape: &[usize]) -> Layout {
        let (buffer, shape) = (Arc::clone(self), Sizes::from(shape));
        Layout::new(move || {
            let len = elements(&shape);
            if len == 0 {
                return Ok(Stored { map: AffineMap::replicated(&shape, 1), views: vec![None] });
            }
            let fragments = || buffer.packing.fragments(index, len, buffer.parts.len());
            let intervals = fragments().map(|it| (it.rank, it.first..it.first + it.len));
            let map = AffineMap::flat(&shape, intervals).map_err(|why| error!(Format, "{why}"))?;
            let view = |Fragment { rank, start, len, .. }| {
                let (blob, offset) = buffer.parts[rank];
                Some(View::dense(blob, offset as u64 + start as u64, &[len]))
            };
            Ok(Stored { map, views: fragments().map(view).collect() })
        })
    }
}

/// The order in which `round_robin_gradients` packs `count` parameters: as cards are dealt to the
/// ranks, and the hands then stacked.
pub(super) fn dealt_order(count: usize, ranks: usize) -> impl Iterator<Item = usize> {
    (0..ranks.min(count)).flat_map(move |rank| (rank..count).step_by(ranks))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fragments(packing: &Packing, index: usize, len: usize, ranks: usize) -> Vec<[usize; 4]> {
        packing
            .fragments(index, len, ranks)
            .map(|it| [it.rank, it.first, it.start, it.len])
            .collect()
    }

    #[test]
    fn the_padding_of_a_small_group_spans_ranks() {
        let packing = Packing::joined([1, 4], 5).unwrap();
        assert_eq!((0..5).map(|rank| packing.used(rank)).collect::<Vec<_>>(), [2, 2, 1, 0, 0]);
        assert_eq!(fragments(&packing, 1, 4, 5), [[0, 0, 1, 1], [1, 1, 0, 2], [2, 3, 0, 1]]);
    }

    #[test]
    fn a_rank_of_stage_3_may_hold_only_padding() {
        let packing = Packing::even([9, 6, 0], 4).unwrap();
        assert_eq!(packing.part, 5);
        assert_eq!(fragments(&packing, 1, 6, 4), [[0, 0, 3, 2], [1, 2, 3, 2], [2, 4, 3, 2]]);
        assert!(fragments(&packing, 2, 0, 4).is_empty());
    }

    #[test]
    fn lengths_that_would_overflow_are_refused() {
        assert!(Packing::joined([usize::MAX, 2], 2).is_err());
        assert!(Packing::even([usize::MAX], 1 << 20).is_err());
    }
}

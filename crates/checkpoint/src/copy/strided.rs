//! Walking and copying strided elements in buffers of bytes.

use std::cmp::Reverse;
use std::ops::Range;

use isoshard_layout::affine::Piece;
use smallvec::SmallVec;

/// The two places where a part's elements lie.
pub(super) const SLAB: usize = 0;
pub(super) const BLOB: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) strides: [i64; 2],
}

/// Elements that lie in a slab and in a blob, in the blob's order: its strides descend, and none is
/// negative. No axis has a length of 1, or continues the next.
#[derive(Clone, Debug)]
pub(super) struct Strided {
    pub(super) offsets: [i64; 2],
    pub(super) axes: SmallVec<[Axis; 4]>,
}

impl Strided {
    /// The elements of a piece that is not empty, whose full tensor is the slab and whose shard is the
    /// blob.
    pub(super) fn new(piece: &Piece) -> Self {
        let mut offsets = [piece.full.offset, piece.shard.offset];
        let mut axes = SmallVec::<[Axis; 4]>::new();
        for (axis, &len) in piece.shape.iter().enumerate().filter(|(_, len)| **len > 1) {
            let mut strides = [piece.full.strides[axis], piece.shard.strides[axis]];
            if strides[BLOB] < 0 {
                offsets = [SLAB, BLOB].map(|side| offsets[side] + strides[side] * (len as i64 - 1));
                strides = strides.map(|stride| -stride);
            }
            axes.push(Axis { len, strides });
        }
        axes.sort_by_key(|axis| Reverse(axis.strides[BLOB]));
        axes.dedup_by(|inner, outer| {
            let continues = outer.strides == inner.strides.map(|stride| stride * inner.len as i64);
            if continues {
                *outer = Axis { len: outer.len * inner.len, ..*inner };
            }
            continues
        });
        Strided { offsets, axes }
    }

    pub(super) fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// From the first address in the blob to beyond the last.
    pub(super) fn span(&self) -> Range<u64> {
        let reach = |axis: &Axis| (axis.len as u64 - 1) * axis.strides[BLOB] as u64;
        let start = self.offsets[BLOB] as u64;
        start..start + self.axes.iter().map(reach).sum::<u64>() + 1
    }

    /// The addresses in the slab, if the elements are one run there and in the blob.
    pub(super) fn as_run(&self) -> Option<Range<usize>> {
        let start = self.offsets[SLAB] as usize;
        matches!(self.axes[..], [] | [Axis { strides: [1, 1], .. }])
            .then(|| start..start + self.len())
    }

    /// A range of the outermost axis.
    pub(super) fn narrowed(&self, range: Range<usize>) -> Self {
        let steps = self.axes[0].strides.map(|stride| stride * range.start as i64);
        let offsets = [SLAB, BLOB].map(|side| self.offsets[side] + steps[side]);
        let mut axes = self.axes.clone();
        axes[0].len = range.len();
        axes.retain(|axis| axis.len > 1);
        Strided { offsets, axes }
    }

    /// Visits each row of the innermost axis, with its first addresses.
    fn for_each_row(&self, mut visit: impl FnMut([i64; 2], Axis)) {
        let one = Axis { len: 1, strides: [1, 1] };
        let (&row, outer) = self.axes.split_last().unwrap_or((&one, &[]));
        let mut index = SmallVec::<[usize; 4]>::from_elem(0, outer.len());
        let mut offsets = self.offsets;
        'rows: loop {
            visit(offsets, row);
            for (at, axis) in index.iter_mut().zip(outer).rev() {
                *at = if *at + 1 < axis.len { *at + 1 } else { 0 };
                let steps = if *at > 0 { 1 } else { 1 - axis.len as i64 };
                offsets = [SLAB, BLOB].map(|side| offsets[side] + axis.strides[side] * steps);
                if *at > 0 {
                    continue 'rows;
                }
            }
            return;
        }
    }

    /// Visits the bytes of the slab that the elements take, in runs.
    pub(super) fn for_each_run(&self, size: usize, mut visit: impl FnMut(Range<usize>)) {
        self.for_each_row(|[start, _], Axis { len, strides: [stride, _] }| {
            let (runs, bytes) = if stride == 1 { (1, len * size) } else { (len, size) };
            for run in 0..runs as i64 {
                let start = (start + run * stride) as usize * size;
                visit(start..start + bytes);
            }
        });
    }

    /// Copies the elements to the side `TO`. The blob's buffer starts at the address `origin`.
    pub(super) fn copy<const TO: usize>(
        &self,
        size: usize,
        origin: u64,
        from: &[u8],
        to: &mut [u8],
    ) {
        match size {
            1 => self.copy_sized::<TO, 1>(origin, from, to),
            2 => self.copy_sized::<TO, 2>(origin, from, to),
            4 => self.copy_sized::<TO, 4>(origin, from, to),
            8 => self.copy_sized::<TO, 8>(origin, from, to),
            16 => self.copy_sized::<TO, 16>(origin, from, to),
            _ => unreachable!("no element has {size} bytes"),
        }
    }

    fn copy_sized<const TO: usize, const SIZE: usize>(
        &self,
        origin: u64,
        from: &[u8],
        to: &mut [u8],
    ) {
        let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
        self.for_each_row(|mut offsets, Axis { len, strides }| {
            offsets[BLOB] -= origin as i64;
            let at =
                |side: usize, index: usize| (offsets[side] + strides[side] * index as i64) as usize;
            if strides == [1, 1] {
                to[at(TO, 0)..][..len].copy_from_slice(&from[at(1 - TO, 0)..][..len]);
            } else {
                (0..len).for_each(|index| to[at(TO, index)] = from[at(1 - TO, index)]);
            }
        });
    }
}

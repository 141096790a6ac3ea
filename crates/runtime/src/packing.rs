//! The elements of a part as the bytes of a message to a rank or a GPU:
//! in row-major order, and only those in its band.

use isoshard_kernels::{Dims, for_each_index};

use crate::data::{Mode, Piece, Storage, copy_piece, visit_piece};
use crate::extent::{Band, Extent};
use crate::schedule::Way;
use crate::{Cause, Part};

/// A part that is to be sent or received.
#[derive(Debug)]
pub(crate) struct Elements {
    /// It is not empty. With a band or holes, it lies in one tile and has its axes in order.
    pub(crate) part: Part,
    /// The elements that a receiver leaves as they are.
    pub(crate) holes: Vec<Extent>,
}

impl Elements {
    pub(crate) fn of(part: Part) -> Self {
        Elements { part, holes: Vec::new() }
    }

    /// How an errand uses the part.
    pub(crate) fn mode(&self, way: Way) -> Mode {
        match way {
            Way::Out => Mode::Read,
            Way::In if self.holes.is_empty() => Mode::Overwrite,
            Way::In => Mode::Update,
        }
    }

    /// The bytes in the message.
    pub(crate) fn size(&self) -> usize {
        match (&self.part.extent.axes[..], self.part.extent.band) {
            ([.., rows, columns], band) if band != Band::ALL => {
                let kept: usize =
                    (0..rows.len).map(|row| band.columns(row, columns.len).len()).sum();
                self.part.size() / (rows.len * columns.len) * kept
            }
            _ => self.part.size(),
        }
    }

    /// The message, if the part's own memory is that and cannot spill.
    pub(crate) fn in_place(&self, way: Way) -> Result<Option<*mut [u8]>, Cause> {
        let (part, buffer) = (&self.part, &*self.part.buffer);
        let piece = buffer.first_piece(part.outline());
        let mut message = None;
        if part.is_in_order()
            && piece.is_dense()
            && buffer.is_in_one_tile(part.outline())
            && buffer.store().is_none()
            && self.holes.is_empty()
        {
            let whole =
                |first| message = Some(std::ptr::slice_from_raw_parts_mut(first, part.size()));
            self.visit(&piece, self.mode(way), whole)?;
        }
        Ok(message)
    }

    /// Copies the elements out to `message`, or in from it, for the task numbered `sequence`.
    ///
    /// # Safety
    /// `message` must have [`size`](Elements::size) bytes, and lie apart from the part. The task must have
    /// declared the part, and its turn must have come.
    pub(crate) unsafe fn copy(
        &self,
        way: Way,
        message: *mut u8,
        sequence: u64,
    ) -> Result<(), Cause> {
        let (part, buffer) = (&self.part, &*self.part.buffer);
        let is_box = part.extent.band == Band::ALL && self.holes.is_empty();
        // The message's, by the buffer's axes.
        let (mut strides, mut len) = (Dims::from_elem(0, buffer.shape.len()), 1);
        for &axis in part.order.iter().rev() {
            (strides[axis], len) = (len, len * part.extent.axes[axis].len);
        }
        let copy = |piece: &Piece, first: *mut u8| {
            if !is_box {
                // SAFETY: the caller's promise, and the piece is all of the part.
                return unsafe { self.copy_rows(way, piece, first, message) };
            }
            let corner = piece.positions.iter().zip(&strides).map(|(r, stride)| r.start * stride);
            let corner = message.wrapping_add(corner.sum::<usize>() * buffer.element_size);
            let (own, other) = ((first, &piece.strides[..]), (corner, &strides[..]));
            let (from, to) = if way == Way::Out { (own, other) } else { (other, own) };
            // SAFETY: the caller's promise.
            unsafe { copy_piece(piece, buffer.element_size, from, to) };
        };
        buffer.for_each_piece(part.outline(), |piece| {
            let _admission = buffer
                .store()
                .map(|(store, _)| store.enter(piece.tile_size, sequence))
                .transpose()?;
            self.visit(&piece, self.mode(way), |first| copy(&piece, first))
        })
    }

    /// [`Elements::copy`] for a part with a band or holes, whose only `piece` starts at `first`.
    ///
    /// # Safety
    /// The same.
    unsafe fn copy_rows(&self, way: Way, piece: &Piece, first: *mut u8, mut message: *mut u8) {
        let (axes, size) = (&self.part.extent.axes, self.part.element_size());
        let mut rows: Dims = axes.iter().map(|axis| axis.len).collect();
        let len = rows.pop().expect("a scalar has neither a band nor holes");
        let step = piece.strides[rows.len()];
        let mut is_hole = vec![false; if self.holes.is_empty() { 0 } else { len }];
        for_each_index(&rows, |row| {
            let columns = row.last().map_or(0..len, |&row| piece.band.columns(row, len));
            let start: usize = row.iter().zip(&piece.strides).map(|(at, stride)| at * stride).sum();
            let index: Dims =
                row.iter().zip(axes).map(|(at, axis)| axis.start + at * axis.step).collect();
            is_hole.fill(false);
            let holes = self.holes.iter().flat_map(|hole| hole.row(&index));
            holes
                .filter_map(|at| axes[row.len()].position_of(at))
                .for_each(|at| is_hole[at] = true);
            let run = if step == 1 && self.holes.is_empty() { columns.len().max(1) } else { 1 };
            for column in columns.step_by(run) {
                let own = first.wrapping_add((start + column * step) * size);
                let (from, to) = if way == Way::Out { (own, message) } else { (message, own) };
                if is_hole.get(column) != Some(&true) {
                    // SAFETY: the caller's promise, and these elements are the part's.
                    unsafe { from.copy_to_nonoverlapping(to, run * size) }
                }
                message = message.wrapping_add(run * size);
            }
        });
    }

    fn visit(&self, piece: &Piece, mode: Mode, body: impl FnOnce(*mut u8)) -> Result<(), Cause> {
        let buffer = &*self.part.buffer;
        let Storage::Borrowed(address) = buffer.storage else {
            return visit_piece(buffer, piece, mode, body);
        };
        body(std::ptr::with_exposed_provenance_mut(address + piece.offset * buffer.element_size));
        Ok(())
    }
}

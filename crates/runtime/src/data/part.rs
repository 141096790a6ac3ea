//! Parts: the names by which tasks declare elements of a buffer.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Region};
use parking_lot::Mutex;

use super::{Buffer, Storage};
use crate::Budget;
use crate::extent::{Band, Extent, Outline, Steps};

/// What a task does with a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Update,
    /// Every element is stored before any is read.
    Overwrite,
}

/// Elements of a buffer, with its axes in any order. It keeps the buffer alive but gives no access.
#[derive(Clone, Debug)]
pub struct Part {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) extent: Extent,
    /// The buffer's axis behind each axis of the part. Along the others, `extent` has one index.
    pub(crate) order: Dims,
}

impl Part {
    /// All of a new buffer, private to `owner` if there is one. Its elements are unspecified until a
    /// task writes them.
    pub fn new(shape: &[usize], element_size: usize, owner: Option<Device>) -> Self {
        Part::all(Buffer::new((shape, shape), element_size, owner, Storage::Whole(OnceLock::new())))
    }

    /// All of a new buffer of zeros that is stored in tiles of the given shape. Under a `budget` they
    /// spill to disk. A task whose part spans tiles works on a copy.
    pub fn tiled(
        (shape, tile): (&[usize], &[usize]),
        element_size: usize,
        owner: Option<Device>,
        budget: Option<&Budget>,
    ) -> Self {
        assert_eq!(shape.len(), tile.len(), "ranks differ");
        let storage = match budget {
            Some(Budget { store, .. }) => Storage::Spilling(Arc::clone(store), store.new_number()),
            None => tiles((shape, tile), true),
        };
        Part::all(Buffer::new((shape, tile), element_size, owner, storage))
    }

    /// [`Part::tiled`] without a budget, for elements that are unspecified until a task writes them.
    pub fn sparse(
        (shape, tile): (&[usize], &[usize]),
        element_size: usize,
        owner: Option<Device>,
    ) -> Self {
        Part::all(Buffer::new((shape, tile), element_size, owner, tiles((shape, tile), false)))
    }

    pub(crate) fn all(buffer: Buffer) -> Self {
        Part::all_of(Arc::new(buffer))
    }

    pub(crate) fn all_of(buffer: Arc<Buffer>) -> Self {
        let axes = buffer.shape.iter().map(|&len| Steps::whole(len)).collect();
        let order = (0..buffer.shape.len()).collect();
        Part { buffer, extent: Extent { axes, band: Band::ALL }, order }
    }

    /// The length of each axis.
    pub fn shape(&self) -> Dims {
        self.order.iter().map(|&axis| self.extent.axes[axis].len).collect()
    }

    /// The bytes in one element.
    pub fn element_size(&self) -> usize {
        self.buffer.element_size
    }

    /// The bytes in the part.
    pub fn size(&self) -> usize {
        self.outline().len().saturating_mul(self.buffer.element_size)
    }

    /// The bytes that a GPU must hold for a task to use it: those of the box around it.
    pub fn footprint(&self) -> usize {
        self.original().bounds().len().saturating_mul(self.buffer.element_size)
    }

    /// Whether it is a box of the buffer that has its memory, with no element between its own.
    pub fn is_box(&self) -> bool {
        self.extent.is_box() && !matches!(self.buffer.storage, Storage::Alias(..))
    }

    /// The least box of its buffer that contains it.
    pub(crate) fn bounds(&self) -> Region {
        self.extent.bounds().collect()
    }

    /// Whether a task that has it in `mode` leaves nothing of what was within its original's bounds.
    pub(crate) fn is_replaced_by(&self, mode: Mode) -> bool {
        mode == Mode::Overwrite && self.is_box()
    }

    /// The elements of `region`, which counts from this part's first corner.
    ///
    /// # Panics
    /// If `region` is not within the part.
    #[must_use]
    pub fn slice(&self, region: &Region) -> Part {
        assert_eq!(region.ranges().len(), self.order.len(), "ranks differ");
        let mut part = self.clone();
        for (&axis, range) in self.order.iter().zip(region.ranges()) {
            let outer = &mut part.extent.axes[axis];
            assert!(range.start <= range.end && range.end <= outer.len, "{region} is outside");
            *outer = outer.narrow(range);
        }
        part
    }

    /// The elements at `index` of the first axis, without that axis.
    ///
    /// # Panics
    /// If there is no such index.
    #[must_use]
    pub fn at(&self, index: usize) -> Part {
        self.slice(&Region::whole(&self.shape()).with(0, index..index + 1)).squeeze(0)
    }

    /// The same elements, without `axis`.
    ///
    /// # Panics
    /// If its length is not 1.
    #[must_use]
    pub fn squeeze(mut self, axis: usize) -> Part {
        assert_eq!(
            self.extent.axes[self.order.remove(axis)].len,
            1,
            "the axis has several indices"
        );
        self
    }

    /// The elements whose index along `axis` is a multiple of `step`.
    #[must_use]
    pub fn step_by(mut self, axis: usize, step: usize) -> Part {
        let steps = &mut self.extent.axes[self.order[axis]];
        steps.len = steps.len.div_ceil(step);
        steps.step = if steps.len > 1 { steps.step * step } else { 1 };
        self
    }

    /// The same elements in another `shape`, if they lie one after another in row-major order.
    ///
    /// # Panics
    /// If `shape` has another number of elements, or none.
    pub fn reshape(&self, shape: &[usize]) -> Option<Part> {
        let Buffer { element_size, owner, storage, .. } = &*self.buffer;
        let len = self.outline().len();
        assert!(len > 0 && shape.iter().product::<usize>() == len, "the sizes differ");
        let start = match storage {
            Storage::Whole(_) => 0,
            Storage::Alias(_, start) => *start,
            _ => return None,
        };
        let piece = self.buffer.first_piece(self.outline());
        (self.is_in_order() && piece.is_dense()).then(|| {
            let original = Box::new(self.original().clone());
            let storage = Storage::Alias(original, start + piece.offset * element_size);
            Part::all(Buffer::new((shape, shape), *element_size, *owner, storage))
        })
    }

    /// The part whose history is this one's: itself, unless it was [reshaped](Part::reshape).
    #[inline]
    pub(crate) fn original(&self) -> &Part {
        match &self.buffer.storage {
            Storage::Alias(original, _) => original,
            _ => self,
        }
    }

    /// The same elements, with axis `d` of the result being axis `order[d]` of this part.
    ///
    /// # Panics
    /// If `order` is not a permutation.
    #[must_use]
    pub fn transpose(&self, order: &[usize]) -> Part {
        let rank = self.order.len();
        assert!(order.len() == rank && (0..rank).all(|axis| order.contains(&axis)));
        Part { order: order.iter().map(|&axis| self.order[axis]).collect(), ..self.clone() }
    }

    /// The device that the buffer is private to.
    pub fn owner(&self) -> Option<Device> {
        self.buffer.owner
    }

    /// Whether its last axis is not the innermost of its axes in memory.
    pub fn is_transposed(&self) -> bool {
        self.order.last() != self.order.iter().max()
    }

    /// Whether its row-major order is that of its buffer.
    pub fn is_in_order(&self) -> bool {
        self.order.iter().filter(|&&axis| self.extent.axes[axis].len > 1).is_sorted()
    }

    /// Whether the part is all of its buffer.
    pub fn is_whole(&self) -> bool {
        self.size() == self.buffer.size
    }

    /// Whether it is all of a buffer in the shape that that was made in, with the axes in order.
    pub fn is_all_in_order(&self) -> bool {
        self.is_whole()
            && self.order.is_sorted()
            && !matches!(self.buffer.storage, Storage::Alias(..))
    }

    /// Whether `other` is a part of the same buffer.
    pub fn shares_buffer(&self, other: &Part) -> bool {
        Arc::ptr_eq(&self.original().buffer, &other.original().buffer)
    }

    /// Counts a holder that needs the buffer to keep its values. Tasks need no claim: they are ordered.
    pub fn claim(&self) {
        self.original().buffer.claims.fetch_add(1, Ordering::Relaxed);
    }

    /// Undoes [`Part::claim`].
    pub fn release(&self) {
        self.original().buffer.claims.fetch_sub(1, Ordering::Release);
    }

    /// The number of claims on the buffer.
    pub fn claims(&self) -> usize {
        self.original().buffer.claims.load(Ordering::Acquire)
    }

    /// How many tasks share the writing of the buffer. It may count some that have finished.
    pub fn writers(&self) -> usize {
        self.original().buffer.history.lock().writers()
    }

    /// Whether the buffer is stored in tiles.
    pub fn is_tiled(&self) -> bool {
        matches!(self.buffer.storage, Storage::Tiles { .. } | Storage::Spilling(..))
    }

    /// Whether the buffer started as zeros.
    pub fn is_zeroed(&self) -> bool {
        matches!(
            self.buffer.storage,
            Storage::Tiles { are_zeroed: true, .. } | Storage::Spilling(..)
        )
    }

    /// The bytes of memory that the buffer has now, unless it is under a budget.
    pub fn resident(&self) -> usize {
        let buffer = &self.original().buffer;
        match &buffer.storage {
            Storage::Whole(block) => block.get().map_or(0, |_| buffer.size),
            Storage::Tiles { blocks, .. } => {
                blocks.iter().filter_map(|block| Some(block.lock().as_ref()?.size())).sum()
            }
            _ => 0,
        }
    }

    /// The budget in bytes under which the buffer spills, if it does.
    pub fn budget(&self) -> Option<usize> {
        self.buffer.store().map(|(store, _)| store.budget())
    }

    pub(crate) fn outline(&self) -> Outline<'_> {
        self.extent.outline()
    }
}

fn tiles((shape, tile): (&[usize], &[usize]), are_zeroed: bool) -> Storage {
    let counts = shape.iter().zip(tile).map(|(len, &tile)| len.div_ceil(tile.max(1)));
    let blocks = (0..counts.fold(1, usize::saturating_mul)).map(|_| Mutex::default()).collect();
    Storage::Tiles { blocks, are_zeroed }
}

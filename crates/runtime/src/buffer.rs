//! Buffers, and the parts of them that tasks name.

use std::sync::{Arc, OnceLock};

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Region};
use parking_lot::Mutex;

use crate::Cause;
use crate::history::History;
use crate::pool::Block;

/// A row-major array of plain elements.
#[derive(Debug)]
pub(crate) struct Buffer {
    strides: Dims,
    element_size: usize,
    size: usize,
    owner: Option<Device>,
    /// Allocated when the first task runs, so that queued work holds no memory.
    block: OnceLock<Result<Block, Cause>>,
    pub(crate) history: Mutex<History>,
}

/// A box in a buffer, with its axes in any order. It keeps the buffer alive but gives no access.
#[derive(Clone, Debug)]
pub struct Part {
    pub(crate) buffer: Arc<Buffer>,
    /// In the buffer's own axis order.
    pub(crate) region: Region,
    /// The buffer's axis behind each axis of the part. Along the others, `region` has one index.
    order: Dims,
}

impl Part {
    /// All of a new buffer, private to `owner` if there is one. Its elements are unspecified until a
    /// task writes them.
    pub fn new(shape: &[usize], element_size: usize, owner: Option<Device>) -> Self {
        let (mut strides, mut len) = (Dims::from(shape), 1_usize);
        for stride in strides.iter_mut().rev() {
            // A count that saturates makes the allocation fail.
            (*stride, len) = (len, len.saturating_mul(*stride));
        }
        let size = len.saturating_mul(element_size);
        let (block, history) = (OnceLock::new(), Mutex::default());
        let buffer = Arc::new(Buffer { strides, element_size, size, owner, block, history });
        Part { buffer, region: Region::whole(shape), order: (0..shape.len()).collect() }
    }

    /// The length of each axis.
    pub fn shape(&self) -> Dims {
        self.order.iter().map(|&axis| self.region.ranges()[axis].len()).collect()
    }

    /// The bytes in the part.
    pub fn size(&self) -> usize {
        self.region.len().saturating_mul(self.buffer.element_size)
    }

    /// The elements of `region`, which counts from this part's first corner.
    ///
    /// # Panics
    /// If `region` is not within the part.
    #[must_use]
    pub fn slice(&self, region: &Region) -> Part {
        assert_eq!(region.ranges().len(), self.order.len(), "ranks differ");
        let mut inner = self.region.clone();
        for (&axis, range) in self.order.iter().zip(region.ranges()) {
            let outer = &self.region.ranges()[axis];
            assert!(range.start <= range.end && range.end <= outer.len(), "{region} is outside");
            inner = inner.with(axis, outer.start + range.start..outer.start + range.end);
        }
        Part { buffer: Arc::clone(&self.buffer), region: inner, order: self.order.clone() }
    }

    /// The elements at `index` of the first axis, without that axis.
    ///
    /// # Panics
    /// If there is no such index.
    #[must_use]
    pub fn at(&self, index: usize) -> Part {
        let mut part = self.slice(&Region::whole(&self.shape()).with(0, index..index + 1));
        part.order.remove(0);
        part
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

    /// Whether the part is all of its buffer.
    pub fn is_whole(&self) -> bool {
        self.size() == self.buffer.size
    }

    pub(crate) fn overlaps(&self, other: &Part) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer) && self.region.overlaps(&other.region)
    }

    pub(crate) fn allocate(&self) -> Result<&Block, Cause> {
        self.buffer
            .block
            .get_or_init(|| Block::new(self.buffer.size))
            .as_ref()
            .map_err(Cause::clone)
    }

    /// The address of the first element, and the strides. The buffer must be allocated.
    pub(crate) fn locate<T>(&self) -> (*mut T, Dims) {
        let Buffer { strides, element_size, .. } = &*self.buffer;
        assert!(size_of::<T>() == *element_size && align_of::<T>() <= 64, "wrong element type");
        let block = self.allocate().expect("the buffer was allocated before the task ran");
        let corner = self.region.ranges().iter().zip(strides).map(|(r, stride)| r.start * stride);
        let first = block.pointer().cast::<T>().wrapping_add(corner.sum());
        (first, self.order.iter().map(|&axis| strides[axis]).collect())
    }
}

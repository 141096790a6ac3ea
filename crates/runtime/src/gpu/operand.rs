//! Strided views of a GPU's memory.

use std::ops::Range;

use isoshard_kernels::factor::Triangle;
use isoshard_kernels::{Dims, strides};
use isoshard_layout::Region;

use super::Allocation;
use crate::Part;
use crate::data::Storage;
use crate::extent::Band;

/// Elements in a GPU's memory. Only a [`Session`](super::Session) makes one, and each method keeps to the
/// elements that it has, so a kernel that follows the shape and the strides stays within the memory.
#[derive(Clone, Debug)]
#[must_use]
pub struct Operand {
    memory: Allocation,
    first: usize,
    shape: Dims,
    strides: Dims,
    element_size: usize,
    band: Band,
}

impl Operand {
    /// A row-major array at the start of `memory`.
    pub(super) fn dense(memory: Allocation, shape: &[usize], element_size: usize) -> Self {
        let (shape, strides) = (Dims::from_slice(shape), strides::row_major(shape));
        Operand { memory, first: 0, shape, strides, element_size, band: Band::ALL }
    }

    /// `part`, whose bounds lie in `frame`, which `memory` holds.
    pub(super) fn of(part: &Part, (memory, frame): (&Allocation, &Region)) -> Self {
        let corner = |part: &Part, origin: &Region, strides: &[usize]| -> usize {
            let axes = part.extent.axes.iter().zip(origin.ranges()).zip(strides);
            axes.map(|((axis, origin), stride)| (axis.start - origin.start) * stride).sum()
        };
        let (original, element_size) = (part.original(), part.element_size());
        let mut strides = strides::row_major(&frame.shape().collect::<Dims>());
        let mut first = corner(original, frame, &strides);
        if let Storage::Alias(_, start) = part.buffer.storage {
            // The original lies in one run, in the frame as it does in its buffer.
            let in_buffer = |part: &Part| {
                let shape = &part.buffer.shape;
                corner(part, &Region::whole(shape), &strides::row_major(shape))
            };
            first += start / element_size - in_buffer(original) + in_buffer(part);
            strides = strides::row_major(&part.buffer.shape);
        }
        let strides = part.order.iter().map(|&axis| strides[axis] * part.extent.axes[axis].step);
        let (memory, shape, band) = (memory.clone(), part.shape(), part.extent.band);
        Operand { memory, first, shape, strides: strides.collect(), element_size, band }
    }

    /// The memory that it lies in.
    pub fn memory(&self) -> &Allocation {
        &self.memory
    }

    /// The place of its first element there, in elements.
    pub fn first(&self) -> usize {
        self.first
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements between neighbours along each axis. Those of [reversed](Operand::reversed) axes wrap.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The bytes in one element.
    pub fn element_size(&self) -> usize {
        self.element_size
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The least and the most that the column may exceed the row by, among the elements that a flow's task
    /// has declared. It concerns the operand as it was lent, or transposed.
    pub fn band(&self) -> [isize; 2] {
        [self.band.low, self.band.high]
    }

    /// The triangle of it that a tile kernel is to write, or `None` for all of it.
    ///
    /// # Panics
    /// If the band is neither.
    pub fn written_triangle(&self) -> Option<Triangle> {
        let (triangle, needed) = self.band.triangle();
        self.band.assert_covers(needed, [self.shape[0], self.shape[1]]);
        triangle
    }

    /// The same matrix, for a tile kernel that needs all of it.
    ///
    /// # Panics
    /// If the band leaves any out.
    pub fn complete(self) -> Self {
        self.band.assert_covers(Band::ALL, [self.shape[0], self.shape[1]]);
        self
    }

    /// As [`View::spread`](isoshard_kernels::View::spread).
    pub fn spread(&self, axes: &[Option<usize>], shape: &[usize]) -> Self {
        let strides = strides::spread((&self.shape, &self.strides), axes, shape);
        Operand { memory: self.memory.clone(), shape: shape.into(), strides, ..*self }
    }

    /// As [`View::unflatten`](isoshard_kernels::View::unflatten).
    pub fn unflatten(&self, shape: &[usize]) -> Self {
        let strides = strides::unflatten((&self.shape, &self.strides), shape);
        Operand { memory: self.memory.clone(), shape: shape.into(), strides, ..*self }
    }

    /// The same elements with `axis` and the next as one, if they lie so.
    pub fn flatten(&self, axis: usize) -> Option<Self> {
        let ([outer, inner], mut flat) = ([axis, axis + 1], self.clone());
        flat.shape[inner] *= self.shape[outer];
        if self.shape[inner] == 1 {
            flat.strides[inner] = self.strides[outer];
        } else if self.shape[outer] > 1
            && self.strides[outer] != self.strides[inner].wrapping_mul(self.shape[inner])
        {
            return None;
        }
        flat.shape.remove(outer);
        flat.strides.remove(outer);
        Some(flat)
    }

    /// The elements in `range` along `axis`.
    ///
    /// # Panics
    /// If there is no such range.
    pub fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.shape[axis], "{range:?} is outside");
        let mut narrowed = self.clone();
        narrowed.first = self.first.wrapping_add(range.start.wrapping_mul(self.strides[axis]));
        narrowed.shape[axis] = range.len();
        narrowed
    }

    /// The elements at `index` along `axis`, without that axis.
    pub fn at(&self, axis: usize, index: usize) -> Self {
        let mut slice = self.narrow(axis, index..index + 1);
        slice.shape.remove(axis);
        slice.strides.remove(axis);
        slice
    }

    /// The same elements, with the last two axes exchanged.
    pub fn transposed(mut self) -> Self {
        let rank = self.shape.len();
        self.shape.swap(rank - 2, rank - 1);
        self.strides.swap(rank - 2, rank - 1);
        Operand { band: self.band.transposed(), ..self }
    }

    /// The same elements, backwards along `axis`.
    pub fn reversed(mut self, axis: usize) -> Self {
        let last = self.shape[axis].saturating_sub(1);
        self.first = self.first.wrapping_add(last.wrapping_mul(self.strides[axis]));
        self.strides[axis] = self.strides[axis].wrapping_neg();
        self
    }
}

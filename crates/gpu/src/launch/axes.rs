//! A space as kernels see it: few axes, the innermost first, and words of 32 bits.

use isoshard_kernels::Dims;
use smallvec::SmallVec;

/// Spaces of up to this many axes share their kernels.
const USUAL_RANK: usize = 4;

/// One axis, with each operand's stride along it.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) strides: Dims,
}

/// Axes of more than one index, the innermost first.
#[derive(Clone, Debug)]
pub(super) struct Axes(Vec<Axis>);

/// The fields of a kernel's `Task`, in order.
#[derive(Debug, Default)]
pub(super) struct Words(SmallVec<[u32; 64]>);

/// How far apart a stride's elements are, either way.
pub(super) fn distance(stride: usize) -> usize {
    stride.cast_signed().unsigned_abs()
}

impl Axes {
    /// The axes of `shape` in the order of the first operand's memory, joined where all `operands` allow.
    pub(super) fn joined(shape: &[usize], operands: &[&[usize]]) -> Self {
        let Axes(mut axes) = Axes::apart(shape, operands);
        axes.sort_by_key(|axis| distance(axis.strides[0]).wrapping_sub(1));
        axes.dedup_by(|outer, inner| {
            let follows =
                |(&outer, &stride): (&usize, &usize)| outer == stride.wrapping_mul(inner.len);
            let joins = outer.strides.iter().zip(&inner.strides).all(follows);
            inner.len *= if joins { outer.len } else { 1 };
            joins
        });
        Axes(axes)
    }

    /// The axes of `shape`, the last first. The strides of `operands` may go on past them.
    pub(super) fn apart(shape: &[usize], operands: &[&[usize]]) -> Self {
        let axis = |(number, &len): (usize, &usize)| Axis {
            len,
            strides: operands.iter().map(|of| of[number]).collect(),
        };
        Axes(shape.iter().enumerate().rev().filter(|(_, len)| **len != 1).map(axis).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Axis> {
        self.0.iter()
    }

    /// The number of indices.
    pub(super) fn count(&self) -> usize {
        self.0.iter().fold(1, |count, axis| count.saturating_mul(axis.len))
    }

    /// The `RANK` of a kernel for it.
    pub(super) fn rank(&self) -> usize {
        self.0.len().max(USUAL_RANK)
    }

    /// Removes the longest axis along which an `operand` does not move, or else gives one of one index.
    pub(super) fn take_unseen_by(&mut self, operand: usize, operands: usize) -> Axis {
        let unseen = (0..self.0.len()).filter(|&at| self.0[at].strides[operand] == 0);
        match unseen.max_by_key(|&at| self.0[at].len) {
            Some(at) => self.0.remove(at),
            None => Axis { len: 1, strides: Dims::from_elem(0, operands) },
        }
    }
}

impl Words {
    pub(super) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    /// Appends the low words of `numbers`.
    pub(super) fn push(&mut self, numbers: impl IntoIterator<Item = usize>) {
        self.0.extend(numbers.into_iter().map(|number| number as u32));
    }

    /// Appends an array of `len` numbers, which `numbers` begin and `filler` completes.
    pub(super) fn array(
        &mut self,
        len: usize,
        numbers: impl IntoIterator<Item = usize>,
        filler: usize,
    ) {
        self.push(numbers.into_iter().chain(std::iter::repeat(filler)).take(len));
    }

    /// Appends the lengths of `axes`, as an `Index`.
    pub(super) fn shape(&mut self, rank: usize, axes: &Axes) {
        self.array(rank, axes.iter().map(|axis| axis.len), 1);
    }

    /// Appends the `Layout` of an `operand` that starts at `first`.
    pub(super) fn layout(&mut self, (rank, axes): (usize, &Axes), operand: usize, first: usize) {
        self.push([first]);
        self.array(rank, axes.iter().map(|axis| axis.strides[operand]), 0);
    }
}

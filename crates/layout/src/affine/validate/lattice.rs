//! The addresses of one side of a piece, as a set: without their order, and in a normal form.

use std::ops::Range;

use smallvec::SmallVec;

use super::budget::{Budget, Spent};
use crate::affine::Addresses;

/// What it costs to keep a lattice, in steps. This bounds the memory of a sweep.
pub(super) const LATTICE_STEPS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub(super) len: u64,
    pub(super) stride: u64,
}

type Axes = SmallVec<[Axis; 3]>;

/// The addresses `start + i * stride + ...`, of which there is one at least.
///
/// Strides ascend and are never negative, no axis has length 1, and no axis merely continues the one
/// before. So reversing, transposing or reshaping a piece leaves its lattice as it was.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lattice {
    pub(super) start: u64,
    pub(super) axes: Axes,
}

impl Axis {
    fn reach(self) -> u64 {
        (self.len - 1) * self.stride
    }
}

fn reach(axes: &[Axis]) -> u64 {
    axes.iter().map(|axis| axis.reach()).sum()
}

impl Lattice {
    /// The lattice of a box that is in bounds and not empty.
    #[inline]
    pub(super) fn new(shape: &[usize], addresses: &Addresses) -> Self {
        let mut lattice = Lattice { start: addresses.offset as u64, axes: Axes::new() };
        for (&len, &stride) in shape.iter().zip(&addresses.strides).rev() {
            if len > 1 {
                let axis = Axis { len: len as u64, stride: stride.unsigned_abs() };
                lattice.start -= if stride < 0 { axis.reach() } else { 0 };
                lattice.axes.push(axis);
            }
        }
        if lattice.axes.len() > 1 {
            lattice.axes.sort_unstable_by_key(|axis| axis.stride);
            lattice.axes.dedup_by(|outer, inner| {
                let continues = outer.stride == inner.stride * inner.len;
                inner.len *= if continues { outer.len } else { 1 };
                continues
            });
        }
        lattice
    }

    /// The addresses `0..len`, which must not be empty.
    pub(super) fn whole(len: u64) -> Self {
        Lattice::repeated(0, &[], Axis { len, stride: 1 })
    }

    fn repeated(start: u64, inner: &[Axis], outer: Axis) -> Self {
        let outer = Some(outer).filter(|outer| outer.len > 1);
        Lattice { start, axes: inner.iter().copied().chain(outer).collect() }
    }

    /// From the lowest address to just past the highest.
    pub(super) fn span(&self) -> Range<u64> {
        self.start..self.start + reach(&self.axes) + 1
    }

    /// The distance at which a regular lattice repeats within its span. It is 1 for an unbroken run.
    pub(super) fn period(&self) -> u64 {
        self.axes.last().map_or(1, |axis| axis.stride)
    }

    /// The first axis that does not step past all that the smaller ones reach. A lattice without one
    /// is called regular.
    fn irregular_axis(&self) -> Option<usize> {
        let mut reach = 0;
        self.axes.iter().position(|axis| {
            let interleaves = axis.stride <= reach;
            reach += axis.reach();
            interleaves
        })
    }

    /// An address that two indices share, if there is one.
    #[inline]
    pub(super) fn repeat(&self, budget: &mut Budget) -> Result<Option<u64>, Spent> {
        self.irregular_axis().map_or(Ok(None), |first| self.repeat_from(first, budget))
    }

    fn repeat_from(&self, first: usize, budget: &mut Budget) -> Result<Option<u64>, Spent> {
        if self.axes[0].stride == 0 {
            return Ok(Some(self.start));
        }
        // Two indices meet if their difference, which may be negative on all but its outermost axis,
        // moves by nothing. Shifting each inner difference by `len - 1` makes that a plain search.
        let widened = |axis: &Axis| Axis { len: 2 * axis.len - 1, ..*axis };
        for top in first..self.axes.len() {
            let (inner, outer) = (&self.axes[..top], self.axes[top]);
            let Some(target) = reach(inner).checked_sub(outer.stride) else { continue };
            let outer = Axis { len: outer.len - 1, ..outer };
            let differences: Axes = inner.iter().map(widened).chain([outer]).collect();
            if let Some(index) = search(&differences, target, budget)? {
                let back = |(axis, i): (&Axis, u64)| axis.reach().saturating_sub(i * axis.stride);
                return Ok(Some(self.start + inner.iter().zip(index).map(back).sum::<u64>()));
            }
        }
        Ok(None)
    }

    /// Whether `address` is in a lattice that has no [`Lattice::repeat`].
    pub(super) fn contains(&self, address: u64, budget: &mut Budget) -> Result<bool, Spent> {
        Ok(self.span().contains(&address)
            && search(&self.axes, address - self.start, budget)?.is_some())
    }

    /// Gives the same addresses as regular lattices, by unrolling the shortest axes that interleave.
    pub(super) fn regular_parts(
        &self,
        budget: &mut Budget,
        part: &mut impl FnMut(Lattice),
    ) -> Result<(), Spent> {
        budget.spend(LATTICE_STEPS)?;
        let shortest = |last| (0..=last).min_by_key(|&axis: &usize| self.axes[axis].len);
        let Some(axis) = self.irregular_axis().and_then(shortest) else {
            part(self.clone());
            return Ok(());
        };
        let mut rest = self.clone();
        let unrolled = rest.axes.remove(axis);
        for _ in 0..unrolled.len {
            rest.regular_parts(budget, part)?;
            rest.start += unrolled.stride;
        }
        Ok(())
    }

    /// The addresses of a regular lattice that lie in `window`, counted from its start: at most two
    /// regular lattices for each axis.
    pub(super) fn clip(&self, window: &Range<u64>) -> SmallVec<[Lattice; 1]> {
        let mut parts = SmallVec::new();
        clip(self.start, &self.axes, window, &mut parts);
        parts
    }
}

fn clip(start: u64, axes: &[Axis], window: &Range<u64>, parts: &mut SmallVec<[Lattice; 1]>) {
    if start >= window.end || start + reach(axes) < window.start {
        return;
    }
    let Some((&Axis { len, stride }, inner)) = axes.split_last() else {
        return parts.push(Lattice { start: start - window.start, axes: Axes::new() });
    };
    // The copies of `inner` from `first` to `end` are whole. The one on either side may be cut.
    let first = window.start.saturating_sub(start).div_ceil(stride);
    let end = (window.end - start).saturating_sub(reach(inner)).div_ceil(stride).min(len);
    if first > 0 {
        clip(start + (first - 1) * stride, inner, window, parts);
    }
    if first < end {
        let whole = Axis { len: end - first, stride };
        parts.push(Lattice::repeated(start + first * stride - window.start, inner, whole));
    }
    if first <= end && end < len {
        clip(start + end * stride, inner, window, parts);
    }
}

/// An index whose coordinates times the strides add up to `target`. Regular axes leave one
/// candidate each.
fn search(
    axes: &[Axis],
    target: u64,
    budget: &mut Budget,
) -> Result<Option<SmallVec<[u64; 4]>>, Spent> {
    let Some((outer, inner)) = axes.split_last() else {
        return Ok((target == 0).then(SmallVec::new));
    };
    let lowest = target.saturating_sub(reach(inner)).div_ceil(outer.stride);
    for coordinate in lowest..outer.len.min(target / outer.stride + 1) {
        budget.spend(1)?;
        if let Some(mut index) = search(inner, target - coordinate * outer.stride, budget)? {
            index.push(coordinate);
            return Ok(Some(index));
        }
    }
    Ok(None)
}

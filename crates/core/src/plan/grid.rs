//! Sharing a box among more devices than any one of its sides has use for.

use isoshard_layout::Region;
use isoshard_layout::ranges::piece;
use smallvec::SmallVec;

/// Into how many pieces each side of a box is cut.
pub(super) struct Grid {
    counts: Vec<usize>,
    /// The elements in the largest cell.
    pub(super) largest: u128,
}

impl Grid {
    /// A cell of a box of `shape` for each of `devices`. Each prime factor of those, from the largest
    /// down, cuts the side that leaves the smallest cells. Of equals it takes the first, whose cells
    /// have the longest runs in memory.
    pub(super) fn new(shape: &[usize], devices: usize) -> Self {
        let mut counts = vec![1; shape.len()];
        let largest = |counts: &[usize]| -> u128 {
            shape.iter().zip(counts).map(|(len, &count)| len.div_ceil(count) as u128).product()
        };
        for factor in prime_factors(devices) {
            let cut = |side: usize| {
                let mut counts = counts.clone();
                counts[side] *= factor;
                counts
            };
            if let Some(best) = (0..shape.len()).map(cut).min_by_key(|counts| largest(counts)) {
                counts = best;
            }
        }
        Grid { largest: largest(&counts), counts }
    }

    /// The cell of `region` that has this `number` in row-major order, unless it is empty.
    pub(super) fn cell(&self, region: &Region, number: usize) -> Option<Region> {
        let mut stride: usize = self.counts.iter().product();
        let sides = region.ranges().iter().zip(&self.counts).map(|(range, &count)| {
            stride /= count;
            piece(range, count, number / stride % count)
        });
        Some(sides.collect::<Region>()).filter(|cell| !cell.is_empty())
    }
}

/// Largest first.
pub(crate) fn prime_factors(mut number: usize) -> impl Iterator<Item = usize> {
    let mut factors = SmallVec::<[usize; 8]>::new();
    let mut factor = 2;
    while number > 1 {
        if number.is_multiple_of(factor) {
            factors.push(factor);
            number /= factor;
        } else {
            factor += 1;
        }
    }
    factors.into_iter().rev()
}

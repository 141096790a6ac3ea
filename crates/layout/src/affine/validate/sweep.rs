//! Visits each different way in which lattices overlap, without visiting each address.
//!
//! Fold the addresses into rows of a period that all the lattices share. Each lattice is then the same
//! in all its rows, but for the first and the last. So between two rows at which some lattice changes,
//! one row stands for all, and it is a smaller problem of the same kind. Where the lattices share no
//! period, the addresses are halved.

use std::ops::Range;

use super::budget::{Budget, Spent};
use super::cover::{first_gap, first_gap_in_plane};
use super::lattice::{LATTICE_STEPS, Lattice};

/// A regular lattice, with the position in the caller's list of the one that it is a part of.
type Part = (Lattice, usize);

/// What a sweep looks for.
pub(super) enum Goal<'a> {
    /// An address in no lattice. This need not list the lattices at each address, and so is faster.
    Hole,
    /// An address at which this test, given the positions of the lattices there, says yes.
    Where(&'a mut dyn FnMut(&[usize]) -> bool),
}

/// The first address of `0..len` that meets the goal.
pub(super) fn sweep(
    len: u64,
    lattices: impl Iterator<Item = Lattice>,
    goal: Goal,
    budget: &mut Budget,
) -> Result<Option<u64>, Spent> {
    let mut parts = Vec::new();
    for (position, lattice) in lattices.enumerate() {
        lattice.regular_parts(budget, &mut |part| parts.push((part, position)))?;
    }
    Sweep { goal, budget }.window(len, &parts.iter().collect::<Vec<_>>())
}

struct Sweep<'a, 'b> {
    goal: Goal<'a>,
    budget: &'b mut Budget,
}

impl Sweep<'_, '_> {
    fn window(&mut self, len: u64, parts: &[&Part]) -> Result<Option<u64>, Spent> {
        if parts.iter().all(|part| part.0.period() == 1) {
            return self.runs(len, parts);
        }
        let shared = |period, part: &&Part| least_multiple(period, part.0.period(), len);
        let period = parts.iter().try_fold(1, shared).unwrap_or(len.div_ceil(2));
        let mut bands = Vec::with_capacity(parts.len());
        for part in parts {
            let before = bands.len();
            fold(part, period, &mut bands);
            self.budget.spend(LATTICE_STEPS * (bands.len() - before) as u64)?;
        }
        let rows = len.div_ceil(period);
        if matches!(self.goal, Goal::Hole) && bands.iter().all(|(_, part)| part.0.period() == 1) {
            let boxes = bands.into_iter().map(|(rows, part)| (rows, part.0.span())).collect();
            let gap = first_gap_in_plane(rows, period, boxes);
            return Ok(gap.map(|(row, column)| row * period + column).filter(|&gap| gap < len));
        }
        stretches(rows, bands, |row, parts| {
            let start = row * period;
            Ok(self.window(period.min(len - start), parts)?.map(|found| start + found))
        })
    }

    fn runs(&mut self, len: u64, parts: &[&Part]) -> Result<Option<u64>, Spent> {
        self.budget.spend(1 + parts.len() as u64)?;
        let Goal::Where(test) = &mut self.goal else {
            return Ok(first_gap(len, parts.iter().map(|part| part.0.span()).collect()));
        };
        let runs = parts.iter().map(|(run, position)| (run.span(), *position)).collect();
        let mut present = Vec::new();
        stretches(len, runs, |address, positions| {
            self.budget.spend(1 + positions.len() as u64)?;
            present.clear();
            present.extend(positions.iter().copied());
            Ok(test(&present).then_some(address))
        })
    }
}

/// The least common multiple, if it is below `limit`.
fn least_multiple(a: u64, b: u64, limit: u64) -> Option<u64> {
    let (mut divisor, mut rest) = (a, b);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).checked_mul(b).filter(|&multiple| multiple < limit)
}

/// Adds what a part has in its first row, in each of its middle rows and in its last row.
fn fold((lattice, position): &Part, period: u64, bands: &mut Vec<(Range<u64>, Part)>) {
    let span = lattice.span();
    let (first, last) = (span.start / period, (span.end - 1) / period);
    let mut above = bands.len();
    for rows in [first..first + 1, first + 1..last, last.max(first + 1)..last + 1] {
        if rows.is_empty() {
            continue;
        }
        let row = lattice.clip(&(rows.start * period..(rows.start + 1) * period));
        if bands[above..].iter().map(|(_, part)| &part.0).eq(&row) {
            bands[above..].iter_mut().for_each(|(band, _)| band.end = rows.end);
        } else {
            above = bands.len();
            bands.extend(row.into_iter().map(|part| (rows.clone(), (part, *position))));
        }
    }
}

/// Cuts `0..len` wherever a range begins or ends, and visits the start of each stretch with the items
/// that span it, until something is found.
fn stretches<T>(
    len: u64,
    mut items: Vec<(Range<u64>, T)>,
    mut visit: impl FnMut(u64, &[&T]) -> Result<Option<u64>, Spent>,
) -> Result<Option<u64>, Spent> {
    items.sort_by_key(|(range, _)| range.start);
    let mut waiting = items.iter().peekable();
    let (mut open, mut present) = (Vec::<&(Range<u64>, T)>::new(), Vec::new());
    let mut start = 0;
    while start < len {
        open.retain(|(range, _)| range.end > start);
        open.extend(std::iter::from_fn(|| waiting.next_if(|(range, _)| range.start == start)));
        present.clear();
        present.extend(open.iter().map(|(_, item)| item));
        if let Some(found) = visit(start, &present)? {
            return Ok(Some(found));
        }
        let next = waiting.peek().map_or(len, |(range, _)| range.start);
        start = open.iter().map(|(range, _)| range.end).fold(next, u64::min);
    }
    Ok(None)
}

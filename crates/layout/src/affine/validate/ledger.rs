//! Decides whether two collections of lattices have each address equally often, from their corners.
//!
//! Write the address `a` as `x^a`. A lattice is then a product of geometric series:
//!
//! ```text
//! x^start * (1 - x^(len * stride)) / (1 - x^stride) * ...
//! ```
//!
//! Its numerator has one term for each corner, whatever the lengths. The collections are equal if the
//! difference of their sums, over a common denominator, has a numerator of zero. That is exact integer
//! arithmetic, for any strides. A denominator begins with 1, so the lowest term that does not cancel
//! is the first address at which they differ: a refusal costs no more than a proof.
//!
//! The time is that of sorting the corners. It can double with each distinct stride, hence the budget.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::budget::{Budget, Spent};
use super::lattice::Lattice;

/// The strides `s` of a denominator's factors `1 - x^s`.
type Denominator = SmallVec<[u64; 4]>;

/// Plus or minus `x^address`. The lowest bit is the sign, so that terms sort as plain integers.
type Term = u64;

#[derive(Clone, Copy)]
pub(super) enum Sign {
    Plus,
    Minus,
}

/// A sum of lattices within `0..len`, none of which repeats an address.
pub(super) struct Ledger {
    len: u64,
    /// One fraction for each set of strides.
    fractions: Vec<(Denominator, Vec<Term>)>,
    by_denominator: FxHashMap<Denominator, usize>,
    /// The fraction that was last added to. Neighbouring pieces are mostly alike.
    recent: usize,
}

impl Ledger {
    pub(super) fn new(len: u64) -> Self {
        Ledger { len, fractions: Vec::new(), by_denominator: FxHashMap::default(), recent: 0 }
    }

    /// Adds a lattice, unless the budget is spent, which the question at the end will then find.
    #[inline]
    pub(super) fn add(&mut self, sign: Sign, lattice: &Lattice, budget: &mut Budget) {
        if budget.spend(1 << lattice.axes.len()).is_err() {
            return;
        }
        let strides = || lattice.axes.iter().map(|axis| axis.stride);
        if !self.fractions.get(self.recent).is_some_and(|(d, _)| d.iter().copied().eq(strides())) {
            self.recent = *self.by_denominator.entry(strides().collect()).or_insert_with(|| {
                self.fractions.push((strides().collect(), Vec::new()));
                self.fractions.len() - 1
            });
        }
        let terms = &mut self.fractions[self.recent].1;
        let first = terms.len();
        terms.push(lattice.start << 1 | sign as u64);
        for axis in &lattice.axes {
            multiply(terms, first, axis.len * axis.stride, self.len);
        }
    }

    /// The first address that was not added exactly once.
    pub(super) fn first_not_once(mut self, budget: &mut Budget) -> Result<Option<u64>, Spent> {
        if self.len > 0 {
            self.add(Sign::Minus, &Lattice::whole(self.len), budget);
        }
        self.first_imbalance(budget)
    }

    /// The first address that was not added as often as it was subtracted.
    pub(super) fn first_imbalance(self, budget: &mut Budget) -> Result<Option<u64>, Spent> {
        budget.spend(0)?;
        let widen = |terms: &mut Vec<Term>, stride: u64, budget: &mut Budget| {
            budget.spend(1 + terms.len() as u64)?;
            multiply(terms, 0, stride, self.len);
            merge(terms);
            Ok(())
        };
        let (mut common, mut sum) = (Denominator::new(), Vec::new());
        for (strides, mut terms) in self.fractions {
            terms.sort_unstable();
            cancel(&mut terms);
            for &stride in common.iter().filter(|stride| !strides.contains(stride)) {
                widen(&mut terms, stride, budget)?;
            }
            for stride in strides {
                if !common.contains(&stride) {
                    widen(&mut sum, stride, budget)?;
                    common.push(stride);
                }
            }
            if sum.is_empty() {
                sum = terms;
            } else {
                budget.spend(sum.len() as u64)?;
                sum.append(&mut terms);
                merge(&mut sum);
            }
        }
        Ok(sum.first().map(|term| term >> 1))
    }
}

/// Multiplies `terms[first..]` by `1 - x^shift`. Addresses from `len` on cannot affect lower ones, and
/// are dropped.
#[inline]
fn multiply(terms: &mut Vec<Term>, first: usize, shift: u64, len: u64) {
    for index in first..terms.len() {
        let term = (terms[index] + (shift << 1)) ^ 1;
        if term >> 1 < len {
            terms.push(term);
        }
    }
}

/// Adds up two ascending runs of terms, which the stable sort merges in one pass.
fn merge(terms: &mut Vec<Term>) {
    terms.sort();
    cancel(terms);
}

/// Removes opposite pairs from sorted terms.
fn cancel(terms: &mut Vec<Term>) {
    let mut kept = 0;
    for index in 0..terms.len() {
        let term = terms[index];
        if kept > 0 && terms[kept - 1] == term ^ 1 {
            kept -= 1;
        } else {
            terms[kept] = term;
            kept += 1;
        }
    }
    terms.truncate(kept);
}

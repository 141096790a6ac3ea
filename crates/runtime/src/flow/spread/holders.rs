//! The ranks that have some value, and which of them sends it to the next.

use smallvec::SmallVec;

/// Where and when a value was made, and who has it by now.
#[derive(Clone, Debug)]
pub(in crate::flow) struct Whereabouts {
    pub(super) holders: Holders,
    /// By the flow's forecast, in seconds.
    pub(super) ready: f64,
}

/// The ranks that have some value.
#[derive(Clone, Debug)]
pub(super) enum Holders {
    All,
    Some(Ranks),
}

/// A set of ranks that remembers the order in which they joined it.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranks {
    order: SmallVec<[u32; 4]>,
    /// A bit for each. Placing one task asks after every rank, which a search of `order` would make
    /// quadratic.
    members: SmallVec<[u64; 2]>,
}

impl Whereabouts {
    /// Those of two values together.
    pub(super) fn of_both(self, other: Whereabouts) -> Whereabouts {
        let holders = match self.holders {
            Holders::All => other.holders,
            Holders::Some(ranks) => {
                Holders::of(ranks.iter().filter(|&rank| other.holders.has(rank)))
            }
        };
        Whereabouts { holders, ready: self.ready.max(other.ready) }
    }
}

impl Holders {
    /// These ranks, which got the value in this order.
    pub(super) fn of(ranks: impl IntoIterator<Item = usize>) -> Self {
        let mut all = Ranks::default();
        ranks.into_iter().for_each(|rank| all.push(rank));
        Holders::Some(all)
    }

    pub(super) fn has(&self, rank: usize) -> bool {
        match self {
            Holders::All => true,
            Holders::Some(ranks) => ranks.contains(rank),
        }
    }

    /// Adds `rank` unless it is among them, and returns the one that it is to get the value from. Each
    /// serves two, so a value that all want spreads as a tree.
    pub(super) fn add(&mut self, rank: usize) -> Option<usize> {
        let is_new = !self.has(rank);
        let (Holders::Some(ranks), true) = (self, is_new) else { return None };
        ranks.push(rank);
        Some(ranks.order[ranks.order.len() / 2 - 1] as usize)
    }
}

impl Ranks {
    /// In the order in which they joined.
    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|&rank| rank as usize)
    }

    fn contains(&self, rank: usize) -> bool {
        self.members.get(rank / 64).is_some_and(|word| word >> (rank % 64) & 1 == 1)
    }

    fn push(&mut self, rank: usize) {
        self.order.push(rank as u32);
        self.members.resize(self.members.len().max(rank / 64 + 1), 0);
        self.members[rank / 64] |= 1 << (rank % 64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_spreads_as_a_tree_to_each_rank_once() {
        let order: Vec<usize> = (0..300).map(|place| (130 + place * 7) % 300).collect();
        let mut holders = Holders::of([order[0]]);
        for (place, &rank) in order.iter().enumerate().skip(1) {
            assert!(order[place..].iter().all(|&later| !holders.has(later)));
            assert_eq!(holders.add(rank), Some(order[(place - 1) / 2]));
            assert_eq!(holders.add(rank), None);
        }
    }
}

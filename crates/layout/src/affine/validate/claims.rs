//! Proves with ledgers that each element is held, and by the ranks that its pieces state.
//!
//! That is so if the ranks of each stated set have the same elements under that claim, and if, with
//! one rank standing for each set, each element is had once. Of pieces that state nothing, one stands
//! for all those with the same elements.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Listed;
use super::budget::{Budget, Spent};
use super::lattice::Lattice;
use super::ledger::{Ledger, Sign};
use crate::affine::{Fault, MapError, ShardMap, Side};
use crate::shape::saturating_len;

/// What the pieces so far say of the full tensor.
pub(super) struct Claims<'a> {
    len: u64,
    shards: &'a [ShardMap],
    has_replicas: bool,
    /// The pieces that stand for their replicas.
    standing: Ledger,
    unstated: FxHashSet<Lattice>,
    sets: Vec<Set<'a>>,
    by_ranks: FxHashMap<Vec<usize>, usize>,
    by_list: FxHashMap<&'a [usize], usize>,
    /// The list that was last looked up. Neighbouring pieces mostly share theirs.
    recent: Option<(&'a [usize], usize)>,
}

/// A set of ranks that pieces state as their locations.
struct Set<'a> {
    /// In ascending order.
    ranks: Vec<usize>,
    /// Those pieces, by rank, but for the ones that state just their own rank.
    pieces: Vec<Listed<'a>>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(len: u64, shards: &'a [ShardMap]) -> Self {
        let sizes = shards.iter().map(|shard| saturating_len(&shard.shape));
        Claims {
            len,
            shards,
            has_replicas: sizes.fold(0, usize::saturating_add) as u64 > len,
            standing: Ledger::new(len),
            unstated: FxHashSet::default(),
            sets: Vec::new(),
            by_ranks: FxHashMap::default(),
            by_list: FxHashMap::default(),
            recent: None,
        }
    }

    /// Whether the shards have room for more than the tensor. If not, replicas need not be looked for.
    pub(super) fn has_replicas(&self) -> bool {
        self.has_replicas
    }

    pub(super) fn is_any_stated(&self) -> bool {
        !self.sets.is_empty()
    }

    pub(super) fn ranks(&self, set: usize) -> &[usize] {
        &self.sets[set].ranks
    }

    /// The number of the set that a piece states, all of whose ranks must have shards.
    #[inline]
    pub(super) fn set_of(&mut self, listed: Listed<'a>) -> Result<Option<usize>, MapError> {
        let Some(list) = listed.piece.locations.as_deref() else { return Ok(None) };
        if !self.recent.is_some_and(|(recent, _)| std::ptr::eq(list, recent)) {
            let known = self.by_list.get(list).copied();
            self.recent = Some((list, known.map_or_else(|| self.insert(listed, list), Ok)?));
        }
        Ok(self.recent.map(|(_, set)| set))
    }

    fn insert(&mut self, listed: Listed, list: &'a [usize]) -> Result<usize, MapError> {
        let is_absent =
            |rank: &&usize| self.shards.binary_search_by_key(*rank, |s| s.rank).is_err();
        if let Some(absent) = list.iter().find(is_absent) {
            let cause = format!("is located on rank {absent}, which has no shard");
            return Err(listed.refuse_whole(Fault::Locations, &cause));
        }
        let ranks = ascending(list.iter().copied());
        let set = *self.by_ranks.entry(ranks).or_insert_with_key(|ranks| {
            self.sets.push(Set { ranks: ranks.clone(), pieces: Vec::new() });
            self.sets.len() - 1
        });
        self.by_list.insert(list, set);
        Ok(set)
    }

    /// Takes the pieces by ascending rank.
    #[inline]
    pub(super) fn add(
        &mut self,
        listed: Listed<'a>,
        set: Option<usize>,
        lattice: &Lattice,
        budget: &mut Budget,
    ) {
        let stands = match set.map(|set| &mut self.sets[set]) {
            Some(Set { ranks, .. }) if ranks[..] == [listed.rank] => true,
            Some(Set { ranks, pieces }) => {
                pieces.push(listed);
                ranks.first() == Some(&listed.rank)
            }
            None => !self.has_replicas || self.unstated.insert(lattice.clone()),
        };
        if stands {
            self.standing.add(Sign::Plus, lattice, budget);
        }
    }

    /// Concludes the proof, or gives the address at which it fails. The map may still be right there:
    /// replicas that share a shard, or are cut differently and state nothing, also upset the sums.
    pub(super) fn suspect(&mut self, budget: &mut Budget) -> Result<Option<u64>, Spent> {
        for Set { ranks, pieces } in &self.sets {
            let by_rank: Vec<_> = pieces.chunk_by(|a, b| a.rank == b.rank).collect();
            // Comparing all with the shortest list keeps the time linear.
            let Some(model) = by_rank.iter().min_by_key(|pieces| pieces.len()) else { continue };
            if !by_rank.iter().map(|pieces| &pieces[0].rank).eq(ranks) {
                let stray = pieces.iter().find(|piece| ranks.binary_search(&piece.rank).is_err());
                return Ok(Some(stray.unwrap_or(&model[0]).piece.full.offset as u64));
            }
            for pieces in &by_rank {
                if let Some(address) = first_difference(self.len, model, pieces, budget)? {
                    return Ok(Some(address));
                }
            }
        }
        std::mem::replace(&mut self.standing, Ledger::new(self.len)).first_not_once(budget)
    }
}

fn first_difference(
    len: u64,
    a: &[Listed],
    b: &[Listed],
    budget: &mut Budget,
) -> Result<Option<u64>, Spent> {
    let lattice = |piece: &Listed| piece.lattice(Side::Full);
    if a.iter().map(lattice).eq(b.iter().map(lattice)) {
        return Ok(None);
    }
    let mut ledger = Ledger::new(len);
    for (sign, pieces) in [(Sign::Plus, a), (Sign::Minus, b)] {
        pieces.iter().for_each(|piece| ledger.add(sign, &lattice(piece), budget));
    }
    ledger.first_imbalance(budget)
}

pub(super) fn ascending(ranks: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut ranks: Vec<_> = ranks.collect();
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}

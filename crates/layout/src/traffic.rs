//! How much each device sends and receives in a move, found without listing the transfers, which can
//! be as many as the square of the mesh.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::index::usual_replica;
use crate::{Placement, Region};

/// The elements that travel in [`Placement::transfers`], by position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traffic {
    /// For each position of the source's mesh.
    pub sent: Vec<u128>,
    /// For each position of the target's mesh.
    pub received: Vec<u128>,
}

/// For a box and the number of one of its replicas, a count.
type Demand = FxHashMap<(Region, usize), u128>;

impl Placement {
    /// What each position sends and receives in a move to `target`. This placement must hold all that
    /// `target` wants. A gather or an all-to-all takes time linear in the mesh.
    pub fn traffic(&self, target: &Placement) -> Traffic {
        let zeros = |placement: &Placement| vec![0; placement.mesh().devices().len()];
        let (mut sent, mut received, mut kept) = (zeros(self), zeros(target), zeros(self));
        let mut receivers = Vec::new();
        for (to, wanted) in target.blocks() {
            let own = self.position_of(target, to);
            let local = self.elements_held(own, wanted);
            if local == wanted.len() {
                continue;
            }
            received[to] = (wanted.len() - local) as u128;
            receivers.push((to, wanted));
            // The demand below includes what a receiver takes from itself.
            if let Some(holders) = own.filter(|_| local > 0).map(|own| self.replicas(own)) {
                kept[holders[usual_replica(holders.len(), to)]] += local as u128;
            }
        }

        // Which replica a receiver asks depends on how many there are, and blocks may differ in that.
        let mut counts: Vec<_> = self.blocks().map(|(from, _)| self.replicas(from).len()).collect();
        counts.sort_unstable();
        counts.dedup();
        for count in counts {
            let mut demand = Demand::default();
            for &(to, wanted) in &receivers {
                *demand.entry((wanted.clone(), usual_replica(count, to))).or_default() += 1;
            }
            for ((block, replica), elements) in self.by_block(demand) {
                let holders = self.holders(&block);
                if holders.len() == count {
                    sent[holders[replica]] += elements;
                }
            }
        }
        sent.iter_mut().zip(kept).for_each(|(sent, kept)| *sent -= kept);
        Traffic { sent, received }
    }

    /// From how often each box is wanted, how many elements are wanted of each block.
    ///
    /// The size of an overlap is a product over the dimensions, so boxes become blocks one dimension at
    /// a time, and are added up as soon as they agree.
    fn by_block(&self, mut demand: Demand) -> Demand {
        let mut dims: Vec<_> = self.cuts().iter().enumerate().collect();
        // Dimensions in which boxes fall together come before those in which they fall apart.
        dims.sort_by_cached_key(|&(dim, cuts)| {
            demand.keys().map(|(wanted, _)| met(cuts, &wanted.ranges()[dim]).len()).sum::<usize>()
        });
        for (dim, cuts) in dims {
            for ((wanted, replica), count) in std::mem::take(&mut demand) {
                let range = &wanted.ranges()[dim];
                for cut in met(cuts, range) {
                    let shared = cut.end.min(range.end) - cut.start.max(range.start);
                    *demand.entry((wanted.with(dim, cut.clone()), replica)).or_default() +=
                        count * shared as u128;
                }
            }
        }
        demand
    }
}

/// Those of the ascending `cuts` that overlap `range`.
fn met<'a>(cuts: &'a [Range<usize>], range: &Range<usize>) -> &'a [Range<usize>] {
    let rest = &cuts[cuts.partition_point(|cut| cut.end <= range.start)..];
    &rest[..rest.partition_point(|cut| cut.start < range.end)]
}

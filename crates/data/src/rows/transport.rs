//! Bringing partitions to other ranks.

use std::sync::{Arc, OnceLock};

use isoshard::cluster::agree;
use isoshard::flow::{self, Stored, read};

use super::{Chunk, Partition, Partitions};
use crate::error::Result;
use crate::team::Team;

/// So many partitions for each rank are on their way at once, and so outside the budget.
const WINDOW: usize = 2;

/// Each of `bundles` on the rank that it is paired with. What is there already, or in a file, does not move.
pub(crate) fn bring(
    team: &Team,
    bundles: impl IntoIterator<Item = (Vec<Partition>, usize)>,
) -> Result<Vec<Vec<Partition>>> {
    let (mut bundles, ranks): (Vec<_>, Vec<_>) = bundles.into_iter().unzip();
    let (mut travellers, mut sent) = (Vec::new(), vec![0; team.ranks]);
    for (bundle, &to) in bundles.iter_mut().zip(&ranks) {
        for part in bundle {
            if part.rank == to || part.is_lazy() {
                part.rank = to;
            } else {
                sent[part.rank] += 1;
                travellers.push((sent[part.rank], part, to));
            }
        }
    }
    // All ranks then send in each wave.
    travellers.sort_by_key(|(turn, ..)| *turn);
    for wave in travellers.chunks_mut(WINDOW * team.ranks) {
        let arrivals: Vec<_> = wave.iter().map(|_| OnceLock::new()).collect();
        flow::run(|f| {
            wave.iter().zip(&arrivals).try_for_each(|((_, part, to), arrival)| {
                let [from, to] = [part.rank, *to].map(|rank| f.task().on(team.device(rank)));
                let chunk = from.name("send rows").future((), |()| part.load().map(Arc::new))?;
                to.name("receive rows").spawn(read(&chunk), |chunk| {
                    Stored::from_arc(Arc::clone(chunk)).map(|stored| _ = arrival.set(stored))
                })
            })
        })?;
        for ((_, part, to), arrival) in wave.iter_mut().zip(arrivals) {
            **part = Partition::held(*to, arrival.into_inner(), part.len(), part.column_bytes());
        }
    }
    Ok(bundles)
}

/// `bundles` dealt out to the ranks in order, and the rank of each.
pub(crate) fn deal(
    team: &Team,
    bundles: Vec<Vec<Partition>>,
) -> Result<(Vec<Vec<Partition>>, Vec<usize>)> {
    let ranks = team.deal(bundles.len());
    Ok((bring(team, bundles.into_iter().zip(ranks.iter().copied()))?, ranks))
}

/// All rows of `parts` on every rank, or `None` if there is none.
pub(crate) fn to_all(team: &Team, parts: &[Partition]) -> Result<Option<Chunk>> {
    let copies = bring(team, (0..team.ranks).map(|rank| (parts.to_vec(), rank)))?;
    agree(copies[team.rank].load())
}

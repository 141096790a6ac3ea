//! The checks on the full tensor: each element is held, and by the ranks that its pieces state.

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Spent;
use super::ledger::{Ledger, Sign};
use super::sweep::{Goal, sweep};
use super::{Listed, Validation, listed, undecided};
use crate::affine::{Fault, MapError, ShardMap, Side};

/// The different sets of ranks that pieces state as their locations.
#[derive(Default)]
struct Claims<'a> {
    /// Each set, in ascending order.
    sets: Vec<Vec<usize>>,
    /// The set of each piece that is not empty.
    of_piece: Vec<Option<u32>>,
    by_list: FxHashMap<&'a [usize], u32>,
    by_set: FxHashMap<Vec<usize>, u32>,
}

impl<'a> Claims<'a> {
    fn of(shards: &'a [ShardMap]) -> Result<Self, MapError> {
        let mut claims = Claims::default();
        let mut recent: Option<(&[usize], u32)> = None;
        for ShardMap { rank, pieces, .. } in shards {
            for (index, piece) in pieces.iter().enumerate() {
                let claim = match (piece.locations.as_deref(), recent) {
                    (None, _) => None,
                    (Some(list), Some((last, _))) if std::ptr::eq(list, last) => recent,
                    (Some(list), _) => Some((
                        list,
                        claims.insert(list, shards).map_err(|absent| {
                            let cause = format!("is located on rank {absent}, which has no shard");
                            Listed { rank: *rank, index, piece }
                                .refuse_whole(Fault::Locations, &cause)
                        })?,
                    )),
                };
                recent = claim;
                if !piece.is_empty() {
                    claims.of_piece.push(claim.map(|(_, set)| set));
                }
            }
        }
        Ok(claims)
    }

    /// The number of a list's set, or else a rank in it that has no shard.
    fn insert(&mut self, list: &'a [usize], shards: &[ShardMap]) -> Result<u32, usize> {
        if let Some(&known) = self.by_list.get(list) {
            return Ok(known);
        }
        let set = ascending(list.iter().copied());
        let is_absent = |rank: &&usize| shards.binary_search_by_key(*rank, |s| s.rank).is_err();
        if let Some(&absent) = set.iter().find(is_absent) {
            return Err(absent);
        }
        let number = *self.by_set.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() as u32 - 1
        });
        self.by_list.insert(list, number);
        Ok(number)
    }
}

/// What the ledgers make of a map.
enum Finding {
    Right,
    /// If the map is wrong at all, it is likely to be wrong here. But replicas that are cut in
    /// different ways, or that share a shard, also upset the sums.
    Suspect(u64),
}

impl<'a> Validation<'a> {
    pub(super) fn check_holders(&mut self) -> Result<(), MapError> {
        let claims = Claims::of(self.shards)?;
        let stated = claims.of_piece.iter().flatten().count();
        let finding = match stated {
            0 => self.balance_distinct().ok(),
            _ if stated == claims.of_piece.len() => self.balance_claims(&claims).ok(),
            _ => None,
        };
        match finding {
            Some(Finding::Right) => return Ok(()),
            Some(Finding::Suspect(address)) => self.check_address(address)?,
            None => {}
        }
        let mut distinct = FxHashSet::default();
        let lattices = || listed(self.shards).map(|piece| piece.lattice(Side::Full));
        let once = lattices().filter(|lattice| distinct.insert(lattice.clone()));
        let mut wrong = sweep(self.len, once, Goal::Hole, &mut self.sweeps);
        if stated > 0 && matches!(wrong, Ok(None)) {
            let ranks: Vec<_> = listed(self.shards).map(|piece| piece.rank).collect();
            let mut is_misstated = |there: &[usize]| {
                let mut sets = there.iter().filter_map(|&piece| claims.of_piece[piece]);
                let Some(first) = sets.next() else { return false };
                sets.any(|set| set != first)
                    || claims.sets[first as usize] != ascending(there.iter().map(|&p| ranks[p]))
            };
            wrong = sweep(self.len, lattices(), Goal::Where(&mut is_misstated), &mut self.sweeps);
        }
        wrong.map_err(undecided_in_full)?.map_or(Ok(()), |address| self.check_address(address))
    }

    /// Tries to prove that the pieces, with one of each set of replicas, have each element once.
    fn balance_distinct(&mut self) -> Result<Finding, Spent> {
        let mut distinct = FxHashSet::default();
        let lattices = listed(self.shards).map(|piece| piece.lattice(Side::Full));
        let once = lattices.filter(|lattice| distinct.insert(lattice.clone()));
        let suspect = Ledger::first_not_once(self.len, once, &mut self.ledgers)?;
        Ok(suspect.map_or(Finding::Right, Finding::Suspect))
    }

    /// Tries to prove that the ranks of each stated set have the same elements under that claim, and
    /// that the first ranks of the sets have each element once between them.
    fn balance_claims(&mut self, claims: &Claims) -> Result<Finding, Spent> {
        let claimed = || listed(self.shards).zip(claims.of_piece.iter().flatten());
        let mut replicas = vec![Vec::new(); claims.sets.len()];
        for (piece, &set) in claimed() {
            if claims.sets[set as usize][..] != [piece.rank] {
                replicas[set as usize].push(piece);
            }
        }
        for (set, pieces) in claims.sets.iter().zip(&replicas) {
            let by_rank: Vec<_> = pieces.chunk_by(|a, b| a.rank == b.rank).collect();
            // Comparing all with the shortest list keeps the time linear.
            let Some(model) = by_rank.iter().min_by_key(|pieces| pieces.len()) else { continue };
            if !by_rank.iter().map(|pieces| &pieces[0].rank).eq(set) {
                let stray = pieces.iter().find(|piece| set.binary_search(&piece.rank).is_err());
                return Ok(Finding::Suspect(stray.unwrap_or(&model[0]).piece.full.offset as u64));
            }
            for pieces in &by_rank {
                if let Some(address) = self.first_difference(model, pieces)? {
                    return Ok(Finding::Suspect(address));
                }
            }
        }
        let first = claimed().filter(|(piece, set)| claims.sets[**set as usize][0] == piece.rank);
        let lattices = first.map(|(piece, _)| piece.lattice(Side::Full));
        let suspect = Ledger::first_not_once(self.len, lattices, &mut self.ledgers)?;
        Ok(suspect.map_or(Finding::Right, Finding::Suspect))
    }

    fn first_difference(&mut self, a: &[Listed], b: &[Listed]) -> Result<Option<u64>, Spent> {
        let lattice = |piece: &Listed| piece.lattice(Side::Full);
        if a.iter().map(lattice).eq(b.iter().map(lattice)) {
            return Ok(None);
        }
        let mut ledger = Ledger::new(self.len);
        for (sign, pieces) in [(Sign::Plus, a), (Sign::Minus, b)] {
            for piece in pieces {
                ledger.add(sign, &lattice(piece), &mut self.ledgers)?;
            }
        }
        ledger.first_imbalance(&mut self.ledgers)
    }

    /// Checks one element by looking up the pieces that have it.
    fn check_address(&mut self, address: u64) -> Result<(), MapError> {
        let pieces = self.pieces_at(self.shards, Side::Full, address).map_err(undecided_in_full)?;
        let holders = ascending(pieces.iter().map(|piece| piece.rank));
        let mut right: Option<&[usize]> = None;
        let misstated = |piece: &Listed<'a>| {
            let list = piece.piece.locations.as_deref()?;
            if right.is_some_and(|right| std::ptr::eq(right, list)) {
                return None;
            }
            right = Some(list);
            let stated = ascending(list.iter().copied());
            (stated != holders).then(|| {
                let (stated, held) = (shown(&stated), shown(&holders));
                let element = format!("address {address} of the full tensor");
                piece.refuse(
                    Fault::Locations,
                    &format!("is located on {stated}, but {element} is on {held}"),
                )
            })
        };
        let error = if pieces.is_empty() {
            let message = format!("no shard holds address {address} of the full tensor");
            Some(self.hole(message, self.shards, Side::Full, address, None))
        } else {
            pieces.iter().find_map(misstated)
        };
        error.map_or(Ok(()), |error| Err(error.at(Side::Full, address as i64)))
    }
}

fn undecided_in_full(_: Spent) -> MapError {
    undecided("the full tensor")
}

fn ascending(ranks: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut ranks: Vec<_> = ranks.collect();
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}

/// A set of ranks, short enough for a message.
fn shown(ranks: &[usize]) -> String {
    const LONGEST: usize = 8;
    match ranks {
        [] => "no rank".to_owned(),
        [rank] => format!("rank {rank}"),
        _ if ranks.len() <= LONGEST => format!("ranks {ranks:?}"),
        _ => format!("ranks {:?} and {} more", &ranks[..LONGEST], ranks.len() - LONGEST),
    }
}

//! The checks on the full tensor: each element is held, and by the ranks that its pieces state.

use rustc_hash::FxHashSet;

use super::budget::Spent;
use super::claims::{Claims, ascending};
use super::sweep::{Goal, sweep};
use super::{Listed, Validation, listed, undecided};
use crate::affine::{Fault, MapError, Side};

impl<'a> Validation<'a> {
    pub(super) fn check_holders(&mut self, mut claims: Claims<'a>) -> Result<(), MapError> {
        match claims.suspect(&mut self.ledgers) {
            Ok(None) => return Ok(()),
            Ok(Some(address)) => self.check_address(address)?,
            Err(Spent) => {}
        }
        let lattices = || listed(self.shards).map(|piece| piece.lattice(Side::Full));
        let mut seen = FxHashSet::default();
        let distinct = lattices().filter(|one| !claims.has_replicas() || seen.insert(one.clone()));
        let mut wrong = sweep(self.len, distinct, Goal::Hole, &mut self.sweeps);
        if matches!(wrong, Ok(None)) && claims.is_any_stated() {
            let stated = listed(self.shards).map(|piece| Ok((piece.rank, claims.set_of(piece)?)));
            let stated = stated.collect::<Result<Vec<_>, MapError>>()?;
            let mut is_misstated = |there: &[usize]| {
                let mut sets = there.iter().filter_map(|&piece| stated[piece].1);
                let Some(first) = sets.next() else { return false };
                sets.any(|set| set != first)
                    || claims.ranks(first) != ascending(there.iter().map(|&piece| stated[piece].0))
            };
            wrong = sweep(self.len, lattices(), Goal::Where(&mut is_misstated), &mut self.sweeps);
        }
        wrong.map_err(undecided_in_full)?.map_or(Ok(()), |address| self.check_address(address))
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

//! Decides exactly whether a map is right, and finds an address that proves it wrong.
//!
//! Each piece is first checked alone. Its two sides then become [`lattice`]s, and the questions that
//! remain are about how often they have each address. A [`ledger`] answers those that are sums, which
//! settles nearly every map. A [`sweep()`] answers the rest. Either gives only an address: looking up
//! the pieces there tells what to say about it.

mod budget;
mod claims;
mod cover;
mod holders;
mod lattice;
mod ledger;
mod pieces;
mod sweep;

use self::budget::{Budget, Spent};
use self::claims::Claims;
use self::lattice::Lattice;
use self::ledger::{Ledger, Sign};
pub(super) use self::pieces::{check_scale, element_count};
use self::sweep::{Goal, sweep};
use super::{Fault, MapError, Piece, ShardMap, Side};

/// Checks a map whose shards are sorted by rank.
pub(super) fn validate(shape: &[usize], shards: &[ShardMap]) -> Result<(), MapError> {
    let mut validation = Validation::new(element_count(shape)?, shards);
    if let Some([ShardMap { rank, .. }, _]) = shards.array_windows().find(|[a, b]| a.rank == b.rank)
    {
        return Err(MapError::malformed(format!("rank {rank} has two shards")).naming(*rank, &[]));
    }
    // All that a right map needs of its pieces is gathered in one pass, since many outgrow the cache.
    let mut claims = Claims::new(validation.len, shards);
    for shard in shards {
        validation.check_shard(shard, &mut claims)?;
    }
    validation.check_holders(claims)
}

struct Validation<'a> {
    /// The number of elements of the full tensor.
    len: u64,
    shards: &'a [ShardMap],
    ledgers: Budget,
    sweeps: Budget,
}

/// A piece that is not empty, and where it is listed.
#[derive(Clone, Copy)]
struct Listed<'a> {
    rank: usize,
    index: usize,
    piece: &'a Piece,
}

impl Listed<'_> {
    #[inline]
    fn lattice(self, side: Side) -> Lattice {
        Lattice::new(&self.piece.shape, self.piece.side(side))
    }
}

fn listed(shards: &[ShardMap]) -> impl Iterator<Item = Listed<'_>> + Clone {
    shards.iter().flat_map(|shard| {
        let pieces = shard.pieces.iter().enumerate().filter(|(_, piece)| !piece.is_empty());
        pieces.map(|(index, piece)| Listed { rank: shard.rank, index, piece })
    })
}

impl<'a> Validation<'a> {
    fn new(len: usize, shards: &'a [ShardMap]) -> Self {
        let pieces = shards.iter().map(|shard| shard.pieces.len()).sum();
        let (ledgers, sweeps) = (Budget::for_ledgers(pieces), Budget::for_sweeps(pieces));
        Validation { len: len as u64, shards, ledgers, sweeps }
    }

    /// Checks each piece of a shard, and that together they write each of its addresses once.
    fn check_shard(
        &mut self,
        shard: &'a ShardMap,
        claims: &mut Claims<'a>,
    ) -> Result<(), MapError> {
        let rank = shard.rank;
        let len = element_count(&shard.shape).map_err(|error| error.naming(rank, &[]))? as u64;
        let mut written = Ledger::new(len);
        for (index, piece) in shard.pieces.iter().enumerate() {
            let listed = Listed { rank, index, piece };
            let lattices = pieces::check(listed, self.len, len, &mut self.sweeps)?;
            let set = claims.set_of(listed)?;
            if let Some([full, shard]) = &lattices {
                written.add(Sign::Plus, shard, &mut self.ledgers);
                claims.add(listed, set, full, &mut self.ledgers);
            }
        }
        let shard = std::slice::from_ref(shard);
        let lattices = listed(shard).map(|piece| piece.lattice(Side::Shard));
        let undecided = |Spent| undecided(&format!("the shard of rank {rank}")).naming(rank, &[]);
        let wrong = written.first_not_once(&mut self.ledgers).or_else(|Spent| {
            sweep(len, lattices, Goal::Where(&mut |there| there.len() != 1), &mut self.sweeps)
        });
        let Some(address) = wrong.map_err(undecided)? else { return Ok(()) };
        let error = match self.pieces_at(shard, Side::Shard, address).map_err(undecided)?[..] {
            [Listed { index: first, .. }, Listed { index: second, .. }, ..] => {
                let message = format!(
                    "pieces {first} and {second} of rank {rank} both write shard address {address}"
                );
                MapError::new(Fault::Overlap, message).naming(rank, &[first, second])
            }
            _ => {
                let message = format!("no piece of rank {rank} writes shard address {address}");
                self.hole(message, shard, Side::Shard, address, Some(rank))
            }
        };
        Err(error.at(Side::Shard, address as i64))
    }

    fn pieces_at(
        &mut self,
        shards: &'a [ShardMap],
        side: Side,
        address: u64,
    ) -> Result<Vec<Listed<'a>>, Spent> {
        let mut found = Vec::new();
        for piece in listed(shards) {
            if piece.lattice(side).contains(address, &mut self.sweeps)? {
                found.push(piece);
            }
        }
        Ok(found)
    }

    /// A hole is the fault of no piece, but the one that ends before it shows where to look.
    fn hole(
        &mut self,
        message: String,
        shards: &'a [ShardMap],
        side: Side,
        address: u64,
        rank: Option<usize>,
    ) -> MapError {
        let before = address.checked_sub(1).and_then(|a| self.pieces_at(shards, side, a).ok());
        match (before.as_deref(), rank) {
            (Some([Listed { rank, index, .. }, ..]), _) => {
                let message = format!("{message}; piece {index} of rank {rank} has the one before");
                MapError::new(Fault::Hole, message).naming(*rank, &[*index])
            }
            (_, Some(rank)) => MapError::new(Fault::Hole, message).naming(rank, &[]),
            (_, None) => MapError::new(Fault::Hole, message),
        }
    }
}

fn undecided(what: &str) -> MapError {
    let message = format!("undecided: the strides in {what} are too irregular for the budget");
    MapError::new(Fault::Undecided, message)
}

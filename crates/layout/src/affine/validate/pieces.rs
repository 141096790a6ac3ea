//! The checks that concern one shape or one piece alone.

use super::budget::{Budget, Spent};
use super::lattice::Lattice;
use super::{Listed, undecided};
use crate::MAX_RANK;
use crate::affine::piece::is_scale;
use crate::affine::{Fault, MapError, Piece, Side};
use crate::shape::is_too_large;

/// The number of elements of a shape that is within the limits.
#[inline]
pub(in crate::affine) fn element_count(shape: &[usize]) -> Result<usize, MapError> {
    if shape.len() > MAX_RANK || is_too_large(shape) {
        return Err(too_large(shape));
    }
    Ok(shape.iter().product())
}

#[cold]
fn too_large(shape: &[usize]) -> MapError {
    MapError::malformed(match shape.len() {
        ..=MAX_RANK => format!("the shape {shape:?} is too large: the limit is 2^56 elements"),
        axes => format!("a shape may have at most {MAX_RANK} axes, not {axes}"),
    })
}

/// Checks a piece against the numbers of elements of the full tensor and of its shard. Gives
/// its lattices in those two, unless it is empty.
#[inline]
pub(super) fn check(
    listed: Listed,
    full_len: u64,
    shard_len: u64,
    budget: &mut Budget,
) -> Result<Option<[Lattice; 2]>, MapError> {
    let Listed { rank, index, piece } = listed;
    let axes = piece.shape.len();
    if piece.full.strides.len() != axes || piece.shard.strides.len() != axes {
        let cause = format!("does not have a stride for each of its {axes} axes");
        return Err(listed.refuse(Fault::Malformed, &cause));
    }
    let len = element_count(&piece.shape)
        .map_err(|error| listed.refuse(Fault::Malformed, &format!("is refused: {error}")))?;
    check_scale(rank, index, piece)?;
    if len == 0 {
        return Ok(None);
    }
    check_bounds(listed, Side::Full, full_len)?;
    check_bounds(listed, Side::Shard, shard_len)?;
    let lattices = [listed.lattice(Side::Full), listed.lattice(Side::Shard)];
    check_repeats(listed, Side::Full, &lattices[0], budget)?;
    check_repeats(listed, Side::Shard, &lattices[1], budget)?;
    Ok(Some(lattices))
}

#[inline]
pub(in crate::affine) fn check_scale(
    rank: usize,
    index: usize,
    piece: &Piece,
) -> Result<(), MapError> {
    if is_scale(piece.scale) {
        return Ok(());
    }
    let cause = format!("has the scale {}, which must be finite and not zero", piece.scale);
    Err(Listed { rank, index, piece }.refuse_whole(Fault::Scale, &cause))
}

#[inline]
fn check_bounds(listed: Listed, side: Side, len: u64) -> Result<(), MapError> {
    let (piece, space) = (listed.piece, space(side));
    let Some((low, high)) = piece.side(side).bounds(&piece.shape) else {
        let cause = format!("reaches outside {space}, to an address that overflows 64 bits");
        return Err(listed.refuse(Fault::OutOfBounds, &cause));
    };
    if low < 0 || high as u64 >= len {
        let address = if low < 0 { low } else { high };
        let cause = format!("reaches address {address} of {space}, which has {len} elements");
        return Err(listed.refuse(Fault::OutOfBounds, &cause).at(side, address));
    }
    Ok(())
}

#[inline]
fn check_repeats(
    listed: Listed,
    side: Side,
    lattice: &Lattice,
    budget: &mut Budget,
) -> Result<(), MapError> {
    let (Listed { rank, index, .. }, space) = (listed, space(side));
    match lattice.repeat(budget) {
        Ok(None) => Ok(()),
        Ok(Some(address)) => {
            let cause = format!("reaches address {address} of {space} twice");
            Err(listed.refuse(Fault::Overlap, &cause).at(side, address as i64))
        }
        Err(Spent) => {
            Err(undecided(&format!("piece {index} of rank {rank}")).naming(rank, &[index]))
        }
    }
}

fn space(side: Side) -> &'static str {
    match side {
        Side::Full => "the full tensor",
        Side::Shard => "its shard",
    }
}

impl Listed<'_> {
    #[cold]
    pub(super) fn refuse(self, fault: Fault, cause: &str) -> MapError {
        let Listed { rank, index, .. } = self;
        MapError::new(fault, format!("piece {index} of rank {rank} {cause}")).naming(rank, &[index])
    }

    /// Refuses a piece for a fault that all its elements share, so that the first is a proof.
    #[cold]
    pub(super) fn refuse_whole(self, fault: Fault, cause: &str) -> MapError {
        if self.piece.is_empty() {
            return self.refuse(fault, cause);
        }
        let address = self.piece.full.offset;
        let cause = format!("{cause} (at address {address} of the full tensor)");
        self.refuse(fault, &cause).at(Side::Full, address)
    }
}

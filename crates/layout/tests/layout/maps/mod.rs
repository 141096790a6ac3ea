//! Tests of the validation, the builders and the serialised form of affine maps.

mod builders;
mod cases;
mod json;
mod oracle;
mod random;

use isoshard_layout::affine::{Addresses, Piece};

fn piece(shape: &[usize], full: (i64, &[i64]), shard: (i64, &[i64])) -> Piece {
    Piece::new(shape, Addresses::new(full.0, full.1), Addresses::new(shard.0, shard.1))
}

fn located(mut piece: Piece, ranks: &[usize]) -> Piece {
    piece.locations = Some(ranks.into());
    piece
}

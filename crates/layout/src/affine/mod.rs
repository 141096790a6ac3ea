//! Affine maps: where each element of a tensor lies in the shards that hold it.
//!
//! A map gives each shard a list of pieces. A [`Piece`] is a box of indices with two sets of
//! [`Addresses`]: where its elements lie in the row-major full tensor, and where in the row-major
//! shard. Addresses count elements, never bytes.

mod map;
mod piece;

pub use map::{AffineMap, ShardMap};
pub use piece::{Addresses, Piece, Sizes, Strides};

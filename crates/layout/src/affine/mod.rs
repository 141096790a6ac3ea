//! Affine maps: where each element of a tensor lies in the shards that hold it.
//!
//! A map gives each shard a list of pieces. A [`Piece`] is a box of indices with two sets of
//! [`Addresses`]: where its elements lie in the row-major full tensor, and where in the row-major
//! shard. Addresses count elements, never bytes.

mod block;
mod budget;
mod build;
mod cells;
mod compose;
mod error;
mod finder;
mod fold;
mod heads;
mod locate;
mod map;
mod overlap;
mod piece;
mod plan;
mod serial;
mod thin;
mod validate;

pub use budget::{PLAN_STEPS, PLAN_STEPS_PER_PIECE, PlanError};
pub use build::Segment;
pub use error::{Fault, MapError, Side};
pub use finder::Finder;
pub use heads::{Heads, Projection};
pub use map::{AffineMap, ShardMap};
pub use piece::{Addresses, Piece, Sizes, Strides};
pub use plan::PlanSegment;
pub use serial::{MapWriter, StatedMap, escape_pattern, unescape_pattern};

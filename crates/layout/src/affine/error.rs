//! Why a map is refused, with the evidence.

use std::fmt;

/// The kind of a [`MapError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Text or arguments that describe no map, or a size beyond the limits.
    Malformed,
    /// A scale that is zero, infinite or NaN.
    Scale,
    /// A piece reaches outside the full tensor or its shard.
    OutOfBounds,
    /// An address of a shard is written twice, or one piece reaches an element twice.
    Overlap,
    /// Nothing writes an address of a shard, or no shard holds an element.
    Hole,
    /// A piece's locations are not the ranks that hold its elements.
    Locations,
    /// The map is too irregular to be decided within the budget. It may be right.
    Undecided,
}

/// Which of a piece's two sets of addresses is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The row-major full tensor, which DeepSpeed calls the source.
    Full,
    /// The row-major shard, which DeepSpeed calls the destination.
    Shard,
}

/// A map that is refused. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct MapError {
    fault: Fault,
    rank: Option<usize>,
    pieces: Vec<usize>,
    address: Option<(Side, i64)>,
    message: String,
}

impl MapError {
    /// What is wrong.
    pub fn fault(&self) -> Fault {
        self.fault
    }

    /// The rank whose shard or pieces are named, if there is one.
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }

    /// The pieces at fault, by their positions in the list of [`MapError::rank`]. For a hole, it is
    /// the piece that has the address before, if there is one.
    pub fn pieces(&self) -> &[usize] {
        &self.pieces
    }

    /// An address that proves the fault, in elements.
    pub fn address(&self) -> Option<(Side, i64)> {
        self.address
    }

    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        MapError { fault, rank: None, pieces: Vec::new(), address: None, message: message.into() }
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        MapError::new(Fault::Malformed, message)
    }

    pub(crate) fn naming(self, rank: usize, pieces: &[usize]) -> Self {
        MapError { rank: Some(rank), pieces: pieces.to_vec(), ..self }
    }

    pub(crate) fn at(self, side: Side, address: i64) -> Self {
        MapError { address: Some((side, address)), ..self }
    }
}

/// Shows the name in snake case, such as `out_of_bounds`.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Fault::Malformed => "malformed",
            Fault::Scale => "scale",
            Fault::OutOfBounds => "out_of_bounds",
            Fault::Overlap => "overlap",
            Fault::Hole => "hole",
            Fault::Locations => "locations",
            Fault::Undecided => "undecided",
        })
    }
}

/// Shows `full` or `shard`.
impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Side::Full => "full",
            Side::Shard => "shard",
        })
    }
}

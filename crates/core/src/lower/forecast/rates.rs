//! The units in which work is counted, and what each costs.

use std::ops::{Index, IndexMut};

use strum::VariantArray;

/// Something that tasks do many times. The names are those of a saved calibration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Unit {
    /// Making a task and giving it its turn.
    Task,
    /// A byte that is read or written in memory instead of a cache.
    MissedByte,
    CopiedByte,
    /// Starting on a run of adjacent elements, in a copy or another pass.
    Run,
    /// A byte that an elementwise pass or a reduction reads or writes.
    StreamedByte,
    /// A term of an elementwise function, on four bytes.
    Operation,
    /// Starting on one batch of a product.
    Product,
    /// In a product of matrices, on four bytes.
    MultiplyAdd,
    /// Adding a finished leaf to its tree, on four bytes.
    Leaf,
    /// A byte of a matrix that is packed as it lies...
    PackedByte,
    /// ...or is transposed on the way.
    TurnedByte,
    /// A byte of a product's result, stored in whole vectors.
    StoredByte,
    /// An element of it that is stored alone.
    ScatteredResult,
    /// A byte that a product with a vector reads, where results are adjacent...
    AlongByte,
    /// ...or terms are.
    AcrossByte,
    /// Four bytes of either, for each row that the vector has beyond the first.
    AlongRow,
    AcrossRow,
    /// Starting on a row of that matrix, for each row of the vector.
    Stream,
    /// What a byte of a batch of vectors costs more where their starts share a cache set.
    AliasedByte,
    /// A byte of a product that has a single result.
    LoneByte,
    /// A term of a product that fills no vector.
    ScalarTerm,
}

/// The seconds that one thread takes for each [`Unit`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rates([f64; Unit::VARIANTS.len()]);

impl Index<Unit> for Rates {
    type Output = f64;

    fn index(&self, unit: Unit) -> &f64 {
        &self.0[unit as usize]
    }
}

impl IndexMut<Unit> for Rates {
    fn index_mut(&mut self, unit: Unit) -> &mut f64 {
        &mut self.0[unit as usize]
    }
}

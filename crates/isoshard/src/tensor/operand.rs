//! The checks that types cannot make: sizes, meshes, and what mesh axes are bound to.
//!
//! Operands that pass them are sharded alike on their common axes and leave the result a sharding
//! that keeps every split, so [`Array`] finds nothing to reshard.

use std::fmt;

use crate::Array;
use crate::layout::{NamedSharding, PartitionSpec};
use crate::shape::info::AxisInfo;

/// A tensor's layout with its type as a value, so that the checks are compiled once.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub(crate) axes: &'a [AxisInfo],
    pub(crate) sizes: &'a [usize],
    pub(crate) sharding: &'a NamedSharding,
}

impl<'a> Operand<'a> {
    pub(crate) fn new(axes: &'a [AxisInfo], array: &'a Array) -> Self {
        Operand { axes, sizes: array.shape(), sharding: array.sharding() }
    }

    /// The untyped mesh axes that split a dimension.
    pub(crate) fn split(&self, dimension: usize) -> &'a [String] {
        self.sharding.spec().axes(dimension)
    }

    /// Whether devices hold different parts.
    pub(crate) fn is_split(&self) -> bool {
        (0..self.sizes.len()).any(|dimension| !self.split(dimension).is_empty())
    }

    /// Panics, in the name of `operation`, unless the two can meet as they are.
    #[track_caller]
    pub(crate) fn assert_meets(&self, other: &Operand, operation: &str) {
        if let Some(conflict) = self.conflict(other) {
            panic!("{operation}: {conflict}");
        }
    }

    /// The sharding of a tensor with these axes and then those of `inner`, each split as it is.
    pub(crate) fn join(&self, inner: &Operand) -> Result<NamedSharding, String> {
        if let Some(twice) = self.axes.iter().find(|axis| axis.position_in(inner.axes).is_some()) {
            return Err(format!("`{}` would be there twice: {self} and {inner}", twice.name));
        } else if let Some(conflict) = self.conflict(inner) {
            return Err(conflict);
        }
        let placed = if self.sharding.is_unplaced() { inner.sharding } else { self.sharding };
        if placed.is_unplaced() {
            return Ok(placed.clone());
        }
        let splits = [self, inner].map(|x| (0..x.sizes.len()).map(|dimension| x.split(dimension)));
        NamedSharding::new(placed.mesh(), PartitionSpec::new(splits.into_iter().flatten()))
            .map_err(|fault| fault.to_string())
    }

    /// What keeps the two from meeting as they are.
    pub(crate) fn conflict(&self, other: &Operand) -> Option<String> {
        self.conflict_without(None, other)
    }

    /// [`Operand::conflict`], if the operation removes the dimension `removed` from this one.
    pub(crate) fn conflict_without(
        &self,
        removed: Option<usize>,
        other: &Operand,
    ) -> Option<String> {
        let (mine, theirs) = (self.sharding, other.sharding);
        if !mine.is_unplaced() && !theirs.is_unplaced() && mine.mesh() != theirs.mesh() {
            return Some(format!(
                "the meshes differ: {self:#} and {other:#}; `shard` one of them first"
            ));
        }
        for (left, a) in self.axes.iter().enumerate().filter(|(left, _)| Some(*left) != removed) {
            for (right, b) in other.axes.iter().enumerate() {
                let (name, splits) = (a.name, (self.split(left), other.split(right)));
                if name != b.name {
                    if let Some(shared) = splits.0.iter().find(|axis| splits.1.contains(axis)) {
                        let both = format!("both `{name}` and `{}`", b.name);
                        return Some(format!("{shared:?} splits {both}: {self:#} and {other:#}"));
                    }
                } else if self.sizes[left] != other.sizes[right] {
                    return Some(format!("`{name}` differs in size: {self} and {other}"));
                } else if splits.0 != splits.1 {
                    return Some(format!("`{a}` is bound differently: {self:#} and {other:#}"));
                }
            }
        }
        None
    }
}

/// Where `among` has each name of `axes`. The rules have made sure that it has them all.
pub(crate) fn positions(axes: &[AxisInfo], among: &[AxisInfo]) -> Vec<usize> {
    axes.iter().map(|axis| axis.position_in(among).expect("the rules found the axis")).collect()
}

/// `[Batch@X: 8]`, and with `{:#}` also where that is on the untyped mesh.
impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.axes.iter().zip(self.sizes).map(|(axis, size)| format!("{axis}: {size}"));
        write!(f, "[{}]", axes.collect::<Vec<_>>().join(", "))?;
        if f.alternate() && !self.sharding.is_unplaced() {
            write!(f, " as {}", self.sharding)?;
        }
        Ok(())
    }
}

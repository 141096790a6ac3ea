//! All the ways to lay a function's arguments over a mesh.

use isoshard_layout::{Mesh, NamedSharding, PartitionSpec};

use crate::Array;
use crate::array_type::ArrayType;

/// For each mesh axis and each argument, the dimension that the axis splits, if any. Axes that split
/// the same dimension do so in the order of the mesh.
pub(super) type Layout = Vec<Vec<Option<usize>>>;

pub(super) struct Space<'a> {
    mesh: &'a Mesh,
    /// Those with more than one device, and their sizes.
    pub(super) axes: Vec<(&'a str, usize)>,
    /// Each with whether it may be laid out anew.
    pub(super) arguments: &'a [(Array, bool)],
}

impl<'a> Space<'a> {
    pub(super) fn new(mesh: &'a Mesh, arguments: &'a [(Array, bool)]) -> Self {
        Space { mesh, axes: mesh.axes().filter(|(_, size)| *size > 1).collect(), arguments }
    }

    /// The dimensions of `argument` that can be split, with their sizes.
    pub(super) fn dims(
        &self,
        argument: usize,
    ) -> impl Iterator<Item = (usize, usize)> + Clone + use<'a> {
        let (array, is_free) = &self.arguments[argument];
        array.shape().iter().copied().enumerate().filter(move |(_, len)| *is_free && *len > 1)
    }

    pub(super) fn replicated(&self) -> Layout {
        vec![vec![None; self.arguments.len()]; self.axes.len()]
    }

    /// The number of layouts, or `usize::MAX`.
    pub(super) fn count(&self) -> usize {
        let choices = (0..self.arguments.len()).map(|argument| self.dims(argument).count() + 1);
        choices.fold(1, usize::saturating_mul).saturating_pow(self.axes.len() as u32)
    }

    /// Layouts in which earlier axes split earlier dimensions of earlier arguments come first.
    pub(super) fn nth(&self, mut number: usize) -> Layout {
        let mut layout = self.replicated();
        for splits in layout.iter_mut().rev() {
            for (argument, split) in splits.iter_mut().enumerate().rev() {
                let choices = self.dims(argument).count() + 1;
                *split = self.dims(argument).nth(number % choices).map(|(dim, _)| dim);
                number /= choices;
            }
        }
        layout
    }

    pub(super) fn types(&self, layout: &Layout) -> Vec<ArrayType> {
        let of = |(argument, (array, is_free)): (usize, &(Array, bool))| {
            if !is_free {
                return array.of().clone();
            }
            let over = |dim: usize| {
                let axes = self.axes.iter().zip(layout);
                axes.filter(move |(_, splits)| splits[argument] == Some(dim))
                    .map(|(axis, _)| axis.0)
            };
            let spec = PartitionSpec::new((0..array.rank()).map(over));
            let sharding = NamedSharding::new(self.mesh, spec).expect("each axis is used once");
            ArrayType { sharding, ..array.of().clone() }
        };
        self.arguments.iter().enumerate().map(of).collect()
    }
}

//! What a process holds of an array.

use isoshard_kernels::Dims;
use isoshard_layout::{Placement, Region};
use isoshard_runtime::Part;
use smallvec::SmallVec;

use crate::{DType, Runtime};

/// The shards that are in this process and are not empty, in the order of their positions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shards(SmallVec<[(usize, Part); 1]>);

impl Shards {
    /// This process's shards under `placement`, of which `make` gives each that has memory of its own.
    pub(crate) fn new(
        runtime: &Runtime,
        placement: &Placement,
        mut make: impl FnMut(usize, &Region) -> Part,
    ) -> Self {
        let mut shards = Shards::default();
        for (position, maker) in runtime.holdings(placement) {
            let block = placement.block(position).expect("it holds one");
            shards.push(
                position,
                shards.get(maker).cloned().unwrap_or_else(|| make(position, block)),
            );
        }
        shards
    }

    /// This process's shards under `placement`, with no values yet.
    pub(crate) fn allocated(runtime: &Runtime, placement: &Placement, dtype: DType) -> Self {
        Shards::new(runtime, placement, |position, block| {
            let device = placement.mesh().devices()[position];
            runtime.allocate(&block.shape().collect::<Dims>(), dtype, device)
        })
    }

    /// Adds the shard of a position after all so far.
    pub(crate) fn push(&mut self, position: usize, part: Part) {
        debug_assert!(self.0.last().is_none_or(|(last, _)| *last < position));
        self.0.push((position, part));
    }

    #[inline]
    pub(crate) fn get(&self, position: usize) -> Option<&Part> {
        match self.0.get(position) {
            Some((at, part)) if *at == position => Some(part),
            _ => Some(&self.0[self.0.binary_search_by_key(&position, |(at, _)| *at).ok()?].1),
        }
    }

    /// The first of `holders`, which ascend, that is in this process.
    pub(crate) fn first_of(&self, holders: &[usize]) -> Option<(usize, &Part)> {
        let first = *holders.first()?;
        let other = || self.iter().find(|(position, _)| holders.binary_search(position).is_ok());
        self.get(first).map(|part| (first, part)).or_else(other)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Part)> + Clone {
        self.0.iter().map(|(position, part)| (*position, part))
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.0.iter().map(|(_, part)| part)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl FromIterator<(usize, Part)> for Shards {
    fn from_iter<I: IntoIterator<Item = (usize, Part)>>(shards: I) -> Self {
        Shards(shards.into_iter().collect())
    }
}

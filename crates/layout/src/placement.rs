//! Which block of an array each device holds, and the transfers between two such placements.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::index::{BoxIndex, choose_replica};
use crate::{LayoutError, Mesh, NamedSharding, Region};

/// One block of an array, or none, for each position of a mesh.
///
/// The blocks are cells of a grid: along each dimension, two of them have the same range or disjoint
/// ones. Every sharding gives a placement, and so do the steps inside an operation, whose cuts no
/// spec could describe.
#[derive(Debug)]
pub struct Placement {
    mesh: Mesh,
    /// The index in `blocks` of what each position holds.
    held: Vec<Option<usize>>,
    holding: usize,
    /// The distinct blocks, each with the positions that hold it.
    blocks: Vec<(Region, SmallVec<[usize; 2]>)>,
    by_region: FxHashMap<Region, usize>,
    /// For each dimension, the distinct ranges in ascending order.
    cuts: Vec<Vec<Range<usize>>>,
    /// Of `blocks`. Many placements are never a source, so it is built on first use.
    index: OnceLock<BoxIndex>,
}

/// A box of elements that one position of a mesh supplies to a position of the same or another mesh.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The position in the source's mesh.
    pub from: usize,
    /// The position in the target's mesh.
    pub to: usize,
    /// The elements, by their indices in the whole array.
    pub region: Region,
    /// Whether both positions are one device, so that nothing travels.
    pub is_local: bool,
}

impl Placement {
    /// Gives each position of `mesh` the block that `block` names. An empty block counts as none.
    ///
    /// # Panics
    /// If the blocks are not cells of one grid.
    pub fn new(mesh: &Mesh, block: impl FnMut(usize) -> Option<Region>) -> Self {
        let placement = Placement::overlapping(mesh, block);
        let blocks = &placement.blocks;
        let rank = blocks.first().map_or(0, |(region, _)| region.ranges().len());
        let cuts_along = |dim: usize| {
            let mut cuts: Vec<_> =
                blocks.iter().map(|block| block.0.ranges()[dim].clone()).collect();
            cuts.sort_unstable_by_key(|range| range.start);
            cuts.dedup();
            assert!(cuts.is_sorted_by(|a, b| a.end <= b.start), "the blocks do not form a grid");
            cuts
        };
        let cuts = (0..rank).map(cuts_along).collect();
        Placement { cuts, ..placement }
    }

    /// [`Placement::new`] for blocks that need not form a grid, such as shards with their halos. It has
    /// no cuts, so it can be the target of transfers, but not their source.
    pub fn overlapping(mesh: &Mesh, mut block: impl FnMut(usize) -> Option<Region>) -> Self {
        let mut blocks = Vec::<(Region, SmallVec<_>)>::new();
        let mut by_region = FxHashMap::default();
        let hold = |position| {
            let region = block(position).filter(|region| !region.is_empty())?;
            let index = *by_region.entry(region).or_insert_with_key(|region| {
                blocks.push((region.clone(), SmallVec::new()));
                blocks.len() - 1
            });
            blocks[index].1.push(position);
            Some(index)
        };
        let held = (0..mesh.devices().len()).map(hold).collect();

        let holding = blocks.iter().map(|(_, holders)| holders.len()).sum();
        let (cuts, index) = (Vec::new(), OnceLock::new());
        Placement { mesh: mesh.clone(), held, holding, blocks, by_region, cuts, index }
    }

    /// The placement of an array of the given shape under `sharding`.
    ///
    /// # Errors
    /// As [`NamedSharding::check`].
    pub fn of(sharding: &NamedSharding, shape: &[usize]) -> Result<Self, LayoutError> {
        let mut regions = sharding.regions(shape)?.into_iter();
        Ok(Self::new(sharding.mesh(), |_| regions.next()))
    }

    /// The mesh.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// What `position` holds. It is never empty.
    pub fn block(&self, position: usize) -> Option<&Region> {
        self.held[position].map(|index| &self.blocks[index].0)
    }

    /// Each position that holds something, with its block.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, &Region)> {
        (0..self.held.len()).filter_map(|position| Some((position, self.block(position)?)))
    }

    /// The number of positions that hold something.
    pub fn holding(&self) -> usize {
        self.holding
    }

    /// The number of different blocks.
    pub fn distinct(&self) -> usize {
        self.blocks.len()
    }

    /// The positions that hold the same block as `position`, in ascending order.
    pub fn replicas(&self, position: usize) -> &[usize] {
        self.held[position].map_or(&[], |index| &self.blocks[index].1)
    }

    /// The positions that hold exactly `block`, in ascending order.
    pub fn holders(&self, block: &Region) -> &[usize] {
        self.by_region.get(block).map_or(&[], |&index| &self.blocks[index].1)
    }

    /// The distinct ranges of the blocks along each dimension, in ascending order.
    pub fn cuts(&self) -> &[Vec<Range<usize>>] {
        &self.cuts
    }

    /// Cuts `wanted` into the boxes that single blocks supply, in row-major order, each with the
    /// positions that hold it. The time grows with the answer, not with the mesh.
    pub fn sources(&self, wanted: &Region) -> Vec<(Region, &[usize])> {
        let regions = || self.blocks.iter().map(|(region, _)| region.clone());
        let meeting = self.index.get_or_init(|| BoxIndex::new(regions())).meeting(wanted);
        meeting.map(|(block, shared)| (shared, &self.blocks[block].1[..])).collect()
    }

    /// The transfers that give position `to` of `target` its block.
    ///
    /// A device takes from itself what it holds. Otherwise receivers spread over the replicas.
    pub fn transfers_to(&self, target: &Placement, to: usize) -> Vec<Transfer> {
        let Some(wanted) = target.block(to) else { return Vec::new() };
        let own = self.position_of(target, to);
        let transfer = |(region, holders): (Region, &[usize])| {
            let (chosen, is_local) = choose_replica(holders, |&position| position, own, to);
            Transfer { from: holders[chosen], to, region, is_local }
        };
        self.sources(wanted).into_iter().map(transfer).collect()
    }

    /// The whole transfer plan from this placement to `target`, which may be on another mesh.
    pub fn transfers<'a>(&'a self, target: &'a Placement) -> impl Iterator<Item = Transfer> + 'a {
        target.blocks().flat_map(|(to, _)| self.transfers_to(target, to))
    }

    /// The number of elements that travel in [`Placement::transfers`], found without listing them.
    /// This placement must hold all that `target` wants.
    pub fn elements_moved(&self, target: &Placement) -> u64 {
        let missing = |(to, wanted): (usize, &Region)| {
            (wanted.len() - self.elements_held(self.position_of(target, to), wanted)) as u64
        };
        target.blocks().map(missing).fold(0, u64::saturating_add)
    }

    /// The position here of the device that is at position `to` of `target`.
    pub(crate) fn position_of(&self, target: &Placement, to: usize) -> Option<usize> {
        self.mesh.position(target.mesh.devices()[to])
    }

    /// How many elements of `wanted` the position `own` holds.
    pub(crate) fn elements_held(&self, own: Option<usize>, wanted: &Region) -> usize {
        own.and_then(|own| self.block(own)?.intersection(wanted)).map_or(0, |held| held.len())
    }
}

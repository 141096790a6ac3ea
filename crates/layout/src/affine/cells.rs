//! A tensor cut into disjoint cells, each with all its holders, and indexed for search.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::block::Block;
use super::budget::{Budget, PlanError};
use super::overlap::Overlap;
use super::{Addresses, AffineMap};
use crate::Region;
use crate::index::BoxIndex;

/// The most axes that strides add to those of a tensor, in the grid by which cells are indexed.
const EXTRA_AXES: usize = 4;

/// A shard that holds a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holder {
    /// Its index in the map.
    pub shard: usize,
    scale_bits: u64,
}

impl Holder {
    pub(super) fn new(shard: usize, scale: f64) -> Self {
        Holder { shard, scale_bits: scale.to_bits() }
    }

    pub(super) fn scale(self) -> f64 {
        f64::from_bits(self.scale_bits)
    }
}

/// Elements that the same shards hold.
#[derive(Clone, Debug)]
pub(super) struct Cell {
    /// It is nested. Its first side is in the tensor, and it has one more for each holder.
    pub block: Block,
    /// In ascending order. A shard that holds the elements twice is there twice.
    pub holders: SmallVec<[Holder; 2]>,
}

/// Cells that hold each element of a tensor once.
#[derive(Debug)]
pub(super) struct Cells {
    cells: Vec<Cell>,
    grid: Grid,
    index: BoxIndex,
}

impl Cells {
    /// The cells of a map's full tensor.
    pub(super) fn of(map: &AffineMap, budget: &mut Budget) -> Result<Self, PlanError> {
        let blocks = map.shards().iter().enumerate().flat_map(|(index, shard)| {
            shard.pieces.iter().filter(|piece| !piece.is_empty()).map(move |piece| {
                let block = Block::pair(&piece.shape, &piece.full, &piece.shard);
                (block, Holder::new(index, piece.scale))
            })
        });
        Cells::new(map.shape(), blocks, budget)
    }

    /// Takes blocks with two sides, by ascending shard, whose first sides cover a tensor.
    pub(super) fn new(
        shape: &[usize],
        blocks: impl Iterator<Item = (Block, Holder)>,
        budget: &mut Budget,
    ) -> Result<Self, PlanError> {
        let (mut cells, mut known) = (Vec::<Cell>::new(), FxHashMap::<_, usize>::default());
        for (block, holder) in blocks {
            budget.earn();
            for block in block.nested(budget)? {
                match known.entry((block.shape.clone(), block.sides[0].clone())) {
                    Entry::Occupied(entry) => {
                        let cell = &mut cells[*entry.get()];
                        cell.block.sides.push(block.sides[1].clone());
                        cell.holders.push(holder);
                    }
                    Entry::Vacant(entry) => {
                        entry.insert(cells.len());
                        cells.push(Cell { block, holders: [holder].into_iter().collect() });
                    }
                }
            }
        }
        // They cover the tensor, so they are disjoint if they are no larger than it.
        let held: u128 = cells.iter().map(|cell| cell.block.len() as u128).sum();
        if !cells.is_empty() && held > shape.iter().product::<usize>() as u128 {
            budget.earn_for_replicas();
            cells.sort_by_key(|cell| cell.block.len());
            cells = Cells::indexed(shape, cells).disjoint(budget)?;
        }
        Ok(Cells::indexed(shape, cells))
    }

    fn indexed(shape: &[usize], cells: Vec<Cell>) -> Self {
        let grid = Grid::new(shape, &cells);
        let index = BoxIndex::new(cells.iter().map(|cell| grid.bounds(&cell.block)));
        Cells { cells, grid, index }
    }

    /// Resolves replicas that are cut differently. Shared elements go to the first cell that has
    /// them, which gains the holders of the others.
    fn disjoint(&self, budget: &mut Budget) -> Result<Vec<Cell>, PlanError> {
        let mut resolved = Vec::new();
        let mut unclaimed: Vec<_> = self.cells.iter().map(|cell| cell.block.len()).collect();
        for (number, cell) in self.cells.iter().enumerate() {
            // Small cells come first, so a large one is mostly gone without being cut at all.
            if unclaimed[number] == 0 {
                continue;
            }
            let mut others: Vec<_> = self.near(&cell.block).filter(|&at| at != number).collect();
            others.sort_by_key(|&other| other > number);
            let mut parts = vec![cell.clone()];
            for at in others {
                let other = &self.cells[at];
                for part in std::mem::take(&mut parts) {
                    let mut outside = Vec::new();
                    let shared = part.block.overlaps(&other.block, Some(&mut outside), budget)?;
                    if shared.is_empty() {
                        parts.push(part);
                        continue;
                    }
                    budget.spend(part.holders.len() * (outside.len() + shared.len()))?;
                    let cell_of = |block| Cell { block, holders: part.holders.clone() };
                    parts.extend(outside.into_iter().map(cell_of));
                    for overlap in shared.iter().filter(|_| at > number) {
                        budget.spend(other.holders.len())?;
                        let mut both = cell_of(overlap.with(&other.block.sides[1..]).normalized());
                        both.holders.extend_from_slice(&other.holders);
                        unclaimed[at] -= both.block.len();
                        parts.push(both);
                    }
                }
            }
            for Cell { block, holders } in parts {
                let mut held: Vec<_> = holders.into_iter().zip(&block.sides[1..]).collect();
                held.sort_by_key(|(holder, _)| holder.shard);
                let (holders, mut sides): (SmallVec<_>, SmallVec<_>) =
                    held.into_iter().map(|(holder, side)| (holder, side.clone())).unzip();
                sides.insert(0, block.sides[0].clone());
                let blocks = Block { shape: block.shape, sides }.nested(budget)?.into_iter();
                resolved.extend(blocks.map(|block| Cell { block, holders: holders.clone() }));
            }
        }
        Ok(resolved)
    }

    fn near(&self, block: &Block) -> impl Iterator<Item = usize> {
        let bounds = self.grid.bounds(block);
        self.index.meeting(&bounds).map(|(number, _)| number).collect::<Vec<_>>().into_iter()
    }

    /// Cuts `wanted`, which is in normal form, into the parts that single cells supply.
    pub(super) fn sources(
        &self,
        wanted: &Block,
        budget: &mut Budget,
    ) -> Result<Vec<(&Cell, Overlap)>, PlanError> {
        let mut sources = Vec::new();
        for cell in self.near(wanted).map(|number| &self.cells[number]) {
            let overlaps = wanted.overlaps(&cell.block, None, budget)?;
            if !overlaps.is_empty() {
                budget.earn();
            }
            sources.extend(overlaps.into_iter().map(|overlap| (cell, overlap)));
        }
        Ok(sources)
    }
}

/// A shape of the tensor in which the cells are as nearly boxes as may be. Every eighth column is a
/// box once the rows are cut into eights.
#[derive(Debug)]
struct Grid {
    /// The stride of each axis. They descend, and each divides the one before it.
    strides: Vec<i64>,
}

impl Grid {
    fn new(shape: &[usize], cells: &[Cell]) -> Self {
        let mut strides = Addresses::row_major(0, shape).strides.to_vec();
        strides.push(1);
        strides.dedup();
        let most = strides.len() + EXTRA_AXES;
        for &stride in cells.iter().flat_map(|cell| &cell.block.sides[0].strides) {
            let at = strides.partition_point(|&known| known > stride);
            let fits = stride % strides[at] == 0 && (at == 0 || strides[at - 1] % stride == 0);
            if fits && strides[at] != stride && strides.len() < most {
                strides.insert(at, stride);
            }
        }
        Grid { strides }
    }

    /// A box that contains the first side of a block in normal form.
    fn bounds(&self, block: &Block) -> Region {
        let Addresses { offset, strides } = &block.sides[0];
        let range = |(axis, &stride): (usize, &i64)| {
            let row = axis.checked_sub(1).map_or(i64::MAX, |outer| self.strides[outer]);
            let reach = block.shape.iter().zip(strides).map(|(&n, s)| (n as i64 - 1) * (s % row));
            let (low, high) = (offset % row, offset % row + reach.sum::<i64>());
            let (low, high) = if high < row { (low, high) } else { (0, row - 1) };
            (low / stride) as usize..(high / stride) as usize + 1
        };
        self.strides.iter().enumerate().map(range).collect()
    }
}

//! Which devices hold a valid copy of each tile, and the copying that follows from it.
//!
//! Where devices share memory, all tasks count as the first device's, and nothing is ever sent.

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Placement, Region, usual_replica};
use isoshard_runtime::Part;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Block, Edges, Program};
use crate::array_type::ArrayType;
use crate::lower::Shards;
use crate::{DType, PlannedTransfer};

/// A transfer that a rehearsal has noted.
pub(crate) type Movement = (Cargo, PlannedTransfer);

/// Why elements move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cargo {
    /// The operand was unplaced.
    Placed(usize),
    /// A part of the operand is not where the work is.
    Gathered(usize),
    /// One device needs what another has computed.
    Tiles,
    Result,
}

/// Where a tile's values come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Operand(usize),
    Zeros,
    /// From the first of its holders, whose task wrote it.
    Written,
}

#[derive(Clone)]
struct Tile {
    home: Device,
    content: Content,
    /// The devices whose buffers have its values.
    holders: SmallVec<[Device; 4]>,
    /// Whether some buffer had values for it when it was cleared.
    is_stale: bool,
}

/// The state of one matrix.
pub(super) struct Tiled {
    pub(super) dtype: DType,
    pub(super) edges: [Edges; 2],
    /// In row-major order.
    tiles: Vec<Tile>,
    /// Each spans the whole matrix, of which a device touches only the tiles that it needs.
    buffers: FxHashMap<Device, Part>,
}

impl Tiled {
    pub(super) fn new(dtype: DType, edges: [Edges; 2], content: Content, home: Device) -> Self {
        let tile = Tile { home, content, holders: SmallVec::new(), is_stale: false };
        let tiles = vec![tile; edges[0].count() * edges[1].count()];
        Tiled { dtype, edges, tiles, buffers: FxHashMap::default() }
    }

    pub(super) fn home(&self, element: [usize; 2]) -> Device {
        let region = element.into_iter().map(|index| index..index + 1).collect();
        self.tiles[self.touched(&region).next().expect("a tile has the element")].home
    }

    /// Gives each tile the home that `home` names for its first element.
    pub(super) fn place(&mut self, home: impl Fn([usize; 2]) -> Device) {
        for number in 0..self.tiles.len() {
            let region = self.region(number);
            self.tiles[number].home = home([0, 1].map(|dim| region.ranges()[dim].start));
        }
    }

    pub(super) fn place_by_columns(&mut self) {
        let columns = self.edges[1].count();
        for column in 0..columns {
            let mut sharing: Vec<_> =
                self.tiles.iter().skip(column).step_by(columns).map(|tile| tile.home).collect();
            sharing.dedup();
            for tile in self.tiles.iter_mut().skip(column).step_by(columns) {
                tile.home = sharing[column % sharing.len()];
            }
        }
    }

    /// Gives homes in turn among `devices`, which form a grid with so many `rows`: to each column of tiles,
    /// and within it to each `height` of rows.
    pub(super) fn deal(&mut self, devices: &[Device], rows: usize, height: usize) {
        let (stride, columns) = (self.edges[1].count(), devices.len() / rows);
        for (number, tile) in self.tiles.iter_mut().enumerate() {
            let row = self.edges[0].piece(number / stride).start / height;
            tile.home = devices[row % rows * columns + number % stride % columns];
        }
    }

    pub(super) fn is_spread(&self) -> bool {
        self.tiles.iter().any(|tile| tile.home != self.tiles[0].home)
    }

    pub(super) fn clear(&mut self, region: &Region) {
        for number in self.touched(region) {
            assert!(region.contains(&self.region(number)), "only whole tiles can be cleared");
            self.tiles[number].content = Content::Zeros;
            self.tiles[number].is_stale |=
                !std::mem::take(&mut self.tiles[number].holders).is_empty();
        }
    }

    fn touched(&self, region: &Region) -> impl Iterator<Item = usize> + use<> {
        let [rows, columns] = [0, 1].map(|dim| self.edges[dim].touched(&region.ranges()[dim]));
        let stride = self.edges[1].count();
        rows.flat_map(move |row| columns.clone().map(move |column| row * stride + column))
    }

    fn region(&self, number: usize) -> Region {
        let [rows, columns] = &self.edges;
        let (row, column) = (number / columns.count(), number % columns.count());
        [rows.piece(row), columns.piece(column)].into_iter().collect()
    }
}

impl Program<'_> {
    /// The values of `block`, where `device` may read them.
    pub(super) fn readable(&mut self, block: &Block, device: Device) -> Part {
        self.in_operand(block, device).unwrap_or_else(|| self.fetch(block, device))
    }

    /// The values of `block` in the buffer of `device`, which becomes their only holder.
    pub(super) fn writable(&mut self, block: &Block, device: Device) -> Part {
        let part = self.fetch(block, device);
        let matrix = &mut self.matrices[block.matrix];
        for number in matrix.touched(&block.region) {
            matrix.tiles[number].content = Content::Written;
            matrix.tiles[number].holders = smallvec![device];
        }
        part
    }

    /// The shards of an array of type `of`, which has the values of `block`.
    pub(super) fn distribute(&mut self, block: &Block, of: &ArrayType, to: &Placement) -> Shards {
        let (mut shards, mut made) = (Shards::default(), FxHashMap::default());
        for (position, held) in to.blocks() {
            let side = |dim: usize| {
                let (start, held) = (block.region.ranges()[dim].start, held.ranges().get(dim));
                held.map_or(start..start + 1, |held| start + held.start..start + held.end)
            };
            let piece = Block { matrix: block.matrix, region: (0..2).map(side).collect() };
            let device = self.machine.memory_of(to.mesh().devices()[position]);
            let shard = made.entry((device, to.replicas(position)[0])).or_insert_with(|| {
                self.advance((device, &piece));
                if self.machine.has_private_memory() {
                    self.assemble(&piece, device)
                } else {
                    self.fetch(&piece, device)
                }
            });
            if self.machine.has(device) {
                shards.push(position, with_rank(shard, of.shape.len()));
            }
        }
        shards
    }

    /// Has `device` give up the copies that it has no room for. A tile as it is stored may hold several of
    /// the program's, and is freed with the last.
    pub(super) fn make_room(&mut self, device: Device) {
        let Some((room, copies)) = self.machine.room_for_copies().zip(self.copies.get_mut(&device))
        else {
            return;
        };
        while let Some((matrix, number)) = copies.pop_excess(room) {
            let matrix = &mut self.matrices[matrix];
            let tile = &mut matrix.tiles[number];
            if tile.content == Content::Written && tile.holders[0] == device {
                continue;
            }
            tile.holders.retain(|holder| *holder != device);
            if self.machine.is_rehearsal() {
                continue;
            }
            let (shape, region) = (matrix.edges.each_ref().map(Edges::end), matrix.region(number));
            let [rows, columns] = [0, 1].map(|dim| {
                let (range, side) = (&region.ranges()[dim], self.machine.stored_tile(shape)[dim]);
                (range.start / side..range.end.div_ceil(side))
                    .map(move |at| at * side..shape[dim].min((at + 1) * side))
            });
            for stored in rows.flat_map(|rows| {
                columns.clone().map(move |columns| Region::from_iter([rows.clone(), columns]))
            }) {
                if !matrix
                    .touched(&stored)
                    .any(|other| matrix.tiles[other].holders.contains(&device))
                {
                    self.machine.discard(device, matrix.buffers[&device].slice(&stored));
                }
            }
        }
    }

    /// `block` as a view of an operand's shard, if it is still that and `device` has the shard.
    fn in_operand(&self, block: &Block, device: Device) -> Option<Part> {
        let matrix = &self.matrices[block.matrix];
        let mut contents = matrix.touched(&block.region).map(|number| matrix.tiles[number].content);
        let first @ Content::Operand(operand) = contents.next()? else { return None };
        if self.type_of(operand).shape.len() != 2 || contents.any(|content| content != first) {
            return None;
        }
        let [(_, from, part)] =
            <[_; 1]>::try_from(self.pieces(operand, &block.region, device)).ok()?;
        (from == device && (!self.machine.is_isolated() || part.owner() == Some(device)))
            .then_some(part)
    }

    /// The boxes of an operand that make up `region`, each with the device that supplies it to
    /// `device`, and its part there.
    fn pieces(
        &self,
        operand: usize,
        region: &Region,
        device: Device,
    ) -> Vec<(Region, Device, Part)> {
        let (machine, super::Operand { of, placement, shards }) =
            (self.machine, &self.operands[operand]);
        let (own, devices) = (placement.mesh().position(device), placement.mesh().devices());
        let piece = |(piece, holders): (Region, &[usize])| {
            let is_near =
                |holder: &usize| machine.rank_of(devices[*holder]) == machine.rank_of(device);
            let from = own
                .filter(|own| holders.contains(own))
                .or_else(|| holders.iter().copied().find(is_near));
            let from = from.unwrap_or(holders[usual_replica(holders.len(), device.id() as usize)]);
            // Every rank has what was never placed.
            let is_everywhere = of.sharding.is_unplaced() && !machine.is_isolated();
            let supplier = if is_everywhere { device } else { machine.memory_of(devices[from]) };
            let part = match shards.get(from).zip(placement.block(from)) {
                Some((shard, block)) => shard.slice(&piece.within(block)),
                None => machine.stand_in(&piece.shape().collect::<Dims>(), of.dtype, supplier),
            };
            let sides = piece.ranges().iter().chain(&region.ranges()[of.shape.len()..]);
            (sides.cloned().collect(), supplier, part)
        };
        let wanted = region.ranges()[..of.shape.len()].iter().cloned().collect();
        placement.sources(&wanted).into_iter().map(piece).collect()
    }

    /// `block` in the buffer of `device`, once that has all tiles that it touches.
    fn fetch(&mut self, block: &Block, device: Device) -> Part {
        let (machine, matrix) = (self.machine, &mut self.matrices[block.matrix]);
        let shape = matrix.edges.each_ref().map(Edges::end);
        let new = || machine.allocate(&shape, matrix.dtype, device, true);
        let buffer = matrix.buffers.entry(device).or_insert_with(new).clone();
        for number in matrix.touched(&block.region) {
            let matrix = &self.matrices[block.matrix];
            if machine.room_for_copies().is_some()
                && machine.memory_of(matrix.tiles[number].home) != device
            {
                let bytes = matrix.region(number).len() * matrix.dtype.size();
                self.copies.entry(device).or_default().touch((block.matrix, number), bytes);
            }
            if !matrix.tiles[number].holders.contains(&device) {
                let tile = Block { matrix: block.matrix, region: matrix.region(number) };
                self.supply(&tile, number, &buffer.slice(&tile.region), device, Cargo::Tiles);
                self.matrices[block.matrix].tiles[number].holders.push(device);
            }
        }
        buffer.slice(&block.region)
    }

    /// `block` in a new buffer of `device`.
    fn assemble(&mut self, block: &Block, device: Device) -> Part {
        let matrix = &self.matrices[block.matrix];
        let shape: Dims = block.region.shape().collect();
        let whole = self.machine.allocate(&shape, matrix.dtype, device, false);
        for number in matrix.touched(&block.region) {
            let region = self.matrices[block.matrix].region(number).intersection(&block.region);
            let piece = Block { matrix: block.matrix, region: region.expect("they touch") };
            let target = whole.slice(&piece.region.within(&block.region));
            self.supply(&piece, number, &target, device, Cargo::Result);
        }
        whole
    }

    /// Fills `target`, which `device` owns, with a `piece` of the tile that has this `number`.
    fn supply(&mut self, piece: &Block, number: usize, target: &Part, device: Device, why: Cargo) {
        let matrix = &self.matrices[piece.matrix];
        let (dtype, tile) = (matrix.dtype, &matrix.tiles[number]);
        let is_held = tile.holders.contains(&device);
        let (cargo, sources) = match tile.content {
            // Storage under a budget starts as zeros, which take neither memory nor disk.
            Content::Zeros if target.is_zeroed() && !tile.is_stale => return,
            Content::Zeros => return self.machine.zero(dtype, device, target),
            Content::Operand(operand) if !is_held => {
                let is_unplaced = self.type_of(operand).sharding.is_unplaced();
                let cargo = if is_unplaced { Cargo::Placed } else { Cargo::Gathered };
                (cargo(operand), self.pieces(operand, &piece.region, device))
            }
            _ => {
                // Between ranks, each holder serves two, so a tile that all want spreads as a tree.
                let relay =
                    self.machine.rank_of(device).map_or(0, |_| (tile.holders.len() - 1) / 2);
                let from = if is_held { device } else { tile.holders[relay] };
                (
                    why,
                    vec![(piece.region.clone(), from, matrix.buffers[&from].slice(&piece.region))],
                )
            }
        };
        for (region, from, source) in sources {
            let rank = source.shape().len();
            let target = with_rank(&target.slice(&region.within(&piece.region)), rank);
            let is_transfer = self.machine.has_private_memory() && from != device;
            let sender = (!matches!(cargo, Cargo::Placed(_))).then_some(from);
            self.machine.copy(
                (self.step.as_ref(), dtype),
                (sender, &source),
                (device, &target),
                is_transfer,
            );
            if is_transfer && self.machine.is_rehearsal() {
                let region = region.ranges()[..rank].iter().cloned().collect();
                let bytes = source.size() as u64;
                self.movements.push((cargo, PlannedTransfer { from, to: device, region, bytes }));
            }
        }
    }
}

/// A matrix as it is, or its one column as a vector, or its one element as a scalar.
fn with_rank(matrix: &Part, rank: usize) -> Part {
    match rank {
        0 => matrix.at(0).at(0),
        1 => matrix.transpose(&[1, 0]).at(0),
        _ => matrix.clone(),
    }
}

//! Serial loops over tiles, which run in parallel and across devices.
//!
//! An algorithm cuts its operands into [`Matrix`]es, and states one task after another on their
//! [`Block`]s. `cholesky.rs` is the shortest example. It never learns which of four modes it is in:
//!
//! - **Shared memory.** A matrix is one buffer. Blocks are views of it, and so are a result's shards.
//! - **Isolated.** Each device has its own buffer for a matrix, and is sent the tiles that its tasks
//!   need. A copy stays valid until someone writes the tile, so it travels once. So it is on GPUs,
//!   which run the [updates](Task::eliminate) and leave all other tasks to the host.
//! - **Several ranks.** As isolated, with the devices of a rank counting as one. Every rank goes through
//!   the whole program and submits its own tasks, and gives up the copies that it has not used for long.
//! - **Rehearsal**, for `explain`: as isolated, but transfers are only noted and no task is spawned.
//!
//! Each tile has a *home*, and a task runs at the home of the first tile that it writes. Tiles are
//! filled when a task first needs them, so a part of an operand that nobody reads is never copied,
//! and one that is only read is usually read in place.
//!
//! A task's data must fit in a memory budget: a few tiles or one panel, never a whole matrix.

mod directory;
mod grid;
mod machine;

use std::hash::Hash;
use std::sync::Arc;

use isoshard_gpu::Operation;
use isoshard_kernels::factor::{self, Order, Triangle};
use isoshard_kernels::{Float, Isa};
use isoshard_layout::ranges::squarest;
use isoshard_layout::{Device, Mesh, Placement};
use isoshard_runtime::ranks::{Copies, Step};
use isoshard_runtime::{Part, Read, Write};
use rustc_hash::FxHashMap;

pub(crate) use self::directory::{Cargo, Movement};
use self::directory::{Content, Tiled};
use self::grid::Spacing;
pub(crate) use self::grid::{Block, Edges, Matrix};
pub(crate) use self::machine::Machine;
use crate::array_type::ArrayType;
use crate::lower::Shards;
use crate::{DType, Error};

/// An array that a program starts from. A vector counts as one column, and a scalar as one element.
pub(crate) struct Operand {
    pub(crate) of: ArrayType,
    pub(crate) placement: Arc<Placement>,
    pub(crate) shards: Shards,
}

/// One run of an algorithm.
pub(crate) struct Program<'a> {
    machine: &'a Machine<'a>,
    mesh: &'a Mesh,
    operands: &'a [Operand],
    matrices: Vec<Tiled>,
    /// What a rehearsal has noted.
    movements: Vec<Movement>,
    /// On several ranks: that of the current task or shard.
    step: Option<Step<'a>>,
    /// On several ranks: the tiles that each device has away from their homes, by matrix and number.
    copies: FxHashMap<Device, Copies<(usize, usize)>>,
}

impl<'a> Program<'a> {
    pub(super) fn new(machine: &'a Machine<'a>, mesh: &'a Mesh, operands: &'a [Operand]) -> Self {
        let (matrices, movements, step, copies) = Default::default();
        Program { machine, mesh, operands, matrices, movements, step, copies }
    }

    /// The type of an operand.
    pub(crate) fn type_of(&self, operand: usize) -> &'a ArrayType {
        &self.operands[operand].of
    }

    /// Cuts that suit all these sides, each named by its operand and dimension: the edges of tiles
    /// joined with those of the shards. They are as long as the longest side, and cut at the end of
    /// each other one.
    pub(crate) fn edges(&self, sides: &[(usize, usize)]) -> Edges {
        let (mut ends, mut shards) = (Vec::new(), Vec::new());
        for &(operand, dim) in sides {
            let Operand { of, placement, .. } = &self.operands[operand];
            ends.push(of.shape.get(dim).copied().unwrap_or(1));
            shards.extend(placement.cuts().get(dim).into_iter().flatten().map(|cut| cut.start));
        }
        let has_rows = sides.iter().any(|&(_, dim)| dim == 0);
        let spacing =
            if has_rows { self.machine.spacing() } else { Spacing::even(self.machine.tile()) };
        Edges::new(spacing, &ends, shards)
    }

    /// Cuts for a side that no operand has.
    pub(crate) fn edges_for(&self, len: usize) -> Edges {
        Edges::every(self.machine.tile(), len)
    }

    /// A matrix that starts with an operand's values. Writing it leaves the operand as it is. A
    /// tile's home is a device that holds its first element. The edges may be longer than the sides.
    pub(crate) fn operand(&mut self, operand: usize, rows: &Edges, columns: &Edges) -> Matrix {
        let Operand { of, placement, .. } = &self.operands[operand];
        let side = |dim: usize| of.shape.get(dim).copied().unwrap_or(1);
        let edges = [rows.up_to(side(0)), columns.up_to(side(1))];
        let matrix = self.add(of.dtype, edges, Content::Operand(operand));
        if !of.sharding.is_unplaced() {
            self.matrices[matrix.id].place(|corner| {
                let corner = corner[..of.shape.len()].iter().map(|&index| index..index + 1);
                placement.mesh().devices()[placement.sources(&corner.collect())[0].1[0]]
            });
        }
        matrix
    }

    /// A matrix of zeros, at home on the mesh's first device.
    pub(crate) fn zeros(&mut self, dtype: DType, rows: &Edges, columns: &Edges) -> Matrix {
        self.add(dtype, [rows.clone(), columns.clone()], Content::Zeros)
    }

    /// A matrix of zeros with the type, the tiles and the homes of `model`.
    pub(crate) fn zeros_like(&mut self, model: Matrix) -> Matrix {
        let Tiled { dtype, edges, .. } = &self.matrices[model.id];
        let matrix = self.add(*dtype, edges.clone(), Content::Zeros);
        self.place_like(matrix, model);
        matrix
    }

    /// Gives each tile of `matrix` the home of the element of `model` that is nearest to its corner.
    pub(crate) fn place_like(&mut self, matrix: Matrix, model: Matrix) {
        if model.rows > 0 && model.columns > 0 {
            let both = self.matrices.get_disjoint_mut([matrix.id, model.id]);
            let [tiled, other] = both.expect("the matrices differ");
            tiled.place(|[i, j]| other.home([i.min(model.rows - 1), j.min(model.columns - 1)]));
        }
    }

    /// Gives each column of tiles one home, for algorithms whose tasks take whole panels. The
    /// devices that share a column take turns, or on several ranks all of them do.
    pub(crate) fn place_by_columns(&mut self, matrix: Matrix) {
        match self.machine.dealers() {
            Some(devices) => self.matrices[matrix.id].deal(&devices, 1, usize::MAX),
            None => self.matrices[matrix.id].place_by_columns(),
        }
    }

    /// On several ranks, deals the tiles out block-cyclically. No rank can help another with its work, and
    /// a factorisation has most of that in its last rows. Returns the cuts between the runs of rows that
    /// tasks do best to take.
    pub(crate) fn place_evenly(&mut self, matrix: Matrix) -> Edges {
        let tiled = &mut self.matrices[matrix.id];
        let Some(devices) = self.machine.dealers() else { return tiled.edges[0].clone() };
        let [rows, _] = squarest(devices.len());
        let height = self.machine.strip().unwrap_or(self.machine.tile());
        tiled.deal(&devices, rows, height);
        Edges::every(height, matrix.rows)
    }

    /// Whether its tiles have more than one home.
    pub(crate) fn is_spread(&self, matrix: Matrix) -> bool {
        self.matrices[matrix.id].is_spread()
    }

    /// Makes the whole tiles of `block` zero, whatever they were. Zeros are never sent.
    pub(crate) fn clear(&mut self, block: &Block) {
        self.matrices[block.matrix].clear(&block.region);
    }

    /// Starts to state a task. Its body gets the blocks in this order, each as a 2-D view, and may
    /// also read those that it writes. A written block must not overlap another of the task.
    pub(crate) fn task<const READS: usize, const WRITES: usize>(
        &mut self,
        name: &'static str,
        reads: [Block; READS],
        writes: [Block; WRITES],
    ) -> Task<'_, 'a, READS, WRITES> {
        Task { device: self.home(&writes[0]), program: self, name, reads, writes }
    }

    /// The shards of results that have these values and placements, and what a rehearsal has noted.
    pub(super) fn finish<'r>(
        mut self,
        results: impl Iterator<Item = (&'r Block, &'r ArrayType, Arc<Placement>)>,
    ) -> (Vec<Shards>, Vec<Movement>) {
        let shards = results.map(|(block, of, to)| self.distribute(block, of, &to)).collect();
        (shards, self.movements)
    }

    fn add(&mut self, dtype: DType, edges: [Edges; 2], content: Content) -> Matrix {
        let (rows, columns) = (edges[0].end(), edges[1].end());
        self.matrices.push(Tiled::new(dtype, edges, content, self.mesh.devices()[0]));
        Matrix { id: self.matrices.len() - 1, rows, columns }
    }

    fn home(&self, block: &Block) -> Device {
        if block.region.is_empty() {
            return self.mesh.devices()[0];
        }
        self.matrices[block.matrix].home([0, 1].map(|dim| block.region.ranges()[dim].start))
    }

    fn advance(&mut self, essence: impl Hash) {
        self.step = None;
        self.step = self.machine.step(essence);
    }

    /// Brings the blocks to `device`, and names them there.
    fn prepare(&mut self, device: Device, reads: &[Block], writes: &[Block]) -> [Vec<Part>; 2] {
        self.advance((device, reads, writes));
        self.make_room(device);
        let reads = reads.iter().map(|block| self.readable(block, device)).collect();
        [reads, writes.iter().map(|block| self.writable(block, device)).collect()]
    }
}

/// A task that lacks only its body.
#[must_use]
pub(crate) struct Task<'p, 'a, const READS: usize, const WRITES: usize> {
    program: &'p mut Program<'a>,
    name: &'static str,
    device: Device,
    reads: [Block; READS],
    writes: [Block; WRITES],
}

impl<const READS: usize, const WRITES: usize> Task<'_, '_, READS, WRITES> {
    /// Runs it at the home of `block` instead, so that a large block stays where it is.
    pub(crate) fn near(self, block: &Block) -> Self {
        Task { device: self.program.home(block), ..self }
    }

    /// Submits it.
    #[track_caller]
    pub(crate) fn run(
        self,
        body: impl FnOnce(Isa, &[Read; READS], &mut [Write<'_>; WRITES]) + Send + 'static,
    ) {
        self.try_run(|isa, reads, writes| {
            body(isa, reads, writes);
            Ok(())
        });
    }

    /// Submits it with a body that can fail. The error poisons all that follows from the written
    /// blocks. Of several errors, a result gives the one that comes first in the program.
    #[track_caller]
    pub(crate) fn try_run(
        self,
        body: impl FnOnce(Isa, &[Read; READS], &mut [Write<'_>; WRITES]) -> Result<(), Error>
        + Send
        + 'static,
    ) {
        let device = self.program.machine.memory_of(self.device);
        let [reads, writes] = self.program.prepare(device, &self.reads, &self.writes);
        self.program.machine.spawn(
            (self.name, device),
            reads,
            writes,
            move |isa, reads, writes| {
                let declared = "a body gets the parts that were declared";
                body(isa, reads.try_into().expect(declared), writes.try_into().expect(declared))
            },
        );
    }
}

/// How a task takes the product of its two blocks from the one that it writes.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    /// Whether the second block is the right factor's transpose.
    pub(crate) is_transposed: bool,
    pub(crate) order: Order,
    pub(crate) only: Option<Triangle>,
}

impl Task<'_, '_, 2, 1> {
    /// Submits it as a call of [`factor::eliminate`], which a GPU can do too.
    #[track_caller]
    pub(crate) fn eliminate<T: Float>(self, Update { is_transposed, order, only }: Update) {
        let Task { program, name, device, reads, writes } = self;
        if !device.is_gpu() || !program.machine.has(device) {
            return Task { program, name, device, reads, writes }.run(move |isa, [a, b], [c]| {
                let b = if is_transposed { b.view().transposed() } else { b.view() };
                factor::eliminate::<T>(isa, &a.view(), &b, order, only, c.view());
            });
        }
        let [reads, mut writes] = program.prepare(device, &reads, &writes);
        program.machine.spawn_on_gpu(name, (reads, writes.remove(0)), move |reads, _| {
            let [a, b] = [0, 1].map(|side| reads[side].clone());
            Operation::Eliminate {
                a,
                b: if is_transposed { b.transposed() } else { b },
                order,
                only,
            }
        });
    }
}

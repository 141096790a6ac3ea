//! The tasks of lookups and scatters.
//!
//! Which rows a task needs is not known until it runs, so it declares all that its device has. Under a
//! memory budget the table is passed by in tiles instead, and each task serves the indices in its own.

use std::sync::Arc;

use isoshard_gpu::Operation;
use isoshard_kernels::index::{self, Addend, Table};
use isoshard_kernels::{self as kernels, Dims, for_each_index};
use isoshard_layout::Region;
use isoshard_runtime::gpu::Operand;
use isoshard_runtime::{Part, Write};

use super::argument::Argument;
use super::compute::Share;
use super::crew::{Crew, Reads, with_addend};
use super::{Lowering, copy, tiles};
use crate::dtype::{Literal, with_type};
use crate::plan::Rows;
use crate::primitive::lookup::Limit;
use crate::primitive::operation::of_nodes;

/// An element that is found by an index of its own takes as long as this many that are streamed.
const SCATTERED: usize = 8;

impl Lowering<'_> {
    pub(super) fn rows(&mut self, share: Share, rows: &Rows, out: &Part) {
        let ((crew, arguments), region) = (self.crew(share), share.region);
        if rows.updates() && !arguments[0].part().shares_buffer(out) {
            copy(self.runtime, crew.dtype, &arguments[0].within(region).part, out, false);
        }
        let whole = || Argument::leading(region, out.clone());
        match *rows {
            Rows::Check(limit) => crew.check(limit, &arguments, &whole()),
            Rows::Take { is_partial: false } => {
                crew.take(&arguments, &whole(), false);
            }
            Rows::Take { is_partial: true } => {
                let unstacked = region.ranges()[1..].iter().cloned().collect();
                crew.take(&arguments, &Argument::leading(&unstacked, out.at(0)), true);
            }
            Rows::Scatter { dim, adds } => {
                let scatter = Scatter { crew, dim, adds, operands: &arguments[1..] };
                scatter.share_out(&scatter.space(region), &whole());
            }
            Rows::Nodes { dim, ref spans } => {
                let (scatter, rank) = (
                    Scatter { crew, dim, adds: true, operands: &arguments },
                    self.plan.output.shape.len(),
                );
                let (stack, table) = region.ranges().split_at(region.ranges().len() - rank);
                let table: Region = table.iter().cloned().collect();
                for_each_index(&out.shape()[..stack.len()], |slot| {
                    let node = slot.iter().fold(out.clone(), |part, &slot| part.at(slot));
                    let node = Argument::leading(&table, node);
                    let narrow = |space: Region, depth: usize| {
                        let at = stack[depth].start + slot[depth];
                        space.with(
                            rank + depth,
                            if depth + 1 < stack.len() { at..at + 1 } else { spans[at].clone() },
                        )
                    };
                    crew.clear(&node);
                    scatter.share_out(&(0..stack.len()).fold(scatter.space(&table), narrow), &node);
                });
            }
            Rows::AddNodes { ref merges } => {
                crew.add_nodes(&arguments[1], merges, &whole());
            }
        }
    }
}

impl Crew<'_> {
    /// [`Crew::tasks`], but that a GPU shares the work out by itself.
    fn shares(self, shape: &[usize], work: usize) -> usize {
        if self.device.is_gpu() { 1 } else { self.tasks(shape, work) }
    }

    /// Cuts `space` along the indices of `out`, for the threads and until `each` times its elements
    /// have room.
    fn for_each_tile(
        self,
        (space, out): (&Region, &Argument),
        (work, each): (usize, usize),
        mut visit: impl FnMut(Region),
    ) {
        let (shape, rank) = (out.part().shape(), out.indices.len());
        let pick = |space: &Region| {
            tiles::longest(space, 0..rank)
                .filter(|_| out.elements(space).saturating_mul(each) > self.room)
        };
        for tile in tiles::cut(&shape, self.shares(&shape, work), |_| true) {
            tiles::halve(tiles::shifted(&tile, space), &pick, &mut visit);
        }
    }

    fn check(self, limit: Limit, arguments: &[Argument], out: &Argument) {
        let region = out.region();
        self.for_each_tile((region, out), (region.len(), 1), |space| {
            let ([indices, largest], out) =
                ([0, 1].map(|number| arguments[number].within(&space)), out.within(&space).part);
            if self.device.is_gpu() {
                // The host reads only the largest, and poisons what the copy is then to write.
                self.spawn(
                    ("check_indices", 1),
                    [largest],
                    (out.clone(), true),
                    move |_, reads, _| limit.check(reads.view(0).get(&[])),
                );
                return copy(self.runtime, self.dtype, &indices.part, &out, false);
            }
            self.spawn(
                ("check_indices", region.len()),
                [indices, largest],
                (out, true),
                move |isa, reads, out| {
                    limit.check(reads.view(1).get(&[]))?;
                    kernels::copy::<u64>(isa, &reads.view(0), out.view());
                    Ok(())
                },
            );
        });
    }

    fn take(self, arguments: &[Argument], out: &Argument, is_partial: bool) {
        let (table, indices, region) = (&arguments[0], &arguments[1], out.region());
        let (rank, dtype) = (region.ranges().len(), self.dtype);
        let rows = table.range(rank);
        let space: Region = region.ranges().iter().chain([&rows]).cloned().collect();
        let work = region.len().saturating_add(SCATTERED * indices.elements(&space));
        let pick = |space: &Region| {
            let own = table.indices.iter().flatten().copied();
            tiles::longest(space, own).filter(|_| table.elements(space) > self.room)
        };
        self.for_each_tile((&space, out), (work, 1), |tile| {
            tiles::halve(tile, &pick, &mut |space| {
                let held = space.ranges()[rank].clone();
                let is_first = held.start == rows.start;
                let clears = is_first && (is_partial || held != rows);
                let (reads, out) =
                    ([table.within(&space), indices.within(&space)], out.within(&space).part);
                let shape: Dims = space.shape().collect();
                let (first, lens) = (held.start, shape.clone());
                let operation = move |reads: Reads<Operand>| {
                    let (table, indices) = (reads.spread_operand(0, &lens), reads.spread_operand(1, &lens[..rank]));
                    Operation::Take { table, first, indices, clears }
                };
                let body = move |isa, reads: Reads, out: &mut Write| {
                    with_type!(sized T = dtype => {
                        if clears {
                            kernels::fill::<T>(0, out.view());
                        }
                        let (table, indices) = (reads.spread(0, &shape), reads.spread(1, &shape[..rank]));
                        index::take::<T>(isa, &table, first, &indices, out.view());
                    });
                };
                self.spawn_anywhere(("take", work), reads, (out, is_first), body, operation);
            });
        });
    }

    /// Makes `node` one that has received nothing.
    fn clear(self, node: &Argument) {
        let (region, dtype) = (node.region(), self.dtype);
        self.for_each_tile((region, node), (region.len(), 1), |tile| {
            let out = (node.within(&tile).part, true);
            let body = move |_, _: Reads, out: &mut Write| with_addend!(T = dtype => kernels::fill(T::NOTHING, out.view()));
            let nothing = move |_: Reads<Operand>| Operation::Fill(Literal::nearest(-0.0, dtype).bits());
            self.spawn_anywhere(("full", region.len()), [], out, body, nothing);
        });
    }

    fn add_nodes(self, nodes: &Argument, merges: &Arc<[u8]>, table: &Argument) {
        let (region, dtype) = (table.region(), self.dtype);
        let stack = (table.indices.len()..nodes.indices.len()).map(|index| nodes.range(index));
        let space: Region = region.ranges().iter().cloned().chain(stack).collect();
        self.for_each_tile((&space, table), (space.len(), merges.len()), |tile| {
            let (out, merges) = ((table.within(&tile).part, false), Arc::clone(merges));
            let counts = Arc::clone(&merges);
            let body = move |isa, reads: Reads, out: &mut Write| {
                with_addend!(T = dtype => index::add_nodes::<T>(isa, &reads.view(0), &counts, out.view()));
            };
            let operation = move |reads: Reads<Operand>| Operation::AddNodes { dtype, nodes: reads.operand(0), merges };
            self.spawn_anywhere(("merge", space.len()), [nodes.within(&tile)], out, body, operation);
        });
    }
}

/// One device's share of a scatter.
#[derive(Clone, Copy)]
struct Scatter<'a> {
    crew: Crew<'a>,
    dim: usize,
    adds: bool,
    /// The indices and the sources.
    operands: &'a [Argument],
}

impl Scatter<'_> {
    /// The box with `table`, and all positions that the device holds.
    fn space(self, table: &Region) -> Region {
        let (sources, rank) = (&self.operands[1], table.ranges().len());
        let positions = sources.indices.iter().flatten().filter(|&&index| index >= rank);
        table.ranges().iter().cloned().chain(positions.map(|&index| sources.range(index))).collect()
    }

    fn work(self, space: &Region) -> usize {
        let [indices, sources] = [0, 1].map(|number| self.operands[number].elements(space));
        sources.saturating_add(SCATTERED * indices)
    }

    /// Gives each thread a piece of the table. Those that share an index all read it, so rows are cut
    /// only where there is little else to cut.
    fn share_out(self, space: &Region, table: &Argument) {
        let (shape, work) = (table.part().shape(), self.work(space));
        for tile in tiles::cut(&shape, self.crew.shares(&[], work), |dim| dim != self.dim) {
            self.submit(&tiles::shifted(&tile, space), table, work);
        }
    }

    fn submit(self, space: &Region, table: &Argument, work: usize) {
        let Scatter { crew, dim, adds, operands } = self;
        let (rank, dtype) = (table.indices.len(), crew.dtype);
        let shape: Dims = space.shape().collect();
        let by_halves = |index: usize, table: &Argument| {
            for half in tiles::halves(&space.ranges()[index], 1) {
                self.submit(&space.with(index, half), table, work);
            }
        };
        if table.elements(space) > crew.room {
            return by_halves(tiles::longest(space, 0..rank).expect("one element has room"), table);
        } else if operands[1].elements(space) > crew.room {
            let outermost = (rank..shape.len()).find(|&index| shape[index] > 1);
            let outermost = outermost.expect("one position has no more sources than the table");
            if !adds {
                return by_halves(outermost, table);
            }
            // The halves are subtrees, whose sum is finished before it meets the table.
            let tile: Region = space.ranges()[..rank].iter().cloned().collect();
            let stack: Region = [&(0..1)].into_iter().chain(tile.ranges()).cloned().collect();
            let nodes = crew.allocate(&stack, dtype);
            let node = Argument::leading(&tile, nodes.at(0));
            crew.clear(&node);
            by_halves(outermost, &node);
            let nodes = Argument::new(&stack, nodes, of_nodes(rank));
            let table = Argument::leading(&tile, table.within(space).part);
            return crew.add_nodes(&nodes, &Arc::from([0]), &table);
        }

        let (reads, first) = ([0, 1].map(|n| operands[n].within(space)), space.ranges()[dim].start);
        let (name, out) = (if adds { "scatter_add" } else { "scatter" }, table.within(space).part);
        let mut shape = shape.clone();
        shape[dim] = 1;
        let lens = shape.clone();
        let operation = move |reads: Reads<Operand>| {
            let [indices, sources] = [0, 1].map(|number| reads.spread_operand(number, &lens));
            Operation::Scatter { indices, sources, axis: dim, first, adds: adds.then_some(dtype) }
        };
        let body = move |isa, reads: Reads, out: &mut Write| {
            let indices = reads.spread(0, &shape);
            if adds {
                with_addend!(T = dtype => {
                    let table = Table { view: out.view(), axis: dim, first };
                    index::scatter_add::<T>(isa, &indices, &reads.spread(1, &shape), table);
                });
            } else {
                with_type!(sized T = dtype => {
                    let table = Table { view: out.view(), axis: dim, first };
                    index::scatter::<T>(isa, &indices, &reads.spread(1, &shape), table);
                });
            }
        };
        crew.spawn_anywhere((name, work), reads, (out, false), body, operation);
    }
}

//! Storing or adding sources in the rows of a table that indices name.
//!
//! A row's sum is the tree over all source positions, with zeros for those that go elsewhere. Adding a
//! zero changes nothing, so only the shape of the tree among the row's own sources matters, and that
//! can be read from their positions: two neighbours meet at the highest bit in which those differ.
//! For nested axes, a position is its coordinates side by side, each padded to whole bits.

use bytemuck::Pod;

use super::Addend;
use crate::copy::copy_row;
use crate::loops::{Axis, Loops};
use crate::{Dims, Isa, View, ViewMut, for_each_index};

/// The columns that are summed at once. The stack of one tree then stays in the first cache.
const WIDTH: usize = 256;

/// Some rows of a table. Its indices and sources have its shape, with a length of one along `axis`,
/// and then the axes of the positions.
#[derive(Debug)]
pub struct Table<'a, T> {
    /// The elements.
    pub view: ViewMut<'a, T>,
    /// The axis that indices count along.
    pub axis: usize,
    /// The index of its first row. Sources for rows that it lacks are passed over.
    pub first: usize,
}

/// Stores each source in its row. Of several for one element, the last in row-major order stays.
///
/// # Panics
/// If the shapes do not fit.
pub fn scatter<T: Pod>(isa: Isa, indices: &View<u64>, sources: &View<T>, mut table: Table<T>) {
    let Some(walk) = Walk::new(indices, sources, &table) else { return };
    let (from, to) = (sources.pointer(), table.view.pointer());
    walk.lanes.enter(
        isa,
        #[inline(always)]
        |&[lane, source_lane, index_lane]| {
            walk.for_each_source(
                index_lane,
                #[inline(always)]
                |Source { row, offset, .. }| {
                    walk.for_each_run(
                        #[inline(always)]
                        // SAFETY: the run lies in both views, and the table is exclusive.
                        |[target, source]| unsafe {
                            let from = from.add(source_lane + offset + source);
                            copy_row(from, to.add(lane + row * walk.down + target), walk.run);
                        },
                    );
                },
            );
        },
    );
}

/// Adds to each row that receives sources the root of their tree.
///
/// # Panics
/// If the shapes do not fit.
pub fn scatter_add<T: Addend>(
    isa: Isa,
    indices: &View<u64>,
    sources: &View<T>,
    mut table: Table<T>,
) {
    let Some(walk) = Walk::new(indices, sources, &table) else { return };
    let (from, to) = (sources.pointer(), table.view.pointer());
    let (mut found, mut spare, mut terms, mut stack) = Default::default();
    walk.lanes.enter(
        isa,
        #[inline(always)]
        |&[lane, source_lane, index_lane]| {
            Vec::clear(&mut found);
            walk.for_each_source(index_lane, |source| found.push(source));
            sort_by_row(&mut found, walk.rows, &mut spare);
            for group in found.chunk_by(|a, b| a.row == b.row) {
                list_terms(group, &mut terms);
                walk.for_each_run(
                    #[inline(always)]
                    // SAFETY: the run lies in the table, which is exclusive, and in each source.
                    |[target, source]| unsafe {
                        let to = to.add(lane + group[0].row * walk.down + target);
                        let from = from.add(source_lane + source);
                        add_tree(from, &terms, to, walk.run, T::root, &mut stack);
                    },
                );
            }
        },
    );
}

/// Finishes trees from the `nodes` along extra, leading axes, as [`merges`](crate::tree::merges) says,
/// and adds them to `table`. Each is what [`scatter_add`] made of a table of [`Addend::NOTHING`].
///
/// # Panics
/// If the shapes do not fit.
pub fn add_nodes<T: Addend>(isa: Isa, nodes: &View<T>, merges: &[u8], mut table: ViewMut<T>) {
    let extra = nodes.shape().len() - table.shape().len();
    let ((stack, shape), (steps, strides)) =
        (nodes.shape().split_at(extra), nodes.strides().split_at(extra));
    let fits = stack.iter().product::<usize>() == merges.len() && shape == table.shape();
    assert!(fits, "add_nodes: the shapes differ");
    let Some(loops) = Loops::new(shape, [table.strides(), strides]) else { return };
    let mut terms = Vec::new();
    for_each_index(stack, |node| {
        let offset = node.iter().zip(steps).map(|(index, step)| index * step).sum();
        terms.push((offset, merges[terms.len()]));
    });
    let (from, to, mut stack) = (nodes.pointer(), table.pointer(), Vec::new());
    loops.for_each_row(
        isa,
        #[inline(always)]
        // SAFETY: the run lies in the table, which is exclusive, and in each node.
        |[target, source], run| unsafe {
            add_tree(from.add(source), &terms, to.add(target), run, |sum| sum, &mut stack);
        },
    );
}

/// The loops of a scatter.
struct Walk {
    /// Along these, the table, the sources and the indices all move.
    lanes: Loops<[usize; 3]>,
    /// The padded position, the sources and the indices, in row-major order.
    positions: Loops<[usize; 3]>,
    /// The table and the sources move, and the index stays. `run` is the innermost.
    columns: Loops<[usize; 2]>,
    run: Axis<[usize; 2]>,
    indices: *const u64,
    first: usize,
    rows: usize,
    down: usize,
}

#[derive(Clone, Copy, Default)]
struct Source {
    row: usize,
    position: usize,
    offset: usize,
}

impl Walk {
    fn new<T: Pod>(indices: &View<u64>, sources: &View<T>, table: &Table<T>) -> Option<Self> {
        let (view, axis, rank) = (&table.view, table.axis, table.view.shape().len());
        let (own, nested) = sources.shape().split_at(rank);
        let fits = (0..rank).all(|d| own[d] == if d == axis { 1 } else { view.shape()[d] });
        assert!(fits && indices.shape() == sources.shape(), "scatter: the shapes differ");
        let [(of_sources, source_steps), (of_indices, index_steps)] =
            [sources.strides(), indices.strides()].map(|strides| strides.split_at(rank));
        let only = |is_column: bool| -> Dims {
            (0..rank).map(|d| if (of_indices[d] == 0) == is_column { own[d] } else { 1 }).collect()
        };
        let (mut steps, mut step) = (Dims::from(nested), 1_usize);
        for (slot, len) in steps.iter_mut().zip(nested).rev() {
            *slot = step;
            step = step.checked_mul(len.next_power_of_two()).expect("positions fit in a word");
        }
        let mut columns = Loops::new(&only(true), [view.strides(), of_sources])?;
        Some(Walk {
            lanes: Loops::new(&only(false), [view.strides(), of_sources, of_indices])?,
            positions: Loops::new(nested, [&steps, source_steps, index_steps])?,
            run: columns.pop(),
            columns,
            indices: indices.pointer(),
            first: table.first,
            rows: view.shape()[axis],
            down: view.strides()[axis],
        })
    }

    /// Visits, in order, the sources of the lane whose indices start at `lane` that have a row here.
    #[inline(always)]
    fn for_each_source(&self, lane: usize, mut visit: impl FnMut(Source)) {
        self.positions.for_each(
            #[inline(always)]
            |&[position, offset, index]| {
                // SAFETY: the lane and the position together are an index of the view.
                let row =
                    unsafe { *self.indices.add(lane + index) }.wrapping_sub(self.first as u64);
                if row < self.rows as u64 {
                    visit(Source { row: row as usize, position, offset });
                }
            },
        );
    }

    #[inline(always)]
    fn for_each_run(&self, mut visit: impl FnMut([usize; 2])) {
        match self.columns.axes() {
            [] => visit([0, 0]),
            _ => self.columns.for_each(
                #[inline(always)]
                |&offsets| visit(offsets),
            ),
        }
    }
}

/// Sorts stably. It counts only if that takes no longer than the sources do.
fn sort_by_row(sources: &mut Vec<Source>, rows: usize, spare: &mut (Vec<usize>, Vec<Source>)) {
    if sources.len() < 64 || rows > 8 * sources.len() {
        return sources.sort_unstable_by_key(|source| (source.row, source.position));
    }
    let (starts, sorted) = spare;
    starts.clear();
    starts.resize(rows + 1, 0);
    sources.iter().for_each(|source| starts[source.row + 1] += 1);
    (1..rows).for_each(|row| starts[row] += starts[row - 1]);
    sorted.resize(sources.len(), Source::default());
    for source in sources.iter() {
        sorted[starts[source.row]] = *source;
        starts[source.row] += 1;
    }
    std::mem::swap(sources, sorted);
}

/// Lists the offset of each source of one row, and the additions that follow it on a stack.
#[inline]
fn list_terms(group: &[Source], terms: &mut Vec<(usize, u8)>) {
    terms.clear();
    // A bit for each level of the tree at which a left child waits.
    let mut waiting = 0_usize;
    for pair in group.windows(2) {
        let level = 1 << (pair[0].position ^ pair[1].position).ilog2();
        terms.push((pair[0].offset, (waiting & (level - 1)).count_ones() as u8));
        waiting = waiting & !(level - 1) | level;
    }
    terms.push((group[group.len() - 1].offset, waiting.count_ones() as u8));
}

/// Adds to the run at `to` the tree over the runs at the offsets of `terms`, after `finish`.
///
/// # Safety
/// The run must be writable at `to`, and readable at each offset from `from`.
#[inline(always)]
unsafe fn add_tree<T: Addend>(
    from: *const T,
    terms: &[(usize, u8)],
    to: *mut T,
    run: Axis<[usize; 2]>,
    finish: impl Fn(T) -> T + Copy,
    stack: &mut Vec<T>,
) {
    let room = terms.len().min(usize::BITS as usize + 1) * run.len.min(WIDTH);
    if stack.len() < room {
        stack.resize(room, T::zeroed());
    }
    for start in (0..run.len).step_by(WIDTH) {
        let ([target, source], len) = (run.advance([0, 0], start), WIDTH.min(run.len - start));
        // SAFETY: these columns are part of the run. The arms differ only in what the compiler knows.
        unsafe {
            let ends = (from.add(source), to.add(target));
            match (len, run.strides) {
                (1, _) => add_columns(ends, terms, (1, [1, 1]), finish, stack),
                (_, [1, 1]) => add_columns(ends, terms, (len, [1, 1]), finish, stack),
                (_, strides) => add_columns(ends, terms, (len, strides), finish, stack),
            }
        }
    }
}

/// # Safety
/// As for [`add_tree`].
#[inline(always)]
unsafe fn add_columns<T: Addend>(
    (from, to): (*const T, *mut T),
    terms: &[(usize, u8)],
    (len, [to_step, from_step]): (usize, [usize; 2]),
    finish: impl Fn(T) -> T,
    stack: &mut [T],
) {
    let mut end = 0;
    for &(offset, merges) in terms {
        for (column, slot) in stack[end..end + len].iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *slot = unsafe { *from.add(offset + column * from_step) };
        }
        for _ in 0..merges {
            let (left, right) = stack[end - len..end + len].split_at_mut(len);
            left.iter_mut().zip(right).for_each(|(left, right)| *left = left.plus(*right));
            end -= len;
        }
        end += len;
    }
    for (column, &sum) in stack[..len].iter().enumerate() {
        // SAFETY: the caller's promise.
        let element = unsafe { &mut *to.add(column * to_step) };
        *element = element.plus(finish(sum));
    }
}

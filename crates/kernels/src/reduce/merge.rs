//! Finishing a tree whose nodes were computed apart.

use smallvec::smallvec;

use super::ReduceOp;
use super::columns::Columns;
use super::combine::{Combine, Max, Min, Prod, Sum};
use crate::loops::{Axis, Loops};
use crate::simd::{Kernel, SCALAR, Simd};
use crate::{Dims, Float, Isa, View, ViewMut};

/// Combines `nodes` elementwise in the order of [`tree::merges`](crate::tree::merges), and finishes
/// the root as [`reduce`](super::reduce) does, all in one pass over memory.
///
/// ```
/// # use isoshard_kernels::{Isa, ReduceOp, View, ViewMut, merge, tree};
/// let partial_sums = [[1.0], [1e8], [-1e8]];
/// let nodes = partial_sums.each_ref().map(|node| View::new(node, &[]));
/// let merges = tree::merges(&[0..4, 4..6, 6..7], 1);
/// let mut total = [0.0_f32];
/// merge(Isa::best(), ReduceOp::Sum, &nodes, &merges, ViewMut::new(&mut total, &[]));
/// assert_eq!(total, [1.0]);
/// ```
///
/// # Panics
/// If the shapes differ, if `merges` does not make one tree of the nodes, or for a maximum or
/// minimum of no nodes.
pub fn merge<T: Float>(
    isa: Isa,
    op: ReduceOp,
    nodes: &[View<T>],
    merges: &[u8],
    mut out: ViewMut<T>,
) {
    assert_eq!(nodes.len(), merges.len(), "merge: each node needs a count of merges");
    if nodes.is_empty() {
        return op.fill_empty(out);
    }
    let depth = stack_depth(merges).expect("merge: the counts do not make one tree");
    assert!(
        nodes.iter().all(|node| node.shape().iter().eq(out.shape())),
        "merge: the shapes differ"
    );

    let strides =
        |operand: usize| if operand == 0 { out.strides() } else { nodes[operand - 1].strides() };
    let zeros: Dims = smallvec![0; 1 + nodes.len()];
    let Some(mut outer) = Loops::with(out.shape(), zeros, strides) else { return };
    let inner = outer.pop();
    let merge = Merge { nodes, merges, depth, out: out.pointer(), outer, inner };
    match op {
        ReduceOp::Sum => T::dispatch(isa, (Sum, merge)),
        ReduceOp::Prod => T::dispatch(isa, (Prod, merge)),
        ReduceOp::Max => T::dispatch(isa, (Max, merge)),
        ReduceOp::Min => T::dispatch(isa, (Min, merge)),
    }
}

/// The most nodes that are on the stack at once, if `merges` leaves it with just a root.
fn stack_depth(merges: &[u8]) -> Option<usize> {
    let (mut height, mut depth) = (0_usize, 0);
    for &count in merges {
        depth = depth.max(height + 1);
        height = height.checked_sub(count.into())? + 1;
    }
    (height == 1).then_some(depth)
}

/// A [`merge`] of views that are not empty. Operand 0 of the loops is `out`; the nodes follow.
struct Merge<'a, T> {
    nodes: &'a [View<'a, T>],
    merges: &'a [u8],
    depth: usize,
    out: *mut T,
    outer: Loops<Dims>,
    inner: Axis<Dims>,
}

impl<T: Float, C: Combine> Kernel<T> for (C, Merge<'_, T>) {
    fn run<S: Simd<T>>(self, simd: S) {
        let (op, merge) = self;
        let contiguous = merge.inner.strides[1..].iter().all(|&stride| stride == 1);
        if contiguous && merge.inner.len >= S::LANES {
            merge.by_columns(simd, op);
        } else {
            merge.by_columns(SCALAR, op);
        }
    }
}

impl<T: Float> Merge<'_, T> {
    /// Needs the nodes to be contiguous and a vector long, unless vectors have one lane.
    fn by_columns<S: Simd<T>>(&self, simd: S, op: impl Combine) {
        let Merge { nodes, merges, depth, out, ref outer, ref inner } = *self;
        let strides = inner.strides.as_slice();
        let mut columns = Columns::new(simd, op, inner.len, depth);
        let strips = columns.strips();
        let visit = {
            #[inline(always)]
            move |offsets: &Dims| {
                let offsets = offsets.as_slice();
                for start in strips.clone() {
                    let offset = |operand: usize| offsets[operand] + start * strides[operand];
                    let mut next = 0;
                    while next < nodes.len() {
                        let term = |index: usize| {
                            let node = next + index;
                            let strip = nodes[node].pointer().wrapping_add(offset(1 + node));
                            (strip, strides[1 + node])
                        };
                        // Nodes that meet at once are read together, and skip the stack.
                        let (taken, merged) = match merges[next..] {
                            [0, 1, 0, (2..), ..] => (4, 2),
                            [0, 1, (1..), ..] => (3, 1),
                            [0, (1..), ..] => (2, 1),
                            _ => (1, 0),
                        };
                        // SAFETY: the strip lies within each node.
                        unsafe { columns.push_few(taken, term) };
                        next += taken;
                        columns.merge(usize::from(merges[next - 1]) - merged);
                    }
                    // SAFETY: the strip lies within `out`, which is exclusive.
                    unsafe { columns.finish(out.add(offset(0)), strides[0]) };
                }
            }
        };
        simd.enter(
            #[inline(always)]
            move || outer.for_each(visit),
        );
    }
}

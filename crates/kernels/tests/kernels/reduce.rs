//! Reductions and merges follow the tree.

use isoshard_kernels::{Isa, ReduceOp, View, ViewMut, merge, reduce, tree};
use rand::prelude::*;

use crate::arrays::{Array, cases, shape};
use crate::twin::{self, Sample, values};

const OPS: [ReduceOp; 4] = [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Max, ReduceOp::Min];

fn pair<T: Sample>(op: ReduceOp) -> fn(T, T) -> T {
    match op {
        ReduceOp::Sum => |a, b| a + b,
        ReduceOp::Prod => |a, b| a * b,
        ReduceOp::Max => twin::maximum,
        ReduceOp::Min => twin::minimum,
    }
}

fn root<T: Sample>(op: ReduceOp, node: Option<T>) -> T {
    let node = node.unwrap_or(if op == ReduceOp::Prod { T::ONE } else { T::ZERO });
    if op == ReduceOp::Sum { node.root() } else { node.canonical() }
}

fn check_reduce<T: Sample>(rng: &mut SmallRng, x: &View<T>) {
    let (&len, kept) = x.shape().split_last().unwrap();
    let out = Array::output(rng, kept);
    for op in OPS.into_iter().filter(|&op| len > 0 || OPS[..2].contains(&op)) {
        let expected = |index: &[usize]| {
            let row = index.iter().fold(x.clone(), |view, &index| view.at(0, index));
            root(op, twin::tree((0..len).map(|term| row.get(&[term])).collect(), pair(op)))
        };
        let name = format!("{} of {len} with strides {:?}", op.name(), x.strides());
        out.check(&name, |isa, out| reduce(isa, op, x, out), expected);
    }
}

fn any_layout<T: Sample>() {
    cases(400, |rng| {
        let longest = *[4, 20, 300, 3000, 20_000].choose(rng).unwrap();
        let len = rng.random_range(0..=longest);
        let (mut shape, value) = (shape(rng, 30_000 / longest), values::<T>(rng));
        shape.push(len);
        let x = Array::input(rng, &shape, value);
        check_reduce(rng, &x.view());
    });
}

#[test]
fn any_layout_follows_the_tree() {
    any_layout::<f32>();
    any_layout::<f64>();
}

fn every_length<T: Sample>() {
    let rng = &mut SmallRng::seed_from_u64(0);
    let long = [1023, 2047, 2048, 2049, 4096, 4224, 8191, 12_288].map(|len| (len, 9));
    let wide = [(1, 2500), (7, 1025), (41, 2049)];
    for (len, kept) in (1..=270).flat_map(|len| [(len, 1), (len, 19)]).chain(long).chain(wide) {
        let terms: Vec<_> =
            (0..len * kept).map(|_| T::nearest(rng.random_range(-1.0..1.0))).collect();
        check_reduce(rng, &View::new(&terms, &[kept, len]));
        check_reduce(
            rng,
            &View::new(&terms, &[len, kept]).spread(&[Some(1), Some(0)], &[kept, len]),
        );
    }
}

#[test]
fn every_length_follows_the_tree_along_rows_and_columns() {
    every_length::<f32>();
    every_length::<f64>();
}

fn any_cuts<T: Sample>() {
    cases(300, |rng| {
        let len = rng.random_range(0..3000);
        let shards = *[1, 2, 3, 4, 7, 1000].choose(rng).unwrap();
        let mut cuts: Vec<_> = (1..shards).map(|_| rng.random_range(0..=len)).collect();
        cuts.extend([0, len]);
        cuts.sort_unstable();
        let ranges: Vec<_> =
            cuts.windows(2).flat_map(|c| tree::nodes(c[0]..c[1], len, 1)).collect();
        let merges = tree::merges(&ranges, 1);

        let (shape, value) = (shape(rng, 20_000 / ranges.len().max(1)), values::<T>(rng));
        // Nodes with layouts of their own are rarely all contiguous, so slices of one array too.
        let stacked = Array::input(rng, &[&[ranges.len()], &shape[..]].concat(), value);
        let separate: Vec<_> = ranges.iter().map(|_| Array::input(rng, &shape, value)).collect();
        let nodes: Vec<_> = if rng.random_ratio(1, 4) {
            separate.iter().map(Array::view).collect()
        } else {
            (0..ranges.len()).map(|node| stacked.view().at(0, node)).collect()
        };

        let out = Array::output(rng, &shape);
        for op in OPS.into_iter().filter(|&op| len > 0 || OPS[..2].contains(&op)) {
            let expected = |index: &[usize]| {
                let mut stack = Vec::new();
                for (node, &count) in nodes.iter().zip(&merges) {
                    let lefts = stack.split_off(stack.len() - usize::from(count)).into_iter();
                    stack.push(lefts.rfold(node.get(index), |right, left| pair(op)(left, right)));
                }
                root(op, stack.pop())
            };
            out.check(op.name(), |isa, out| merge(isa, op, &nodes, &merges, out), expected);
        }
    });
}

#[test]
fn nodes_of_any_cuts_are_merged_in_order() {
    any_cuts::<f32>();
    any_cuts::<f64>();
}

#[test]
#[should_panic(expected = "an empty max has no value")]
fn an_empty_maximum_is_refused() {
    reduce(Isa::best(), ReduceOp::Max, &View::new(&[], &[0]), ViewMut::new(&mut [0.0], &[]));
}

#[test]
#[should_panic(expected = "do not make one tree")]
fn merges_must_leave_one_root() {
    let nodes = [View::new(&[1.0], &[]), View::new(&[2.0], &[])];
    merge(Isa::best(), ReduceOp::Sum, &nodes, &[0, 0], ViewMut::new(&mut [0.0], &[]));
}

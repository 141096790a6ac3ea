//! The cases of copies, reductions, gathers and scatters.

use std::sync::Arc;

use isoshard_kernels::DType::{self, *};
use isoshard_kernels::expression::{Expression, Op, Term};
use isoshard_kernels::{Dims, ReduceOp, tree};

use super::Case;
use super::data::Data;
use crate::{Function, Operation, Terms};

pub(super) fn copies() -> Vec<Case> {
    let of = |dtype: DType| {
        let arrays = || [0, 1].map(|seed| Data::plain(dtype, &[7, 40, 40], seed));
        [
            Case::new(format!("a transposed copy of {dtype}"), arrays(), |x, out| {
                *out = out.narrow(1, 3..36).narrow(2, 1..39);
                Operation::Copy(x[0].narrow(1, 2..40).narrow(2, 0..33).transposed())
            }),
            Case::new(format!("a broadcast diagonal of {dtype}"), arrays(), |x, out| {
                Operation::Copy(x[0].spread(&[Some(0), Some(2), Some(2)], out.shape()))
            }),
            Case::new(format!("a reversal of {dtype}"), arrays(), |x, _| {
                Operation::Reverse(x[0].clone(), Dims::from_slice(&[0, 2]))
            }),
            Case::new(format!("a fill of {dtype}"), arrays(), |_, out| {
                *out = out.at(2, 5);
                Operation::Fill(0x0123_4567_89ab_cdef)
            }),
        ]
    };
    let deep = Case::new(
        "a copy of six axes",
        [0, 1].map(|seed| Data::plain(U32, &[3; 6], seed)),
        |x, _| Operation::Copy(x[0].spread(&[5, 4, 3, 2, 1, 0].map(Some), &[3; 6])),
    );
    [U8, U16, U32, U64].into_iter().flat_map(of).chain([deep]).collect()
}

pub(super) fn reductions() -> Vec<Case> {
    use ReduceOp::*;
    let mut cases = Vec::new();
    let kinds = [
        (Sum, F32),
        (Sum, F64),
        (Prod, F64),
        (Max, F32),
        (Min, F64),
        (Sum, I8),
        (Prod, U16),
        (Max, I64),
        (Min, U32),
        (Max, Bool),
    ];
    for (op, dtype) in kinds {
        for [results, len] in [[1, 1], [1, 300_001], [3, 7], [70, 1000], [2000, 33], [5, 20_000]] {
            for is_across in [false, true] {
                let shape = if is_across { [len, results] } else { [results, len] };
                let name = format!(
                    "the {} of {dtype}{shape:?} along axis {}",
                    op.name(),
                    u8::from(!is_across)
                );
                cases.push(Case::new(
                    name,
                    [Data::plain(dtype, &shape, 0), Data::plain(dtype, &[results], 1)],
                    move |x, _| Operation::Reduce {
                        op,
                        dtype,
                        x: if is_across { x[0].clone().transposed() } else { x[0].clone() },
                    },
                ));
            }
        }
        let arrays =
            [Data::awkward(dtype, 600, 1).shaped(&[300, 2]), Data::plain(dtype, &[300], 1)];
        cases.push(Case::new(
            format!("the {} of awkward {dtype}", op.name()),
            arrays,
            move |x, _| Operation::Reduce { op, dtype, x: x[0].clone() },
        ));
    }
    cases.push(Case::new(
        "an empty sum",
        [[4, 0].as_slice(), &[4]].map(|shape| Data::plain(F32, shape, 0)),
        |x, _| Operation::Reduce { op: Sum, dtype: F32, x: x[0].clone() },
    ));

    let mut scaled = Expression::default();
    let [x, index] = [(F32, Term::Input(0)), (I64, Term::Index(1))]
        .map(|(dtype, term)| scaled.push(dtype, term));
    let index = scaled.apply(F32, Op::Cast, &[index]);
    let product = scaled.apply(F32, Op::Mul, &[x, index]);
    let mut long = scaled.clone();
    long.apply(F32, Op::Tanh, &[product]);
    for function in [scaled, long].map(|expression| Arc::new(Function::new(&expression))) {
        cases.push(Case::new(
            "the sum of a formula",
            [[9, 5000].as_slice(), &[9]].map(|shape| Data::plain(F32, shape, 0)),
            move |x, _| {
                let terms = Terms {
                    function: Arc::clone(&function),
                    inputs: x.to_vec(),
                    corner: Dims::from_slice(&[0, 1]),
                };
                Operation::ReduceTerms { op: Sum, terms, len: 5000 }
            },
        ));
    }

    for (op, dtype) in [(Sum, F32), (Max, I64)] {
        for edges in [&[0, 9][..], &[0, 8, 9], &[0, 1, 2, 4, 6, 7, 8, 12, 13, 14, 15]] {
            let merges: Arc<[u8]> =
                tree::merges(&edges.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>(), 1)
                    .into();
            let arrays =
                || [Data::plain(dtype, &[merges.len(), 500], 0), Data::plain(dtype, &[500], 1)];
            let (own, name) = (Arc::clone(&merges), format!("{} nodes of {dtype}", merges.len()));
            cases.push(Case::new(format!("the {} of {name}", op.name()), arrays(), move |x, _| {
                Operation::Merge {
                    op,
                    dtype,
                    nodes: (0..own.len()).map(|node| x[0].at(0, node)).collect(),
                    merges: Arc::clone(&own),
                }
            }));
            cases.push(Case::new(format!("the addition of {name}"), arrays(), move |x, _| {
                Operation::AddNodes { dtype, nodes: x[0].clone(), merges: Arc::clone(&merges) }
            }));
        }
    }
    cases
}

pub(super) fn gathers() -> Vec<Case> {
    let case = |dtype: DType, clears: bool| {
        let arrays = [
            Data::plain(dtype, &[50, 33], 0),
            Data::indices(&[4, 30], 70),
            Data::plain(dtype, &[4, 30, 33], 1),
        ];
        Case::new(format!("a gather of {dtype}"), arrays, move |x, out| {
            let (table, indices) = (
                x[0].spread(&[Some(3), Some(2)], &[4, 30, 33, 50]),
                x[1].spread(&[Some(0), Some(1)], out.shape()),
            );
            Operation::Take { table, first: 10, indices, clears }
        })
    };
    vec![case(U32, false), case(U32, true), case(U8, true), case(U64, false)]
}

pub(super) fn scatters() -> Vec<Case> {
    let mut cases = Vec::new();
    for (dtype, adds) in [(F32, true), (F64, true), (I16, true), (U32, false)] {
        // Lanes, rows, columns, and the two axes of the positions.
        for [lanes, rows, columns, outer, inner] in
            [[1, 40, 33, 5, 77], [3, 4, 2, 1, 1000], [2, 900, 1, 13, 3], [1, 9, 5, 1, 1]]
        {
            let indices = Data::indices(&[lanes, outer, inner], rows as u64 + 4);
            let arrays = [
                indices,
                Data::plain(dtype, &[lanes, outer, inner, columns], 0),
                Data::plain(dtype, &[lanes, rows, columns], 1),
            ];
            let (name, space) = (
                format!("a scatter of {outer}x{inner} rows of {dtype} into {rows}"),
                [lanes, 1, columns, outer, inner],
            );
            cases.push(Case::new(name, arrays, move |x, _| {
                let (indices, sources) = (
                    x[0].spread(&[0, 3, 4].map(Some), &space),
                    x[1].spread(&[0, 3, 4, 2].map(Some), &space),
                );
                Operation::Scatter {
                    indices,
                    sources,
                    axis: 1,
                    first: 2,
                    adds: adds.then_some(dtype),
                }
            }));
        }
    }
    let arrays =
        [Data::indices(&[300], 400), Data::awkward(F32, 300, 1), Data::awkward(F32, 400, 0)];
    cases.push(Case::new("a scatter of awkward numbers", arrays, |x, _| {
        let [indices, sources] = [0, 1].map(|number| x[number].spread(&[Some(1)], &[1, 300]));
        Operation::Scatter { indices, sources, axis: 0, first: 0, adds: Some(F32) }
    }));
    cases
}

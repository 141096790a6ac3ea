//! Products, sums, placement and the marks of transforms.

use isoshard_core::transform::{
    accumulate, custom_jvp, custom_vjp, recompute, scan, stop_gradient,
};
use isoshard_core::{Array, DType};
use isoshard_layout::NamedSharding;

use crate::harness::{Case, case, several};
use crate::inputs::{between, floats};

pub(crate) fn cases() -> Vec<Case> {
    let size = |letter| {
        [("b", 3), ("i", 5), ("j", 70), ("k", 4), ("u", 1)]
            .iter()
            .find(|s| s.0.contains(letter))
            .unwrap()
            .1
    };
    let einsum = |spec: &'static str| {
        let operands = spec.split("->").next().unwrap().split(',');
        let inputs = operands.map(|letters| floats(&letters.chars().map(size).collect::<Vec<_>>()));
        case(spec, inputs, move |x| Array::einsum(spec, &x.iter().collect::<Vec<_>>()).unwrap())
    };
    let specs = [
        "bij,bjk->bik",
        "ij,kj->ki",
        "bij,bik->jk",
        "i,k->ik",
        "bij->jb",
        "ij,ij->",
        "ii->",
        "iik->ki",
        "iu,uk->ik",
        "bi,ik,bk->b",
    ];
    let mut cases: Vec<_> = specs.map(einsum).into();
    cases.extend([
        case("matmul broadcast", [floats(&[2, 1, 3, 4]), floats(&[3, 4, 5])], |x| {
            x[0].matmul(&x[1])
        }),
        case("matmul empty", [floats(&[3, 0]), floats(&[0, 2])], |x| x[0].matmul(&x[1])),
        case("shared value", [floats(&[9, 6]), between(1.0..2.0, &[9, 1])], |x| {
            let y = &x[0] * &x[0] + &x[0];
            (&y / &x[1] - y.mean(0) * &y).sum(1) * (&x[0] - &y).sum(..)
        }),
        case("replicate", [floats(&[7, 5])], |x| {
            let whole =
                x[0].device_put(&NamedSharding::replicated(x[0].sharding().mesh())).unwrap();
            &whole * &x[0] + whole.matmul(&whole.transpose([1, 0])).sum(..)
        }),
        case("stop_gradient", [floats(&[7])], |x| &x[0] * stop_gradient(&x[0])).rough(),
        several("recompute", [floats(&[4, 6]), floats(&[6, 6])], |x| {
            recompute(x, |x| vec![x[0].matmul(&x[1]).square().matmul(&x[1]), x[0].square()])
        }),
        several("custom_jvp", [floats(&[4, 6]), floats(&[6])], |x| {
            custom_jvp(x, |x| vec![&x[0] * &x[1]], |x, _, dx| vec![&dx[0] * &x[1] + &x[0] * &dx[1]])
        }),
        several("custom_vjp", [floats(&[4, 6]), floats(&[6])], |x| {
            custom_vjp(
                x,
                |x| vec![&x[0] * &x[1]],
                |x, _, dy| vec![&dy[0] * &x[1], (&dy[0] * &x[0]).sum(0)],
            )
        }),
        several("accumulate", [floats(&[7, 6]), floats(&[6, 6])], |x| {
            accumulate(x, &[Some(0), None], 3, |x| {
                let y = x[0].matmul(&x[1]).tanh();
                vec![y.mean(0), y]
            })
        }),
        several("scan", [floats(&[6]), floats(&[6, 4]), floats(&[6, 6])], |x| {
            let (last, all) = scan(&x[..1], &x[1..2], &[1], |carry, row| {
                let next = (x[2].matmul(&carry[0]) * 0.3 + &row[0]).tanh();
                (vec![next.clone()], vec![next.sum(0), next])
            });
            [last, all].concat()
        }),
        several("scan of nothing", [floats(&[3]), floats(&[0, 3])], |x| {
            let step = |c: Vec<Array>, x: Vec<Array>| (vec![&c[0] + &x[0]], vec![&c[0] * &x[0]]);
            let (last, all) = scan(&x[..1], &x[1..], &[0], step);
            assert_eq!(all[0].shape(), [0, 3]);
            [last, all].concat()
        }),
        case("narrow", [floats(&[5, 3])], |x| x[0].cast(DType::F32))
            .in_types(&[DType::F64])
            .rough(),
    ]);
    cases
}

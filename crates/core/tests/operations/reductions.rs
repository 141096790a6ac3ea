//! Reductions, and the operations that are composed of them.

use isoshard_core::transform::{jvp, value_and_grad, vjp};
use isoshard_core::{Array, DType, Keep, Runtime, bf16, internal};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{ALL_FLOATS, between, drawn, floats, integers};
use crate::layouts::{isolated, sharding};
use crate::values::{assert_panics, assert_same, vector};

type Along = fn(&Array, &[usize]) -> Array;

/// Operations on an array whose last dimension has size 6.
pub(crate) const ALONG: &[(&str, Along)] = &[
    ("sum", |x, dims| x.sum(dims)),
    ("prod", |x, dims| (x / 4 + 1).prod(dims)),
    ("mean", |x, dims| x.mean(Keep(dims))),
    ("nanmean", |x, dims| x.less(-1).select(f64::NAN, x).nanmean(dims)),
    ("var", |x, dims| x.var(dims)),
    ("std", |x, dims| x.std(Keep(dims))),
    ("max", |x, dims| x.max(dims)),
    ("min", |x, dims| x.min(Keep(dims))),
    ("argmax", |x, dims| x.round().argmax(dims)),
    ("argmin", |x, dims| x.round().argmin(Keep(dims))),
    ("logsumexp", |x, dims| x.logsumexp(dims)),
    ("softmax", |x, dims| x.softmax(dims)),
    ("log_softmax", |x, dims| x.log_softmax(dims)),
    ("layer_norm", |x, dims| x.layer_norm(dims, &x.max([0, 1]), &x.min([0, 1]), 1e-5)),
    ("rms_norm", |x, dims| x.rms_norm(dims, &x.max([0, 1]), 1e-5)),
];

pub(crate) fn cases() -> Vec<Case> {
    let along = |((name, f), dims): (&'static (&str, Along), &'static [usize])| {
        case(*name, [floats(&[3, 11, 6])], move |x| f(&x[0], dims)).in_types(ALL_FLOATS)
    };
    let dims = [&[1][..], &[2, 0]].into_iter().cycle();
    let mut cases: Vec<_> = ALONG.iter().zip(dims).map(along).collect();
    let small = || drawn(&[9, 4], |rng| f64::from(rng.random_range(-1..=2)));
    cases.extend([
        case("prod with zeros", [small()], |x| x[0].prod(1)),
        case("max with ties", [small()], |x| x[0].max(1)).rough(),
        several("all and any", [between(-0.2..1.0, &[6, 5])], |x| {
            vec![
                x[0].greater(0).all(1),
                x[0].less(0).any(Keep(0)),
                x[0].less(0).sum_as(.., DType::I32),
            ]
        }),
        several("no terms", [floats(&[0, 3])], |x| {
            vec![x[0].prod(0), x[0].softmax(0), x[0].max(1), x[0].argmax(1), x[0].less(0).all(0)]
        }),
        several("no dimensions", [floats(&[])], |x| {
            vec![x[0].prod(..), x[0].max(..), x[0].argmax(..), x[0].logsumexp(..), x[0].softmax(..)]
        }),
        several("narrow products", [floats(&[5, 70]), floats(&[70, 3])], |x| {
            vec![x[0].matmul(&x[1]), x[0].matmul_as(&x[1], DType::F32), x[0].sum_as(1, DType::F32)]
        })
        .in_types(&[DType::BF16, DType::F16]),
        case(
            "cross_entropy",
            [floats(&[4, 11, 3]), drawn(&[4, 3], |rng| rng.random_range(0..11))],
            |x| x[0].cross_entropy(1, &x[1]),
        )
        .in_types(ALL_FLOATS),
        case("outer", [floats(&[5, 2]), floats(&[7])], |x| x[0].outer(&x[1])).in_types(ALL_FLOATS),
        case(
            "attention",
            [floats(&[2, 5, 3, 4]), floats(&[2, 7, 1, 4]), floats(&[2, 7, 1, 6])],
            |x| x[0].causal_attention(&x[1], &x[2], [1, 3]),
        )
        .in_types(ALL_FLOATS),
    ]);
    cases.extend([DType::U8, DType::I64].map(|dtype| {
        let inputs = [integers(dtype, &[2, 5, 70]), integers(dtype, &[70, 3])];
        several(format!("{dtype} reductions"), inputs, |x| {
            let nested = Array::einsum("bij,bij->i", &[&x[0], &x[0]]).unwrap();
            vec![x[0].matmul(&x[1]), nested, x[0].sum([0, 2]), x[0].prod(0), x[0].argmin(2)]
        })
    }));
    cases
}

fn matrix(values: &[f64], rows: usize) -> Array {
    Array::from_slice(&[rows, values.len() / rows], values, &sharding("x=3", "None,x")).unwrap()
}

#[test]
fn the_first_extreme_is_found_in_the_order_of_max() {
    let nan = f64::NAN;
    let x = matrix(&[-0.0, 0.0, -0.0, 0.0, 1.0, nan, 9.0, -nan, 3.0, 2.0, 2.0, 3.0], 3);
    for dtype in ALL_FLOATS {
        assert_same(&x.cast(*dtype).argmax(1), &[1_i64, 1, 0]);
        assert_same(&(-x.cast(*dtype)).argmin(1), &[1_i64, 1, 0]);
    }
    assert_same(&x.argmax([1, 0]), &[5_i64]);
    assert_same(&vector(&[false, true, true]).argmax(0), &[1_i64]);
    assert_eq!(x.argmin(Keep(0)).shape(), [1, 4]);
    assert_panics(|| vector::<f32>(&[]).argmax(0), "argmax: dimension 0 of float32[0]");
}

#[test]
fn truths_and_missing_values_reduce() {
    let x = matrix(&[1.0, f64::NAN, 5.0, f64::NAN, f64::NAN, f64::NAN, 1.0, 4.0, 7.0], 3);
    assert_same(&x.nanmean(1), &[3.0, f64::NAN, 4.0]);
    assert_same(&x.std(1), &[f64::NAN, f64::NAN, 6_f64.sqrt()]);
    assert_same(&x.is_nan().all(1), &[false, true, false]);
    assert_same(&x.is_nan().any(1), &[true, true, false]);
    assert_same(&x.is_nan().sum_as(1, DType::I64), &[1_i64, 3, 0]);
    assert_same(&vector::<bool>(&[]).all(0), &[true]);
    assert_same(&vector::<bool>(&[]).any(0), &[false]);
    assert_panics(|| x.all(0), "all: the elements must be bool, not float64");
    assert_panics(|| vector(&[1]).mean(0), "mean: the elements must be floats, not int32");
}

#[test]
fn integer_products_are_exact_and_wrap() {
    let large = (1_i64 << 60) + 1;
    assert_same(&vector(&[large, 2, -3]).matmul(&vector(&[3_i64, 5, 7])), &[3 * large - 11]);
    assert_same(&vector(&[16_u8, 3]).matmul(&vector(&[16_u8, 5])), &[15_u8]);
    assert_same(&vector(&[16_u8, 3]).matmul_as(&vector(&[16_u8, 5]), DType::I32), &[271]);
    assert_same(&vector(&[1, 2]).outer(&vector(&[3, 4, 5])), &[3, 4, 5, 6, 8, 10]);
}

#[test]
fn narrow_floats_keep_their_partial_results_wide() {
    // In `bf16` itself, 256 + 1 is 256.
    let x = vector(&[256.0, 1.0, 1.0, 0.0, 1.0]).cast(DType::BF16);
    assert_same(&x.sum(0), &[bf16::from_f32(260.0)]);
    assert_same(&x.sum_as(0, DType::F32), &[259_f32]);
    assert_same(&x.matmul(&x.ones_like()), &[bf16::from_f32(260.0)]);
    assert_same(&x.matmul_as(&x.ones_like(), DType::F32), &[259_f32]);

    let x = floats(&[3, 17, 6])(&mut SmallRng::seed_from_u64(2), DType::BF16);
    for (name, f) in ALONG.iter().filter(|(name, _)| *name != "prod" && !name.starts_with("arg")) {
        let rounded = f(&x.cast(DType::F32), &[1]).cast(DType::BF16);
        assert_eq!(f(&x, &[1]).fingerprint(), rounded.fingerprint(), "{name}");
    }
}

#[test]
fn a_product_has_its_second_derivative_at_zeros() {
    let second = |x: &[f64], direction: &[f64]| {
        let gradient = |x: Vec<Array>| value_and_grad(&x, |x| vec![x[0].prod(0)]).1;
        jvp(&[vector(x)], &[vector(direction)], gradient).1[0].to_vec::<f64>().unwrap()
    };
    assert_eq!(second(&[2.0, 0.0, 4.0], &[1.0, 10.0, 100.0]), [40.0, 204.0, 20.0]);
    assert_eq!(second(&[0.0, 4.0, 0.0], &[1.0, 10.0, 100.0]), [400.0, 0.0, 4.0]);
    assert_eq!(second(&[0.0, 0.0, 0.0], &[1.0, 10.0, 100.0]), [0.0; 3]);
}

#[test]
fn a_masked_element_takes_no_part_in_softmax() {
    let loss = |x: &[f64], weights: &[f64]| {
        let weighted = |x: Vec<Array>| vec![(x[0].softmax(0) * vector(weights)).sum(0)];
        let (value, gradient) = value_and_grad(&[vector(x)], weighted);
        (value[0].item::<f64>().unwrap(), gradient[0].to_vec::<f64>().unwrap())
    };
    let (value, gradient) = loss(&[0.3, 1.7], &[2.0, 5.0]);
    let masked = loss(&[0.3, f64::NEG_INFINITY, 1.7], &[2.0, 9.0, 5.0]);
    assert_eq!(masked, (value, vec![gradient[0], 0.0, gradient[1]]));
}

#[test]
fn along_a_sharded_dimension_only_reduced_values_move() {
    let x = floats(&[3, 4096, 6])(&mut SmallRng::seed_from_u64(3), DType::F32);
    for (name, f) in ALONG {
        let moved = isolated().run(|| {
            let x = x.device_put(&sharding("x=4", "None,x")).unwrap();
            let total =
                |x: Vec<Array>| vec![f(&x[0], &[1]).cast(DType::F32).sum(..), f(&x[0], &[1])];
            let both = |x: Vec<Array>| <[_; 2]>::from(value_and_grad(&x, total)).concat();
            let before = Runtime::current().bytes_copied();
            both(vec![x.clone()]).iter().for_each(|result| result.wait().unwrap());
            assert_eq!(
                Runtime::current().bytes_copied() - before,
                internal::explain(&[x], both).unwrap().bytes_moved()
            );
            Runtime::current().bytes_copied() - before
        });
        // A tenth of one shard.
        assert!((1..x.len() as u64 / 10).contains(&moved), "{name} moves {moved} bytes");
    }
}

#[test]
fn cross_entropy_is_exact_when_sure_and_checks_its_labels() {
    let logits = matrix(&[1e9, 0.0, f64::NEG_INFINITY, 0.0, 1e9, 0.0], 2).cast(DType::F32);
    assert_same(&logits.cross_entropy(1, &vector(&[0, 2])), &[0.0, 1e9_f32]);
    for label in [3, -1] {
        let labels = vector(&[0, label]);
        let mean = |x: Vec<Array>| vec![x[0].cross_entropy(1, &labels).mean(0)];
        let (loss, gradient) = value_and_grad(std::slice::from_ref(&logits), mean);
        for result in [&logits.cross_entropy(1, &labels), &loss[0], &gradient[0]] {
            let expected = format!("cross_entropy: index {label} is out of range for size 3");
            assert_eq!(result.wait().unwrap_err().to_string(), expected);
        }
    }
    assert_panics(|| logits.cross_entropy(0, &vector(&[0, 2])), "without dimension 0");
}

#[test]
fn a_layer_norm_and_its_gradient_store_nothing_but_their_results() {
    let [x, gain] =
        [&[256, 128][..], &[128]].map(|shape| Array::zeros(shape, DType::F32, None).unwrap());
    let both = |x: Vec<Array>| {
        let (y, back) = vjp(&x[..3], |x| vec![x[0].layer_norm(1, &x[1], &x[2], 1e-5)]);
        [y, back.call(&x[3..])].concat()
    };
    let plan = internal::explain(&[x.clone(), gain.clone(), gain, x], both).unwrap().to_string();
    let is_full = |line: &&str| line.contains(" = ") && line.contains("[256, 128]");
    assert_eq!(plan.lines().filter(is_full).count(), 2, "{plan}");
}

#[test]
fn attention_refuses_what_does_not_fit() {
    let [short, long] = [3, 5].map(|len| Array::zeros(&[len, 4], DType::F32, None).unwrap());
    assert_panics(|| long.causal_attention(&short, &short, [0, 1]), "do not fit");
    assert_panics(|| short.causal_attention(&long, &short, [0, 1]), "do not fit");
    assert_panics(|| short.causal_attention(&long, &long, 0), "name two dimensions");
}

//! Running sums, sorts and quantiles.

use isoshard_core::transform::value_and_grad;
use isoshard_core::{Array, DType, Element, Keep, Runtime, internal};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{drawn, floats};
use crate::references::{bytes_moved, on_layouts, placed, tree, varied};
use crate::values::{assert_panics, assert_same, vector};

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let lanes: [(&[usize], usize); 6] =
        [(&[77], 0), (&[13, 6], 0), (&[3, 21, 2], 1), (&[2, 300], 1), (&[1, 3], 0), (&[3, 0], 1)];
    for (shape, dim) in lanes {
        let (name, k) = (|name| format!("{name} {shape:?}"), shape[dim].min(4));
        cases.extend([
            case(name("cumsum"), [floats(shape)], move |x| x[0].cumsum(dim)),
            case(name("sort"), [floats(shape)], move |x| x[0].sort(dim)),
            several(name("top_k"), [floats(shape)], move |x| {
                <[_; 2]>::from(x[0].top_k(dim, k)).into()
            }),
        ]);
    }
    let ties = || [drawn(&[5, 19], |rng| rng.random_range(-2..3_i8))];
    cases.extend([
        case("sort_descending", [floats(&[4, 9])], |x| x[0].sort_descending(-1))
            .in_types(&[DType::F64, DType::BF16]),
        case("argsort of ties", ties(), |x| x[0].argsort(1)),
        case("argsort_descending of ties", ties(), |x| x[0].argsort_descending(0)),
        case("cumsum of integers", ties(), |x| x[0].cumsum(1)),
        case("quantile", [floats(&[11, 4])], |x| x[0].quantile(0, 0.33)),
        case("median of several", [floats(&[3, 4, 6])], |x| x[0].median(Keep([0, 2]))),
        case("nanmedian", [floats(&[5, 9])], |x| {
            x[0].greater(1.2).select(f64::NAN, &x[0]).nanmedian(1)
        }),
    ]);
    cases
}

/// `lanes` of equal length as the rows of a matrix.
fn matrix<T: Element>(values: &[T], lanes: usize) -> Array {
    Array::from_slice(&[lanes, values.len() / lanes], values, None).unwrap()
}

/// `operation` along the rows of `x`, applied to a copy in which those are columns.
fn across(x: &Array, operation: impl Fn(&Array) -> Array) -> Array {
    operation(&x.transpose([1, 0]).ravel().reshape(&[x.shape()[1], x.shape()[0]])).transpose([1, 0])
}

#[test]
fn each_running_sum_is_the_tree_over_its_terms() {
    for (lanes, len) in [(1, 700), (5, 131), (270, 7)] {
        let terms = varied(0, lanes * len);
        let sums = |lane: &[f32]| (1..=len).map(|count| tree(&lane[..count])).collect::<Vec<_>>();
        let forwards: Vec<_> = terms.chunks(len).flat_map(sums).collect();
        on_layouts([&matrix(&terms, lanes)], |[x]| {
            assert_same(&x.cumsum(1), &forwards);
            assert_same(&across(x, |x| x.cumsum(0)), &forwards);
            // The transpose is the same sum, from the other end.
            let weighted = |y: Vec<Array>| vec![(y[0].cumsum(1) * x.flip(1)).sum(..)];
            assert_same(&value_and_grad(&[x.zeros_like()], weighted).1[0].flip(1), &forwards);
        });
    }
    assert_same(&vector(&[-0.0_f32, -0.0]).cumsum(0), &[0.0_f32, 0.0]);
    assert_same(&vector(&[100_i8, 100, 100]).cumsum(0), &[100_i8, -56, 44]);
    let narrow = vector(&[256.0_f32, 1.0, 1.0]).cast(DType::BF16).cumsum(0);
    assert_same(&narrow.cast(DType::F32), &[256.0_f32, 256.0, 258.0]);
}

#[test]
fn a_running_sum_along_a_split_axis_moves_less_than_the_array() {
    // Each shard receives a row for each bit that is set in its first index.
    for (rows, mesh, nodes) in [(8, "x=4", 4), (17, "x=8", 12), (1024, "x=2", 1)] {
        let x = placed(&matrix(&varied(1, rows * 16), rows), mesh, "x");
        assert_eq!(bytes_moved(|| x.cumsum(0)), nodes * 16 * 4);
    }
}

#[test]
fn a_running_sum_passes_through_a_long_mesh() {
    let ones = placed(&vector(&[1_u32; 600]), "x=600", "x");
    assert_same(&ones.cumsum(0), &(1..=600).collect::<Vec<u32>>());
}

#[test]
fn sorts_are_stable_with_nan_last() {
    for (lanes, len) in [(1, 600), (9, 23), (2, 150)] {
        let special = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
        let mut keys: Vec<_> = varied(2, lanes * len).iter().map(|x| (x * 4.0).trunc()).collect();
        keys.iter_mut().step_by(11).zip(special.iter().cycle()).for_each(|(key, x)| *key = *x);
        let order = |sign: f32| -> Vec<i64> {
            let of_lane = |lane: &[f32]| {
                let key = |at: &i64| {
                    Some(sign * lane[*at as usize]).filter(|x| !x.is_nan()).unwrap_or(f32::NAN)
                };
                let mut order: Vec<_> = (0..len as i64).collect();
                order.sort_by(|a, b| key(a).total_cmp(&key(b)));
                order
            };
            keys.chunks(len).flat_map(of_lane).collect()
        };
        let values = |order: &[i64]| -> Vec<f32> {
            let each = order.len() / lanes;
            let key = |(place, &at): (usize, &i64)| keys[place / each * len + at as usize];
            order
                .iter()
                .enumerate()
                .map(key)
                .map(|x| if x.is_nan() { f32::NAN } else { x })
                .collect()
        };
        let (ascending, descending) = (order(1.0), order(-1.0));
        on_layouts([&matrix(&keys, lanes)], |[x]| {
            assert_same(&x.argsort(1), &ascending);
            assert_same(&across(x, |x| x.cast(DType::F64).argsort_descending(0)), &descending);
            assert_same(&x.sort(1), &values(&ascending));
            assert_same(
                &x.cast(DType::F16).sort_descending(1).cast(DType::F32),
                &rounded(values(&descending)),
            );
            for k in [0, 5, len - 1] {
                let first: Vec<_> =
                    descending.chunks(len).flat_map(|lane| &lane[..k]).copied().collect();
                let (largest, at) = x.top_k(1, k);
                assert_same(&at, &first);
                assert_same(&largest, &values(&first));
            }
        });
    }
}

fn rounded(values: Vec<f32>) -> Vec<f32> {
    vector(&values).cast(DType::F16).cast(DType::F32).to_vec().unwrap()
}

#[test]
fn every_type_sorts_in_its_own_order() {
    assert_same(&vector(&[0, i64::MAX, -1, i64::MIN]).sort(0), &[i64::MIN, -1, 0, i64::MAX]);
    assert_same(&vector(&[1, u64::MAX, 0]).sort_descending(0), &[u64::MAX, 1, 0]);
    assert_same(&vector(&[true, false, true]).sort_descending(0), &[true, true, false]);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_signed() || dtype.is_float()) {
        let x = placed(&vector(&[3, -128, 127, -1, 0]).cast(dtype), "x=3", "x");
        assert_same(&x.sort(0).cast(DType::I32), &[-128, -1, 0, 3, 127]);
        assert_same(&x.argsort_descending(0), &[2_i64, 0, 4, 3, 1]);
    }
}

#[test]
fn no_device_holds_the_axis_that_is_sorted() {
    let x = vector(&varied(3, 4096));
    let (lane, lanes) =
        (placed(&x, "x=16", "x"), placed(&x.reshape(&[16, 256]), "x=16", "None, x"));
    let plan =
        |x: &Array| internal::explain(std::slice::from_ref(x), |x| vec![x[0].sort(-1)]).unwrap();
    // Its own shard of the operand, and of the runs in, across and out.
    assert!(plan(&lane).peak_memory() <= 4 * 256 * 4, "{}", plan(&lane).peak_memory());
    // The 63 pairs of the network, against the 120 of a gather.
    assert_eq!(bytes_moved(|| lane.sort(0)), 63 * 2 * 256 * 4);
    // Whole lanes go out and come back.
    assert_eq!(bytes_moved(|| lanes.sort(1)), 2 * 15 * 256 * 4);
    // Three keys and positions from each device to each other, and then the lookup of the values.
    assert_eq!(bytes_moved(|| lane.top_k(0, 3).0), 16 * 15 * 3 * 8 + 2 * 15 * 3 * 4);
}

#[test]
fn a_lane_far_larger_than_the_memory_budget_is_sorted_and_summed() {
    let runtime = Runtime::builder().memory(64 << 10).build().unwrap();
    let len = 20_011_u64;
    runtime.run(|| {
        let x = Array::from_fn(&[len as usize], None, |at| at[0] as u64 * 7919 % len).unwrap();
        let sums: Vec<_> = (0..len).map(|last| last * (last + 1) / 2).collect();
        assert_same(&x.sort(0).cumsum(0), &sums);
    });
    assert!(runtime.memory_use().unwrap().peak <= 64 << 10);
}

#[test]
fn quantiles_interpolate_as_numpy_does() {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    let x = matrix(
        &[7.0, 1.0, 3.0, 2.0, 5.0, nan, 1.0, 8.0, nan, nan, nan, nan, 0.1, 0.1, 0.1, infinity],
        4,
    );
    on_layouts([&x], |[x]| {
        assert_same(&x.median(1), &[2.5, nan, nan, 0.1]);
        assert_same(&x.nanmedian(1), &[2.5, 5.0, nan, 0.1]);
        assert_same(&x.quantile(1, 0.25), &[1.75, nan, nan, 0.1]);
        assert_same(&x.nanquantile(1, 1.0), &[7.0, 8.0, nan, infinity]);
        assert_same(&x.nanquantile(0, 0.0), &[0.1, 0.1, 0.1, 2.0]);
        assert_same(&x.nanmedian(..), &[2.0]);
    });
    let nearly_one = vector(&[f32::NEG_INFINITY, 1.0]).quantile(0, 1.0 - 1e-9);
    assert_same(&nearly_one, &[f32::NEG_INFINITY]);
    assert_eq!(x.median(Keep(0)).shape(), [1, 4]);
    assert_panics(|| x.quantile(0, 50.0), "quantile: q must be between 0 and 1, not 50");
    assert_panics(|| x.slice(0, 0..0).median(0), "median: dimension 0 of float64[0, 4]");
    assert_panics(|| vector(&[1, 2]).median(0), "median: the elements must be floats, not int32");
    assert_panics(|| x.top_k(0, 5), "has fewer than 5 elements");
}

//! Random operations under random layouts and runtimes, against the naive twin.

use std::collections::BTreeMap;

use isoshard_core::{Array, Element};
use isoshard_kernels::Float;
use rand::prelude::*;

use crate::support::{assert_holds, random_mesh, random_runtime, random_sharding, run_and_explain};
use crate::twin::{self, Dense};

trait Number: Float + Element + From<f32> {}
impl<T: Float + Element + From<f32>> Number for T {}

/// Ragged sizes, a few of them 0 or 1, with a product that the twin can afford.
fn random_sizes(rng: &mut SmallRng, letters: &str) -> BTreeMap<char, usize> {
    let mut letters: Vec<_> = letters.chars().collect();
    letters.sort_unstable();
    letters.dedup();
    letters.shuffle(rng);
    let mut budget = 12_000_usize;
    let size = |letter| {
        let most = budget.clamp(1, *[4, 12, 40, 300, 1100].choose(rng).unwrap());
        let len = if rng.random_bool(0.02) { 0 } else { rng.random_range(1..=most) };
        budget /= len.max(1);
        (letter, len)
    };
    letters.into_iter().map(size).collect()
}

fn random_dense<T: Number>(
    rng: &mut SmallRng,
    letters: &str,
    sizes: &BTreeMap<char, usize>,
) -> Dense<T> {
    let broadcast = letters.chars().find(|_| rng.random_bool(0.04));
    let shape: Vec<_> =
        letters.chars().map(|c| if Some(c) == broadcast { 1 } else { sizes[&c] }).collect();
    let value = |_| T::from(rng.random::<f32>() - 0.5) / T::from(0.3);
    let mut values: Vec<T> = (0..shape.iter().product()).map(value).collect();
    if rng.random_bool(0.1) {
        for special in [f32::INFINITY, -f32::NAN, -0.0, 0.0, 1e-42] {
            values.choose_mut(rng).into_iter().for_each(|value| *value = special.into());
        }
    }
    Dense { letters: letters.to_owned(), shape, values }
}

/// Checks `operation` under a few layouts, and returns what `explain` said of them.
fn check<T: Number>(
    rng: &mut SmallRng,
    operands: &[Dense<T>],
    expected: &Dense<T>,
    operation: impl Fn(&[Array]) -> Array,
) -> String {
    let values = expected.clone().map(T::canonical).values;
    let trial = |_| {
        let (mesh, (runtime, is_isolated)) = (random_mesh(rng), random_runtime(rng));
        runtime.run(|| {
            let place = |dense: &Dense<T>| {
                let sharding = random_sharding(rng, &mesh, dense.shape.len());
                Array::from_slice(&dense.shape, &dense.values, &sharding).unwrap()
            };
            let arrays: Vec<_> = operands.iter().map(place).collect();
            let (result, explanation) = run_and_explain(&arrays, is_isolated, &operation);
            let listing = explanation.to_string();
            assert_holds(&result, &expected.shape, &values, &listing);
            listing
        })
    };
    (0..4).map(trial).collect()
}

fn check_einsum<T: Number>(rng: &mut SmallRng, subscripts: &str) -> String {
    let (inputs, output) = subscripts.split_once("->").unwrap();
    let sizes = random_sizes(rng, &inputs.replace(',', ""));
    let operands: Vec<Dense<T>> =
        inputs.split(',').map(|letters| random_dense(rng, letters, &sizes)).collect();
    check(rng, &operands, &twin::einsum(&operands, output), |arrays| {
        Array::einsum(subscripts, &arrays.iter().collect::<Vec<_>>()).unwrap()
    })
}

fn check_einsum_in_any_type(rng: &mut SmallRng, subscripts: &str) -> String {
    if rng.random() {
        check_einsum::<f32>(rng, subscripts)
    } else {
        check_einsum::<f64>(rng, subscripts)
    }
}

#[test]
fn matrix_products() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let forms =
        ["ik,kj->ij", "ik,kj->ij", "ki,jk->ji", "ik,k->i", "k,k->", "bik,bkj->bij", "ihk,hkj->ij"];
    let listings: String =
        (0..500).map(|case| check_einsum_in_any_type(rng, forms[case % forms.len()])).collect();
    // The cases must reach every kind of transfer.
    for kind in
        ["place", "gather", "complete cut leaves", "running sums", "tree nodes", "distribute"]
    {
        assert!(listings.matches(kind).count() >= 10, "too few plans say '{kind}'");
    }
}

#[test]
fn any_einsum() {
    let rng = &mut SmallRng::seed_from_u64(2);
    for _ in 0..500 {
        let mut term = |_| {
            let rank = rng.random_range(0..=3);
            let mut letters: Vec<_> =
                ['a', 'b', 'c', 'd'].choose_multiple(rng, rank).copied().collect();
            letters.shuffle(rng);
            letters.into_iter().collect::<String>()
        };
        let terms: Vec<_> = (0..3).map(&mut term).collect();
        let inputs = terms[..rng.random_range(1..=3)].join(",");
        let mut output: Vec<_> =
            "abcd".chars().filter(|&c| inputs.contains(c) && rng.random()).collect();
        output.shuffle(rng);
        check_einsum_in_any_type(rng, &format!("{inputs}->{}", String::from_iter(output)));
    }
}

#[test]
fn diagonals() {
    let rng = &mut SmallRng::seed_from_u64(3);
    for subscripts in ["aa->a", "aa->", "aba->ba", "aab,bc->ac"].repeat(8) {
        let (inputs, output) = subscripts.split_once("->").unwrap();
        let sizes = ['a', 'b', 'c'].map(|letter| (letter, rng.random_range(1..12))).into();
        let operands: Vec<Dense<f32>> =
            inputs.split(',').map(|term| random_dense(rng, term, &sizes)).collect();
        check(rng, &operands, &twin::einsum(&operands, output), |arrays| {
            Array::einsum(subscripts, &arrays.iter().collect::<Vec<_>>()).unwrap()
        });
    }
}

fn check_reductions<T: Number>(rng: &mut SmallRng) {
    let letters = &"abc"[..rng.random_range(0..=3)];
    let sizes = random_sizes(rng, letters);
    let x = [random_dense::<T>(rng, letters, &sizes)];
    let mut dims: Vec<usize> = (0..letters.len()).filter(|_| rng.random_bool(0.6)).collect();
    dims.shuffle(rng);
    let kept: String =
        letters.char_indices().filter(|(dim, _)| !dims.contains(dim)).map(|dim| dim.1).collect();
    let terms: usize = dims.iter().map(|&dim| x[0].shape[dim]).product();

    let listing = check(rng, &x, &x[0].sum(&kept), |x| x[0].sum(&dims[..]));
    assert!(!listing.contains("gather"), "{listing}");
    check(rng, &x, &x[0].sum(&kept).map(|sum| sum / T::from(terms as f32)), |x| {
        x[0].mean(&dims[..])
    });
    if terms > 0 {
        check(rng, &x, &x[0].reduce(&kept, T::maximum), |x| x[0].max(&dims[..]));
        check(rng, &x, &x[0].reduce(&kept, T::minimum), |x| x[0].min(&dims[..]));
    }
}

#[test]
fn reductions() {
    let rng = &mut SmallRng::seed_from_u64(4);
    for _ in 0..60 {
        check_reductions::<f32>(rng);
        check_reductions::<f64>(rng);
    }
}

fn check_arithmetic<T: Number>(rng: &mut SmallRng) {
    let sizes = random_sizes(rng, "abc");
    let starts = [rng.random_range(0..=3), rng.random_range(0..=3)];
    let pair = starts.map(|start| random_dense::<T>(rng, &"abc"[start..], &sizes));
    let expected =
        Dense::build(&"abc"[starts[0].min(starts[1])..], &[&pair[0], &pair[1]], |point| {
            let (a, b) = (pair[0].at(point), pair[1].at(point));
            ((a * b + a) / (T::from(2.0) - b)).maximum(-a)
                - (b.abs().sqrt() * T::from(0.75)).minimum(a * a)
        });
    check(rng, &pair, &expected, |pair| {
        let (a, b) = (&pair[0], &pair[1]);
        ((a * b + a) / (2.0 - b)).maximum(&-a) - (b.abs().sqrt() * 0.75).minimum(a.square())
    });
}

#[test]
fn arithmetic_with_broadcasting() {
    let rng = &mut SmallRng::seed_from_u64(5);
    for _ in 0..50 {
        check_arithmetic::<f32>(rng);
        check_arithmetic::<f64>(rng);
    }
}

#[test]
fn transposing_resharding_and_reassembling() {
    let rng = &mut SmallRng::seed_from_u64(6);
    for _ in 0..150 {
        let letters = &"abc"[..rng.random_range(0..=3)];
        let sizes = random_sizes(rng, letters);
        let x = [random_dense::<f32>(rng, letters, &sizes)];
        let mut order: Vec<_> = (0..letters.len()).collect();
        order.shuffle(rng);
        let turned: String = order.iter().map(|&dim| &letters[dim..=dim]).collect();
        let mesh = random_mesh(rng);
        let target = random_sharding(rng, &mesh, letters.len());
        let expected = twin::einsum(&x, &turned);
        check(rng, &x, &expected, |x| {
            let moved = x[0].transpose(&order[..]).device_put(&target).unwrap();
            assert_eq!(moved.sharding(), &target);
            moved
        });

        let whole = Array::from_slice(&expected.shape, &expected.values, &target).unwrap();
        let shards: Vec<_> =
            whole.local_shards().unwrap().iter().map(|s| s.data().clone()).collect();
        let again = Array::from_shards(&shards, &target).unwrap();
        assert_holds(
            &again,
            &expected.shape,
            &expected.clone().map(Float::canonical).values,
            "from_shards",
        );
    }
}

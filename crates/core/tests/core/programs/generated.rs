//! Random programs have the same bits operation by operation on one device, and optimised on any mesh.

use isoshard_core::transform::{Function, jvp, recompute, value_and_grad, vjp};
use isoshard_core::{Array, DType, Runtime, internal};
use isoshard_layout::{Mesh, NamedSharding};
use rand::prelude::*;

use crate::support::{random_mesh, random_runtime, random_sharding};

const SIDE: usize = 5;

/// Extends `pool` by `steps` values. Every dimension has the size `SIDE`, so that any two broadcast.
/// Without a `mesh`, nothing is placed or recomputed.
fn grow(pool: &mut Vec<Array>, seed: u64, steps: usize, mesh: Option<&Mesh>) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    for _ in 0..steps {
        let mut pick = || {
            let recent = if rng.random_bool(0.6) { pool.len().saturating_sub(2) } else { 0 };
            pool[recent..].choose(rng).unwrap().clone()
        };
        let (a, b) = (pick(), pick());
        let (dim, seed) = (rng.random_range(0..a.rank().max(1)), rng.random());
        pool.push(match rng.random_range(0..16) {
            0 | 1 => &a + &b,
            2 => &a - &b * 0.5,
            3 | 4 => (&a * &b).tanh(),
            5 => &a / (b.square() + 1.0),
            6 => a.maximum(&b),
            7 => a.cast(DType::F64).exp().tanh().cast(DType::F32),
            8 if a.rank() > 0 => a.mean(dim),
            9 if a.rank() > 0 => &a - a.max(dim),
            10 => {
                let mut order: Vec<_> = (0..a.rank()).collect();
                order.shuffle(rng);
                a.transpose(&order[..])
            }
            11 if a.rank() > 0 && b.rank() > 0 => a.matmul(&b) * 0.2,
            12 | 13 => mesh.map_or(a.clone(), |mesh| {
                let rng = &mut SmallRng::seed_from_u64(seed);
                let whole = NamedSharding::replicated(mesh);
                let to = if rng.random() { whole } else { random_sharding(rng, mesh, a.rank()) };
                a.device_put(&to).unwrap()
            }),
            14 => {
                let body = |mut inner: Vec<Array>| {
                    grow(&mut inner, seed, 4, mesh);
                    inner.split_off(inner.len() - 1)
                };
                if mesh.is_some() { recompute(&[a, b], body) } else { body(vec![a, b]) }.remove(0)
            }
            _ => -&a,
        });
    }
}

/// A loss, then some of the values on the way.
fn program(mut pool: Vec<Array>, seed: u64, mesh: Option<&Mesh>) -> Vec<Array> {
    grow(&mut pool, seed, 25, mesh);
    let loss = pool.iter().rev().step_by(7).map(|x| x.square().mean(..)).reduce(|a, b| a + b);
    [loss.unwrap()].into_iter().chain(pool.into_iter().rev().step_by(9)).collect()
}

/// Its results, its gradient in two ways, and the change of that along the arguments.
fn with_derivatives(x: &[Array], seed: u64, mesh: Option<&Mesh>) -> Vec<Array> {
    let gradient = |x: Vec<Array>| value_and_grad(&x, |x| program(x, seed, mesh)).1;
    let (first, second) = jvp(x, x, gradient);
    let (results, pullback) = vjp(x, |x| program(x, seed, mesh));
    [program(x.to_vec(), seed, mesh), first, second, pullback.call(&results)].concat()
}

fn bits(arrays: &[Array]) -> Vec<Vec<u8>> {
    arrays.iter().map(|array| internal::to_bytes(array).unwrap()).collect()
}

#[test]
fn optimising_placing_and_recomputing_change_no_bit() {
    for seed in 0..std::env::var("ROUNDS").map_or(24, |rounds| rounds.parse().unwrap()) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let draw =
            |rank| Array::from_fn(&vec![SIDE; rank], None, |_| rng.random_range(-1.0..1_f32));
        let x = [1, 3, 2, 2].map(draw).map(Result::unwrap);
        let expected = bits(&with_derivatives(&x, seed, None));

        let (mesh, (runtime, is_isolated)) = (random_mesh(rng), random_runtime(rng));
        runtime.run(|| {
            let place = |x: &Array| x.device_put(&random_sharding(rng, &mesh, x.rank())).unwrap();
            let placed: Vec<_> = x.iter().map(place).collect();
            assert!(bits(&with_derivatives(&placed, seed, Some(&mesh))) == expected, "seed {seed}");

            let whole =
                Function::trace("jit", &placed, |x| with_derivatives(&x, seed, Some(&mesh)));
            let plan = whole.explain().unwrap();
            // The third call plays a script.
            for _ in 0..3 {
                // The function may take over the memory of a fresh copy.
                let give =
                    |(n, x): (u64, &Array)| if seed >> n & 1 == 0 { x * 1.0 } else { x.clone() };
                let given: Vec<_> = (0..).zip(&placed).map(give).collect();
                let before = Runtime::current().bytes_copied();
                let results = whole.call(given);
                let copied = Runtime::current().bytes_copied() - before;
                assert_eq!(copied, if is_isolated { plan.bytes_moved() } else { 0 }, "seed {seed}");
                assert!(bits(&results) == expected, "seed {seed}: {plan}");
            }
            assert_eq!(whole.scripts(), usize::from(runtime.memory_budget().is_none()));
            assert!(bits(&placed) == bits(&x), "seed {seed}: an argument was overwritten");
        });
    }
}

//! Micro-batches against the whole batch: their bits, their memory, and what is refused.

use std::panic::{AssertUnwindSafe, catch_unwind};

use isoshard_core::linalg::{self, Triangular};
use isoshard_core::transform::{Function, accumulate, recompute, scan, value_and_grad, vmap};
use isoshard_core::{Array, DType, Key, Runtime, Sliding, internal};
use rand::prelude::*;

use super::{operations, values};
use crate::support::{random_mesh, random_runtime, random_sharding, sharding};

/// Takes `x` of the shape `[rows, 5, 6]`, `tokens` below 9 of `[rows, 5]`, and `w` of `[9, 6]`.
type Body = fn(&Array, &Array, &Array) -> Vec<Array>;

const DIMS: [Option<usize>; 3] = [Some(0), Some(0), None];

fn arguments(rng: &mut SmallRng, rows: usize, dtype: DType) -> Vec<Array> {
    let key = Key::new(rng.random());
    let normal = |n, shape: &[usize]| Array::normal(key.fold_in(n), shape, dtype, None).unwrap();
    let tokens = Array::randint(key.fold_in(2), &[rows, 5], 0..9, None).unwrap();
    vec![normal(0, &[rows, 5, 6]), tokens, normal(1, &[9, 6])]
}

/// The loss, and its gradients with respect to both `x` and `w`.
fn gradients(x: &Array, w: &Array, loss: impl FnOnce(&Array, &Array) -> Array) -> Vec<Array> {
    let (loss, gradients) = value_and_grad(&[x.clone(), w.clone()], |p| vec![loss(&p[0], &p[1])]);
    [loss, gradients].concat()
}

fn logits(x: &Array, w: &Array) -> Array {
    x.matmul(&w.transpose([1, 0]))
}

fn einsum(spec: &str, a: &Array, b: &Array) -> Array {
    Array::einsum(spec, &[a, b]).unwrap()
}

const SEPARATE: &[(&str, Body)] = &[
    ("reductions", |x, tokens, _| {
        let near_one = x * 0.01 + 1;
        let of_floats = [x.sum(0), x.mean(..), near_one.prod([0, 2]), x.max([0, 1]), x.min(0)];
        let of_others = [tokens.sum(0), tokens.less(8).all(0), tokens.equal(0).any(0)];
        of_floats.into_iter().chain(of_others).collect()
    }),
    ("places of extremes", |x, tokens, _| vec![x.argmax(0), tokens.argmin(..)]),
    ("signed zeros", |x, tokens, w| {
        let (zeros, table) = (-x.abs() * 0.0, -w.abs() * 0.0);
        let added = table.scatter_add(0, &(tokens % 4), &zeros);
        vec![zeros.sum(0), einsum("bse,bse->e", &zeros, &x.abs()), zeros.max(0), added]
    }),
    ("the batch nested inside", |x, tokens, w| {
        let (inside, sources) = (x.transpose([1, 0, 2]), x.swap_axes(0, 1));
        let added = w.scatter_add(0, &tokens.transpose([1, 0]), &sources);
        let last = x.transpose([2, 1, 0]);
        vec![inside.sum(..), inside.sum([0, 1]), einsum("esb,esb->", &last, &last.sin()), added]
    }),
    ("leaves", |x, _, w| gradients(x, w, |x, w| logits(&x.at(1, 2), w).tanh().square().mean(..))),
    ("flattened", |x, tokens, w| {
        gradients(x, w, |x, w| {
            let rows = x.flatten(0, 1) + w.take(0, &tokens.ravel());
            let losses =
                logits(&rows.dropout(Key::new(1), 0.3), w).cross_entropy(1, &tokens.ravel());
            losses.reshape(tokens.shape()).mean(1).mean(0)
        })
    }),
    ("tied weights and dropout", |x, tokens, w| {
        gradients(x, w, |x, w| {
            let h = (w.take(0, tokens) + x).dropout(Key::new(1), 0.2);
            let h = h.causal_attention(&h, x, [1, 2]).rms_norm(2, &w.at(0, 0), 1e-5);
            logits(&h, w).cross_entropy(2, tokens).dropout(Key::new(2), 0.2).mean(..)
        })
    }),
    ("masked mean", |x, tokens, w| {
        let mask = tokens.less(6).cast(x.dtype()) * 0.5;
        gradients(x, w, |x, w| {
            (logits(x, w).cross_entropy(2, tokens) * &mask).sum(..) / mask.sum(..)
        })
    }),
    ("a count in each row", |x, tokens, _| {
        vec![x / tokens.less(6).sum_as(.., x.dtype()).maximum(1)]
    }),
    ("a function of totals", |x, _, w| {
        gradients(x, w, |x, w| logits(x, w).square().mean(..).sqrt() + logits(x, w).max(0).sum(..))
    }),
    ("rearranged", |x, _, w| {
        gradients(x, w, |x, w| {
            let y = logits(x, w).flip(1).roll(2, 2).pad_each(&[(0, 0), (1, 2), (0, 1)], 0.5);
            let halves = y.transpose([2, 0, 1]).split(0, &[3, 7]);
            let y = Array::concatenate(&[&halves[1], &halves[0].sin()], 0);
            let y = y.set_at(2, 1, &y.at(2, 3).cos());
            y.at(0, 4).tanh().sum(..) + y.square().mean(..)
        })
    }),
    ("ordered", |x, _, w| {
        gradients(x, w, |x, w| {
            let y = logits(x, w).cumsum(1).sort(2);
            (y.top_k(1, 2).0.sin()).sum(..) + y.median(2).mean(..)
        })
    }),
    ("lookups in each row", |x, tokens, w| {
        let at = (tokens % 6).expand_dims(2);
        let mut results = gradients(x, w, |x, w| {
            let y = logits(x, w);
            let picked = y.take_along_axis(2, &at).sin();
            let y = y.scatter_along_axis(2, &(&at + 1), &picked);
            y.scatter_add_along_axis(2, &at, &picked).take_list(1, &[4, 0, 4]).square().mean(..)
        });
        results.push(w.scatter(0, tokens, x));
        results
    }),
    ("convolution", |x, _, w| {
        gradients(x, w, |x, w| {
            let y = x.conv(&w.slice(1, 0..5).reshape(&[3, 5, 3]), &Sliding::new());
            y.max_pool(&[2], &Sliding::new()).square().mean(..)
        })
    }),
    ("recomputed", |x, _, w| {
        gradients(x, w, |x, w| {
            let block = |p: Vec<Array>| vec![logits(&p[0], &p[1]).softmax(2).matmul(&p[1])];
            recompute(&[x.clone(), w.clone()], block)[0].square().mean(..)
        })
    }),
    ("values as long as the batch", |x, tokens, w| {
        let (rows, seed) = (x.shape()[0], w.sum(..).abs().cast(DType::U64));
        let key = Key::from_array(seed);
        let order = Array::permutation(&key, rows, None).unwrap().cast(x.dtype());
        let noise = Array::normal(&key, &[rows, 6], x.dtype(), None).unwrap();
        let captured = Array::normal(Key::new(3), &[rows], x.dtype(), None).unwrap();
        let y = logits(&(x.sum(1) + noise), w).sum(1) * order + captured;
        vec![y.sum(0), y, tokens.tril(0, 1, 0), tokens.clone(), w.clone(), w.sin()]
    }),
    ("each example's gradient", |x, _, w| {
        let each = vmap(std::slice::from_ref(x), &[Some(0)], |x| {
            gradients(&x[0], w, |x, w| logits(x, w).tanh().sum(..))
        });
        vec![each[2].tanh().mean(0), each[0].clone()]
    }),
    ("linear algebra", |x, _, w| {
        let (x, w) = (x.cast(DType::F64), w.cast(DType::F64));
        let ridge = Array::eye(&[5, 5], DType::F64, None).unwrap();
        gradients(&x, &w.slice(0, 0..6), |x, w| {
            let each = vmap(std::slice::from_ref(x), &[Some(0)], |x| {
                let solved = linalg::solve_triangular(
                    &(w.abs() + 2),
                    &x[0].transpose([1, 0]),
                    Triangular::LOWER,
                );
                let y = solved.unwrap().transpose([1, 0]);
                vec![linalg::cholesky(&(logits(&y, &y) + &ridge)).unwrap()]
            });
            each[0].mean(..)
        })
    }),
    ("a loop in each row", |x, _, w| {
        gradients(x, w, |x, w| {
            let step = |h: Vec<Array>, x: Vec<Array>| {
                (vec![(logits(&h[0], w).matmul(w) * 0.1 + &x[0]).tanh()], Vec::new())
            };
            let first = x.at(1, 0).zeros_like();
            scan(&[first], std::slice::from_ref(x), &[1], step).0[0].mean(..)
        })
    }),
    ("nothing in each row", |x, _, _| {
        let empty = x.slice(1, 0..0);
        vec![empty.sum(0), empty.sum(..), einsum("bse,bsf->ef", &empty, &empty), empty]
    }),
    ("nested", |x, _, w| {
        accumulate(std::slice::from_ref(x), &[Some(1)], 2, |x| vec![logits(&x[0], w).sum([0, 1])])
    }),
];

fn bytes_of(arrays: &[Array]) -> Vec<Vec<u8>> {
    arrays.iter().map(|array| internal::to_bytes(array).unwrap()).collect()
}

#[test]
fn micro_batches_have_the_bits_of_the_whole_batch() {
    let rounds = std::env::var("ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    for (seed, (name, body)) in SEPARATE.iter().enumerate() {
        let rng = &mut SmallRng::seed_from_u64(seed as u64);
        let body = |x: Vec<Array>| body(&x[0], &x[1], &x[2]);
        for round in 0..rounds {
            let (rows, size) = match round % 4 {
                0 => (rng.random_range(130..200), rng.random_range(20..90)),
                1 => (rng.random_range(4..15), 3),
                2 => (rng.random_range(2..7), 1),
                _ => (rng.random_range(1..20), rng.random_range(2..12)),
            };
            let dtype = *[DType::F32, DType::F32, DType::F64, DType::BF16].choose(rng).unwrap();
            let arguments = arguments(rng, rows, dtype);
            let expected = bytes_of(&body(arguments.clone()));
            let (mesh, (runtime, is_isolated)) = (random_mesh(rng), random_runtime(rng));
            let place = |x: &Array| x.device_put(&random_sharding(rng, &mesh, x.rank())).unwrap();
            let placed: Vec<_> = arguments.iter().map(place).collect();
            let context = format!("{name}, by {size} of {placed:?}");
            runtime.run(|| {
                let whole = Function::trace("jit", &placed, body);
                let jitted = Function::trace("jit", &placed, |x| accumulate(&x, &DIMS, size, body));
                let results = jitted.call(placed.clone());
                assert!(bytes_of(&results) == expected, "{context}");
                let planned = if is_isolated { jitted.explain().unwrap().bytes_moved() } else { 0 };
                assert_eq!(Runtime::current().bytes_copied(), planned, "{context}");
                for (result, plain) in results.iter().zip(whole.call(placed.clone())) {
                    assert_eq!(result.sharding(), plain.sharding(), "{context}");
                }
            });
        }
    }
}

#[test]
fn every_size_of_a_micro_batch_gives_one_result() {
    let arguments = arguments(&mut SmallRng::seed_from_u64(0), 70, DType::F32);
    for name in ["leaves", "flattened"] {
        let (_, body) = SEPARATE.iter().find(|case| case.0 == name).unwrap();
        let body = |x: Vec<Array>| body(&x[0], &x[1], &x[2]);
        let expected = bytes_of(&body(arguments.clone()));
        for size in 1..=72 {
            assert!(bytes_of(&accumulate(&arguments, &DIMS, size, body)) == expected, "{size}");
        }
    }
}

#[test]
fn a_function_that_mixes_rows_is_refused() {
    let mixing: &[(&str, Body)] = &[
        ("`subtract` brings a `sum`", |x, _, _| vec![x - x.mean(0)]),
        ("`subtract` brings a `max`", |x, _, _| vec![x.softmax(0)]),
        ("`subtract` brings a `sum`", |x, _, w| {
            gradients(x, w, |x, w| x.layer_norm(0, &w.sum(0), &w.max(0), 1e-5).sum(..))
        }),
        ("`dot` brings a `dot`", |x, _, w| {
            let step = |w: &Array| w - &gradients(x, w, |x, w| logits(x, w).sin().sum(..))[2];
            vec![step(&step(w))]
        }),
        ("`cumsum`", |x, _, _| vec![x.cumsum(0)]),
        ("`sort`", |x, _, _| vec![x.sort(0)]),
        ("`roll`", |x, _, _| vec![x.roll(0, 1)]),
        ("`flip`", |x, _, _| vec![x.flip(0)]),
        ("`slice`", |x, _, _| vec![x.slice(0, 1..)]),
        ("`concatenate`", |x, _, _| vec![Array::concatenate(&[x, x], 0)]),
        ("`take`", |x, _, _| vec![x.take_list(0, &[5, 4, 3, 2, 1, 0])]),
        ("`dot`", |x, _, _| vec![einsum("ase,bse->ab", x, x)]),
        ("`add`", |x, _, _| vec![x + x.transpose([2, 1, 0])]),
        ("`diagonal`", |x, _, _| vec![x.diagonal(0, 2)]),
        ("`reshape`", |x, _, _| vec![x.unflatten(0, &[2, 3])]),
        ("`reshape`", |x, _, _| vec![x.swap_axes(0, 1).ravel()]),
        ("`windows`", |x, _, _| vec![x.swap_axes(0, 2).avg_pool(&[2], &Sliding::new())]),
        ("`lu`", |x, _, _| vec![linalg::inv(&x.sum(1)).unwrap()]),
    ];
    let arguments = arguments(&mut SmallRng::seed_from_u64(0), 6, DType::F32);
    for ((expected, body), size) in mixing.iter().flat_map(|case| [(case, 3), (case, 100)]) {
        let attempt = || accumulate(&arguments, &DIMS, size, |x| body(&x[0], &x[1], &x[2]));
        let payload = catch_unwind(AssertUnwindSafe(attempt)).expect_err(expected);
        let message = payload.downcast_ref::<String>().unwrap();
        assert!(message.contains(&format!("mixes rows of the batch: {expected}")), "{message}");
    }
}

#[test]
fn an_index_out_of_range_poisons_the_totals() {
    let mut x = arguments(&mut SmallRng::seed_from_u64(0), 8, DType::F32);
    x[1] = Array::from_fn(&[8, 5], None, |at| if at == [4, 2] { 11 } else { 0 }).unwrap();
    let sum = accumulate(&x, &DIMS, 3, |x| vec![x[2].take(0, &x[1]).sum(..)]).remove(0);
    assert_eq!(sum.wait().unwrap_err().to_string(), "take: index 11 is out of range for size 9");
}

/// The gradients of a deep model with dropout and a masked loss, on a batch of `rows` sequences that
/// `x` splits. The weights lie as `spec` says, and are gathered.
fn deep(rows: usize, (mesh, spec): (&'static str, &str), size: usize) -> (Function, Vec<Array>) {
    let mut arguments = vec![values(9, &[rows, 16, 2], mesh, "x")];
    arguments.extend((0..6).map(|n| values(n, &[if n == 0 { 2 } else { 32 }, 32], mesh, spec)));
    let function = Function::trace("jit", &arguments, |given| {
        accumulate(&given[..1], &[Some(0)], size, |x| {
            let (x, mask) = (&x[0], x[0].sum(2).abs());
            let loss = |weights: Vec<Array>| {
                let layer = |h: Array, w: &Array| {
                    let w = w.device_put(&sharding(mesh, "")).unwrap();
                    (h.matmul(&w) * 0.3).tanh().dropout(Key::new(0), 0.1)
                };
                vec![(weights.iter().fold(x.clone(), layer).mean(2) * &mask).sum(..) / mask.sum(..)]
            };
            value_and_grad(&given[1..], loss).1
        })
    });
    (function, arguments)
}

#[test]
fn micro_batches_take_a_fraction_of_the_memory() {
    for layout in [("x=1", ""), ("x=2", ""), ("x=2", "x")] {
        let [whole, micro] = [128, 6].map(|size| {
            let builder = Runtime::builder().isolated(true).threads(4).memory(1 << 30);
            internal::with_grain(builder, 16).build().unwrap().run(|| {
                let (function, arguments) = deep(128, layout, size);
                let bytes = bytes_of(&function.call(arguments));
                let peak = Runtime::current().memory_use().unwrap().peak;
                (bytes, function.explain().unwrap(), peak)
            })
        });
        let (explained, flops) = (micro.1.peak_memory(), micro.1.flops());
        println!("{explained} of {}, {} of {}", whole.1.peak_memory(), micro.2, whole.2);
        assert!(micro.0 == whole.0);
        assert!(6 * explained < whole.1.peak_memory() && 5 * micro.2 < whole.2);
        // The pass that counts does not run the model.
        assert!(100 * flops < 102 * whole.1.flops(), "{flops} for {}", whole.1.flops());
    }
}

#[test]
fn the_nodes_that_are_held_grow_as_the_logarithm() {
    let beyond_the_input = |rows: usize| {
        let x = values(0, &[rows, 64, 64], "x=1", "");
        let gram = |x: Vec<Array>| vec![einsum("bse,bsf->ef", &x[0], &x[0])];
        let function = Function::trace("jit", &[x], |x| accumulate(&x, &[Some(0)], 1, gram));
        let plan = function.explain().unwrap();
        assert!(operations(&plan).len() < 3 * rows);
        plan.peak_memory() as usize / (64 * 64 * 4) - rows
    };
    assert_eq!([4, 16, 256].map(beyond_the_input), [4, 6, 10]);
}

#[test]
fn every_device_has_its_share_of_each_micro_batch() {
    // The first micro-batches lie on the first device alone, so their rows have to be dealt out. A
    // node has a power of two of rows, which three devices cannot share evenly.
    for (mesh, size, least_percent) in [("x=4", 8, 98), ("x=3", 6, 70)] {
        let plan = |each| deep(5 * size, (mesh, ""), each).0.explain().unwrap();
        let (whole, micro) = (plan(5 * size), plan(size));
        let listing = micro.to_string();
        let products = listing.lines().filter(|l| l.contains("dot(") && l.contains("16, 32]"));
        let types: Vec<_> = products.map(|line| line.split_once("): ").unwrap().1).collect();
        let expected = format!("float32[{size}, 16, 32] P('x', None, None) on {mesh}");
        assert_eq!(types, [&expected; 5 * 11]);
        for (micro, whole) in micro.devices().iter().zip(whole.devices()) {
            assert!(100 * micro.flops > least_percent * whole.flops, "{micro:?} {whole:?}");
        }
    }
}

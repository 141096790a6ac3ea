//! What functions hold while they run. A budget that is never reached does the counting.

use isoshard_core::transform::{Function, recompute, value_and_grad};
use isoshard_core::{Array, Runtime, internal};

use super::values;
use crate::support::{isolated, sharding};

fn counting() -> Runtime {
    Runtime::builder().isolated(true).threads(2).memory(1 << 30).build().unwrap()
}

/// One step of gradient descent on a deep model whose weights lie as `spec` says. Gives the new weights'
/// fingerprints, a device's peak as explained, and the measured peak of all devices together.
fn train(spec: &str) -> (Vec<String>, u64, usize) {
    const LAYERS: usize = 24;
    counting().run(|| {
        let mut arguments: Vec<_> =
            (0..LAYERS).map(|n| values(n, &[96, 96], "x=8", spec)).collect();
        arguments.push(values(99, &[32, 96], "x=8", "x"));
        let step = Function::trace("jit", &arguments, |given| {
            let (weights, x) = given.split_at(LAYERS);
            let (_, gradients) = value_and_grad(weights, |weights| {
                let layer = |x: Array, w: &Array| {
                    (x.matmul(&w.device_put(&sharding("x=8", "")).unwrap()) * 0.2).tanh()
                };
                vec![weights.iter().fold(x[0].clone(), layer).square().mean(..)]
            });
            weights.iter().zip(gradients).map(|(w, g)| w - g * 0.1).collect()
        });
        let weights = step.call(arguments.clone());
        let peak = Runtime::current().memory_use().unwrap().peak;
        let prints = weights.iter().map(|w| w.fingerprint().unwrap().to_string()).collect();
        (prints, step.explain().unwrap().peak_memory(), peak)
    })
}

#[test]
fn fully_sharded_weights_take_a_fraction_of_the_memory() {
    let (replicated, sharded) = (train(""), train("x"));
    assert_eq!(replicated.0, sharded.0);
    println!(
        "explained {} of {}, measured {} of {}",
        sharded.1, replicated.1, sharded.2, replicated.2
    );
    assert!(10 * sharded.1 < 3 * replicated.1);
    assert!(10 * sharded.2 < 3 * replicated.2);
    assert!(replicated.2.abs_diff(8 * replicated.1 as usize) < replicated.2 / 10);
}

#[test]
fn recomputation_trades_flops_for_memory() {
    let run = |forgets: bool| {
        counting().run(|| {
            let x = [values(0, &[256, 16], "x=1", ""), values(1, &[16, 16], "x=1", "")];
            let block =
                |x: Vec<Array>| vec![(0..6).fold(x[0].clone(), |h, _| h.matmul(&x[1]).tanh())];
            let gradient = Function::trace("jit", &x, |x| {
                let next = |h: Array, w: &Array| {
                    let given = vec![h, w.clone()];
                    if forgets { recompute(&given, block) } else { block(given) }.remove(0)
                };
                value_and_grad(&x, |x| {
                    vec![(0..6).fold(x[0].clone(), |h, _| next(h, &x[1])).sum(..)]
                })
                .1
            });
            let results = gradient.call(x.to_vec());
            let peak = Runtime::current().memory_use().unwrap().peak;
            (results[1].fingerprint(), gradient.explain().unwrap().flops(), peak)
        })
    };
    let (kept, forgotten) = (run(false), run(true));
    assert_eq!(kept.0, forgotten.0);
    assert!(forgotten.1 > kept.1 && 3 * forgotten.1 < 4 * kept.1, "{kept:?} {forgotten:?}");
    assert!(2 * forgotten.2 < kept.2, "{kept:?} {forgotten:?}");
}

#[test]
fn a_result_takes_over_an_argument_that_nothing_else_holds() {
    for runtime in [Runtime::current(), isolated()] {
        runtime.run(|| {
            let fresh = || values(0, &[300, 100], "x=2", "x") * 1.0;
            let halve = Function::trace("jit", &[fresh()], |x| vec![&x[0] * 0.5 + 1.0]);
            let expected = (fresh() * 0.5 + 1.0).fingerprint();

            let x = fresh();
            let (buffers, y) = (internal::buffers(&x), halve.call(vec![x]).remove(0));
            assert!(internal::buffers(&y).iter().zip(&buffers).all(|(a, b)| a.shares_buffer(b)));
            assert_eq!(y.fingerprint(), expected);

            // A clone, and a view of the same buffers.
            for keep in [Array::clone, |x: &Array| x.transpose([1, 0])] {
                let x = fresh();
                let (kept, y) = (keep(&x), halve.call(vec![x]).remove(0));
                assert_eq!(
                    (kept.fingerprint(), y.fingerprint()),
                    (keep(&fresh()).fingerprint(), expected.clone())
                );
            }
        });
    }
}

#[test]
fn many_steps_hold_what_a_few_do() {
    counting().run(|| {
        let mut w = vec![values(0, &[8, 8], "x=2", "x")];
        let step = Function::trace("jit", &w, |w| {
            let (_, g) = value_and_grad(&w, |w| vec![w[0].matmul(&w[0]).tanh().mean(..)]);
            vec![&w[0] - &g[0] * 0.01]
        });
        let held = [10, 300].map(|steps| {
            (0..steps).for_each(|_| w = step.call(std::mem::take(&mut w)));
            Runtime::current().memory_use().unwrap().resident
        });
        assert_eq!(held, [8 * 8 * 4; 2]);
    });
}

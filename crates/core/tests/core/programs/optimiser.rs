//! What is left of a function, and what it counts.

use isoshard_core::internal::explain;
use isoshard_core::transform::{Function, value_and_grad};
use isoshard_core::{Array, Runtime};

use super::{operations, values};
use crate::support::sharding;

fn listed(x: &[Array], body: impl FnOnce(&[Array]) -> Array) -> Vec<String> {
    operations(&explain(x, |x| vec![body(&x)]).unwrap())
}

#[test]
fn a_chain_and_its_reduction_are_one_pass() {
    let x = [values(0, &[8, 6], "x=2", "x"), values(1, &[6], "x=2", "")];
    assert_eq!(listed(&x, |x| ((&x[0] * 2.0 + &x[1]).tanh() * &x[0]).exp()), ["fused"]);
    assert_eq!(listed(&x, |x| (&x[0] - &x[1]).square().sum(1)), ["fused_sum"]);
}

#[test]
fn costly_work_is_not_repeated_across_a_broadcast_or_for_two_users() {
    let x = [values(0, &[8, 6], "x=1", ""), values(1, &[6], "x=1", "")];
    assert_eq!(listed(&x, |x| &x[0] * x[1].exp()), ["exp", "multiply"]);
    let normalised = |x: &[Array]| x[0].exp() / x[0].exp().sum(0);
    assert_eq!(listed(&x, normalised), ["exp", "sum", "divide"]);
}

#[test]
fn dead_and_repeated_work_goes() {
    let x = [values(0, &[6, 6], "x=2", "x")];
    let body = |x: &[Array]| {
        let _unused = x[0].matmul(&x[0].exp());
        x[0].matmul(&x[0]) + x[0].matmul(&x[0])
    };
    assert_eq!(listed(&x, body), ["dot", "add"]);
}

#[test]
fn a_jitted_function_runs_as_few_tasks_as_it_lists() {
    let x = [values(0, &[8, 6], "x=1", "")];
    let body = |x: &[Array]| ((&x[0] * &x[0] + &x[0]).tanh() - &x[0]).sum(1);
    let (function, runtime) = (Function::trace("jit", &x, |x| vec![body(&x)]), Runtime::builder());
    let runtime = runtime.build().unwrap();
    let (eager, eager_tasks) = runtime.record(|| body(&x));
    let (jitted, jitted_tasks) = runtime.record(|| function.call(x.to_vec()));
    assert_eq!((eager_tasks.tasks(), jitted_tasks.tasks()), (5, 1));
    assert_eq!(eager.fingerprint(), jitted[0].fingerprint());
}

#[test]
fn each_device_is_told_its_flops_and_bytes() {
    let x = [values(0, &[6, 128], "x=2", "None,x"), values(1, &[128, 10], "x=2", "x")];
    let plan = explain(&x, |x| vec![x[0].matmul(&x[1]) * 2.0 + 1.0]).unwrap();
    // Each multiplies over half of the terms, finishes half of the sums, and scales all of them.
    let (flops, sent) = (2 * 60 * 64 + 30 + 2 * 60, 2 * 30 * 4);
    for usage in plan.devices() {
        assert_eq!((usage.flops, usage.bytes_sent, usage.bytes_received), (flops, sent, sent));
    }
    assert_eq!((plan.devices().len(), plan.flops(), plan.bytes_moved()), (2, 2 * flops, 2 * sent));

    let x = [values(0, &[10, 100], "x=4", "x")];
    let plan = explain(&x, |x| vec![x[0].exp().tanh()]).unwrap();
    let peaks: Vec<_> = plan.devices().iter().map(|usage| usage.peak_memory).collect();
    assert_eq!(peaks, [3, 3, 3, 1].map(|rows| 2 * rows * 100 * 4));
}

#[test]
fn the_gradient_of_a_gathered_weight_is_scattered_and_never_whole() {
    let (w, x) = (values(0, &[32, 32], "x=4", "x"), values(1, &[1024, 32], "x=4", "x"));
    let plan = explain(&[w, x], |given| {
        let whole = |w: &Array| w.device_put(&sharding("x=4", "")).unwrap();
        value_and_grad(&given[..1], |w| vec![given[1].matmul(&whole(&w[0])).square().sum(..)]).1
    });
    // An all-gather and a reduce-scatter, where an all-reduce would make it three.
    assert_eq!(plan.unwrap().bytes_moved(), 2 * (3 * 32 * 32 * 4));
}

#[test]
fn a_graph_of_100_000_nodes_needs_little_stack() {
    let work = || {
        let x = [Array::from_slice(&[0.5, 3.0], &[2], None).unwrap()];
        let chain = |x: Vec<Array>| (0..50_000).fold(x[0].clone(), |y, _| -(y + &x[0]));
        let (results, gradient) = value_and_grad(&x, |x| vec![(chain(x.clone()) * &x[0]).sum(0)]);
        assert_eq!(results[0].item::<f64>(), Ok(9.25));
        assert_eq!(gradient[0].to_vec::<f64>().unwrap(), [1.0, 6.0]);
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap();
}

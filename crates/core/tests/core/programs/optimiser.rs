//! What is left of a function, and what it counts.

use isoshard_core::internal::{dot, dot_as, explain, with_grain};
use isoshard_core::transform::{Function, value_and_grad};
use isoshard_core::{Array, DType, Runtime};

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
fn a_product_reads_and_gathers_16_bit_operands_as_they_are() {
    for dtype in [DType::BF16, DType::F16] {
        let x = [values(0, &[4, 70], "x=2", ""), values(1, &[70, 20], "x=2", "None,x").cast(dtype)];
        let wide = |w: &Array| w.cast(DType::F32);
        let whole = |w: &Array| w.device_put(&sharding("x=2", "")).unwrap();
        let check = |body: &dyn Fn(&[Array]) -> Array, steps: usize, moved: u64| {
            let function = Function::trace("jit", &x, |x| vec![body(&x)]);
            let plan = function.explain().unwrap();
            assert_eq!((operations(&plan).len(), plan.bytes_moved()), (steps, moved), "{plan}");
            // Outside a trace, a cast that stands by itself makes a copy.
            assert_eq!(function.call(x.to_vec())[0].fingerprint(), body(&x).fingerprint());
        };
        check(&|x| x[0].matmul(&wide(&x[1])), 1, 0);
        check(&|x| wide(&x[1]).transpose([1, 0]).matmul(&x[0].transpose([1, 0])), 3, 0);
        check(&|x| x[0].matmul(&wide(&whole(&x[1]))), 2, 70 * 20 * 2);
        check(&|x| x[0].matmul(&whole(&wide(&x[1]))), 2, 70 * 20 * 2);
        // What is gathered in `f32` anyway is not gathered a second time.
        check(&|x| x[0].matmul(&whole(&wide(&x[1]))) + whole(&wide(&x[1])).sum(0), 5, 70 * 20 * 4);
    }
}

#[test]
fn an_eager_product_of_16_bit_floats_makes_no_copy() {
    let [a, b] = [0, 1].map(|seed| values(seed, &[9, 9], "x=1", "").cast(DType::BF16));
    let expected = a.cast(DType::F32).matmul(&b.cast(DType::F32));
    let runtime = Runtime::builder().build().unwrap();
    let check = |product: &dyn Fn() -> Array, dtype: DType| {
        let (product, timeline) = runtime.record(product);
        assert_eq!(timeline.tasks(), 1 + usize::from(dtype != DType::F32));
        assert_eq!(product.fingerprint(), expected.cast(dtype).fingerprint());
    };
    check(&|| a.matmul(&b), DType::BF16);
    check(&|| Array::einsum("ij,jk", &[&a, &b]).unwrap(), DType::BF16);
    check(&|| a.matmul_as(&b, DType::F32), DType::F32);
    check(&|| dot_as((&a, &[0, 2]), (&b, &[2, 1]), 2, DType::F32), DType::F32);
}

#[test]
fn threads_share_the_terms_of_a_few_rows_times_a_matrix() {
    let on = |threads| with_grain(Runtime::builder().threads(threads), 1024).build().unwrap();
    // Two threads get the leaves 0..4 and 4..9, or 0..6 and 6..12, as nodes that a last task merges.
    for (terms, tasks) in [(&[570][..], 4), (&[12, 50], 5)] {
        let indices: Vec<_> = (2..2 + terms.len()).collect();
        let (left, right) = ([&[0], &indices[..]].concat(), [&indices[..], &[1]].concat());
        for (mesh, spec) in [("x=1", ""), ("x=2", "x")] {
            let x = values(0, &[&[3], terms].concat(), mesh, "");
            let w = values(1, &[terms, &[40]].concat(), mesh, spec);
            let product = || dot(&x, &left, &w, &right, 2);
            let expected = on(1).run(product).fingerprint();
            for threads in [2, 3, 4, 6] {
                let (found, timeline) = on(threads).record(product);
                assert_eq!(found.fingerprint(), expected);
                assert!((threads, spec) != (2, "") || timeline.tasks() == tasks, "{terms:?}");
            }
        }
    }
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
        let x = [Array::from_slice(&[2], &[0.5, 3.0], None).unwrap()];
        let chain = |x: Vec<Array>| (0..50_000).fold(x[0].clone(), |y, _| -(y + &x[0]));
        let (results, gradient) = value_and_grad(&x, |x| vec![(chain(x.clone()) * &x[0]).sum(0)]);
        assert_eq!(results[0].item::<f64>(), Ok(9.25));
        assert_eq!(gradient[0].to_vec::<f64>().unwrap(), [1.0, 6.0]);
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap();
}

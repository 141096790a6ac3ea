//! Jitted functions: their bits, their cache, and their explanations.

use std::cell::Cell;

use isoshard::prelude::*;
use isoshard::{Array, DType, Key};
use isoshard_core::internal::buffers;

use crate::compare::{bits, numbers};
use crate::derivatives::{Net, examples};
use crate::support::*;

#[test]
fn the_sign_of_a_zero_counts_however_deep_in_a_constant() {
    #[derive(Clone, Tree)]
    struct Factors {
        #[tree(constant)]
        both: (f32, Vec<f32>),
    }
    let f = jit(|x: &Tensor<()>, Factors { both }: Factors| (x * both.0, x * both.1[0]));
    for (a, b) in [(0.0, 0.0), (-0.0, 0.0), (0.0, -0.0), (-0.05, 0.0)].repeat(2) {
        let (first, second) = f.call(&Tensor::ones(()), Factors { both: (a, vec![b]) });
        assert_eq!([first, second].map(|y| y.item().unwrap().to_bits()), [a, b].map(f32::to_bits));
    }
    assert_eq!(f.traces(), 4);
}

#[test]
fn a_product_is_rounded_before_it_is_added() {
    let x = Tensor::normal(Key::new(0), Batch.of(1000));
    let f = |x: &Tensor<Batch>| x * x + x;
    let expected: Vec<_> = values(&x).iter().map(|x| x * x + x).collect();
    assert_ne!(expected, values(&x).iter().map(|x| x.mul_add(*x, *x)).collect::<Vec<_>>());
    assert_eq!([values(&f(&x)), values(&jit(f).call(&x))], [&expected[..]; 2]);
}

#[test]
fn jit_changes_no_bit_of_a_gradient_wherever_it_stands() {
    let (net, x) = (Net::random(), examples());
    // The weights are used before, inside and after the part that is jitted.
    let around = |net: &Net, part: &dyn Fn(&Net) -> Tensor<()>| {
        let before = net.up.square().sum((Embed, Hidden));
        before * part(net) + part(net) * net.loss(&x)
    };
    let f = |net: &Net| around(net, &|net| net.loss(&x));
    let expected = bits(&grad(&net, f));

    let (whole, part) = (jit(f), jit(|net: &Net| net.loss(&x)));
    assert_eq!(bits(&whole.call(&net)), bits(&f(&net)));
    assert_eq!(bits(&grad(&net, |net| whole.call(net))), expected);
    assert_eq!(bits(&jit(|net: &Net| grad(net, f)).call(&net)), expected);
    let inner = |net: &Net| grad(net, |net| around(net, &|net| part.call(net)));
    assert_eq!(bits(&inner(&net)), expected);
    assert_eq!(bits(&jit(inner).call(&net)), expected);

    let captured = |net: &Net| jit(|x: &Tensor<(Batch, Embed)>| net.loss(x)).call(&x);
    assert_eq!(bits(&grad(&net, |net| around(net, &captured))), expected);
}

#[test]
fn a_function_is_traced_once_for_each_type_layout_and_constant() {
    let runs = Cell::new(0);
    let f = jit(|x: &Array, factor: f64| {
        runs.set(runs.get() + 1);
        x * factor
    });
    let x = counting();
    let arrays = [
        x.as_array().clone(),
        x.as_array().cast(DType::F64),
        x.transpose((Embed, Batch)).into_array(),
        x.shard(&mesh(), Batch.over(X)).into_array(),
        x.shard(&mesh(), Batch.over(Y)).into_array(),
    ];
    for round in 0..3 {
        for (x, factor) in arrays.iter().flat_map(|x| [0.0, -0.0, 2.0, f64::NAN].map(|f| (x, f))) {
            let x = x + f64::from(round);
            assert_eq!(bits(&f.call(&x, factor)), bits(&(&x * factor)));
        }
        assert_eq!((f.traces(), runs.get()), (20, 20));
    }

    let total =
        jit(|list: Vec<Option<Tensor<()>>>| list.into_iter().flatten().reduce(|a, b| a + b));
    let one = Some(Tensor::ones(()));
    assert_eq!(numbers(&total.call(vec![one.clone(), one.clone()])), [2.0]);
    assert_eq!(numbers(&total.call(vec![one, None])), [1.0]);
    assert!(total.call(vec![None, None]).is_none());
}

#[test]
fn the_cache_forgets_the_least_recently_used() {
    let f = jit(|x: &Tensor<()>, factor: f32| x * factor).with_capacity(2);
    let traces = [1.0, 2.0, 1.0, 3.0, 1.0, 2.0].map(|factor| {
        assert_eq!(f.call(&Tensor::ones(()), factor).item().unwrap(), factor);
        f.traces()
    });
    assert_eq!(traces, [1, 2, 2, 3, 3, 4]);

    let f = jit(|x: &Tensor<()>, number: usize| (x.clone(), number));
    for number in (0..65).chain(1..65).chain([0]) {
        assert_eq!(f.call(&Tensor::ones(()), number).1, number);
    }
    assert_eq!(f.traces(), 66);
}

#[test]
fn the_memory_of_an_owned_argument_is_taken_over() {
    type Weights = Vec<Tensor<Batch>>;
    let is_taken_over = |double: &dyn Fn(Weights) -> Weights| {
        let x = vec![Tensor::ones(Batch.of(1 << 14))];
        let (before, y) = (buffers(x[0].as_array()), double(x));
        buffers(y[0].as_array())[0].shares_buffer(&before[0])
    };
    let double = |x: &Weights| x.map_leaves(|leaf| leaf * 2.0);
    assert!(is_taken_over(&|x| jit(|x: Weights| double(&x)).call(x)));
    assert!(!is_taken_over(&|x| jit(double).call(&x)));
}

#[test]
fn an_owned_argument_that_has_another_handle_keeps_its_values() {
    let double = jit(|x: Tensor<(Batch, Embed)>| x * 2.0);
    let kept = counting();
    let result = double.call(double.call(kept.clone()));
    assert_eq!((values(&kept), values(&result)), (values(&counting()), values(&(&kept * 4.0))));
}

#[test]
fn threads_share_a_function_that_survives_a_panic() {
    let add = jit(|x: &Tensor<Batch>, y: &Tensor<Batch>| x + y);
    let message =
        panic_message(|| add.call(&Tensor::ones(Batch.of(2)), &Tensor::ones(Batch.of(3))));
    assert_eq!(message, "add: `Batch` differs in size: [Batch: 2] and [Batch: 3]");
    std::thread::scope(|scope| {
        for value in [1.0, 2.0, 3.0] {
            let (add, x) = (&add, Tensor::full(Batch.of(2), value));
            scope.spawn(move || assert_eq!(values(&add.call(&x, &x)), [2.0 * value; 2]));
        }
    });
}

#[test]
fn a_whole_function_is_explained_without_running() {
    strictly(|runtime| {
        let (net, x) = (Net::random(), examples()).shard(&mesh(), (Batch.over(X), Hidden.over(Y)));
        let step = jit(|net: &Net<_>, x: &Tensor<(Sharded<Batch, X>, Embed)>| {
            grad(net, |net: &Net<Sharded<Hidden, Y>>| net.loss(x))
        });
        bits(&net);
        x.wait().unwrap();
        let before = runtime.bytes_copied();
        let plan = step.explain(&net, &x).unwrap();
        let same = explain((&net, &x), |(net, x)| step.call(net, x)).unwrap();
        assert_eq!((runtime.bytes_copied(), same.to_string()), (before, plan.to_string()));

        step.call(&net, &x).wait().unwrap();
        assert!(plan.bytes_moved() > 0);
        assert_eq!((runtime.bytes_copied() - before, step.traces()), (plan.bytes_moved(), 1));
    });
}

#[test]
fn a_gather_over_one_device_is_counted_like_any_result() {
    let mesh = Mesh::new(X.of(1)).unwrap();
    let x = Tensor::ones(mesh.layout(Batch.over(X).of(100))).into_array();
    let whole = isoshard::layout::NamedSharding::replicated(x.sharding().mesh());
    let plan = explain(&x, |x| x.device_put(&whole).unwrap().exp()).unwrap();
    assert_eq!((plan.bytes_moved(), plan.peak_memory()), (0, 3 * 100 * 4));
}

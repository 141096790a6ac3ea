//! Optimizers against their formulas, and where their state lies.

use std::f64::consts::PI;

use isoshard::bf16;
use isoshard::optim::{Optimizer, Rule, Schedule, clip_by_global_norm, global_norm};
use isoshard::prelude::*;

use crate::compare::{assert_close, bits, layouts, numbers};
use crate::derivatives::{Net, examples};
use crate::support::*;

type Weights = Tensor<Embed, f64>;

const START: [f64; 3] = [1.0, -2.0, 0.5];

/// It changes sign often, and is zero once.
fn gradient(step: i32, element: usize) -> f64 {
    f64::from(step - 3) * (f64::from(step) + 2.0 * element as f64).sin()
}

/// Compares eight updates with `formula(weight, moments, gradient, step)`, which counts from 1.
#[track_caller]
fn assert_follows(
    make: impl FnOnce(&Weights) -> Optimizer<Weights>,
    formula: impl Fn(f64, &mut [f64; 2], f64, i32) -> f64,
) {
    let mut weights = Tensor::from_vec(Embed.of(3), START.into()).unwrap();
    let (mut optimizer, mut expected, mut moments) = (make(&weights), START, [[0.0; 2]; 3]);
    for step in 1..=8 {
        optimizer.update(&mut weights, &Tensor::from_fn(Embed.of(3), |[i]| gradient(step, i)));
        expected =
            [0, 1, 2].map(|i| formula(expected[i], &mut moments[i], gradient(step, i), step));
        assert_close(&weights, &expected, 1e-14);
    }
    assert_eq!(optimizer.steps.item().unwrap(), 8);
}

fn adam([m, v]: &mut [f64; 2], g: f64, step: i32, [beta1, beta2, epsilon]: [f64; 3]) -> f64 {
    (*m, *v) = (beta1 * *m + (1.0 - beta1) * g, beta2 * *v + (1.0 - beta2) * g * g);
    *m / (1.0 - beta1.powi(step)) / ((*v / (1.0 - beta2.powi(step))).sqrt() + epsilon)
}

#[test]
fn each_rule_follows_its_formula() {
    const USUAL: [f64; 3] = [0.9, 0.999, 1e-8];
    assert_follows(|w| Optimizer::sgd(w, 0.1, 0.0), |w, _, g, _| w - 0.1 * g);
    assert_follows(
        |w| Optimizer::sgd(w, 0.1, 0.8),
        |w, [m, _], g, _| {
            *m = 0.8 * *m + g;
            w - 0.1 * *m
        },
    );
    assert_follows(|w| Optimizer::adam(w, 0.1), |w, m, g, t| w - 0.1 * adam(m, g, t, USUAL));
    assert_follows(
        |w| Optimizer::adamw(w, 0.1, 0.3),
        |w, m, g, t| w * (1.0 - 0.1 * 0.3) - 0.1 * adam(m, g, t, USUAL),
    );
    assert_follows(
        |w| {
            Optimizer::new(w, 0.1, Rule::adam(0.0, 0.5, 0.25))
                .with_schedule(Schedule::linear(10, 0.0))
        },
        |w, m, g, t| w - 0.01 * f64::from(11 - t) * adam(m, g, t, [0.0, 0.5, 0.25]),
    );
    assert_follows(
        |w| Optimizer::lion(w, 0.1).with_weight_decay(w, |_, _| 0.3),
        |w, [m, _], g, _| {
            let sign = (0.9 * *m + 0.1 * g).signum();
            *m = 0.99 * *m + 0.01 * g;
            w - 0.1 * (sign + 0.3 * w)
        },
    );
}

#[test]
fn schedules_follow_their_formulas() {
    let check = |schedule: Schedule, decay: fn(f64) -> f64| {
        for steps in [0, 1, 2, 3, 4, 9, 13, 14, 50] {
            let at = |schedule: Schedule| schedule.at(&Tensor::full((), steps));
            let t = steps as f64;
            let warmed = if steps < 3 { (t + 1.0) / 3.0 } else { decay((t - 3.0) / 10.0) };
            let found = (at(schedule), at(schedule.after_warmup(3)));
            assert_close(&found, &[decay(t / 10.0), warmed], 1e-15);
        }
    };
    check(Schedule::CONSTANT, |_| 1.0);
    check(Schedule::linear(10, 0.2), |t| 1.0 - 0.8 * t.min(1.0));
    check(Schedule::cosine(10, 0.2), |t| 0.6 + 0.4 * (PI * t.min(1.0)).cos());
    check(Schedule::exponential(10, 0.2), |t| 0.2_f64.powf(t));
}

#[test]
fn leaves_keep_their_types_and_have_their_own_decay() {
    let mut weights = (Tensor::ones(()), Tensor::full((), bf16::ONE), Tensor::full((), 7_i32));
    let mut optimizer = Optimizer::adam(&weights, 0.25)
        .with_weight_decay(&weights, |path, _| if path == "0" { 0.0 } else { 1.0 });
    let gradients = weights.clone();
    optimizer.update(&mut weights, &gradients);
    assert_close(&weights, &[0.75, 0.5, 7.0], 1e-6);
}

#[test]
fn clipping_scales_all_leaves_alike_and_only_if_needed() {
    let row = Tensor::from_vec(Embed.of(2), vec![3.0, -4.0_f32]).unwrap();
    let tree = (row.shard(&mesh(), Embed.over(X)), Tensor::full((), 12.0), Tensor::full((), 5_u8));
    assert_eq!(numbers(&global_norm(&tree)), [13.0]);
    let clipped = clip_by_global_norm(&tree, 6.5);
    assert_eq!((numbers(&clipped), layouts(&clipped)), (vec![1.5, -2.0, 6.0, 5.0], layouts(&tree)));
    assert_eq!(bits(&clip_by_global_norm(&tree, 13.5)), bits(&tree));
    assert_eq!(numbers(&clip_by_global_norm(&Tensor::zeros(()), 1.0)), [0.0]);
}

#[test]
fn state_lies_like_its_parameters_and_a_step_is_traced_once() {
    fn train<B: Named<Batch>, H: Named<Hidden>>(
        (mut net, x): (Net<H>, Tensor<(B, Embed)>),
    ) -> (Net<H>, Optimizer<Net<H>>) {
        let step = jit(|mut net: Net<H>, mut optimizer: Optimizer<Net<H>>| {
            let gradients = clip_by_global_norm(&grad(&net, |net| net.loss(&x)), 0.5);
            optimizer.update(&mut net, &gradients);
            (net, optimizer)
        });
        let schedule = Schedule::cosine(4, 0.1).after_warmup(2);
        let mut optimizer = Optimizer::adamw(&net, 0.1, 0.01).with_schedule(schedule);
        for _ in 0..5 {
            (net, optimizer) = step.call(net, optimizer);
            optimizer.rate = &optimizer.rate * 0.9;
        }
        assert_eq!(step.traces(), 1);
        (net, optimizer)
    }
    let whole = train((Net::random(), examples()));
    strictly(|_| {
        let axes = (Batch.over(X), Hidden.over(Y));
        let (net, optimizer) = train((Net::random(), examples()).shard(&mesh(), axes));
        let moments: Vec<_> = optimizer.moments().iter().map(layouts).collect();
        assert_eq!(moments, [layouts(&net), layouts(&net)]);
        assert_eq!(held(&optimizer.moments()[1].up).iter().map(Vec::len).sum::<usize>(), 2 * 35);

        let update = explain(
            (net.map_leaves(Clone::clone), &net, optimizer.map_leaves(Clone::clone)),
            |(mut net, g, mut optimizer)| {
                optimizer.update(&mut net, g);
                (net, optimizer)
            },
        );
        assert!(update.unwrap().transfers().all(|transfer| transfer.region.len() == 1));

        let moved = whole.shard(&mesh(), Hidden.over(Y));
        assert_eq!(layouts(&moved.1.moments()[0]), layouts(&net));
        assert_eq!(bits(&(net, optimizer)), bits(&moved));
    });
}

#[test]
fn numbers_out_of_range_and_other_trees_panic() {
    let mut weights = vec![Tensor::ones(Embed.of(2))];
    let message = panic_message(|| Optimizer::adam(&weights, f64::NAN));
    assert_eq!(message, "an optimizer cannot have the rate NaN");
    let message = panic_message(|| Optimizer::sgd(&weights, 0.1, 1.0));
    assert!(message.starts_with("an optimizer cannot follow Sgd { momentum: 1.0 }"), "{message}");
    let message = panic_message(|| Optimizer::adamw(&weights, 0.1, -1.0));
    assert_eq!(message, "an optimizer cannot have the weight decay -1");
    assert_eq!(
        panic_message(|| Schedule::cosine(0, 0.5)),
        "a schedule cannot decay to 0.5 in 0 steps"
    );
    assert_eq!(
        panic_message(|| clip_by_global_norm(&weights, 0.0)),
        "clip_by_global_norm: the limit is 0"
    );
    let message =
        panic_message(|| Optimizer::adam(&weights, 0.1).update(&mut weights, &Vec::new()));
    assert_eq!(message, "zip_map: the trees differ: lengths 1 and 0");
}

#[test]
#[should_panic(expected = "Adam's moments underflow in float16, the type of \"1\"")]
fn adam_refuses_parameters_in_which_its_step_would_be_infinite() {
    let _ = Optimizer::adam(&(Tensor::ones(()), Tensor::full((), isoshard::f16::ONE)), 0.1);
}

#[test]
fn a_frozen_leaf_keeps_its_bits_and_the_others_do_not_notice() {
    let start = || -> Weights { Tensor::from_slice(Embed.of(3), &START).unwrap() };
    let (mut pair, mut alone) = ((start(), start()), start());
    let mut of_pair = Optimizer::adamw(&pair, 0.1, 0.5).with_frozen(&pair, |path, _| path == "0");
    let mut of_alone = Optimizer::adamw(&alone, 0.1, 0.5);
    for _ in 0..3 {
        of_pair.update(&mut pair, &(start(), start()));
        of_alone.update(&mut alone, &start());
    }
    assert_eq!(bits(&pair), bits(&(start(), alone)));
    assert_eq!(values(&of_pair.moments()[1].0), [0.0; 3]);
}

//! Gradients of trees, and the ways to steer them.

use std::collections::BTreeMap;

use isoshard::prelude::*;
use isoshard::{Array, ErrorKind, Key};

use crate::compare::{bits, layouts, numbers};
use crate::support::*;

#[derive(Tree)]
pub(crate) struct Net<H = Hidden> {
    pub(crate) up: Tensor<(Embed, H)>,
    pub(crate) gains: Vec<Tensor<H>>,
    pub(crate) scale: f32,
}

impl Net {
    pub(crate) fn random() -> Self {
        let up = Tensor::normal(Key::new(1), (Embed.of(5), Hidden.of(7)));
        let gains = [2, 3].map(|seed| Tensor::normal(Key::new(seed), Hidden.of(7))).into();
        Net { up, gains, scale: 0.3 }
    }
}

impl<H: Named<Hidden>> Net<H> {
    /// Uses every value several times, so that the order in which cotangents are added shows.
    pub(crate) fn loss<B: Named<Batch>>(&self, x: &Tensor<(B, Embed)>) -> Tensor<()> {
        let mut h = x.dot(&self.up, Embed) * self.scale;
        for gain in &self.gains {
            h = &h * gain + &h / (h.square() + gain.square()) - gain;
        }
        (h.dot(&self.up, Hidden) * x).mean((Batch, Embed))
    }
}

pub(crate) fn examples() -> Tensor<(Batch, Embed)> {
    Tensor::normal(Key::new(0), (Batch.of(9), Embed.of(5)))
}

fn scalar(value: f64) -> Tensor<(), f64> {
    Tensor::full((), value)
}

#[test]
fn gradients_have_the_form_of_their_arguments() {
    let named = BTreeMap::from([("unused", scalar(1.0)), ("used", scalar(3.0))]);
    let arguments = (&named, vec![scalar(2.0), scalar(5.0)], Tensor::full((), 4_u32), 10.0_f64);
    let ((loss, seen), (named, list, count, constant)) =
        value_and_grad(arguments, |(named, list, count, constant)| {
            (&named["used"] * &list[0] * list[1].square() * constant, (count, "seen"))
        });
    assert_eq!((loss.item().unwrap(), seen.0.item().unwrap(), seen.1), (1500.0, 4, "seen"));
    assert_eq!(numbers(&(named, list)), [0.0, 500.0, 750.0, 600.0]);
    assert_eq!((count.item().unwrap(), constant), (0, 10.0));

    let array = Array::from_slice(&[2], &[1.0_f32, 2.0], None).unwrap();
    assert_eq!(numbers(&grad(&array, |x| x.square().sum(..))), [2.0, 4.0]);
}

#[test]
fn gradients_lie_like_their_arguments_and_keep_their_bits() {
    let (net, x) = (Net::random(), examples());
    let whole = grad((&net, &x), |(net, x)| net.loss(x));
    strictly(|_| {
        let sharded = (net, x).shard(&mesh(), (Batch.over(X), Hidden.over(Y)));
        let gradients = grad(&sharded, |(net, x)| net.loss(x));
        assert_eq!((layouts(&gradients), bits(&gradients)), (layouts(&sharded), bits(&whole)));
        let gain = values(&whole.0.gains[0]);
        assert_eq!(held(&gradients.0.gains[0]), [&gain[..4], &gain[4..], &gain[..4], &gain[4..]]);
    });
}

#[test]
fn weights_that_are_gathered_for_use_get_sharded_gradients() {
    let (net, x) = (Net::random(), examples());
    let whole = grad(&net, |net| net.loss(&x));
    let (net, x) = (net.shard(&mesh(), Hidden.over(X)), x.shard(&mesh(), Batch.over(X)));
    let gradients = grad(&net, |net| net.unshard(Hidden).loss(&x));
    assert_eq!((layouts(&gradients), bits(&gradients)), (layouts(&net), bits(&whole)));
}

#[test]
fn both_modes_give_the_derivatives_of_a_pair() {
    let f = |(x, y): (&Tensor<(), f64>, &Tensor<(), f64>)| (x * y, x.square() - y);
    let (x, y) = (scalar(3.0), scalar(2.0));
    let (results, tangents) = jvp((&x, &y), (scalar(1.0), scalar(10.0)), f);
    assert_eq!(numbers(&(results, tangents)), [6.0, 7.0, 32.0, -4.0]);

    let (results, pullback) = vjp((&x, &y), f);
    assert_eq!(numbers(&results), [6.0, 7.0]);
    assert_eq!(numbers(&pullback.call((scalar(1.0), scalar(0.0)))), [2.0, 3.0]);
    assert_eq!(numbers(&pullback.call((scalar(1.0), scalar(10.0)))), [62.0, -7.0]);
}

#[test]
fn nested_derivatives_keep_their_variables_apart() {
    let fourth = |x: &Tensor<(), f64>| x.square().square();
    let x = scalar(2.0);
    assert_eq!(numbers(&grad(&x, |x| grad(x, |x| grad(x, fourth)))), [48.0]);
    assert_eq!(numbers(&jvp(&x, scalar(1.0), |x| grad(x, fourth)).1), [48.0]);
    assert_eq!(numbers(&grad(&x, |x| jvp(x, scalar(1.0), fourth).1)), [48.0]);
    assert_eq!(numbers(&grad(&x, |x| vjp(x, fourth).1.call(x))), [128.0]);
    // The derivative of `x + y` in `y` is 1, although `y` starts as `x`.
    assert_eq!(numbers(&grad(&x, |x| x * grad(x, |y| x + y))), [1.0]);
}

#[test]
fn derivatives_can_be_stopped_and_replaced() {
    let x = scalar(3.0);
    assert_eq!(numbers(&value_and_grad(&x, |x| x * stop_gradient(x))), [9.0, 3.0]);

    let forward = |x: &Tensor<(), f64>| custom_jvp(x, |x| x.square(), |x, y, t| (x + y) * t);
    let reverse = |x: &Tensor<(), f64>| custom_vjp(x, |x| x.square(), |x, y, t| (x + y) * t);
    for f in [&forward as &dyn Fn(&Tensor<(), f64>) -> _, &reverse] {
        assert_eq!(numbers(&value_and_grad(&x, f)), [9.0, 12.0]);
        assert_eq!(numbers(&jvp(&x, scalar(2.0), f)), [9.0, 24.0]);
        assert_eq!(numbers(&grad(&x, |x| grad(x, f))), [13.0]);
        let many = Tensor::from_vec(Batch.of(2), vec![1.0, 3.0]).unwrap();
        assert_eq!(numbers(&grad(&many, |x| vmap(Batch, x, f).sum(Batch))), [2.0, 12.0]);
    }
}

#[test]
#[should_panic(expected = "custom_vjp: the function captured a value that is being differentiated")]
fn a_custom_gradient_does_not_cover_what_is_captured() {
    let _ = grad(scalar(2.0), |w| custom_vjp(scalar(3.0), |x| x * &w, |_, _, t| t * &w));
}

#[test]
fn a_linear_rule_may_recompute_and_fuse() {
    let slope = grad(&scalar(3.0), |x| {
        custom_jvp(x, |x| x.square(), |x, _, t| recompute((x, t), |(x, t)| t.mul_add(x, t)))
    });
    assert_eq!(numbers(&slope), [4.0]);
}

#[test]
fn a_rule_that_calls_its_own_function_is_refused() {
    fn exp(x: &Tensor<(), f64>) -> Tensor<(), f64> {
        custom_jvp(x, |x| x.exp(), |x, _, t| exp(x) * t)
    }
    let message = panic_message(|| grad(&scalar(0.0), exp));
    assert!(message.contains("a rule may not call the function that it belongs to"), "{message}");

    let exp = |x: &Tensor<(), f64>| custom_jvp(x, |x| x.exp(), |_, y, t| y * t);
    assert_eq!(numbers(&grad(&scalar(0.0), exp)), [1.0]);
}

#[test]
fn recomputing_changes_no_bit() {
    let (net, x) = (Net::random(), examples());
    let plain = value_and_grad(&net, |net| net.loss(&x) * net.up.sum((Embed, Hidden)));
    let thrifty = value_and_grad(&net, |net| {
        recompute(net, |net| net.loss(&x)) * net.up.sum((Embed, Hidden))
    });
    assert_eq!(bits(&thrifty), bits(&plain));
}

#[test]
fn a_stand_in_says_why_it_has_no_values() {
    let mut escaped = None;
    let _ = grad(scalar(1.0), |x| {
        let error = x.item().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Traced);
        assert!(
            error.to_string().contains("stands in for an array while `grad` traces"),
            "{error}"
        );
        escaped = Some(x.square());
        x
    });
    let escaped = escaped.unwrap();
    let jitted = jit(|x: &Tensor<(), f64>| x + 1.0);
    for derived in [&escaped + 1.0, jitted.call(&escaped), grad(&escaped, |x| x.square()), escaped]
    {
        let error = derived.item().unwrap_err().to_string();
        assert!(error.contains("escaped from the function that `grad` traced"), "{error}");
    }
}

#[test]
fn misuse_panics_at_the_callers_line() {
    let x = counting();
    let message = panic_message(|| grad(x.as_array(), |x| x.square()));
    assert!(message.starts_with("grad: the function must return a float of rank 0"), "{message}");
    let message = panic_message(|| jvp(vec![x.clone()], Vec::new(), |x| x));
    assert_eq!(message, "jvp: the trees differ: lengths 1 and 0");
    let message = panic_message(|| vjp(&x, |x| x.sum(Batch)).1.call(Tensor::ones(Embed.of(3))));
    assert!(message.starts_with("vjp: the cotangents: float32[3]"), "{message}");
}

//! Random numbers, with the key as an input.

use isoshard_core::random::{Law, Odds};
use isoshard_core::{Array, DType, Key};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{Input, between, drawn, floats};

fn keys() -> Input {
    drawn(&[], |rng| rng.random::<u64>())
}

pub(crate) fn cases() -> Vec<Case> {
    let key = |x: &[Array]| Key::from_array(x[0].clone());
    let mut cases = vec![
        case("shuffle", [keys(), floats(&[4, 9])], move |x| x[1].shuffle(1, key(x))),
        several("constructors", [keys(), floats(&[5, 7])], move |x| {
            let (key, shape, on) = (&key(x), x[1].shape(), x[1].sharding());
            let arrays = [
                Array::random_bits(key, shape, DType::U16, on),
                Array::uniform(key, shape, -1.0..3.0_f32, on),
                Array::normal(key.fold_in(3), shape, x[1].dtype(), on),
                Array::truncated_normal(&key.split(2)[1], shape, -2.0..0.5, on),
                Array::randint(key, shape, -3..4_i8, on),
                Array::bernoulli(key, shape, 0.3, on),
            ];
            arrays.map(Result::unwrap).into()
        }),
        case(
            "dropout",
            [keys(), drawn(&[], |rng| rng.random::<i32>()), floats(&[3, 4, 5])],
            move |x| x[2].dropout(key(x).fold_in_array(&x[1]), 0.25),
        ),
    ];
    let (positive, place) = (|shape| between(0.5..3.0, shape), floats);
    let families = [
        (Law::Normal, vec![place(&[5]), positive(&[3, 1])]),
        (Law::Uniform, vec![between(-2.0..0.0, &[]), positive(&[3, 5])]),
        (Law::Cauchy, vec![place(&[3, 5]), positive(&[])]),
        (Law::HalfNormal, vec![place(&[5]), positive(&[5])]),
        (Law::StudentT, vec![between(2.0..6.0, &[5]), place(&[3, 1]), positive(&[])]),
        (Law::Bernoulli(Odds::Probabilities), vec![between(0.1..0.9, &[5])]),
        (Law::Bernoulli(Odds::Logits), vec![place(&[3, 5])]),
        (Law::Categorical(Odds::Probabilities), vec![positive(&[6])]),
        (Law::Categorical(Odds::Logits), vec![place(&[5, 6])]),
        (Law::Multinomial(7), vec![positive(&[5])]),
        (Law::Dirichlet, vec![positive(&[3, 5])]),
    ];
    cases.extend(families.map(|(law, parameters)| {
        let inputs = [keys(), floats(&[3, 5])].into_iter().chain(parameters);
        let case = several(format!("{law:?}"), inputs, move |x| {
            let draws = law.sample(&key(x), &x[2..], x[1].shape(), x[1].sharding());
            vec![law.density(&x[2..], &draws, true), draws]
        });
        // The derivative of a gamma draw keeps its quantile, and differences keep its proposal.
        if matches!(law, Law::StudentT | Law::Dirichlet) { case.rough() } else { case }
    }));
    cases.extend([
        case(
            "StudentT density",
            [floats(&[3, 5]), between(0.5..20.0, &[5]), floats(&[]), positive(&[])],
            |x| Law::StudentT.density(&x[1..], &x[0], false),
        ),
        case("Dirichlet density", [floats(&[3, 5]), between(0.5..20.0, &[5])], |x| {
            Law::Dirichlet.density(&x[1..], &x[0].softmax(1), true)
        }),
        several(
            "MultivariateNormal",
            [keys(), floats(&[3, 4]), floats(&[4]), positive(&[4, 4]), floats(&[4, 4])],
            move |x| {
                let law = Law::MultivariateNormal;
                let draws = law.sample(&key(x), &x[2..], x[1].shape(), x[1].sharding());
                vec![law.density(&x[2..], &x[1], true), draws]
            },
        ),
    ]);
    cases
}

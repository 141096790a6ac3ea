//! Random numbers, with the key as an input.

use isoshard_core::{Array, DType, Key};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{Input, drawn, floats};

fn keys() -> Input {
    drawn(&[], |rng| rng.random::<u64>())
}

pub(crate) fn cases() -> Vec<Case> {
    let key = |x: &[Array]| Key::from_array(x[0].clone());
    vec![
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
    ]
}

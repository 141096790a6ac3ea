//! The bits of composed operations and of derivative formulas, which must never change.

use isoshard_core::transform::{jvp, vjp};
use isoshard_core::{Array, DType, Key};

use crate::elements::{BINARY, UNARY};
use crate::reductions::ALONG;

/// Numbers in `-2..2` that come from the library's own generator, whose bits are pinned too.
fn values(seed: u64, shape: &[usize], dtype: DType) -> Array {
    Array::uniform(Key::new(seed), shape, -2.0..2.0, None).unwrap().cast(dtype)
}

/// One fingerprint of the result, its tangent and the gradients, in `f32` and in `f64`.
fn line(name: &str, shapes: &[&[usize]], f: impl Fn(&[Array]) -> Array) -> String {
    let mut all = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let draw = |first: u64| -> Vec<_> {
            (first..).zip(shapes).map(|(seed, shape)| values(seed, shape, dtype)).collect()
        };
        let (x, body) = (draw(0), |x: Vec<Array>| vec![f(&x)]);
        let (y, dy) = jvp(&x, &draw(10), body);
        let dx = vjp(&x, body).1.call(&[values(20, y[0].shape(), dtype)]);
        all.extend([y, dy, dx].concat().iter().map(|array| array.cast(DType::F64).ravel()));
    }
    format!("{name} {}\n", Array::concatenate(&all, 0).fingerprint().unwrap())
}

#[test]
fn results_and_derivatives_have_their_fingerprints() {
    let mut found = String::new();
    for (name, f) in UNARY {
        found += &line(name, &[&[200]], |x| f(&x[0]));
    }
    for (name, f) in BINARY {
        found += &line(name, &[&[4, 1, 6], &[9, 6]], |x| f(&x[0], &x[1]));
    }
    for (name, f) in ALONG.iter().filter(|(name, _)| !name.starts_with("arg")) {
        found += &line(name, &[&[3, 17, 6]], |x| f(&x[0], &[1, 2]));
    }
    found += &line("matmul", &[&[2, 70, 67], &[67, 66]], |x| x[0].matmul(&x[1]));
    found += &line("causal_attention", &[&[2, 70, 5][..]; 3], |x| {
        x[0].causal_attention(&x[1], &x[2], [1, 2])
    });
    found += &line("cross_entropy", &[&[9, 70]], |x| x[0].cross_entropy(1, &x[0].sin().argmax(1)));

    let golden = include_str!("../../../../tests/reference/golden_operations.txt");
    let changed: Vec<_> = found.lines().filter(|line| !golden.contains(line)).collect();
    assert!(found == golden, "these are not the recorded ones:\n{}", changed.join("\n"));
}

//! Fingerprints that `tests/reference/reference.py` gave. They must never change.

use isoshard_core::{Array, DType};
use isoshard_layout::NamedSharding;
use rand::prelude::*;
use serde_json::{Value, from_value};

use crate::support::{random_mesh, random_runtime, random_sharding};
use crate::twin::{self, Dense};

/// The same numbers as `values` in `make_golden.py`.
pub(crate) fn values(seed: u64, shape: &[usize]) -> Vec<f64> {
    let mix = |state: u64| (state ^ (state >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let value = |index| (mix(mix(index + (seed << 32))) >> 11) as f64 / (1_u64 << 53) as f64 - 0.5;
    (0..shape.iter().product::<usize>() as u64).map(value).collect()
}

struct Case {
    subscripts: String,
    dtype: DType,
    operands: Vec<Dense<f64>>,
    fingerprint: String,
}

fn cases() -> Vec<Case> {
    let text = include_str!("../../../../tests/reference/golden.json");
    let case = |case: Value| {
        let text = |key: &str| case[key].as_str().unwrap().to_owned();
        let subscripts = text("subscripts");
        let shapes: Vec<Vec<usize>> = from_value(case["shapes"].clone()).unwrap();
        let operands = (shapes.into_iter().zip(subscripts.split([',', '-'])).zip(1..))
            .map(|((shape, letters), seed)| Dense {
                letters: letters.into(),
                values: values(seed, &shape),
                shape,
            })
            .collect();
        let dtype = if text("dtype") == "float32" { DType::F32 } else { DType::F64 };
        Case { subscripts, dtype, operands, fingerprint: text("fingerprint") }
    };
    serde_json::from_str::<Vec<Value>>(text).unwrap().into_iter().map(case).collect()
}

#[test]
fn every_layout_gives_the_golden_fingerprint() {
    let rng = &mut SmallRng::seed_from_u64(7);
    for case in cases() {
        for trial in 0..10 {
            let mesh = random_mesh(rng);
            let result = random_runtime(rng).0.run(|| {
                let place = |dense: &Dense<f64>| {
                    let random = random_sharding(rng, &mesh, dense.shape.len());
                    let sharding = if trial == 0 { NamedSharding::unplaced() } else { random };
                    Array::from_slice(&dense.shape, &dense.values, &sharding)
                        .unwrap()
                        .cast(case.dtype)
                };
                let arrays: Vec<_> = case.operands.iter().map(place).collect();
                Array::einsum(&case.subscripts, &arrays.iter().collect::<Vec<_>>()).unwrap()
            });
            assert_eq!(
                result.fingerprint().unwrap().to_string(),
                case.fingerprint,
                "{}",
                case.subscripts
            );
        }
    }
}

#[test]
fn the_twin_gives_it_too() {
    for case in cases() {
        let output = case.subscripts.split_once("->").unwrap().1;
        let result = if case.dtype == DType::F64 {
            let result = twin::einsum(&case.operands, output);
            Array::from_slice(&result.shape, &result.values, None)
        } else {
            let narrow = |Dense { letters, shape, values }: Dense<f64>| Dense {
                letters,
                shape,
                values: values.into_iter().map(|value| value as f32).collect(),
            };
            let result =
                twin::einsum(&case.operands.into_iter().map(narrow).collect::<Vec<_>>(), output);
            Array::from_slice(&result.shape, &result.values, None)
        };
        assert_eq!(result.unwrap().fingerprint().unwrap().to_string(), case.fingerprint);
    }
}

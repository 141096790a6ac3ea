//! Random arrays made shard by shard, against those recorded from JAX.

use isoshard_core::{Array, DType, Element, Key};
use isoshard_layout::NamedSharding;
use rand::prelude::*;
use serde_json::{Value, from_value};

use crate::support::{assert_holds, random_mesh, random_runtime, random_sharding, test_data};

fn cases(section: &str) -> Vec<Value> {
    let mut all: Value = serde_json::from_slice(&test_data("random.json")).unwrap();
    let cases: Vec<Value> = from_value(all[section].take()).unwrap();
    assert!(!cases.is_empty(), "no cases in {section}");
    cases
}

fn key(words: &Value) -> Key {
    Key::from_words(from_value(words.clone()).unwrap())
}

/// Makes the case's array unplaced and under a random layout, checks that they are the same, and
/// returns the bits of each element beside those recorded.
fn bits<T: Element>(
    rng: &mut SmallRng,
    case: &Value,
    make: impl Fn(Key, &[usize], &NamedSharding) -> Array,
) -> Vec<(u64, u64)> {
    let shape: Vec<usize> = from_value(case["shape"].clone()).unwrap();
    let values: Vec<T> =
        make(key(&case["key"]), &shape, &NamedSharding::unplaced()).to_vec().unwrap();
    let (mesh, (runtime, _)) = (random_mesh(rng), random_runtime(rng));
    let sharding = random_sharding(rng, &mesh, shape.len());
    assert_holds(
        &runtime.run(|| make(key(&case["key"]), &shape, &sharding)),
        &shape,
        &values,
        "sharded",
    );
    assert_eq!(runtime.bytes_copied(), 0);

    let recorded: Vec<String> = from_value(case["hex"].clone()).unwrap();
    assert_eq!(recorded.len(), values.len());
    let ours = |value| {
        bytemuck::bytes_of(value).iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    values
        .iter()
        .map(ours)
        .zip(recorded.iter().map(|hex| u64::from_str_radix(hex, 16).unwrap()))
        .collect()
}

#[test]
fn keys_are_those_of_jax() {
    let words = |key: &Key| Value::from(key.words().unwrap());
    let both = |words: &Value| [key(words), Key::from_array(key(words).to_array())];
    for case in cases("key") {
        assert_eq!(
            words(&Key::new(
                case["seed"].as_str().unwrap().parse::<i64>().unwrap().cast_unsigned()
            )),
            case["out"]
        );
    }
    for case in cases("split") {
        for key in both(&case["key"]) {
            let keys = key.split(from_value(case["num"].clone()).unwrap());
            assert_eq!(keys.iter().map(words).collect::<Value>(), case["out"]);
        }
    }
    for case in cases("fold_in") {
        let data: u32 = from_value(case["data"].clone()).unwrap();
        for key in both(&case["key"]) {
            assert_eq!(words(&key.fold_in(data.into())), case["out"]);
            assert_eq!(
                words(&key.fold_in_array(&Array::full(&[], data, None).unwrap())),
                case["out"]
            );
        }
    }
}

#[test]
fn normal_keeps_its_bits() {
    let digest = |dtype| {
        let normal = Array::normal(Key::from_words([1, 2]), &[100_000], dtype, None).unwrap();
        let mix =
            |digest: u64, bits: u64| (digest.rotate_left(23) ^ bits).wrapping_mul(0x1_0000_01b3);
        normal.cast(DType::F64).to_vec().unwrap().into_iter().map(f64::to_bits).fold(0, mix)
    };
    assert_eq!(
        [DType::F32, DType::F64].map(digest),
        [0xb8f5_cb94_c88d_9671, 0xf4bb_9475_e54f_5ae8]
    );
}

#[test]
fn bits_and_uniform_are_exactly_those_of_jax() {
    fn random_bits<T: Element>(rng: &mut SmallRng, case: &Value) -> Vec<(u64, u64)> {
        bits::<T>(rng, case, |key, shape, sharding| {
            Array::random_bits(key, shape, T::DTYPE, sharding).unwrap()
        })
    }
    let rng = &mut SmallRng::seed_from_u64(8);
    for case in cases("bits").iter().chain(&cases("uniform")) {
        let end = |name: &str| case[name].as_f64().unwrap();
        let pairs = match case["dtype"].as_str().unwrap() {
            "uint8" => random_bits::<u8>(rng, case),
            "uint16" => random_bits::<u16>(rng, case),
            "uint32" => random_bits::<u32>(rng, case),
            "uint64" => random_bits::<u64>(rng, case),
            "float32" => bits::<f32>(rng, case, |key, shape, sharding| {
                Array::uniform(key, shape, end("minval") as f32..end("maxval") as f32, sharding)
                    .unwrap()
            }),
            _ => bits::<f64>(rng, case, |key, shape, sharding| {
                Array::uniform(key, shape, end("minval")..end("maxval"), sharding).unwrap()
            }),
        };
        assert!(pairs.iter().all(|(ours, theirs)| ours == theirs), "{case}");
    }
}

#[test]
fn normal_is_that_of_jax_but_for_its_last_bits() {
    let rng = &mut SmallRng::seed_from_u64(9);
    let normal = |dtype| {
        move |key, shape: &[usize], sharding: &NamedSharding| {
            Array::normal(key, shape, dtype, sharding).unwrap()
        }
    };
    for case in cases("normal") {
        // 450 units in the last place are at most 1e-13 of an f64.
        let (pairs, tolerance) = match case["dtype"].as_str().unwrap() {
            "float32" => (bits::<f32>(rng, &case, normal(DType::F32)), 4),
            _ => (bits::<f64>(rng, &case, normal(DType::F64)), 450),
        };
        assert!(pairs.iter().all(|(ours, theirs)| ours.abs_diff(*theirs) <= tolerance), "{case}");
    }
}

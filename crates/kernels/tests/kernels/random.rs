//! Random numbers equal JAX's, and depend on the global index alone.

use std::fmt::Debug;
use std::path::PathBuf;

use bytemuck::Pod;
use isoshard_kernels::math::erfinv;
use isoshard_kernels::random::{
    Counters, RandomBits, RandomFloat, bits, normal, threefry, uniform,
};
use isoshard_kernels::{Isa, ViewMut};
use rand::prelude::*;
use serde_json::Value;

use crate::arrays::{Array, cases, shape};
use crate::twin::Sample;

/// The cases of a section of `random.json`, which JAX wrote.
fn section(name: &str) -> Vec<Value> {
    let bundled = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/data");
    let folder = std::env::var_os("ISOSHARD_TEST_DATA").map_or_else(bundled, PathBuf::from);
    let path = folder.join("random.json");
    let text = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut data: Value = serde_json::from_slice(&text).unwrap();
    let cases: Vec<Value> = serde_json::from_value(data[name].take()).unwrap();
    assert!(!cases.is_empty(), "the section {name} is empty");
    cases
}

fn word(value: &Value) -> u32 {
    serde_json::from_value(value.clone()).unwrap()
}

fn pair(value: &Value) -> [u32; 2] {
    [word(&value[0]), word(&value[1])]
}

/// Compares the whole array of `case` with what `kernel` makes of it, element by element.
fn compare<T: Pod + Debug, B: Pod + TryFrom<u64, Error: Debug>>(
    case: &Value,
    kernel: impl Fn(Isa, &Counters, ViewMut<T>),
    agree: impl Fn(T, T) -> bool,
) {
    let shape: Vec<usize> = serde_json::from_value(case["shape"].clone()).unwrap();
    let hex: Vec<String> = serde_json::from_value(case["hex"].clone()).unwrap();
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as u64;
    let strides = (0..shape.len()).map(stride).collect();
    let counters = Counters { key: pair(&case["key"]), first: 0, strides };
    for isa in Isa::available() {
        let mut values = vec![T::zeroed(); hex.len()];
        kernel(isa, &counters, ViewMut::new(&mut values, &shape));
        for (index, (&got, hex)) in values.iter().zip(&hex).enumerate() {
            let wanted =
                bytemuck::cast(B::try_from(u64::from_str_radix(hex, 16).unwrap()).unwrap());
            assert!(
                agree(got, wanted),
                "{got:?} for {wanted:?} at {index} of {counters:?} on {isa}"
            );
        }
    }
}

fn same_bits<T: Pod>(a: T, b: T) -> bool {
    bytemuck::bytes_of(&a) == bytemuck::bytes_of(&b)
}

#[test]
fn blocks_and_keys_equal_jax() {
    for case in section("block") {
        assert_eq!(threefry(pair(&case["key"]), pair(&case["counter"])), pair(&case["out"]));
    }
    for case in section("key") {
        let seed: i64 = case["seed"].as_str().unwrap().parse().unwrap();
        assert_eq!([(seed >> 32) as u32, seed as u32], pair(&case["out"]));
    }
    for case in section("split") {
        let keys = (0..word(&case["num"])).map(|index| threefry(pair(&case["key"]), [0, index]));
        assert!(keys.eq(case["out"].as_array().unwrap().iter().map(pair)), "{case}");
    }
    for case in section("fold_in") {
        assert_eq!(threefry(pair(&case["key"]), [0, word(&case["data"])]), pair(&case["out"]));
    }
}

#[test]
fn bits_equal_jax() {
    for case in &section("bits") {
        match case["dtype"].as_str().unwrap() {
            "uint8" => compare::<u8, u8>(case, bits, same_bits),
            "uint16" => compare::<u16, u16>(case, bits, same_bits),
            "uint32" => compare::<u32, u32>(case, bits, same_bits),
            "uint64" => compare::<u64, u64>(case, bits, same_bits),
            other => panic!("unknown dtype {other}"),
        }
    }
}

#[test]
fn uniform_values_equal_jax() {
    fn kernel<T: Sample + RandomFloat>(case: &Value) -> impl Fn(Isa, &Counters, ViewMut<T>) {
        let [low, high] = ["minval", "maxval"].map(|name| T::nearest(case[name].as_f64().unwrap()));
        move |isa, counters, out| uniform(isa, counters, low, high, out)
    }
    for case in &section("uniform") {
        match case["dtype"].as_str().unwrap() {
            "float32" => compare::<f32, u32>(case, kernel(case), same_bits),
            "float64" => compare::<f64, u64>(case, kernel(case), same_bits),
            other => panic!("unknown dtype {other}"),
        }
    }
}

#[test]
fn normal_values_are_close_to_jax() {
    for case in &section("normal") {
        match case["dtype"].as_str().unwrap() {
            "float32" => {
                compare::<f32, u32>(case, normal, |a, b| a.to_bits().abs_diff(b.to_bits()) <= 4)
            }
            "float64" => compare::<f64, u64>(case, normal, |a, b| (a - b).abs() <= 1e-13 * b.abs()),
            other => panic!("unknown dtype {other}"),
        }
    }
}

/// Checks `kernel` on views of any layout and place, against `twin` for each element alone.
fn any_shard<T: Pod>(
    name: &str,
    kernel: impl Fn(Isa, &Counters, ViewMut<T>),
    twin: impl Fn(&Counters) -> T,
) {
    cases(120, |rng| {
        let shape = shape(rng, 1500);
        let mut strides: Vec<_> = shape.iter().map(|_| 0).collect();
        let mut stride = 1;
        for (entry, &len) in strides.iter_mut().zip(&shape).rev() {
            *entry = stride;
            stride *= len as u64 + [0, 0, 3, 1 << 12].choose(rng).unwrap();
        }
        // Some shards straddle a carry into the upper word of the counter.
        let first = *[0, (1 << 32) - 100, rng.random::<u64>() >> 1].choose(rng).unwrap();
        let counters = Counters { key: rng.random(), first, strides: strides.into() };
        let expected = |index: &[usize]| {
            let steps = index.iter().zip(&counters.strides).map(|(&i, stride)| i as u64 * stride);
            let first = first + steps.sum::<u64>();
            twin(&Counters { key: counters.key, first, strides: Default::default() })
        };
        Array::output(rng, &shape).check(name, |isa, out| kernel(isa, &counters, out), expected);
    });
}

fn block(element: &Counters) -> [u32; 2] {
    threefry(element.key, [(element.first >> 32) as u32, element.first as u32])
}

#[test]
fn any_shard_holds_the_values_of_its_global_indices() {
    any_shard("bits", bits, |element| u8::from_block(block(element)));
    any_shard("bits", bits, |element| u64::from_block(block(element)));
    any_shard(
        "uniform",
        |isa, counters, out| uniform(isa, counters, -0.3, 2.5, out),
        |element| f64::from_block(block(element)).mul_add(2.5 + 0.3, -0.3),
    );
    any_shard("normal", normal, |element| {
        let x = f32::from_block(block(element)).mul_add(2.0, (-1.0_f32).next_up());
        std::f32::consts::SQRT_2 * erfinv(x)
    });
    any_shard("normal", normal, |element| {
        let mut alone = [0.0_f64];
        normal(Isa::PORTABLE, element, ViewMut::new(&mut alone, &[]));
        alone[0]
    });
}

#[test]
fn normal_values_keep_their_bits() {
    fn digest<T: Sample + RandomFloat>(isa: Isa) -> u64 {
        let mut values = vec![T::ZERO; 100_000];
        let counters = Counters { key: [1, 2], first: 0, strides: vec![1].into() };
        normal(isa, &counters, ViewMut::new(&mut values, &[100_000]));
        let mix =
            |digest: u64, bits: u64| (digest.rotate_left(23) ^ bits).wrapping_mul(0x1_0000_01b3);
        values.into_iter().map(|value| value.into().to_bits()).fold(0, mix)
    }
    let pinned = [0xb8f5_cb94_c88d_9671, 0xf4bb_9475_e54f_5ae8];
    for isa in Isa::available() {
        assert_eq!([digest::<f32>(isa), digest::<f64>(isa)], pinned, "on {isa}");
    }
}

//! The reductions of data-parallel training, beside a ring all-reduce.

use isoshard_core::{Array, DType, Error, ErrorKind, Explanation, Key, internal};
use isoshard_layout::Region;

use crate::support::{isolated, run_and_explain, sharding};

/// An array without values.
fn outline(dtype: DType, shape: &[usize], mesh: &str, spec: &str) -> Array {
    let cause = Error::new(ErrorKind::Argument, "it has no values");
    internal::poisoned(cause, dtype, shape, &sharding(mesh, spec)).unwrap()
}

/// The bytes that each device sends in a ring all-reduce of so many `f32`, and also receives.
fn ring(devices: usize, elements: usize) -> u64 {
    2 * (devices as u64 - 1) * 4 * elements as u64 / devices as u64
}

/// The most that a device sends, and the most that one receives.
fn busiest(plan: &Explanation) -> [u64; 2] {
    let bytes = plan.devices().into_iter().map(|it| [it.bytes_sent, it.bytes_received]);
    bytes.fold([0, 0], |most, own| [0, 1].map(|way| most[way].max(own[way])))
}

fn weight_gradient(x: &[Array]) -> Array {
    Array::einsum("bsi,bsj->ij", &[&x[0], &x[1]]).unwrap()
}

#[test]
fn a_weight_gradient_moves_what_a_ring_does_though_its_sides_are_shorter_than_the_mesh() {
    for (devices, outputs) in [(64, 768), (1024, 768), (4096, 768), (4096, 3072)] {
        let mesh = format!("x={devices}");
        let operands =
            [768, outputs].map(|len| outline(DType::F32, &[8 * devices, 1024, len], &mesh, "x"));
        let plan = internal::explain(&operands, |x| vec![weight_gradient(&x)]).unwrap();
        assert_eq!(busiest(&plan), [ring(devices, 768 * outputs); 2], "{mesh}");
    }
}

#[test]
fn repeated_layers_are_each_counted() {
    let x = outline(DType::F32, &[4096, 1024, 256], "x=4096", "x");
    let layers = |x: Vec<Array>| x.chunks(2).map(weight_gradient).collect();
    let plan = internal::explain(&vec![x; 6], layers).unwrap();
    assert_eq!(busiest(&plan), [3 * ring(4096, 256 * 256); 2]);
    assert_eq!(plan.bytes_moved(), 3 * 4096 * ring(4096, 256 * 256));
    assert_eq!(plan.flops(), 3 * 256 * 256 * (2 * 4096 * 1024 + 4095));
}

#[test]
fn a_table_with_more_rows_than_a_device_has_tokens_moves_what_a_ring_does() {
    let operands = [
        outline(DType::F32, &[50257, 768], "x=4096", ""),
        outline(DType::U32, &[4096, 1024], "x=4096", "x"),
        outline(DType::F32, &[4096, 1024, 768], "x=4096", "x"),
    ];
    let plan = internal::explain(&operands, |x| vec![x[0].scatter_add(0, &x[1], &x[2])]).unwrap();
    // The rows do not divide evenly, and the indices are checked.
    let ring = ring(4096, 50257 * 768);
    assert!(
        busiest(&plan).iter().all(|most| most.abs_diff(ring) < ring / 1000),
        "{:?}",
        busiest(&plan)
    );
}

#[test]
fn results_that_are_merged_in_a_grid_keep_their_bits() {
    let results = |mesh: &str| {
        let normal = |seed, shape: &[usize], spec| {
            Array::normal(Key::new(seed), shape, DType::F32, &sharding(mesh, spec)).unwrap()
        };
        let (x, y) = (normal(1, &[32, 70, 4], "x"), normal(2, &[32, 70, 4], "x"));
        // Each device has fewer tokens than this table has rows.
        let tokens = Array::from_fn(&[32], &sharding(mesh, "x"), |at| (at[0] * at[0] % 4) as u32);
        let lookup = [normal(3, &[4, 4], ""), tokens.unwrap(), normal(4, &[32, 4], "x")];
        [
            run_and_explain(&[x, y], true, weight_gradient),
            run_and_explain(&[normal(5, &[32, 4, 4], "x")], true, |x| x[0].sum(0)),
            run_and_explain(&lookup, true, |x| x[0].scatter_add(0, &x[1], &x[2])),
        ]
    };
    isolated().run(|| {
        for ((result, plan), (whole, _)) in results("x=16").into_iter().zip(results("x=1")) {
            assert_eq!(result.fingerprint(), whole.fingerprint());
            // The last device merges the last element, and hands it out.
            let corner = Region::from_iter([3..4, 3..4]);
            assert!(plan.transfers().any(|it| it.from.id() == 15 && it.region == corner), "{plan}");
        }
    });
}

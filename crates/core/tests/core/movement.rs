//! What moves between devices, to the byte.

use isoshard_core::{Array, DType, ErrorKind, Explanation, Key, Runtime, internal};
use isoshard_layout::{Device, Mesh, NamedSharding};

use crate::support::{isolated, run_and_explain, sharding};

fn normal(seed: u64, shape: &[usize], mesh: &str, spec: &str) -> Array {
    Array::normal(Key::new(seed), shape, DType::F32, &sharding(mesh, spec)).unwrap()
}

/// Multiplies in isolated mode, and checks the result against that of one device.
fn product([m, k, n]: [usize; 3], mesh: &str, lhs: &str, rhs: &str) -> (Array, Explanation) {
    let whole = normal(1, &[m, k], "x=1", "").matmul(&normal(2, &[k, n], "x=1", "")).fingerprint();
    isolated().run(|| {
        let operands = [normal(1, &[m, k], mesh, lhs), normal(2, &[k, n], mesh, rhs)];
        let (result, explanation) = run_and_explain(&operands, true, |x| x[0].matmul(&x[1]));
        assert_eq!(result.fingerprint(), whole);
        (result, explanation)
    })
}

#[test]
fn rows_by_columns_moves_nothing() {
    let (result, plan) = product([64, 100, 32], "x=4,y=2", "x", "None,y");
    assert_eq!((plan.bytes_moved(), result.sharding()), (0, &sharding("x=4,y=2", "x,y")));
}

#[test]
fn tiled_operands_gather_a_row_and_a_column_of_tiles() {
    let (result, plan) = product([256; 3], "x=4,y=2", "x,y", "x,y");
    let tile = 64 * 128 * 4;
    assert_eq!(
        (plan.bytes_moved(), result.sharding()),
        (8 * (1 + 3) * tile, &sharding("x=4,y=2", "x,y"))
    );
}

#[test]
fn aligned_shards_cost_what_a_plain_all_reduce_does() {
    let (result, plan) = product([32, 4096, 32], "x=4", "None,x", "x");
    assert_eq!(
        (plan.bytes_moved(), result.sharding()),
        (2 * 3 * (32 * 32 * 4), &sharding("x=4", ""))
    );
    assert!(plan.to_string().contains("finish each tree from 4 nodes"), "{plan}");
}

#[test]
fn a_long_contraction_split_three_ways_moves_under_a_hundredth_of_its_operands() {
    let (_, plan) = product([64, 1 << 20, 64], "x=3", "None,x", "x");
    let operands = 2 * 64 * (1 << 20) * 4;
    assert!(0 < plan.bytes_moved() && plan.bytes_moved() < operands / 100, "{plan}");
}

#[test]
fn a_short_contraction_moves_operands_instead_of_nodes() {
    let (_, plan) = product([200, 8, 200], "x=4", "None,x", "x");
    assert!(
        plan.to_string().contains("gather %1") && !plan.to_string().contains("nodes"),
        "{plan}"
    );
}

#[test]
fn a_cut_leaf_is_finished_in_the_way_that_moves_less() {
    // The edge at 2079 is 31 terms into a leaf: 31 (m + n) elements against m n.
    let listing = |m| product([m, 4158, m], "x=2", "None,x", "x").1.to_string();
    assert!(listing(8).contains("hand on the running sums of cut leaves: 256 B"), "{}", listing(8));
    assert!(listing(128).contains("complete cut leaves of %0: 15.5 KiB"), "{}", listing(128));
}

#[test]
fn terms_within_one_leaf_are_not_scattered_again() {
    let strict = Runtime::builder().isolated(true).forbid_gathers(true).build().unwrap();
    let whole = normal(1, &[50, 8], "x=1", "").matmul(&normal(2, &[8, 50], "x=1", ""));
    strict.run(|| {
        let operands = [normal(1, &[50, 8], "x=4", "None,x"), normal(2, &[8, 50], "x=4", "x")];
        let (result, plan) = run_and_explain(&operands, true, |x| x[0].matmul(&x[1]));
        // Six of the eight terms go to one device, which sends the result to the other three.
        assert_eq!(plan.bytes_moved(), (2 * 6 * 50 + 3 * 50 * 50) * 4, "{plan}");
        assert_eq!(result.fingerprint(), whole.fingerprint());
    });
}

#[test]
fn an_exchange_among_many_devices_that_share_memory_keeps_the_bits() {
    let results = |mesh| {
        let x = normal(1, &[210, 190], mesh, "x");
        let columns = x.device_put(&sharding(mesh, "None,x")).unwrap();
        [x.sum(0), x.transpose([1, 0]).matmul(&x), columns]
            .map(|result| result.fingerprint().unwrap())
    };
    assert_eq!(results("x=100"), results("x=1"));
}

#[test]
fn nesting_keeps_one_node_for_each_device() {
    isolated().run(|| {
        let operands =
            [normal(1, &[8, 8, 200], "x=8", "None,x"), normal(2, &[8, 200, 8], "x=8", "x")];
        let contract = |x: &[Array]| Array::einsum("ihk,hkj->ij", &[&x[0], &x[1]]).unwrap();
        assert_eq!(run_and_explain(&operands, true, contract).1.bytes_moved(), 2 * 7 * (8 * 8 * 4));
    });
}

#[test]
fn resharding_sends_each_device_only_what_it_lacks() {
    isolated().run(|| {
        let x = [normal(1, &[8, 8], "x=4", "x")];
        let elsewhere = Mesh::with_devices([("x", 2)], [0, 9].map(Device::cpu)).unwrap();
        for (target, elements) in [
            (sharding("x=4", "x"), 0),
            (sharding("x=4", "None,x"), 48),
            (sharding("x=4", ""), 3 * 64),
            (NamedSharding::parse(&elsewhere, "x").unwrap(), 48),
        ] {
            let (_, plan) = run_and_explain(&x, true, |x| x[0].device_put(&target).unwrap());
            assert_eq!(plan.bytes_moved(), elements * 4, "{target}");
        }
    });
}

#[test]
fn explain_lists_each_transfer() {
    let operands = [normal(1, &[4, 3], "x=2", "x"), Array::ones(&[3], DType::F32, None).unwrap()];
    let explanation = internal::explain(&operands, |x| vec![(&x[0] + &x[1]).sum(0)]).unwrap();
    let expected = "\
%0: float32[4, 3] P('x') on x=2
%1: float32[3] whole on cpu:0
%2 = fused_sum(%0, %1): float32[3] P(None) on x=2
  place %1: 12 B
    cpu:0 -> cpu:1  [0:3]  12 bytes
  scatter tree nodes: 12 B
    cpu:1 -> cpu:0  [1:2, 0:2]  8 bytes
    cpu:0 -> cpu:1  [0:1, 2:3]  4 bytes
  finish each tree from 2 nodes
  distribute the result: 12 B
    cpu:1 -> cpu:0  [2:3]  4 bytes
    cpu:0 -> cpu:1  [0:2]  8 bytes
cpu:0: 14 flops, sends 24 B, receives 12 B, holds at most 96 B
cpu:1: 13 flops, sends 12 B, receives 24 B, holds at most 72 B
moved in all: 36 B";
    assert_eq!(explanation.to_string(), expected);
}

#[test]
fn forbidding_gathers_leaves_what_was_asked_for() {
    let strict = Runtime::builder().isolated(true).forbid_gathers(true).build().unwrap();
    strict.run(|| {
        let (rows, columns) =
            (normal(1, &[200, 8], "x=4", "x"), normal(2, &[200, 8], "x=4", "None,x"));
        let error = (&rows + &columns).sum(0).wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Gather);
        assert!(error.to_string().contains("would gather operand 1"), "{error}");
        assert_eq!(
            Array::einsum("ik,jk->ij", &[&rows, &rows]).unwrap_err().kind(),
            ErrorKind::Gather
        );

        (&rows + columns.device_put(rows.sharding()).unwrap()).wait().unwrap();
        (&rows + Array::ones(&[8], DType::F32, None).unwrap()).wait().unwrap();
        // Gathering would be cheaper here, so the planner has to take another plan.
        let (_, plan) = run_and_explain(&[columns], true, |x| x[0].matmul(&x[0].transpose([1, 0])));
        assert!(!plan.to_string().contains("gather"), "{plan}");
    });
}

#[test]
fn the_largest_mesh_works() {
    let (_, plan) = product([64, 200, 64], "x=64,y=64", "x", "None,y");
    assert_eq!(plan.bytes_moved(), 0);
    let (result, _) = product([3, 4096, 2], "x=4096", "None,x", "x");
    assert_eq!(result.local_shards().unwrap()[4095].data().fingerprint(), result.fingerprint());
}

//! What callers are told when something is wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};

use isoshard_core::{Array, DType, Error, ErrorKind, Key, Runtime, internal};

use crate::support::sharding;

fn zeros(shape: &[usize], mesh: &str) -> Array {
    Array::zeros(shape, DType::F32, &sharding(mesh, "")).unwrap()
}

#[track_caller]
fn assert_panics(operation: impl FnOnce() -> Array, expected: &str) {
    let payload = catch_unwind(AssertUnwindSafe(operation)).unwrap_err();
    let message = payload.downcast::<String>().unwrap();
    assert!(message.contains(expected), "{message}");
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(expected), "{error:?}");
}

#[test]
fn bugs_panic_with_the_operation_and_both_layouts() {
    let x = zeros(&[8, 4], "x=2");
    assert_panics(
        || &x + zeros(&[3], "x=2"),
        "add: dimension 1 of float32[8, 4] P() on x=2 has size 4, but dimension 0 of float32[3] P() on x=2 has size 3",
    );
    assert_panics(|| &x * zeros(&[4], "y=3"), "different meshes, x=2 and y=3");
    assert_panics(|| x.matmul(&zeros(&[1, 4], "x=2")), "matmul: dimension 1 of");
    assert_panics(|| x.sum(2), "sum: float32[8, 4] P() on x=2 has no dimension 2");
    assert_panics(|| x.mean([1, -1]), "dimension 1 of float32[8, 4] P() on x=2 is listed twice");
    assert_panics(|| x.transpose(0), "does not list every dimension");
    assert_panics(
        || zeros(&[0, 2], "x=2").max(0),
        "max: dimension 0 of float32[0, 2] P() on x=2 is empty",
    );
    assert_panics(
        || Array::ones(&[2], DType::U8, None).unwrap() + 1.0,
        "add: the float 1.0 cannot meet uint8",
    );
}

#[test]
fn bad_subscripts_are_refused() {
    let (a, b) = (zeros(&[2, 3], "x=2"), zeros(&[4, 2], "x=2"));
    for (subscripts, kind, expected) in [
        ("ij,jk->ik", ErrorKind::Shape, "einsum: subscript 'j': dimension 1 of float32[2, 3]"),
        ("ii,kl", ErrorKind::Shape, "subscript 'i'"),
        ("ijk,kl", ErrorKind::Shape, "operand 0 has 3 subscripts"),
        ("ij->i", ErrorKind::Argument, "for 1 operands, not 2"),
        ("ij,ki->z", ErrorKind::Argument, "'z', which no operand has"),
        ("ij,ki->jj", ErrorKind::Argument, "'j' twice"),
        ("i1,ki", ErrorKind::Argument, "'1' is not a subscript"),
        ("..i,ki", ErrorKind::Argument, "'.' is not a subscript"),
        ("...j,ki->j", ErrorKind::Argument, "the output needs '...' too"),
    ] {
        assert_fails(Array::einsum(subscripts, &[&a, &b]), kind, expected);
    }
}

#[test]
fn bad_constructions_are_refused() {
    let rows = sharding("x=2", "x");
    assert_fails(
        Array::from_slice(&[2, 2], &[1_f32; 3], None),
        ErrorKind::Shape,
        "takes 4 values, not 3",
    );
    assert_fails(Array::zeros(&[], DType::F32, &rows), ErrorKind::Layout, "too long");
    assert_fails(
        zeros(&[2], "x=2").device_put(&sharding("x=2", "x,None")),
        ErrorKind::Layout,
        "too long",
    );
    assert_fails(
        Array::zeros(&[1 << 40, 1 << 40], DType::F32, None),
        ErrorKind::Layout,
        "too large",
    );
    assert_fails(
        Array::zeros(&[1 << 48], DType::F32, &rows),
        ErrorKind::OutOfMemory,
        "takes 1.0 PiB",
    );
    assert_fails(Array::normal(Key::new(0), &[2], DType::U8, None), ErrorKind::DType, "not uint8");
    assert_fails(zeros(&[2], "x=2").to_vec::<f64>(), ErrorKind::DType, "as float64");
    assert_fails(zeros(&[2], "x=2").item::<f32>(), ErrorKind::Shape, "has 2 elements");
    assert_fails(Runtime::builder().threads(0).build(), ErrorKind::Argument, "from 1 to 1024");

    let shards = [zeros(&[1], "x=1"), zeros(&[3], "x=1")];
    assert_fails(
        Array::from_shards(&shards, &rows),
        ErrorKind::Shape,
        "cpu:0 holds [0:2], but its shard has the shape [1]",
    );
    assert_fails(
        Array::from_shards(&shards[..1], &rows),
        ErrorKind::Shape,
        "needs 2 shards, not 1",
    );
    let replicas = [zeros(&[1], "x=1"), zeros(&[1], "x=1") + 1.0];
    assert_fails(
        Array::from_shards(&replicas, &sharding("x=2", "")),
        ErrorKind::Argument,
        "but differ",
    );
}

#[test]
fn a_result_beyond_memory_poisons_what_follows() {
    let huge = zeros(&[1 << 22, 1], "x=2") + zeros(&[1 << 22], "x=2");
    assert_fails((huge.sum(..) * 2.0).item::<f32>(), ErrorKind::OutOfMemory, "takes 64.0 TiB");
}

#[test]
fn a_traced_array_has_no_values() {
    let mut escaped = None;
    internal::explain(&[zeros(&[2], "x=2")], |x| vec![escaped.insert(&x[0] * 2.0).clone()])
        .unwrap();
    assert_fails(escaped.unwrap().sum(0).item::<f32>(), ErrorKind::Traced, "it escaped");
}

#[test]
fn uniform_refuses_ranges_that_it_cannot_span() {
    let draw = |range| Array::uniform::<f32>(isoshard_core::Key::new(0), &[2], range, None);
    for (start, end, word) in [
        (1.0, 0.0, "reversed"),
        (f32::MIN, f32::MAX, "width"),
        (0.0, f32::INFINITY, "width"),
        (0.0, f32::NAN, "not a range"),
    ] {
        let error = draw(start..end).unwrap_err();
        assert!(error.kind() == ErrorKind::Argument && error.to_string().contains(word), "{error}");
    }
    assert_eq!(draw(3.0..3.0).unwrap().to_vec::<f32>().unwrap(), [3.0; 2]);
}

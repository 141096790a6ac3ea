//! Reshaping, slicing and joining.

use std::collections::BTreeSet;

use isoshard_core::transform::{self, Function};
use isoshard_core::{Array, DType, Runtime, Slice, f16, internal, linalg};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::floats;
use crate::layouts::{random_mesh, random_runtime, random_sharding, sharding};
use crate::values::{assert_panics, assert_same, moved, vector};

pub(crate) fn cases() -> Vec<Case> {
    let reshapes: [(&[usize], &[usize]); 9] = [
        (&[6, 10], &[4, 3, 5]),
        (&[4, 3, 5], &[60]),
        (&[48], &[2, 4, 6]),
        (&[2, 24, 21], &[48, 3, 7]),
        (&[1, 7, 1, 4], &[7, 2, 1, 2, 1]),
        (&[5, 1, 3], &[1, 5, 3]),
        (&[], &[1, 1]),
        (&[1], &[]),
        (&[3, 0, 2], &[0, 5]),
    ];
    let reshape = |(old, new): (&[usize], &'static [usize])| {
        case(format!("reshape {old:?} {new:?}"), [floats(old)], move |x| x[0].reshape(new))
    };
    let every = |step| Slice::from(1..).step_by(step);
    let mut cases: Vec<_> = reshapes.map(reshape).into();
    cases.extend([
        case("flatten transposed", [floats(&[5, 4, 3])], |x| x[0].swap_axes(0, -1).flatten(1, 2)),
        case("unflatten slice", [floats(&[9, 12])], |x| x[0].subscript(2..8).unflatten(1, &[3, 4])),
        case("squeeze", [floats(&[1, 5, 1])], |x| x[0].squeeze(0).expand_dims(-1).square()),
        case("broadcast_to", [floats(&[5, 1])], |x| x[0].broadcast_to(&[3, 5, 4])),
        case("flip", [floats(&[7, 3, 20])], |x| x[0].flip([0, 2]) * x[0].flip(1)),
        case("roll", [floats(&[11, 6])], |x| x[0].roll(0, 3).roll(1, -1)),
        case("tile", [floats(&[5, 3])], |x| x[0].tile(0, 3).repeat(1, 2)),
        case("slice", [floats(&[19, 23])], move |x| x[0].subscript((every(2), every(3)))),
        case("slice index", [floats(&[5, 7, 6])], |x| x[0].subscript((1..4, -2))),
        case("slice scalar", [floats(&[9])], |x| x[0].subscript(4)),
        case("slice empty", [floats(&[9, 2])], |x| x[0].subscript(4..4)),
        case("slice product", [floats(&[9, 8, 2])], move |x| {
            x[0].subscript((every(2), .., 1)).matmul(&x[0].subscript((1.., every(3), 0)))
        }),
        case("set_slice", [floats(&[11, 8]), floats(&[3, 1])], move |x| {
            x[0].set_subscript((3..6, every(2)), &x[1])
        }),
        case("set_slice index", [floats(&[6, 5]), floats(&[6])], |x| x[0].set_at(1, 3, &x[1])),
        case("pad", [floats(&[7, 15])], |x| {
            x[0].pad(0, (1, 2), -1.5).pad_interior(1, (0, 3, 2), -1.5)
        }),
        case("pad empty", [floats(&[0, 3])], |x| x[0].pad_each(&[(2, 1), (1, 0)], 0.5)),
        case("concatenate", [floats(&[4, 3]), floats(&[0, 3]), floats(&[9, 3])], |x| {
            Array::concatenate(&[&x[0], &x[1], &x[2], &x[0].zeros_like(), &x[0]], 0)
        }),
        case("stack", [floats(&[4, 5]), floats(&[4, 5])], |x| Array::stack(x, 1)),
        case("band", [floats(&[6, 2, 7])], |x| x[0].band(2, 0, -1..3, 0.5).tril(0, 1, 0)),
        case("diagonal", [floats(&[6, 2, 7])], |x| x[0].diagonal(2, 0).diag()),
        case("trace", [floats(&[9, 9])], |x| x[0].trace(0, 1)),
        case("rearrange", [floats(&[2, 6, 4])], |x| {
            x[0].rearrange("b (h w) c -> (c h) 1 (b w)", &[("w", 3)]).unwrap()
        }),
        several("split", [floats(&[3, 12])], |x| x[0].split(1, &[5, 0, 1, 6])),
        several("unstack", [floats(&[5, 4])], |x| x[0].unstack(0).split_off(2)),
    ]);
    cases
}

/// An array whose elements count up from `first`, so that each can be followed.
fn numbered(first: i64, shape: &[usize]) -> Array {
    let len = shape.iter().product::<usize>() as i64;
    Array::from_slice(shape, &(first..first + len).collect::<Vec<_>>(), None).unwrap()
}

/// The numbered elements that devices have of `results`, and had not of `operands`.
fn changing_device(operands: &[Array], results: &[Array]) -> usize {
    let held = |arrays: &[Array]| -> BTreeSet<_> {
        let shards = arrays.iter().flat_map(|array| array.local_shards().unwrap());
        let elements = shards.flat_map(|shard| {
            shard.data().to_vec::<i64>().unwrap().into_iter().map(move |x| (shard.device(), x))
        });
        elements.filter(|(_, number)| *number >= 0).collect()
    };
    held(results).difference(&held(operands)).count()
}

#[test]
fn elements_land_where_they_should_and_move_only_to_change_device() {
    type Operation = (fn(&[Array]) -> Array, [usize; 2], fn(i64, i64) -> i64);
    // The operands are 9 x 10, numbered from 0, and 3 x 10, numbered from 90.
    let operations: [Operation; 9] = [
        (
            |x| x[0].subscript((-7..-1, Slice::from(1..).step_by(4))),
            [6, 3],
            |i, j| 21 + 10 * i + 4 * j,
        ),
        (|x| x[0].subscript((-2, 3..=6)).expand_dims(0), [1, 4], |_, j| 73 + j),
        (|x| x[0].flip([0, 1]), [9, 10], |i, j| 89 - 10 * i - j),
        (|x| x[0].roll(1, -13), [9, 10], |i, j| 10 * i + (j + 3) % 10),
        (|x| x[0].roll(0, 4), [9, 10], |i, j| (10 * i + j + 50) % 90),
        (|x| Array::concatenate(&[&x[1], &x[0]], 0), [12, 10], |i, j| (10 * i + j + 90) % 120),
        (
            |x| x[0].set_slice(0, 3..6, &x[1]),
            [9, 10],
            |i, j| 10 * i + j + 60 * i64::from(i / 3 == 1),
        ),
        (
            |x| x[1].pad_interior(0, (1, 1, 1), -1),
            [7, 10],
            |i, j| if i % 2 == 1 { 85 + 5 * i + j } else { -1 },
        ),
        (
            |x| x[1].pad_each(&[(4, 0), (0, 2)], -1),
            [7, 12],
            |i, j| if i >= 4 && j < 10 { 50 + 10 * i + j } else { -1 },
        ),
    ];
    let rng = &mut SmallRng::seed_from_u64(0);
    for (operation, shape, element) in operations.into_iter().cycle().take(120) {
        let mesh = random_mesh(rng);
        let operands = [numbered(0, &[9, 10]), numbered(90, &[3, 10])]
            .map(|x| x.device_put(&random_sharding(rng, &mesh, 2)).unwrap());
        let expected = Array::from_fn(&shape, None, |at| element(at[0] as i64, at[1] as i64));
        let result = operation(&operands);
        assert_eq!(
            (result.shape(), result.to_vec::<i64>()),
            (&shape[..], expected.unwrap().to_vec())
        );
        // An operand that adopts a mesh is sent there whole.
        if !operands[0].sharding().is_unplaced() {
            let sent = moved(&operands, |x| vec![operation(&x)]);
            assert_eq!(sent, changing_device(&operands, &[result]), "{shape:?} of {operands:?}");
        }
    }
}

#[test]
fn a_reshape_keeps_row_major_order_on_any_layout() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let shape = |rng: &mut SmallRng| {
        let mut shape = vec![1; rng.random_range(1..=4)];
        [2, 2, 2, 3, 3, 5].iter().for_each(|factor| *shape.choose_mut(rng).unwrap() *= factor);
        shape
    };
    for _ in 0..150 {
        let (old, new, mesh) = (shape(rng), shape(rng), random_mesh(rng));
        random_runtime(rng).0.run(|| {
            let x = numbered(0, &old).device_put(&random_sharding(rng, &mesh, old.len())).unwrap();
            assert_eq!(x.reshape(&new).to_vec(), Ok((0..360_i64).collect()), "{x} to {new:?}");
        });
    }
}

#[test]
fn a_reshape_keeps_its_split_where_it_can_and_else_moves_what_must() {
    let reshapes: [(&[usize], _, &[usize], _, _); 8] = [
        (&[8, 6], "(x,y)", &[48], "(x,y)", 0),
        (&[48], "(x,y)", &[4, 3, 4], "(x,y)", 0),
        (&[48], "(x,y)", &[2, 24], "x,y", 0),
        (&[2, 24], "x,y", &[48], "(x,y)", 0),
        (&[4, 1, 12], "x,None,y", &[1, 4, 2, 6], "None,x,y", 0),
        // Uneven shards end elsewhere, and a minor dimension is dealt out anew.
        (&[3, 4], "x", &[12], "x", 4),
        (&[4, 8], "None,(x,y)", &[32], "(x,y)", 24),
        (&[8, 4], "x,y", &[4, 8], "(x,y)", 16),
    ];
    for (old, spec, new, expected, sent) in reshapes {
        let x = [numbered(0, old).device_put(&sharding("x=2,y=2", spec)).unwrap()];
        let result = x[0].reshape(new);
        assert_eq!(result.sharding(), &sharding("x=2,y=2", expected));
        assert_eq!(moved(&x, |x| vec![x[0].reshape(new)]), sent, "{old:?} to {new:?}");
        let plan = internal::explain(&x, |x| vec![x[0].reshape(new)]).unwrap().to_string();
        assert_eq!(plan.contains("reshard for the new shape"), sent > 0, "{plan}");
    }
}

#[test]
fn setting_rows_moves_less_than_the_array_and_unlike_splits_concatenate() {
    let ones = |shape: &[usize], spec| Array::ones(shape, DType::F32, &sharding("x=4,y=2", spec));
    let operands = [ones(&[16, 5], "x").unwrap(), ones(&[2, 5], "P()").unwrap()];
    assert_eq!(moved(&operands, |x| vec![x[0].set_subscript(3..5, &x[1])]), 0);
    let joined = Array::concatenate(&[ones(&[4], "x").unwrap(), ones(&[12], "y").unwrap()], 0);
    assert_eq!(joined.to_vec(), Ok(vec![1.0_f32; 16]));
    assert_eq!(joined.sharding(), &sharding("x=4,y=2", "x"));
}

#[test]
fn only_the_elements_of_a_diagonal_move() {
    let x = [numbered(0, &[8, 8]).device_put(&sharding("x=2,y=2", "x,y")).unwrap()];
    assert_eq!(moved(&x, |x| vec![x[0].diagonal(0, 1)]), 8);
    assert_eq!(moved(&x, |x| vec![x[0].tril(0, 1, 0)]), 0);
    assert_eq!(x[0].trace(1, 0).to_vec(), Ok(vec![9 * 28_i64]));
}

#[test]
fn views_run_no_task_and_are_never_overwritten() {
    let runtime = Runtime::builder().build().unwrap();
    let x = Array::ones(&[64, 64], DType::F32, None).unwrap() + 1.0;
    x.wait().unwrap();
    let views = |x: &Array| x.subscript(32..).reshape(&[2, 1024]).subscript(1).reshape(&[32, 32]);
    let (_, timeline) = runtime.record(|| views(&x));
    assert_eq!(timeline.tasks(), 0);

    // A jitted function works in the memory of what it alone holds.
    let increment = |x: Array| {
        Function::trace("jit", std::slice::from_ref(&x), |x| vec![&x[0] + 1.0])
            .call(vec![x])
            .remove(0)
    };
    assert_eq!(increment(x.ravel()).sum(..).to_vec(), Ok(vec![3.0_f32 * 4096.0]));
    let view = views(&x);
    assert_eq!(increment(x).sum(..).to_vec(), Ok(vec![3.0_f32 * 4096.0]));
    assert_eq!(view.to_vec(), Ok(vec![2.0_f32; 1024]));
}

#[test]
fn views_serve_factorisations_and_pass_on_failures() {
    let spaced = Array::eye(&[6, 6], DType::F64, None).unwrap().repeat(1, 2) * 4.0;
    let factor = linalg::cholesky(&spaced.subscript((.., Slice::from(1..).step_by(2)))).unwrap();
    assert_same(&factor.sum(1), &[2.0; 6]);
    let failed = numbered(0, &[4]).take(0, &numbered(0, &[6]));
    assert_eq!(failed.reshape(&[2, 3]).subscript(0).wait(), Err(failed.wait().unwrap_err()));
}

#[test]
fn the_gradient_of_many_pieces_is_a_few_operations() {
    let x = [Array::ones(&[300, 2], DType::F32, &sharding("x=2", "None,x")).unwrap()];
    let function = Function::trace("test", &x, |x| {
        let reversed = |x: Vec<Array>| x[0].unstack(0).into_iter().rev().collect::<Vec<_>>();
        let (y, pullback) = transform::vjp(&x, |x| vec![Array::stack(&reversed(x), 0)]);
        pullback.call(&y)
    });
    let is_work = |name: &&str| ["Extract", "Embed", "add"].contains(name);
    assert_eq!(internal::primitives_of(&function).filter(is_work).count(), 4);
    assert_eq!(function.call(x.to_vec())[0].to_vec(), Ok(vec![1.0_f32; 600]));
}

#[test]
fn small_examples_have_numpys_values() {
    let (x, rows) = (vector(&[1_u8, 2, 3]), sharding("x=3", "x"));
    assert_same(&x.tile(0, 2), &[1_u8, 2, 3, 1, 2, 3]);
    assert_same(&x.repeat(0, 2), &[1_u8, 1, 2, 2, 3, 3]);
    assert_same::<u8>(&x.repeat(0, 0), &[]);
    assert_same(
        &Array::concatenate(&[x.subscript(..=1), x.subscript(..=-1)], 0),
        &[1_u8, 2, 1, 2, 3],
    );
    assert_same(&Array::stack(&[&x, &x.flip(0)], -1), &[1_u8, 3, 2, 2, 3, 1]);
    assert_same(&Array::concatenate(&[x.clone(), vector(&[-1_i8])], 0), &[1_i16, 2, 3, -1]);
    assert_same(&x.diag().triu(0, 1, 9), &[1_u8, 0, 0, 9, 2, 0, 9, 9, 3]);
    assert_same(&x.broadcast_to(&[2, 3]).band(0, 1, 1..2, 0), &[0_u8, 2, 0, 0, 0, 3]);
    assert_same(&vector(&[true]).pad_each(&[(1, 0)], false), &[false, true]);
    assert_same(&vector(&[0_u64]).pad_each(&[(0, 1)], u64::MAX), &[0, u64::MAX]);
    assert_same(
        &Array::arange(-2..2, DType::F16, &rows).unwrap(),
        &[-2.0, -1.0, 0.0, 1.0].map(f16::from_f32),
    );
    assert_same(&Array::linspace(4, 0.1, 0.7, &rows).unwrap(), &[0.1, 0.3, 0.5, 0.7]);
    assert_same(&Array::linspace(1, 5.0_f32, 9.0, &rows).unwrap(), &[5.0_f32]);
    assert_same(
        &Array::eye(&[2, 3], DType::Bool, &rows).unwrap(),
        &[true, false, false, false, true, false],
    );
    assert_same(&Array::iota(&[2, 2], -1, DType::I8, &rows).unwrap(), &[0_i8, 1, 0, 1]);
}

#[test]
fn patterns_mean_what_they_do_in_einops() {
    let x = numbered(0, &[2, 6, 4]);
    let divided = x.reshape(&[2, 3, 2, 4]);
    let patterns = [
        ("b (h w) c->(c h) () (b w)", divided.transpose([3, 1, 0, 2]).reshape(&[12, 1, 4])),
        ("... (h w) c -> w (... 1 h) c", divided.transpose([2, 0, 1, 3]).reshape(&[2, 6, 4])),
        (
            "h_1 ... (é w) -> (é ...) w h_1",
            x.reshape(&[2, 6, 2, 2]).transpose([2, 1, 3, 0]).flatten(0, 1),
        ),
    ];
    for (pattern, expected) in patterns {
        let found = x.rearrange(pattern, &[("w", 2)]).unwrap();
        assert_eq!((found.shape(), found.to_vec::<i64>()), (expected.shape(), expected.to_vec()));
    }
    let long = "a".repeat(2000);
    let mistakes = [
        ("a b w", r#"there is no "->""#),
        ("a w -> w a", "the left side has 2 dimensions, unlike int64[2, 6, 4] whole on cpu:0"),
        ("a b w -> a w", r#""b" must be on each side once"#),
        ("a a w -> a w", r#""a" must be on each side once"#),
        ("a b c -> a b c", r#""w" must be on each side once"#),
        (
            "w b c -> w b c",
            r#"dimension 0 of int64[2, 6, 4] whole on cpu:0 does not divide as [("w", 4)]"#,
        ),
        ("a (b c) w -> a b c w", "2 names in dimension 1 have no given size"),
        ("a ((b)) w -> a b w", "parentheses cannot nest"),
        ("a b (w -> a b w", "a parenthesis is not closed"),
        ("a b w) -> a b w", r#"unexpected ")""#),
        ("a b w -> a b w 2", r#"unexpected "2""#),
        ("a b w -> a b -> w", r#"unexpected "-""#),
        ("... w -> w", r#""..." must be on both sides or on neither"#),
        ("... w ... -> ... w", r#""..." is twice on one side"#),
        ("(...) w -> ... w", r#""..." cannot be in parentheses on the left"#),
        (&long, "a pattern can have at most 1024 bytes"),
    ];
    for (pattern, cause) in mistakes {
        let message = x.rearrange(pattern, &[("w", 4)]).unwrap_err().to_string();
        assert!(message.starts_with("rearrange") && message.ends_with(cause), "{message}");
    }
}

#[test]
fn mistakes_name_the_operation_and_the_array() {
    let x = numbered(0, &[4, 3]).device_put(&sharding("x=2", "x")).unwrap();
    let elsewhere = x.device_put(&sharding("y=2", "y")).unwrap();
    let check = |operation: &dyn Fn() -> Array, expected: &str| {
        assert_panics(operation, &expected.replace('@', &x.to_string()));
    };
    check(&|| x.reshape(&[5, 2]), "reshape: @ does not have as many elements as the shape [5, 2]");
    check(&|| x.reshape(&[usize::MAX, 2]), "reshape: @ does not have as many elements");
    check(
        &|| x.unflatten(0, &[3]),
        "unflatten: the sizes [3] do not multiply to that of dimension 0",
    );
    check(&|| x.flatten(1, 0), "flatten: dimension 0 of @ comes before dimension 1");
    check(&|| x.squeeze(-1), "squeeze: dimension 1 of @ does not have size 1");
    check(&|| x.expand_dims(3), "expand_dims: @ cannot have a new dimension 3");
    check(&|| x.broadcast_to(&[4, 6]), "broadcast_to: @ does not broadcast to [4, 6]");
    check(&|| x.at(0, 4_i64), "at: dimension 0 of @ has no index 4");
    check(&|| x.subscript((.., -4..)), "subscript: dimension 1 of @ has no range -4..");
    check(&|| x.slice(0, -1..2), "slice: dimension 0 of @ has no range -1..2");
    check(&|| x.subscript((0, 0, 0)), "subscript: there are 3 subscripts for @");
    check(&|| x.set_slice(0, ..2, &x), "set_slice: @ does not broadcast to the slice [2, 3] of @");
    check(&|| x.set_subscript(.., &x.cast(DType::I8)), "are not those of @");
    check(&|| x.pad_each(&[(1, 1)], 0), "pad: there are widths for 1 dimensions of @");
    check(&|| x.pad_each(&[(0, 0); 2], 0.5), "pad: the float 0.5 cannot meet int64");
    check(&|| x.pad_interior(0, (1, 1, usize::MAX), 0), "pad: ");
    check(&|| x.tile(0, usize::MAX), "tile: ");
    check(&|| x.tril(1, -1, 0), "tril: dimension 1 of @ is both rows and columns");
    check(&|| x.split(0, &[1, 2]).remove(0), "split: the sizes [1, 2] do not add up");
    check(
        &|| x.chunk(0, 0).remove(0),
        "chunk: dimension 0 of @ does not divide into 0 equal pieces",
    );
    check(
        &|| Array::concatenate(&[&x, &x.subscript(1..)], 1),
        "differ in shape outside dimension 1",
    );
    check(&|| Array::stack(&[&x, &elsewhere], 0), "stack: the operands lie on different meshes");
    check(&|| Array::stack(&x.subscript(..0).unstack(0), 0), "stack: there is no array");
}

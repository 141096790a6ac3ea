//! Lookups, scatters, and slices at offsets that are arrays.

use isoshard_core::transform::{Function, value_and_grad, vmap};
use isoshard_core::{Array, DType, Element, ErrorKind, Runtime};
use rand::prelude::*;

use crate::harness::{Case, case};
use crate::inputs::{Input, drawn, floats};
use crate::layouts::sharding;
use crate::references::{bytes_moved, on_layouts, placed, tree, varied};
use crate::values::{assert_panics, assert_same};

fn below(size: u32, shape: &[usize]) -> Input {
    drawn(shape, move |rng| rng.random_range(0..size))
}

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let across: [(&[usize], usize, &[usize]); 8] = [
        (&[7, 5], 0, &[4, 6]),
        (&[3, 9, 2], 1, &[11]),
        (&[3], 0, &[45]),
        (&[2, 6], 1, &[]),
        (&[7, 5], 0, &[0]),
        (&[1, 4], 0, &[3, 1, 5]),
        (&[40, 19], 0, &[5, 7]),
        (&[2, 2], 0, &[3, 60]),
    ];
    for (table, dim, indices) in across {
        let taken = [&table[..dim], indices, &table[dim + 1..]].concat();
        let inputs = || [floats(table), below(table[dim] as u32, indices), floats(&taken)];
        let name = |name| format!("{name} {table:?} {indices:?}");
        cases.extend([
            case(name("take"), inputs().into_iter().take(2), move |x| x[0].take(dim, &x[1])),
            case(name("scatter"), inputs(), move |x| x[0].scatter(dim, &x[1], &x[2])),
            case(name("scatter_add"), inputs(), move |x| x[0].scatter_add(dim, &x[1], &x[2])),
        ]);
    }
    let along = || [floats(&[6, 9]), below(9, &[6, 4]), floats(&[6, 4])];
    cases.extend([
        case("take_along_axis", along(), |x| x[0].take_along_axis(1, &x[1]) * &x[2]),
        case("take_along_axis broadcast", [floats(&[1, 5, 3]), below(5, &[4, 6, 1])], |x| {
            x[0].take_along_axis(-2, &x[1])
        }),
        case("scatter_along_axis", along(), |x| x[0].scatter_along_axis(1, &x[1], &x[2])),
        case("scatter_add_along_axis", along(), |x| x[0].scatter_add_along_axis(1, &x[1], &x[2])),
        case("scatter_add broadcast", [floats(&[5, 3]), below(5, &[9]), floats(&[3])], |x| {
            x[0].scatter_add(0, &x[1], &x[2])
        }),
        case("take_list", [floats(&[4, 6])], |x| x[0].take_list(1, &[5, 0, 5])),
        case("slice_at", [floats(&[9, 4]), below(7, &[])], |x| x[0].slice_at(0, &x[1], 3)),
        case("slice_at each", [floats(&[4, 9]), below(5, &[4])], |x| x[0].slice_at(1, &x[1], 5)),
        case("update_slice_at", [floats(&[3, 8, 2]), below(7, &[]), floats(&[3, 2, 2])], |x| {
            x[0].square().update_slice_at(1, &x[1], &x[2])
        }),
        case("update_slice_at each", [floats(&[3, 8]), below(6, &[3]), floats(&[3, 3])], |x| {
            x[0].update_slice_at(1, &x[1], &x[2])
        }),
        case("one_hot", [below(5, &[3, 4])], |x: &[Array]| x[0].one_hot(5, DType::F64)),
    ]);
    cases
}

fn shaped<T: Element>(values: &[T], shape: &[usize]) -> Array {
    Array::from_slice(shape, values, None).unwrap()
}

fn vector<T: Element>(values: &[T]) -> Array {
    shaped(values, &[values.len()])
}

fn indices(size: usize, len: usize) -> Vec<usize> {
    let rng = &mut SmallRng::seed_from_u64(len as u64);
    (0..len).map(|_| rng.random_range(0..size)).collect()
}

fn as_array(indices: &[usize], shape: &[usize]) -> Array {
    shaped(&indices.iter().map(|&index| index as i32).collect::<Vec<_>>(), shape)
}

/// Rows, columns, and the two nested sizes of the positions.
const SIZES: [[usize; 4]; 4] = [[5, 3, 6, 7], [3, 1, 5, 130], [300, 2, 3, 5], [4, 260, 3, 3]];

#[test]
fn take_copies_rows_with_all_their_bits() {
    for [rows, columns, outer, inner] in SIZES {
        let (table, at) = (varied(0, rows * columns), indices(rows, outer * inner));
        let expected: Vec<_> =
            at.iter().flat_map(|row| &table[row * columns..][..columns]).copied().collect();
        on_layouts(
            [&shaped(&table, &[rows, columns]), &as_array(&at, &[outer, inner])],
            |[table, at]| {
                assert_same(&table.take(0, at), &expected);
                assert_same(&table.transpose([1, 0]).take(1, at).transpose([1, 2, 0]), &expected);
            },
        );
    }
}

#[test]
fn scatter_add_is_the_base_plus_the_nested_tree_and_the_last_source_wins_a_scatter() {
    for [rows, columns, outer, inner] in SIZES {
        let (base, at) = (varied(1, rows * columns), indices(rows, outer * inner));
        let sources = varied(2, at.len() * columns);
        let (mut added, mut set) = (base.clone(), base.clone());
        for (element, (row, column)) in (0..base.len()).map(|e| (e, (e / columns, e % columns))) {
            let Some(last) = at.iter().rposition(|&index| index == row) else { continue };
            let term = |p: usize| if at[p] == row { sources[p * columns + column] } else { 0.0 };
            let terms: Vec<_> = (0..at.len()).map(term).collect();
            added[element] += tree(&terms.chunks(inner).map(tree).collect::<Vec<_>>());
            set[element] = term(last);
        }
        let (base, at) = (shaped(&base, &[rows, columns]), as_array(&at, &[outer, inner]));
        on_layouts(
            [&base, &at, &shaped(&sources, &[outer, inner, columns])],
            |[base, at, sources]| {
                assert_same(&base.scatter_add(0, at, sources), &added);
                assert_same(&base.scatter(0, at, sources), &set);
            },
        );
    }
}

#[test]
fn only_rows_that_receive_something_lose_a_negative_zero() {
    let (base, at, sources) =
        (vector(&[-0.0_f32; 3]), vector(&[1_u8; 64]), vector(&[-0.0_f32; 64]));
    assert_same(&base.scatter_add(0, &at, &sources), &[-0.0_f32, 0.0, -0.0]);
    let [at, sources] = [at, sources].map(|x| placed(&x, "x=4", "x"));
    let base = placed(&base, "x=4", "None");
    let moved = bytes_moved(|| {
        let sums = base.scatter_add(0, &at, &sources);
        assert_same(&sums, &[-0.0_f32, 0.0, -0.0]);
        sums
    });
    assert!(moved < 64 * 4, "partial tables take {moved} bytes, more than the sources");
}

#[test]
fn many_sources_for_a_small_table_stay_where_they_are_however_they_are_split() {
    let (base, shape) = (vector(&varied(5, 2)), [3, 5, 400]);
    let (at, sources) = (as_array(&indices(2, 6000), &shape), shaped(&varied(6, 6000), &shape));
    let expected = base.scatter_add(0, &at, &sources).to_vec::<f32>().unwrap();
    for spec in ["x, y", "None, None, x", "y, None, x", "None, x, y"] {
        let [at, sources] = [&at, &sources].map(|x| placed(x, "x=3,y=2", spec));
        let moved = bytes_moved(|| {
            let sums = base.scatter_add(0, &at, &sources);
            assert_same(&sums, &expected);
            sums
        });
        assert!(moved < 6000, "{moved} bytes under {spec}");
    }
}

#[test]
fn elements_and_indices_have_any_type() {
    let (table, at) = (vector(&[0_u8, 1, 1, 0, 1]), vector(&[4_u8, 0, 4]));
    for &dtype in DType::ALL {
        let typed = placed(&table.cast(dtype), "x=2", "x");
        assert_same(&typed.take(0, &at).cast(DType::U8), &[1_u8, 0, 1]);
        let (ones, bytes) = (typed.take_list(0, &[1, 2, 4]), |x: Array| x.cast(DType::U8));
        assert_same(&bytes(typed.scatter(0, &at, &ones)), &[1_u8, 1, 1, 0, 1]);
        if dtype != DType::Bool {
            assert_same(&bytes(typed.scatter_add(0, &at, &ones)), &[1_u8, 1, 1, 0, 3]);
        }
        if dtype.is_integer() {
            assert_same(&table.take(0, &at.cast(dtype)), &[1_u8, 0, 1]);
        }
    }
    // In bf16, 256 + 1 is 256.
    let sources = vector(&[256.0_f32, 1.0, 1.0]).cast(DType::BF16);
    let sum = vector(&[0.0_f32]).cast(DType::BF16).scatter_add(0, &vector(&[0; 3]), &sources);
    assert_same(&sum.cast(DType::F32), &[258.0_f32]);
}

#[test]
fn lanes_slices_and_one_hot_have_their_values() {
    let x = shaped(&[0, 1, 2, 3, 10, 11, 12, 13], &[2, 4]);
    on_layouts([&x, &shaped(&[3, 3, 0, 2], &[2, 2]), &vector(&[2, 0])], |[x, at, offsets]| {
        assert_same(&x.take_along_axis(1, at), &[3, 3, 10, 12]);
        assert_same(&x.scatter_along_axis(1, at, &-at), &[0, 1, 2, -3, 0, 11, -2, 13]);
        assert_same(&x.scatter_add_along_axis(1, at, at), &[0, 1, 2, 9, 10, 11, 14, 13]);
        assert_same(&x.slice_at(1, offsets, 2), &[2, 3, 10, 11]);
        assert_same(&x.slice_at(1, &offsets.max(0), 1), &[2, 12]);
        assert_same(&x.update_slice_at(1, offsets, at), &[0, 1, 3, 3, 0, 2, 12, 13]);
        assert_same(&offsets.one_hot(3, DType::U8), &[0_u8, 0, 1, 1, 0, 0]);
        let rows = [x.clone(), offsets.clone()];
        let mapped = vmap(&rows, &[Some(0); 2], |x| vec![x[0].slice_at(0, &x[1], 2)]);
        assert_same(&mapped[0], &[2, 3, 10, 11]);
    });
}

#[test]
fn an_index_out_of_range_gives_one_error_on_every_layout() {
    let assert_fails = |result: Array, message: &str| {
        // Even a part that the index has no bearing on.
        for result in [result.slice(0, 0..1), result] {
            let error = result.wait().unwrap_err();
            assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Index, message));
        }
    };
    let table = shaped(&varied(3, 35), &[7, 5]);
    on_layouts(
        [&table, &vector(&[0, 7, 100, 9, 3]), &vector(&[0_i8, 7, -8, -1, 100])],
        |[x, large, negative]| {
            assert_fails(x.take(0, large), "take: index 100 is out of range for size 7");
            assert_fails(x.take(0, negative), "take: index -1 is out of range for size 7");
            let sources = x.slice(0, 0..5);
            assert_fails(
                x.scatter(0, large, &sources),
                "scatter: index 100 is out of range for size 7",
            );
            assert_fails(
                large.one_hot(100, DType::F32),
                "one_hot: index 100 is out of range for size 100",
            );
            assert_fails(
                x.update_slice_at(0, &large.at(0, 4), &sources),
                "update_slice_at: a slice of length 5 at offset 3 is out of range for size 7",
            );
            let sum = |x: Vec<Array>| vec![x[0].take(0, large).sum(..)];
            let gradient = value_and_grad(std::slice::from_ref(x), sum).1.remove(0);
            assert_fails(gradient, "take: index 100 is out of range for size 7");
        },
    );
    let huge = table.take(0, &vector(&[u64::MAX]));
    assert_fails(huge, "take: index 18446744073709551615 is out of range for size 7");
}

#[test]
fn operands_that_do_not_fit_are_named() {
    let (x, at) = (shaped(&[0.0_f32; 6], &[3, 2]), vector(&[0, 1]));
    assert_panics(
        || placed(&x, "x=2", "x").take(0, &placed(&at, "y=3", "y")),
        "take: the operands lie on different meshes, x=2 and y=3",
    );
    assert_panics(|| x.take(0, &x), "take: indices must be integers, not float32[3, 2]");
    assert_panics(|| x.take(2, &at), "has no dimension 2");
    assert_panics(|| x.slice(0, 0..0).take(0, &at), "is empty, so no index is in range");
    assert_panics(|| x.take_along_axis(0, &at), "do not have the rank of float32[3, 2]");
    assert_panics(
        || x.take_along_axis(1, &at.expand_dims(1)),
        "has size 3, but dimension 0 of int32[2, 1]",
    );
    assert_panics(|| x.scatter(0, &at, &x), "do not broadcast to [2, 2]");
    assert_panics(|| x.scatter_add(0, &at, &at), "do not have the element type of float32[3, 2]");
    assert_panics(|| x.slice_at(0, &at.max(0), 4), "a slice of length 4 exceeds dimension 0");
    assert_panics(|| x.slice_at(0, &at, 1), "has more dimensions than precede 0");
}

#[test]
fn a_table_stays_where_it_is() {
    let (table, tokens) = (shaped(&varied(4, 4000), &[500, 8]), as_array(&indices(500, 12), &[12]));
    let on = |array: &Array, spec| placed(array, "x=4", spec);
    let (rows, everywhere) = (table.take(0, &tokens), on(&tokens, "None"));
    let (by_rows, by_columns) = (on(&table, "x"), on(&table, "None, x"));
    assert_eq!(bytes_moved(|| by_columns.take(0, &everywhere)), 0);
    // Three contributions to each element, and three copies of it.
    assert_eq!(bytes_moved(|| by_rows.take(0, &everywhere)), 6 * 12 * 8 * 4);
    let rows = on(&rows, "None");
    assert_eq!(bytes_moved(|| by_rows.scatter_add(0, &everywhere, &rows)), 0);
    // Only to find the largest index: six tree nodes go to one device, and the root to three.
    let (whole, tokens) = (on(&table, "None"), on(&tokens, "x"));
    assert_eq!(bytes_moved(|| whole.take(0, &tokens)), 9 * 8);

    // Twelve rows of a gradient are less than a table from each device.
    let rows = on(&rows, "x");
    assert_eq!(bytes_moved(|| whole.scatter_add(0, &tokens, &rows)), 3 * 12 * (8 * 4 + 8) + 9 * 8);

    // Columns that are split otherwise than the table's are a gather.
    let (runtime, rows) =
        (Runtime::builder().forbid_gathers(true).build().unwrap(), on(&rows, "None, x"));
    let refused = runtime.run(|| whole.scatter(0, &everywhere, &rows));
    assert_eq!(refused.wait().unwrap_err().kind(), ErrorKind::Gather);
}

#[test]
fn a_jitted_update_takes_over_a_spent_array_and_no_other() {
    let runtime = Runtime::builder().threads(1).build().unwrap();
    let cache = || Array::full(&[4, 6], 1.0_f32, &sharding("x=2", "x")).unwrap();
    let (offset, update) = (shaped(&[5], &[]), placed(&shaped(&[2.0_f32; 4], &[4, 1]), "x=2", "x"));
    let arguments = |cache| vec![cache, offset.clone(), update.clone()];
    let step = Function::trace("jit", &arguments(cache()), |x| {
        vec![x[0].update_slice_at(1, &x[1], &x[2])]
    });
    let (kept, spent) = (cache(), cache());
    [&kept, &spent, &update].iter().for_each(|array| array.wait().unwrap());
    let [(copied, copying), (changed, changing)] =
        [kept.clone(), spent].map(|cache| runtime.record(|| step.call(arguments(cache))));
    assert_eq!(copying.tasks(), changing.tasks() + 2, "a copy of each shard is saved");
    assert_same(&kept, &[1.0_f32; 24]);
    for result in [copied, changed] {
        assert_same(&result[0], &[1.0_f32, 1.0, 1.0, 1.0, 1.0, 2.0].repeat(4));
    }
}

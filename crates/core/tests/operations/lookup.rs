//! Lookups, scatters, and slices at offsets that are arrays.

use isoshard_core::{Array, DType};
use rand::prelude::*;

use crate::harness::{Case, case};
use crate::inputs::{Input, drawn, floats};

fn below(size: u32, shape: &[usize]) -> Input {
    drawn(shape, move |rng| rng.random_range(0..size))
}

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let across: [(&[usize], usize, &[usize]); 7] = [
        (&[7, 5], 0, &[4, 6]),
        (&[3, 9, 2], 1, &[11]),
        (&[3], 0, &[45]),
        (&[2, 6], 1, &[]),
        (&[7, 5], 0, &[0]),
        (&[1, 4], 0, &[3, 1, 5]),
        (&[40, 19], 0, &[5, 7]),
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

//! Running sums, sorts and quantiles.

use isoshard_core::{DType, Keep};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{drawn, floats};

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let lanes: [(&[usize], usize); 6] =
        [(&[77], 0), (&[13, 6], 0), (&[3, 21, 2], 1), (&[2, 300], 1), (&[1, 3], 0), (&[3, 0], 1)];
    for (shape, dim) in lanes {
        let (name, k) = (|name| format!("{name} {shape:?}"), shape[dim].min(4));
        cases.extend([
            case(name("cumsum"), [floats(shape)], move |x| x[0].cumsum(dim)),
            case(name("sort"), [floats(shape)], move |x| x[0].sort(dim)),
            several(name("top_k"), [floats(shape)], move |x| {
                <[_; 2]>::from(x[0].top_k(dim, k)).into()
            }),
        ]);
    }
    let ties = || [drawn(&[5, 19], |rng| rng.random_range(-2..3_i8))];
    cases.extend([
        case("sort_descending", [floats(&[4, 9])], |x| x[0].sort_descending(-1))
            .in_types(&[DType::F64, DType::BF16]),
        case("argsort of ties", ties(), |x| x[0].argsort(1)),
        case("argsort_descending of ties", ties(), |x| x[0].argsort_descending(0)),
        case("cumsum of integers", ties(), |x| x[0].cumsum(1)),
        case("quantile", [floats(&[11, 4])], |x| x[0].quantile(0, 0.33)),
        case("median of several", [floats(&[3, 4, 6])], |x| x[0].median(Keep([0, 2]))),
        case("nanmedian", [floats(&[5, 9])], |x| {
            x[0].greater(1.2).select(f64::NAN, &x[0]).nanmedian(1)
        }),
    ]);
    cases
}

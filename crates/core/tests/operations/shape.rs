//! Reshaping, slicing and joining.

use isoshard_core::{Array, Slice};

use crate::harness::{Case, case, several};
use crate::inputs::floats;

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
        case("unflatten slice", [floats(&[9, 12])], |x| x[0].slice(2..8).unflatten(1, &[3, 4])),
        case("squeeze", [floats(&[1, 5, 1])], |x| x[0].squeeze(0).expand_dims(-1).square()),
        case("broadcast_to", [floats(&[5, 1])], |x| x[0].broadcast_to(&[3, 5, 4])),
        case("flip", [floats(&[7, 3, 20])], |x| x[0].flip([0, 2]) * x[0].flip(1)),
        case("roll", [floats(&[11, 6])], |x| x[0].roll(0, 3).roll(1, -1)),
        case("tile", [floats(&[5, 3])], |x| x[0].tile(0, 3).repeat(1, 2)),
        case("slice", [floats(&[19, 23])], move |x| x[0].slice((every(2), every(3)))),
        case("slice index", [floats(&[5, 7, 6])], |x| x[0].slice((1..4, -2))),
        case("slice scalar", [floats(&[9])], |x| x[0].slice(4)),
        case("slice empty", [floats(&[9, 2])], |x| x[0].slice(4..4)),
        case("slice product", [floats(&[9, 8, 2])], move |x| {
            x[0].slice((every(2), .., 1)).matmul(&x[0].slice((1.., every(3), 0)))
        }),
        case("set_slice", [floats(&[11, 8]), floats(&[3, 1])], move |x| {
            x[0].set_slice((3..6, every(2)), &x[1])
        }),
        case("set_slice index", [floats(&[6, 5]), floats(&[6])], |x| {
            x[0].set_slice_along(1, 3, &x[1])
        }),
        case("pad", [floats(&[7, 15])], |x| x[0].pad_interior(&[(1, 2, 0), (0, 3, 2)], -1.5)),
        case("pad empty", [floats(&[0, 3])], |x| x[0].pad(&[(2, 1), (1, 0)], 0.5)),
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

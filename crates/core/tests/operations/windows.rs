//! Convolution and pooling.

use isoshard_core::{Array, DType, Padding, Runtime, Sliding, bf16, transform};
use isoshard_kernels::for_each_index;
use rand::prelude::*;

use crate::harness::{Case, case};
use crate::inputs::floats;
use crate::layouts::{isolated, sharding};
use crate::values::{assert_panics, moved};

pub(crate) fn cases() -> Vec<Case> {
    let same = || Sliding::new().padding(Padding::Same);
    let widths = |widths: &[_]| Sliding::new().padding(Padding::Widths(widths.into()));
    let convolutions: [(&str, &[usize], &[usize], Sliding); 8] = [
        ("1d", &[2, 3, 17], &[2, 3, 4], Sliding::new().stride(3).dilation(2)),
        ("2d", &[2, 8, 6, 5], &[3, 8, 3, 3], same().strides(&[1, 2])),
        ("3d", &[2, 3, 4, 3], &[2, 2, 2, 2, 2], Sliding::new().padding(Padding::Causal)),
        ("wide", &[1, 5], &[1, 1, 40], same()),
        ("padded", &[1, 1, 7], &[2, 1, 2], widths(&[(5, 3)]).stride(3)),
        ("groups", &[2, 6, 9], &[6, 2, 3], same().groups(3)),
        ("pointwise", &[2, 5, 3, 4], &[3, 5, 1, 1], Sliding::new()),
        ("empty", &[2, 3, 0], &[2, 3, 3], same()),
    ];
    let mut cases = Vec::new();
    for (name, x, kernel, sliding) in convolutions {
        let (inputs, again) = (|| [floats(x), floats(kernel)], sliding.clone());
        cases.push(case(format!("conv {name}"), inputs(), move |x| x[0].conv(&x[1], &again)));
        if ["1d", "2d", "padded", "empty"].contains(&name) {
            let body = move |x: &[Array]| x[0].conv_transpose(&x[1], &sliding);
            cases.push(case(format!("conv_transpose {name}"), inputs(), body));
        }
    }
    cases.extend([
        case("max_pool", [floats(&[2, 9, 8])], move |x| x[0].max_pool(&[3, 2], &same().stride(2))),
        case("avg_pool", [floats(&[3, 7, 8])], move |x| x[0].avg_pool(&[2, 3], &widths(&[(1, 1)]))),
        case("conv narrow", [floats(&[2, 9]), floats(&[2, 2, 3])], move |x| {
            x[0].conv(&x[1], &same()).max_pool(&[2], &same().stride(1))
        })
        .in_types(&[DType::BF16, DType::F16]),
        case("conv twice differentiated", [floats(&[2, 9]), floats(&[2, 2, 3])], move |x| {
            let (y, pullback) = transform::vjp(x, |x| vec![x[0].conv(&x[1], &same().stride(2))]);
            pullback.call(&y).remove(0)
        }),
    ]);
    cases
}

/// The size, the taps, the stride, the dilation and the padding along a dimension.
type Along = (usize, usize, usize, usize, (usize, usize));

/// Calls `visit` with each window and tap, and the index that they are at, unless that is padding.
fn for_each_tap(
    along: &[Along],
    windows: &[usize],
    mut visit: impl FnMut(&[usize], &[usize], Option<Vec<usize>>),
) {
    for_each_index(windows, |window| {
        for_each_index(&along.iter().map(|dim| dim.1).collect::<Vec<_>>(), |tap| {
            let index = |(dim, &(len, _, stride, dilation, (before, _))): (usize, &Along)| {
                (window[dim] * stride + tap[dim] * dilation)
                    .checked_sub(before)
                    .filter(|&i| i < len)
            };
            visit(window, tap, along.iter().enumerate().map(index).collect());
        });
    });
}

fn place(index: &[&[usize]], shape: &[usize]) -> usize {
    index.concat().iter().zip(shape).fold(0, |at, (index, len)| at * len + index)
}

#[test]
fn convolutions_and_pools_are_the_sums_of_their_definitions() {
    let rng = &mut SmallRng::seed_from_u64(0);
    for _ in 0..60 {
        let draw = |_| {
            let [taps, stride, dilation] = [(); 3].map(|()| rng.random_range(1..=3));
            let (before, after) = (rng.random_range(0..3), rng.random_range(0..3));
            // The last window ends with the padding, so that the transpose gives the size back.
            let padded = (taps - 1) * dilation + 1 + stride * rng.random_range(4..6);
            (padded - before - after, taps, stride, dilation, (before, after))
        };
        let along: Vec<Along> = (0..3).map(draw).collect();
        let along = &along[..rng.random_range(1..=3)];
        let [groups, channels, outputs] = [(); 3].map(|()| rng.random_range(1..=2));
        let list = |pick: fn(&Along) -> usize| along.iter().map(pick).collect::<Vec<_>>();
        let padding = Padding::Widths(along.iter().map(|dim| dim.4).collect());
        let sliding =
            Sliding::new().strides(&list(|d| d.2)).dilations(&list(|d| d.3)).padding(padding);
        let mut whole = |shape: &[&[usize]]| {
            Array::from_fn(&shape.concat(), None, |_| f64::from(rng.random_range(-9..9))).unwrap()
        };
        let x = whole(&[&[groups * channels], &list(|d| d.0)]);
        let kernel = whole(&[&[groups * outputs, channels], &list(|d| d.1)]);
        let y = x.conv(&kernel, &sliding.clone().groups(groups));
        let windows = list(|d| (d.0 + d.4.0 + d.4.1 - (d.1 - 1) * d.3 - 1) / d.2 + 1);
        assert_eq!(y.shape()[1..], windows);

        let [xs, weights, ys] = [&x, &kernel, &y].map(|array| array.to_vec::<f64>().unwrap());
        let (mut forward, mut backward) = (vec![0.0; y.len()], vec![0.0; x.len()]);
        let count = windows.iter().product();
        let (mut largest, mut total) = (vec![f64::NEG_INFINITY; count], vec![0.0; count]);
        for_each_tap(along, &windows, |window, tap, index| {
            let Some(index) = index else { return };
            for_each_index(&[groups * outputs, channels], |pair| {
                let channel = pair[0] / outputs * channels + pair[1];
                let weight = weights[place(&[pair, tap], kernel.shape())];
                let from = place(&[&[channel], &index], x.shape());
                let to = place(&[&pair[..1], window], y.shape());
                forward[to] += weight * xs[from];
                backward[from] += weight * ys[to];
            });
            let (to, value) = (place(&[window], &windows), xs[place(&[&[0], &index], x.shape())]);
            (largest[to], total[to]) = (value.max(largest[to]), value + total[to]);
        });
        assert_eq!(ys, forward, "{along:?}");
        let swapped = kernel.unflatten(0, &[groups, outputs]).swap_axes(1, 2).flatten(0, 1);
        let back = y.conv_transpose(&swapped, &sliding.clone().groups(groups));
        assert_eq!(back.to_vec::<f64>().unwrap(), backward, "{along:?}");
        let (first, taps) = (x.subscript(0), list(|d| d.1));
        assert_eq!(first.max_pool(&taps, &sliding).to_vec::<f64>().unwrap(), largest);
        total.iter_mut().for_each(|total| *total /= taps.iter().product::<usize>() as f64);
        assert_eq!(first.avg_pool(&taps, &sliding).to_vec::<f64>().unwrap(), total);
    }
}

#[test]
fn each_element_is_one_dot_over_channels_and_then_the_window() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let [x, kernel] = [[1, 30, 5, 4], [6, 30, 3, 3]].map(|shape| floats(&shape)(rng, DType::F32));
    let patch = x.subscript((0, .., 2.., 1..)).ravel();
    let expected = kernel.flatten(1, -1).matmul(&patch).to_vec::<f32>();
    assert_eq!(x.conv(&kernel, &Sliding::new()).subscript((0, .., 2, 1)).to_vec(), expected);

    let [x, kernel] = [x, kernel].map(|array| array.cast(DType::BF16));
    let wide = x.cast(DType::F32).conv(&kernel.cast(DType::F32), &Sliding::new());
    assert_eq!(x.conv(&kernel, &Sliding::new()).to_vec(), wide.cast(DType::BF16).to_vec::<bf16>());
}

#[test]
fn named_paddings_have_their_widths() {
    let x = Array::from_slice(&[1, 5], &[1, 2, 3, 4, 5], None).unwrap();
    let digits = Array::from_slice(&[1, 1, 4], &[1000, 100, 10, 1], None).unwrap();
    let [same, causal] =
        [Padding::Same, Padding::Causal].map(|p| Sliding::new().stride(2).padding(p));
    assert_eq!(x.conv(&digits, &same).to_vec(), Ok(vec![123, 2345, 4500]));
    assert_eq!(x.conv(&digits, &causal).to_vec(), Ok(vec![1, 123, 2345]));
    let two = x.subscript((.., ..2));
    assert_eq!(two.conv_transpose(&digits, &same).to_vec(), Ok(vec![100, 2010, 201, 20]));
    assert_eq!(two.conv_transpose(&digits, &causal).to_vec(), Ok(vec![201, 20, 2, 0]));
    assert_eq!((-x).max_pool(&[2], &same).to_vec(), Ok(vec![-1, -3, -5]));
}

#[test]
fn only_halos_move() {
    let same = Sliding::new().padding(Padding::Same);
    let on =
        |shape: &[usize], spec| Array::ones(shape, DType::F32, &sharding("x=4", spec)).unwrap();
    let conv = |x: Vec<Array>| vec![x[0].conv(&x[1], &same)];
    let operands = |x, kernel| [on(&[4, 2, 16, 6], x), on(&[4, 2, 3, 3], kernel)];
    assert_eq!(moved(&operands("x", "P()"), conv), 0);
    assert_eq!(moved(&operands("P()", "x"), conv), 0);
    // One row goes each way over each of three edges.
    let (rows, row) = (operands("None,None,x", "P()"), 4 * 2 * 6);
    assert_eq!(moved(&rows, conv), 6 * row);
    assert_eq!(moved(&rows[..1], |x| vec![x[0].max_pool(&[2, 2], &Sliding::new())]), 0);
    assert_eq!(
        moved(&rows[..1], |x| vec![x[0].avg_pool(&[2, 1], &same.clone().stride(1))]),
        3 * row
    );
    // Split channels give partial results: one from each other device, and the sum back to it.
    let deep = [on(&[256, 9], "x"), on(&[1, 256, 2], "None,x")];
    assert_eq!(moved(&deep, conv), 2 * 3 * 9);
}

#[test]
fn windows_larger_than_a_tile_or_than_many_shards_change_no_bit() {
    let x = floats(&[22, 23])(&mut SmallRng::seed_from_u64(2), DType::F32);
    let gradient = |x: Array| {
        let sliding = Sliding::new().stride(4).padding(Padding::Same);
        let (y, pullback) = transform::vjp(&[x], |x| vec![x[0].avg_pool(&[17, 18], &sliding)]);
        pullback.call(&y)[0].to_vec::<f32>().unwrap()
    };
    let expected = gradient(x.clone());
    let tight = Runtime::builder().memory(64 << 10).build().unwrap();
    assert_eq!(tight.run(|| gradient(x.clone())), expected);
    assert_eq!(gradient(x.device_put(&sharding("x=11,y=12", "x,y")).unwrap()), expected);
}

#[test]
fn a_backward_pass_keeps_no_patches() {
    let same = Sliding::new().padding(Padding::Same);
    let [x, kernel] =
        [[1, 4, 32, 32], [4, 4, 5, 5]].map(|shape| Array::ones(&shape, DType::F32, None).unwrap());
    let peak = |layers: usize| {
        let gradient = |x: Vec<Array>| {
            let network =
                |x: Vec<Array>| vec![(0..layers).fold(x[0].clone(), |y, _| y.conv(&x[1], &same))];
            let (y, pullback) = transform::vjp(&x, network);
            pullback.call(&y)
        };
        let function = transform::Function::trace("test", &[x.clone(), kernel.clone()], gradient);
        isolated().run(|| function.explain().unwrap().peak_memory())
    };
    // Patches would be 25 times as much.
    assert!(peak(6) - peak(2) < 4 * 2 * 4 * x.len() as u64, "{} {}", peak(6), peak(2));
}

#[test]
fn mistakes_name_both_operands() {
    let ones = |shape: &[usize]| Array::ones(shape, DType::F32, None).unwrap();
    let (x, plain) = (ones(&[4, 5]), Sliding::new);
    let mistakes: [(&[usize], _, _); 9] = [
        (&[2, 4], plain(), "a kernel needs outputs, channels and a window"),
        (&[2, 4, 1, 1], plain(), "the array needs channels and 2 spatial dimensions"),
        (&[2, 3, 1], plain(), "dimension 0 of float32[4, 5] whole on cpu:0 has size 4"),
        (
            &[3, 2, 1],
            plain().groups(2),
            "the channels and the outputs do not divide into 2 such groups",
        ),
        (&[2, 4, 4], plain().dilation(2), "a window spans 7 indices, but there are only 5"),
        (&[2, 4, 1], plain().stride(0), "windows, strides and dilations must be at least 1"),
        (&[2, 4, 0], plain(), "windows, strides and dilations must be at least 1"),
        (&[2, 4, 1], plain().strides(&[1, 2]), "there are 2 strides for 1 dimensions"),
        (&[2, 4, 3], plain().dilation(usize::MAX), "the windows reach over more than 2^56 indices"),
    ];
    for (shape, sliding, cause) in mistakes {
        let kernel = ones(shape);
        assert_panics(|| x.conv(&kernel, &sliding), &format!("conv of {x} with {kernel}: {cause}"));
    }
    let expected = format!("max_pool of {x}: the window [1, 1, 1] has more dimensions");
    assert_panics(|| x.max_pool(&[1, 1, 1], &plain()), &expected);
}

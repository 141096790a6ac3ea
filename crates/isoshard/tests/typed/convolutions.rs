//! Convolution and pooling along named axes.

use isoshard::prelude::*;
use isoshard::{Key, Padding, Sliding};

use crate::support::*;

axes!(Row, Column);

fn image() -> Tensor<(Batch, Row, Column, Embed)> {
    Tensor::normal(Key::new(0), (Batch.of(2), Row.of(8), Column.of(6), Embed.of(4)))
}

fn kernel() -> Tensor<(Column, Row, Embed, Hidden)> {
    Tensor::normal(Key::new(1), (Column.of(2), Row.of(3), Embed.of(4), Hidden.of(6)))
}

#[test]
fn a_network_is_generic_over_sharding() {
    fn network<B: Named<Batch>, R: Named<Row>, H: Named<Hidden>>(
        x: &Tensor<(B, R, Column, Embed)>,
        kernel: &Tensor<(Column, Row, Embed, H)>,
    ) -> Tensor<(B, R, Column, Embed)> {
        let same = Sliding::new().padding(Padding::Same);
        let features: Tensor<(B, R, Column, H)> = x.conv(kernel, Embed, (Row, Column), &same);
        let pooled = features.max_pool((Row.of(2), Column.of(2)), &Sliding::new());
        pooled.conv_transpose(kernel, Hidden, (Row, Column), &same.stride(2))
    }
    let expected = network(&image(), &kernel());
    assert_eq!(expected.to_string(), image().to_string());
    strictly(|_| {
        let kernel = kernel().shard(&mesh(), Hidden.over(Y));
        let by_rows = network(&image().shard(&mesh(), Row.over(X)), &kernel);
        let by_examples = network(&image().shard(&mesh(), Batch.over(X)), &kernel);
        assert_eq!(
            [values(&by_rows), values(&by_examples)],
            [values(&expected), values(&expected)]
        );
    });
}

#[test]
fn lists_follow_the_callers_order_and_bits_the_tensors() {
    let (x, kernel) = (image(), kernel());
    let strides = |strides: [usize; 2]| Sliding::new().strides(&strides);
    let y = x.conv(&kernel, Embed, (Column, Row), &strides([2, 1]));
    let [array, weights] = [
        x.transpose((Batch, Embed, Row, Column)).into_array(),
        kernel.transpose((Hidden, Embed, Row, Column)).into_array(),
    ];
    let expected = array.conv(&weights, &strides([1, 2])).transpose([0, 2, 3, 1]);
    assert_eq!(y.to_string(), "[Batch: 2, Row: 6, Column: 3, Hidden: 6]");
    assert_eq!(y.to_vec(), expected.to_vec());
    let pooled = x.avg_pool((Column.of(3), Row.of(2)), &strides([2, 1]));
    assert_eq!(
        pooled.to_vec(),
        array.avg_pool(&[2, 3], &strides([1, 2])).transpose([0, 2, 3, 1]).to_vec()
    );
}

#[test]
fn a_common_axis_is_a_group() {
    let x = counting().shard(&mesh(), Embed.over(X));
    let taps = Tensor::from_vec((Embed.of(2), Batch.of(2)), vec![1.0, 1.0, -1.0, 1.0]).unwrap();
    let taps = taps.shard(&mesh(), Embed.over(X));
    strictly(|runtime| {
        let (y, bytes) = copying(runtime, || x.conv(&taps, (), Batch, &Sliding::new()));
        assert_eq!((values(&y), bytes), (vec![2.0, 2.0, 6.0, 2.0, 10.0, 2.0], 0));
    });
}

#[test]
fn mistakes_name_the_axes() {
    let (x, plain) = (counting(), Sliding::new());
    let kernel = |taps, channels| Tensor::ones((Batch.of(taps), Embed.of(channels)));
    assert_eq!(
        panic_message(|| x.conv(&kernel(2, 3), Embed, Batch, &plain)),
        "conv: `Embed` differs in size: [Batch: 4, Embed: 2] and [Embed: 3]"
    );
    assert_eq!(
        panic_message(|| x.conv(&kernel(5, 2), Embed, Batch, &plain)),
        "conv of [Batch: 4, Embed: 2] with [Batch: 5, Embed: 2]: \
         a window spans 5 indices, but there are only 4"
    );
}

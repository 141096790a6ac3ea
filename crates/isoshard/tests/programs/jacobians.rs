//! The types, values and shardings of Jacobians and Hessians.

use isoshard::Array;
use isoshard::prelude::*;

use crate::compare::{assert_close, bits, numbers};
use crate::derivatives::{Net, examples};
use crate::support::*;

fn vector<A: Name>(axis: A, values: &[f32]) -> Tensor<A> {
    Tensor::from_vec(axis.of(values.len()), values.into()).unwrap()
}

#[test]
fn the_results_axes_come_first_in_each_block() {
    let (matrix, x, scale) = (counting(), vector(Embed, &[1.0, 10.0]), Tensor::full((), 2.0));
    let f = |(x, s): (&Tensor<Embed>, &Tensor<()>)| (matrix.dot(x, Embed) * s, x.sum(Embed));
    for blocks in [jacobian((&x, &scale), f), jacobian_forward((&x, &scale), f)] {
        let (first, second): (
            (Tensor<(Batch, Embed)>, Tensor<Batch>),
            (Tensor<Embed>, Tensor<()>),
        ) = blocks;
        assert_eq!(values(&first.0), values(&(&matrix * 2.0)));
        assert_eq!(values(&first.1), [10.0, 32.0, 54.0, 76.0]);
        assert_eq!(numbers(&second), [1.0, 1.0, 0.0]);
    }
}

#[test]
fn a_block_has_the_element_type_of_its_argument() {
    let x = vector(Embed, &[1.0, 3.0]);
    let f = |x: &Tensor<Embed>| x.cast::<f64>().square().sum(Embed);
    assert_eq!([jacobian(&x, f), jacobian_forward(&x, f)].map(|x| values(&x)), [[2.0, 6.0]; 2]);
}

#[test]
fn blocks_are_split_as_their_types_say() {
    let matrix = counting().shard(&mesh(), (Batch.over(X), Embed.over(Y)));
    let x = vector(Embed, &[1.0, 10.0]).shard(&mesh(), Embed.over(Y));
    let f = |x: &Tensor<Sharded<Embed, Y>>| matrix.dot(x, Embed);
    for block in [jacobian(&x, f), jacobian_forward(&x, f)] {
        let block: Tensor<(Sharded<Batch, X>, Sharded<Embed, Y>)> = block;
        assert_eq!(held(&block), held(&matrix));
    }
    let curvature: Tensor<(Prime<Embed>, Sharded<Embed, Y>)> =
        hessian(&x, |x| f(x).square().sum(Batch));
    assert_eq!(held(&curvature)[..2], [[112.0, 136.0], [136.0, 168.0]]);
}

#[test]
fn a_hessian_has_a_block_for_each_pair_of_leaves() {
    let (x, y) = (vector(Embed, &[1.0, 2.0]), vector(Dim, &[3.0]));
    let ((xx, xy), (yx, yy)) = hessian((&x, &y), |(x, y)| x.dot(x, Embed) * y.dot(y, Dim));
    let _: (&Tensor<(Prime<Embed>, Dim)>, &Tensor<(Prime<Dim>, Embed)>) = (&xy, &yx);
    assert_eq!(values(&xx), [18.0, 0.0, 0.0, 18.0]);
    assert_eq!(numbers(&(xy, yx, yy)), [12.0, 24.0, 12.0, 24.0, 10.0]);

    let curvature: Array = hessian(counting().as_array(), |x| x.sum(..).square());
    assert_eq!((curvature.shape(), numbers(&curvature)), (&[4, 2, 4, 2][..], vec![2.0; 64]));
}

#[test]
fn structs_are_stacked_as_arguments_and_tabled_as_results() {
    let (net, x) = (Net::random(), examples());
    let weights = vector(Seq, &[1.0, 2.0]);
    let rows: Stacked<Seq, Net> = jacobian(&net, |net| &weights * net.loss(&x));
    let gradient = grad(&net, |net| net.loss(&x));
    assert_close(&rows.sum(), &numbers(&gradient.map_leaves(|leaf| leaf * 3.0)), 1e-5);

    let table = hessian(&net, |net| net.loss(&x));
    assert!(table.keys().eq(["gains.0", "gains.1", "up"]));
    assert_eq!(table["up"]["gains.1"].shape(), [5, 7, 7]);
    let mirrored = table["gains.1"]["up"].transpose([1, 2, 0]);
    assert_close(&table["up"]["gains.1"], &numbers(&mirrored), 1e-3);
    let (net, x) = (net, x).shard(&mesh(), (Batch.over(X), Hidden.over(Y)));
    assert_eq!(bits(&hessian(&net, |net| net.loss(&x))), bits(&table));
}

#[test]
fn what_no_type_describes_panics() {
    let x = counting();
    let message = panic_message(|| jacobian(&x, |x| x.as_array().square()));
    assert!(message.contains("is a `Tensor` among `Array`s"), "{message}");
    let message = panic_message(|| jacobian(&Net::random(), |net| net.up.sum(Embed)));
    assert!(message.starts_with("jacobian at `up`: `Hidden` would be there twice"), "{message}");
}

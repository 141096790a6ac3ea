//! Merging, dividing, slicing and joining named axes.

use isoshard::Slice;
use isoshard::prelude::*;

use crate::support::*;

#[test]
fn the_major_axis_carries_the_sharding_in_generic_code() {
    fn heads<B: Named<Batch>, E: Named<Embed>>(x: &Tensor<(B, E)>) -> Vec<f32> {
        let heads = x.unflatten(Embed, (Head.of(2), Dim.of(3)));
        values(&(&heads - heads.sum(Dim)).flatten((Head, Dim), Hidden).sum(Batch))
    }
    fn merged<B: Named<Batch>, H: Named<Head>>(x: &Tensor<(B, H, Dim)>) -> Tensor<B> {
        x.flatten((Head, Dim), Embed).sum(Embed)
    }
    let whole = Tensor::from_fn((Batch.of(2), Embed.of(6)), |[b, e]| (6 * b + e) as f32);
    strictly(|runtime| {
        let x = whole.shard(&mesh(), (Batch.over(X), Embed.over(Y)));
        let (divided, bytes): (Tensor<(Sharded<Batch, X>, Sharded<Head, Y>, Dim)>, _) =
            copying(runtime, || x.unflatten(Embed, (Head.of(2), Dim.of(3))));
        assert_eq!((held(&divided), bytes), (held(&x), 0));
        let (back, bytes): (Tensor<(Sharded<Batch, X>, Sharded<Embed, Y>)>, _) =
            copying(runtime, || divided.flatten((Head, Dim), Embed));
        assert_eq!((held(&back), bytes), (held(&x), 0));
        assert_eq!(heads(&x), heads(&whole));
        assert_eq!(values(&merged(&divided)), [15.0, 51.0]);
    });
}

#[test]
fn flattening_takes_axes_in_the_order_given() {
    let x = Tensor::from_fn((Dim.of(2), Batch.of(1), Head.of(3)), |[d, _, h]| (10 * h + d) as u8);
    let flat: Tensor<(Batch, Embed), u8> = x.flatten((Head, Dim), Embed);
    assert_eq!(values(&flat), [0, 1, 10, 11, 20, 21]);
    let swapped: Tensor<(Head, Batch, Dim), u8> = x.swap_axes(Head, Dim);
    assert_eq!(values(&swapped), values(&flat));
    let longer: Tensor<(Seq, Embed, Dim), u8> =
        flat.squeeze(Batch).prepend_axis(Seq).append_axis(Dim);
    assert_eq!(longer.to_string(), "[Seq: 1, Embed: 6, Dim: 1]");
}

#[test]
fn slices_and_joins_stay_sharded() {
    fn shifted<B: Named<Batch>>(x: &Tensor<(B, Embed)>) -> Tensor<(B, Embed)> {
        let rows: Vec<Tensor<B>> = x.unstack(Embed);
        let x: Tensor<(Embed, B)> = Tensor::stack(&rows, Embed);
        Tensor::concatenate(&[x.slice(Batch, 1..), x.slice(Batch, ..1)], Batch)
            .transpose((Batch, Embed))
    }
    strictly(|runtime| {
        let x = counting().shard(&mesh(), Batch.over(X));
        assert_eq!(held(&shifted(&x)), held(&x.roll(Batch, -1)));
        assert_eq!(held(&shifted(&x))[2], [6.0, 7.0, 0.0, 1.0]);
        let (even, bytes) = copying(runtime, || x.slice(Batch, Slice::from(..).step_by(2)));
        assert_eq!((values(&even), bytes), (vec![0.0, 1.0, 4.0, 5.0], 0));
        let last: Tensor<Embed> = x.at(Batch, -1);
        assert_eq!(held(&last), [[6.0, 7.0]; 4]);
        assert_eq!(
            values(&x.set_at(Batch, 0, &last).set_slice(Batch, 2.., &even).at(Embed, 0)),
            [6.0, 2.0, 0.0, 4.0]
        );
        let column = x.at(Embed, 1);
        assert_eq!(values(&column.flip(Batch).pad(Batch, (1, 0), 9.0)), [9.0, 7.0, 5.0, 3.0, 1.0]);
        let halves = column.chunk(Batch, 2);
        assert_eq!(values(&halves[0].tile(Batch, 2)), [1.0, 3.0, 1.0, 3.0]);
        assert_eq!(values(&halves[1].repeat(Batch, 2)), [5.0, 5.0, 7.0, 7.0]);
    });
}

#[test]
fn each_device_broadcasts_and_counts_only_its_shard() {
    strictly(|runtime| {
        let layout = mesh().layout((Batch.over(X).of(4), Embed.over(Y).of(2)));
        let row = Tensor::arange(mesh().layout(Embed.over(Y).of(2)));
        let (all, bytes) = copying(runtime, || row.broadcast_to(&layout));
        assert_eq!((held(&all), bytes), (vec![vec![0, 0], vec![1, 1], vec![0, 0], vec![1, 1]], 0));
        let (iota, bytes) = copying(runtime, || Tensor::iota(&layout, Embed));
        assert_eq!((held(&iota), bytes), (held(&all), 0));
        assert_eq!(held(&Tensor::<_, u8>::eye(&layout)), [[1, 0], [0, 1], [0, 0], [0, 0]]);
    });
}

#[test]
fn masks_and_diagonals_are_generic_over_sharding() {
    fn masked<B: Named<Batch>, E: Named<Embed>>(x: &Tensor<(B, E)>) -> Tensor<(B, E)> {
        x.tril(Embed, Batch, -1.0)
    }
    strictly(|runtime| {
        let x = counting().shard(&mesh(), (Batch.over(X), Embed.over(Y)));
        let (upper, bytes) = copying(runtime, || masked(&x));
        assert_eq!((values(&upper), bytes), (vec![0.0, 1.0, -1.0, 3.0, -1.0, -1.0, -1.0, -1.0], 0));
        assert_eq!(values(&x.triu(Batch, Embed, -1.0)), values(&upper));
        let diagonal: Tensor<Sharded<Embed, Y>> = x.diagonal(Embed, Batch);
        assert_eq!(held(&diagonal), [[0.0], [3.0], [0.0], [3.0]]);
        assert_eq!(held(&diagonal.diag())[1], [0.0, 3.0]);
        assert_eq!(x.trace(Batch, Embed).item(), Ok(3.0));
    });
}

#[test]
fn mistakes_name_the_axis() {
    let x = counting();
    let shown = "[Batch: 4, Embed: 2]";
    let messages = [
        (panic_message(|| x.slice(Batch, 2..5)), "slice: `Batch` has no range 2..5"),
        (panic_message(|| x.at(Embed, -3)), "at: `Embed` has no index -3"),
        (panic_message(|| x.squeeze(Embed)), "squeeze: `Embed` does not have size 1"),
        (panic_message(|| x.chunk(Batch, 3)), "chunk: `Batch` does not divide into 3 equal pieces"),
        (
            panic_message(|| x.split(Batch, &[1, 2])),
            "split: the sizes [1, 2] do not add up to that of `Batch`",
        ),
        (
            panic_message(|| x.unflatten(Batch, (Head.of(3), Dim.of(2)))),
            "unflatten: the sizes [3, 2] do not multiply to that of `Batch`",
        ),
    ];
    for (message, expected) in messages {
        assert_eq!(message, format!("{expected}: {shown}"));
    }
    assert_eq!(
        panic_message(|| Tensor::concatenate(&[&x, &x.slice(Embed, 1..)], Batch)),
        format!("concatenate: `Embed` differs in size: {shown} and [Batch: 4, Embed: 1]")
    );
    assert_eq!(
        panic_message(|| x.set_slice(Batch, 1.., &x)),
        format!("set_slice: `Batch` differs in size: [Batch: 3, Embed: 2] and {shown}")
    );
}

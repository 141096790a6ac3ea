//! `shard` and `unshard`: what each device holds afterwards, and what moved.

use isoshard::prelude::*;

use crate::support::*;

#[test]
fn each_device_holds_its_shard() {
    strictly(|_| {
        let rows: Tensor<(Sharded<Batch, (Y, X)>, Embed)> =
            counting().shard(&mesh(), Batch.over((Y, X)));
        assert_eq!(held(&rows), [[0.0, 1.0], [4.0, 5.0], [2.0, 3.0], [6.0, 7.0]]);

        let tiles: Tensor<(Sharded<Batch, X>, Sharded<Embed, Y>)> =
            rows.shard(&mesh(), (Embed.over(Y), Batch.over(X)));
        assert_eq!(held(&tiles), [[0.0, 2.0], [1.0, 3.0], [4.0, 6.0], [5.0, 7.0]]);
        assert_eq!((tiles.size(Batch), tiles.size(Embed)), (4, 2));

        let moved: Tensor<(Batch, Sharded<Embed, X>)> =
            tiles.shard(&mesh(), (Batch, Embed.over(X)));
        let (even, odd) = ([0.0, 2.0, 4.0, 6.0], [1.0, 3.0, 5.0, 7.0]);
        assert_eq!(held(&moved), [even, even, odd, odd]);

        let columns: Tensor<(Batch, Sharded<Embed, Y>)> = tiles.unshard(Batch);
        assert_eq!(held(&columns), [even, odd, even, odd]);
    });
}

#[test]
fn axes_that_are_not_named_stay_as_they_are() {
    let tiles = counting().shard(&mesh(), Batch.over(X)).shard(&mesh(), Embed.over(Y));
    assert_eq!(held(&tiles), [[0.0, 2.0], [1.0, 3.0], [4.0, 6.0], [5.0, 7.0]]);
}

#[test]
fn shards_may_be_short_or_empty() {
    let mesh = Mesh::new(X.of(4)).unwrap();
    let x = Tensor::from_fn(Batch.of(5), |[i]| i as u8).shard(&mesh, Batch.over(X));
    assert_eq!(held(&x), [vec![0, 1], vec![2, 3], vec![4], vec![]]);
    assert_eq!(held(&x.unshard(Batch)), [[0, 1, 2, 3, 4]; 4]);
}

#[test]
fn only_missing_elements_are_copied() {
    strictly(|runtime| {
        let (mesh, x) = (Mesh::new(X.of(4)).unwrap(), counting());
        let row = 2 * size_of::<f32>() as u64;

        let (rows, bytes) = copying(runtime, || x.shard(&mesh, Batch.over(X)));
        assert_eq!(bytes, 3 * row);
        assert_eq!(copying(runtime, || rows.shard(&mesh, Batch.over(X))).1, 0);
        assert_eq!(copying(runtime, || rows.unshard(Embed)).1, 0);
        let (whole, bytes) = copying(runtime, || rows.unshard(Batch));
        assert_eq!(bytes, 4 * 3 * row);
        assert_eq!(copying(runtime, || whole.shard(&mesh, Batch.over(X))).1, 0);
    });
}

#[test]
fn a_prime_is_sharded_on_its_own() {
    let square = Tensor::from_fn((Seq.of(2), Prime(Seq).of(2)), |[i, j]| (2 * i + j) as f32);
    let columns: Tensor<(Seq, Sharded<Prime<Seq>, X>)> = square.shard(&mesh(), Prime(Seq).over(X));
    assert_eq!(held(&columns), [[0.0, 2.0], [0.0, 2.0], [1.0, 3.0], [1.0, 3.0]]);
    assert_eq!(values(&columns.sum(Prime(Seq))), [1.0, 5.0]);
    assert_eq!(values(&columns.sum(Seq)), [2.0, 4.0]);
}

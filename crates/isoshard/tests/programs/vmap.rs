//! Mapping by name and by dimension, and the clashes that types miss.

use isoshard::prelude::*;
use isoshard::{Array, Key};

use crate::compare::{bits, layouts, numbers};
use crate::derivatives::{Net, examples};
use crate::support::*;

#[test]
fn the_axis_is_found_by_name_and_comes_first() {
    let (x, columns) = (counting(), counting().transpose((Embed, Batch)));
    let shared = Tensor::ones(Dim.of(1));
    let (products, sums, repeated, constant): (
        Tensor<(Batch, Embed)>,
        Vec<Tensor<Batch>>,
        Tensor<(Batch, Dim)>,
        usize,
    ) = vmap(Batch, (&x, vec![columns]), |(x, columns)| {
        (x * &columns[0], vec![x.sum(Embed)], shared, x.size(Embed))
    });
    assert_eq!(values(&products), values(&x.square()));
    assert_eq!(values(&sums[0]), [1.0, 5.0, 9.0, 13.0]);
    assert_eq!((values(&repeated), constant), (vec![1.0; 4], 2));
}

#[test]
fn several_axes_nest_in_the_order_given() {
    let x = Tensor::normal(Key::new(0), (Batch.of(2), Embed.of(5), Seq.of(3)));
    let x = x.shard(&mesh(), (Batch.over(X), Seq.over(Y)));
    let sums: Tensor<(Sharded<Seq, Y>, Sharded<Batch, X>)> =
        vmap((Seq, Batch), &x, |x| x.sum(Embed));
    assert_eq!(held(&sums), held(&x.sum(Embed).transpose((Seq, Batch))));
    let sums = (vmap((Seq, Embed), &x, |x| x.sum(Batch)), vmap((Batch, Seq), &x, |x| x.sum(Embed)));
    assert_eq!(bits(&sums), bits(&(x.sum(Batch).transpose((Seq, Embed)), x.sum(Embed))));
}

#[test]
fn per_example_gradients_stay_on_their_devices() {
    fn each<B: Named<Batch>>(w: &Tensor<Embed>, x: &Tensor<(B, Embed)>) -> Tensor<(B, Embed)> {
        vmap(Batch, x, |x| grad(w, |w| w.dot(x, Embed)))
    }
    strictly(|runtime| {
        let mesh = Mesh::new(X.of(2)).unwrap();
        let (w, x) = (Tensor::ones(Embed.of(2)), counting()).shard(&mesh, Batch.over(X));
        w.wait().and(x.wait()).unwrap();
        let (gradients, copied) = copying(runtime, || each(&w, &x));
        assert_eq!(held(&gradients), [[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]);
        assert_eq!(copied, 0);
    });
}

#[test]
fn a_struct_is_stacked_and_has_the_bits_of_a_loop() {
    let (net, x) = (Net::random(), examples().rename(Batch, Seq));
    let one = Tensor::ones(Batch.of(1));
    let gradient = |x: &Tensor<Embed>| grad(&net, |net| net.loss(&one.dot(x, ())));
    let each: Stacked<Seq, Net> = vmap(Seq, &x, gradient);

    let rows = values(&vmap(Seq, &each, |net| net.up.clone()));
    for (row, found) in values(&x).chunks(5).zip(rows.chunks(35)) {
        let row = Tensor::from_vec(Embed.of(5), row.into()).unwrap();
        assert_eq!(values(&gradient(&row).up), found);
    }

    let sharded: Stacked<Sharded<Seq, X>, Net<Sharded<Hidden, Y>>> =
        each.shard(&mesh(), (Seq.over(X), Hidden.over(Y)));
    assert_eq!(layouts(&sharded)[1], "float32[9, 7] P('X', 'Y') on X=2,Y=2");
    assert_eq!(bits(&sharded.mean()), bits(&each.mean()));
    let losses: Tensor<Sharded<Seq, X>> = vmap(Seq, &sharded, |net| net.loss(&examples()));
    assert_eq!(bits(&losses), bits(&vmap(Seq, &each, |net| net.loss(&examples()))));
}

#[test]
fn arrays_are_mapped_by_dimension() {
    #[derive(Tree)]
    struct Pair(Array, Array);

    let x = counting().into_array();
    assert_eq!(numbers(&vmap(-1, &x, |column| column.sum(0))), [12.0, 16.0]);
    let (pair, columns) = (Pair(x.clone(), &x + 1.0), x.transpose([1, 0]));
    let Pair(products, _) = vmap([0, 1], (&pair, &columns), |(pair, column)| {
        Pair((&pair.1 * column).sum(0), pair.0.clone())
    });
    assert_eq!(numbers(&products), [2.0, 18.0, 50.0, 98.0]);
}

#[test]
fn a_captured_axis_of_the_same_name_is_another_axis() {
    let x = counting().sum(Embed);
    let differences = vmap(Batch, &x, |one| (one - &x).rename(Batch, Prime(Batch)));
    assert_eq!(values(&differences)[..8], [0.0, -4.0, -8.0, -12.0, 4.0, 0.0, -4.0, -8.0]);

    let net = Net::random();
    let message = panic_message(|| vmap(Embed, counting(), |_| net));
    assert!(message.starts_with("vmap at `up`: `Embed` would be there twice"), "{message}");
}

#[test]
fn a_mesh_axis_cannot_split_both_the_hidden_axis_and_another() {
    let x = counting().shard(&mesh(), Batch.over(X));
    let weight = Tensor::ones((Embed.of(2), Hidden.of(4))).shard(&mesh(), Hidden.over(X));
    let message = panic_message(|| vmap(Batch, &x, |x| x.dot(&weight, Embed).sum(Hidden)));
    assert!(
        message.starts_with("vmap: [Batch@X: 4] as P('X') on X=2,Y=2 cannot stay"),
        "{message}"
    );

    // What is the same for all indices has no hidden axis, and arrays reshard as they must.
    let total = vmap(Batch, &x, |x| x.dot(&weight.sum(Hidden), Embed));
    let product = |x: &Array| Array::einsum("e,eh->h", &[x, weight.as_array()]).unwrap().sum(0);
    assert_eq!(bits(&vmap(0, x.as_array(), product)), bits(&total));

    let thrifty =
        vmap(Batch, &x, |x| recompute((x, &weight), |(x, w)| x.dot(&w.sum(Hidden), Embed)));
    assert_eq!(bits(&thrifty), bits(&total));
}

#[test]
fn arguments_that_do_not_fit_panic() {
    let (x, short) = (counting(), Tensor::ones(Batch.of(3)));
    let message = panic_message(|| vmap(Batch, (&x, &short), |(x, y)| x * y));
    assert_eq!(message, "vmap at `1`: `Batch` differs in size: [Batch: 4] and [Batch: 3]");

    let elsewhere = x.shard(&Mesh::new((X.of(4), Y.of(1))).unwrap(), Batch.over(X));
    let pair = (x.shard(&mesh(), Batch.over(X)), elsewhere);
    let message = panic_message(|| vmap(Batch, &pair, |(x, y)| x * y));
    assert!(message.starts_with("vmap at `1`: the meshes differ"), "{message}");

    let message = panic_message(|| vmap(0, &x, |x| x.clone()));
    assert!(message.contains("is a `Tensor` among `Array`s"), "{message}");
    let message = panic_message(|| vmap(-3, x.as_array(), |x| x.clone()));
    assert!(message.ends_with("has no dimension -3"), "{message}");
    let message = panic_message(|| vmap([0, 1], x.as_array(), |x| x.clone()));
    assert_eq!(message, "vmap: [0, 1] needs a tuple of 2 arguments");
    let message = panic_message(|| vmap(Batch, Vec::<Tensor<Batch>>::new(), |x| x));
    assert_eq!(message, "vmap: the arguments hold no tensor or array");
}

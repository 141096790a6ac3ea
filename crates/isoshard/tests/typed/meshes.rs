//! Meshes, their bindings, and the conflicts that equal types can hide.

use isoshard::layout::{self, Device};
use isoshard::prelude::*;

use crate::support::*;

/// `X` and `Y`, bound to axes of the mesh `a=2,b=2`.
fn bound(x: &[&str], y: &[&str]) -> Result<Mesh<(X, Y)>, Error> {
    let untyped: layout::Mesh = "a=2,b=2".parse()?;
    Mesh::bind(&untyped, (X.bound_to(x.iter().copied()), Y.bound_to(y.iter().copied())))
}

#[test]
fn one_type_serves_every_binding() {
    strictly(|_| {
        let cases: [(&[&str], &[&str], [usize; 2]); 4] = [
            (&["a"], &["b"], [2, 1]),
            (&["b", "a"], &[], [1, 2]),
            (&[], &["b"], [4, 1]),
            (&[], &[], [4, 2]),
        ];
        for (x, y, shard_shape) in cases {
            let mesh = bound(x, y).unwrap();
            let tensor: Tensor<(Sharded<Batch, X>, Sharded<Embed, Y>)> =
                counting().shard(&mesh, (Batch.over(X), Embed.over(Y)));
            assert_eq!([4 / mesh.size(X), 2 / mesh.size(Y)], shard_shape);
            assert_eq!(tensor.local_shards().unwrap()[3].data().shape(), shard_shape);
            assert_eq!(values(&tensor.dot(&tensor, Batch)), [56.0, 84.0]);
            assert_eq!(held(&tensor.unshard((Batch, Embed)))[3], values(&counting()));
        }
    });
}

#[test]
fn a_binding_lists_its_axes_major_first() {
    let x = counting().shard(&bound(&["b", "a"], &[]).unwrap(), Batch.over(X));
    assert_eq!(held(&x), [[0.0, 1.0], [4.0, 5.0], [2.0, 3.0], [6.0, 7.0]]);
}

#[test]
fn bad_meshes_and_bindings_are_errors() {
    let refusal = |x, y| bound(x, y).unwrap_err().to_string();
    assert_eq!(
        refusal(&["c"], &[]),
        r#"cannot bind `X` to "c": the mesh a=2,b=2 has no such axis"#
    );
    assert_eq!(refusal(&["a"], &["a"]), r#"cannot bind `Y` to "a": `X` is bound to it already"#);
    assert_eq!(refusal(&["b", "b"], &[]), r#"cannot bind `X` to "b": `X` is bound to it already"#);
    assert!(Mesh::new(X.of(0)).is_err());
    assert!(Mesh::with_devices(X.of(2), [Device::cpu(1)]).is_err());
}

#[test]
fn shards_go_to_the_chosen_devices() {
    let devices = [5, 3].map(Device::cpu);
    let x = counting().shard(&Mesh::with_devices(X.of(2), devices).unwrap(), Batch.over(X));
    assert!(x.local_shards().unwrap().iter().map(|shard| shard.device()).eq(devices));
}

#[test]
fn an_unplaced_tensor_adopts_the_mesh() {
    strictly(|_| {
        let x = counting().shard(&mesh(), Batch.over((X, Y)));
        let shifted = Tensor::ones(Embed.of(2)) + x;
        assert_eq!(held(&shifted), [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]);
    });
}

#[test]
fn meshes_with_the_same_labels_do_not_mix() {
    let on = |mesh: Result<Mesh<X>, Error>| Tensor::ones(mesh.unwrap().layout(Batch.over(X).of(4)));
    let two = on(Mesh::new(X.of(2)));
    assert_eq!(values(&(&two + on(Mesh::new(X.of(2))))), [2.0; 4]);
    assert_eq!(
        panic_message(|| &two * on(Mesh::new(X.of(4)))),
        "multiply: the meshes differ: [Batch@X: 4] as P('X') on X=2 and [Batch@X: 4] as P('X') on X=4; \
         `shard` one of them first"
    );
    let elsewhere = on(Mesh::with_devices(X.of(2), [1, 0].map(Device::cpu)));
    assert!(panic_message(|| two.dot(&elsewhere, Batch)).starts_with("dot: the meshes differ"));
}

#[test]
fn bindings_that_disagree_do_not_mix() {
    let (first, second) = (bound(&["a"], &["b"]).unwrap(), bound(&["b"], &["a"]).unwrap());
    let x = Tensor::ones(first.layout(Batch.over(X).of(4)));
    assert_eq!(
        panic_message(|| &x - Tensor::ones(second.layout(Batch.over(X).of(4)))),
        "subtract: `Batch@X` is bound differently: \
         [Batch@X: 4] as P('a') on a=2,b=2 and [Batch@X: 4] as P('b') on a=2,b=2"
    );
    assert_eq!(
        panic_message(|| x.dot(&Tensor::ones(second.layout(Embed.over(Y).of(2))), ())),
        "dot: \"a\" splits both `Batch` and `Embed`: \
         [Batch@X: 4] as P('a') on a=2,b=2 and [Embed@Y: 2] as P('a') on a=2,b=2"
    );
}

#[test]
fn shard_never_moves_an_axis_that_it_was_not_given() {
    let first = bound(&["a"], &["b"]).unwrap();
    let x = counting().shard(&first, Batch.over(X));

    let rebound = bound(&["b"], &["a"]).unwrap();
    assert_eq!(
        panic_message(|| x.shard(&rebound, Embed.over(Y))),
        "shard: `Batch@X` of [Batch@X: 4, Embed: 2] as P('a', None) on a=2,b=2 \
         cannot stay as it is on a=2,b=2 with X=(b), Y=(a); shard it in the same call"
    );
    assert!(x.try_shard(&Mesh::new(Y.of(2)).unwrap(), Embed.over(Y)).is_err());

    let only_y = |axis| Mesh::bind(first.untyped(), Y.bound_to([axis])).unwrap();
    let error = x.try_shard(&only_y("a"), Embed.over(Y)).unwrap_err().to_string();
    assert!(error.starts_with(r#"shard: "a" would split both `Batch@X` and `Embed@Y`"#), "{error}");
    assert_eq!(held(&x.shard(&only_y("b"), Embed.over(Y)))[1], [1.0, 3.0]);
    assert_eq!(held(&x.shard(&rebound, (Batch.over(X), Embed.over(Y))))[1], [4.0, 6.0]);
}

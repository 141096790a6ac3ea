include!("../setup.rs");

axes!(A, B, C, D, E, F);

fn main() {
    let _ = data().shard(&mesh(), Feature.over(X)).flatten((Batch, Feature), Hidden);
    let _ = data().unflatten(Batch, (A.of(8), B.of(1), C.of(1), D.of(1), E.of(1), F.of(1)));
    let _ = data().at(Batch, 0..2);
}

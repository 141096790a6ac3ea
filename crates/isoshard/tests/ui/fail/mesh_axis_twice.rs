include!("../setup.rs");

fn main() {
    let _ = data().shard(&mesh(), (Batch.over(X), Feature.over(X)));
    let _ = mesh().layout(Batch.over((X, X)).of(8));
    let _ = Mesh::new((X.of(2), X.of(2)));
}

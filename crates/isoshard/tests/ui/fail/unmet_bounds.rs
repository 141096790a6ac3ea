include!("../setup.rs");

fn along_feature<S: Has<Feature>>(_: &Tensor<S>) {}

fn unlike<A: Axis, B: Unlike<A>>(_: A, _: B) {}

fn main() {
    along_feature(&data().shard(&mesh(), Feature.over(X)));
    unlike(Batch, Batch.over(X));
}

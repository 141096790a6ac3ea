include!("../setup.rs");

fn main() {
    let labels = Tensor::full(Batch.of(8), 0);
    let _ = data().shard(&mesh(), Batch.over(X)).take(Feature, &labels);
}

include!("../setup.rs");

#[derive(Tree)]
struct Fixed(Tensor<(Batch, Feature)>);

fn main() {
    let _ = data().shard(&mesh(), Time.over(X));
    let _ = Fixed(data()).shard(&mesh(), Batch.over(X));
}

include!("../setup.rs");

fn main() {
    let weight = weight().shard(&mesh(), Hidden.over(X));
    let _ = data().shard(&mesh(), Batch.over(X)).dot(&weight, Feature);
}

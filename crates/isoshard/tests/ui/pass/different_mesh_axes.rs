include!("../setup.rs");

fn main() {
    let weight = weight().shard(&mesh(), Hidden.over(Y));
    let product = data().shard(&mesh(), Batch.over(X)).dot(&weight, Feature);
    assert_eq!(product.to_vec().unwrap(), [4.0; 16]);
}

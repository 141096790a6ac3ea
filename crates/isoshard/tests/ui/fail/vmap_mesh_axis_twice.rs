include!("../setup.rs");

fn main() {
    let weight = weight().shard(&mesh(), Hidden.over(X));
    let data = data().shard(&mesh(), Batch.over(X));
    let _ = vmap(Batch, &data, |row| row.dot(&weight, Feature));
}

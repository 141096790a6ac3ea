include!("../setup.rs");

fn main() {
    let _ = data().shard(&mesh(), Batch.over(X)) + data();
}

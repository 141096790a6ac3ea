include!("../setup.rs");

fn main() {
    let _ = vmap(Batch, (&data(), &weight()), |_| ());
    let sharded = data().shard(&mesh(), Batch.over(X));
    let _ = vmap(Batch, (&data(), &sharded), |_| ());
}

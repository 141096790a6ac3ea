include!("../setup.rs");

fn main() {
    let _ = data().shard(&mesh(), Batch.over(Z));
    let _ = mesh().layout(Batch.over(Z).of(8));
    let _ = mesh().size(Z);
}

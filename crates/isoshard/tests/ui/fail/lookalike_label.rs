include!("../setup.rs");

mod other {
    isoshard::axes!(pub Batch);
    isoshard::mesh_axes!(pub X);
}

fn main() {
    let _ = data().sum(other::Batch);
    let _ = data().shard(&mesh(), other::Batch.over(X));
    let _ = data().shard(&mesh(), Batch.over(other::X));
}

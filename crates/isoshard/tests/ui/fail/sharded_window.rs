include!("../setup.rs");

fn main() {
    let kernel = weight().shard(&mesh(), Feature.over(X));
    let _ = data().conv(&kernel, (), Feature, &isoshard::Sliding::new());
}

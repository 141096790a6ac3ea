include!("../setup.rs");

fn main() {
    let _ = data().shard(&mesh(), Feature.over(X)).dot(&weight(), Feature);
}

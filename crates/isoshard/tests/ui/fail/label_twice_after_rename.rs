include!("../setup.rs");

fn main() {
    let _ = data().rename(Feature, Batch);
}

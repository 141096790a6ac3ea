include!("../setup.rs");

fn main() {
    let _ = data().rename(Feature, Prime(Batch.over(X)));
    let _ = data().rename(Feature, Prime(X));
}

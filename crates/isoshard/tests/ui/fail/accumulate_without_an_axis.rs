include!("../setup.rs");

fn main() {
    let _ = accumulate(Batch.of(8), 3, &data(), |x| x.sum(Batch));
}

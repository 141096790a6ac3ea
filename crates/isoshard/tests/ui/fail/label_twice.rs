include!("../setup.rs");

fn main() {
    let _ = Tensor::zeros((Batch.of(2), Batch.of(2)));
}

include!("../setup.rs");

fn main() {
    let _ = Tensor::zeros(X.of(2));
    let _ = Batch.over(Feature);
    let _ = Mesh::new(Batch.of(2));
}

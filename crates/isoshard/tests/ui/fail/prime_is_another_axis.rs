include!("../setup.rs");

fn main() {
    let _ = data().sum(Prime(Batch));
    let _ = data() + data().rename(Batch, Prime(Batch));
    let _ = Tensor::zeros((Prime(Batch).of(2), Prime(Batch).of(2)));
}

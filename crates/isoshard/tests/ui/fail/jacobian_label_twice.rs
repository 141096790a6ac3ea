include!("../setup.rs");

fn main() {
    let _ = jacobian(&data(), |x| x.sum(Batch));
    let square = Tensor::ones((Batch.of(2), Prime(Batch).of(2)));
    let _ = hessian(&square, |x| x.sum_all());
}

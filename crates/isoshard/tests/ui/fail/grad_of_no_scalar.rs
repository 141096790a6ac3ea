include!("../setup.rs");

fn main() {
    let _ = grad(&data(), |x| x.sum(Batch));
    let _ = value_and_grad(&data(), |x| (x.sum(Batch), x.clone()));
}

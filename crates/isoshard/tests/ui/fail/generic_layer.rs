include!("../setup.rs");

fn project<I: Axis>(x: &Tensor<(Batch, I)>, weight: &Tensor<(I, Hidden)>) -> Tensor<(Batch, Hidden)> {
    x.dot(weight, I::default())
}

fn main() {}

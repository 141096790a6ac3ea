include!("../setup.rs");

fn project<S: Shape>(x: &Tensor<S>, weight: &Tensor<(Feature, Hidden)>) {
    let _ = x.dot(weight, Feature);
}

fn total<S: Shape>(x: &Tensor<S>) {
    let _ = x.sum(Feature);
}

fn main() {}

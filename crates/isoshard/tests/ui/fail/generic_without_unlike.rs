include!("../setup.rs");

fn total<A: Axis, B: Axis>(x: &Tensor<(A, B)>) -> Tensor<A> {
    x.sum(B::default())
}

fn main() {}

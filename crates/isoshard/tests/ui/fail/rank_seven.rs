include!("../setup.rs");

axes!(A, B, C, D, E);

fn main() {
    let _ = Tensor::zeros((A.of(1), B.of(1), C.of(1), D.of(1), E.of(1))).dot(&data(), ());
}

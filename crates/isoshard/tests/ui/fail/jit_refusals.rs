include!("../setup.rs");

fn main() {
    let _ = jit(data());
    let _ = jit(|x: &Tensor<Batch>| x.clone()).call(&data());
}

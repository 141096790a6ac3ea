include!("../setup.rs");

fn main() {
    let _ = Tensor::zeros(Batch.over(X).of(8));
    let _ = Tensor::<Sharded<Batch, X>>::load_npy("x.npy");
}

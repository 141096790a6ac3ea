include!("../setup.rs");

fn main() {
    let _ = Tensor::<_, f32>::random_bits(isoshard::Key::new(0), Batch.of(2));
}

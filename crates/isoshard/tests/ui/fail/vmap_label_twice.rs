include!("../setup.rs");

fn main() {
    let _ = vmap(Batch, &data(), |_| data());
}

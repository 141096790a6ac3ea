include!("../setup.rs");

fn main() {
    let _ = data() * weight();
}

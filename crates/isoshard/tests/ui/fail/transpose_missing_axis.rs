include!("../setup.rs");

fn main() {
    let _ = data().transpose(Feature);
}

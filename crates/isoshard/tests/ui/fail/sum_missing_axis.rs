include!("../setup.rs");

fn main() {
    let _ = data().sum(Time);
}

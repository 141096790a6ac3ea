include!("../setup.rs");

fn main() {
    fn traceable(_: impl isoshard::Arguments) {}
    traceable((&data(), mesh()));
}

use isoshard::flow::{self, Flow};

fn main() {
    let mut map = std::collections::HashMap::<u8, u8>::new();
    let _ = flow::run(|f: Flow| Ok(drop(f.bind_value(&mut map))));
}

use isoshard::flow::{self, read};

fn main() {
    let mut cell = std::cell::Cell::new(0);
    let _ = flow::run(|f| Ok(drop(read(f.bind_local(&mut cell)))));
}

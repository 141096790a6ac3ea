use isoshard::flow::{self, Local, read};

fn main() {
    let mut cell = Local(std::cell::Cell::new(0));
    let _ = flow::run(|f| Ok(drop(read(f.bind_value(&mut cell)))));
}

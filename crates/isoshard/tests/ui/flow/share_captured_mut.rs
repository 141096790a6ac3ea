use isoshard::flow::{self, Flow};

fn main() {
    let mut count = 0;
    let _ = flow::run(|f: Flow| {
        f.spawn((), |()| count += 1)?;
        f.spawn((), |()| count += 2)
    });
}

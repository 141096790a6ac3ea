use isoshard::flow::{self, Flow};

fn main() {
    let _ = flow::run(|f: Flow| f.spawn((), move |()| f.spawn((), |()| ())));
}

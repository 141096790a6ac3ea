use isoshard::flow::{self, rw};

fn main() {
    let mut data = [0_u8; 4];
    let _ = flow::run(|outer| {
        let part = outer.bind(&mut data, [4]);
        flow::run(|inner| inner.spawn(rw(part), |mut view| view.fill(1)))
    });
}

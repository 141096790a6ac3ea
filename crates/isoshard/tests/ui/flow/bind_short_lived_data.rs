use isoshard::flow::{self, rw};

fn main() {
    let _ = flow::run(|f| {
        let mut data = [0_u8; 4];
        f.spawn(rw(f.bind(&mut data, [4])), |mut view| view.fill(1))
    });
}

use isoshard::flow::{self, rw};

fn main() {
    let mut data = [0_u8; 4];
    let _ = flow::run(|f| {
        f.spawn(rw(f.bind(&mut data, [4])), |mut view| view.fill(1))?;
        Ok(data[0])
    });
}

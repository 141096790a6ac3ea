use isoshard::flow::{self, rw};

fn main() {
    let data = [0_u8; 4];
    let _ = flow::run(|f| {
        let _ = rw(f.bind_ref(&data, [4]));
        Ok(())
    });
}

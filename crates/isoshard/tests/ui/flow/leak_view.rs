use isoshard::flow::{self, read};

fn main() {
    let (mut data, mut leaked) = ([0_u8; 4], None);
    let _ = flow::run(|f| f.spawn(read(f.bind(&mut data, [4])), |view| leaked = Some(view)));
}

use isoshard::flow::{self, read};

fn main() {
    let mut data = [0_u8; 4];
    let _ = flow::run(|f| f.spawn(read(f.bind(&mut data, [4])), |view| view[0] = 1));
}

/// The `mpi` crate has this name too. With a namesake here, the message is the same under any features.
#[allow(dead_code)]
struct View;

//! Bad input gets one message and the right exit code, and leaves no output.

use std::fs;

use crate::sandbox::Sandbox;

#[test]
fn bad_layouts() {
    let sandbox = Sandbox::new();
    for (line, words) in [
        ("layout --mesh x=2 --spec z --shape 4 --svg out.svg", &["--spec", "'z'"][..]),
        ("layout --mesh x=2 --spec x,None --shape 4 --svg out.svg", &["too long"]),
        ("layout --mesh x=2 --spec x --shape 4,,2", &["--shape"]),
        ("layout --mesh x=2 --spec x --shape 9999999999,9999999999", &["too large"]),
        ("matmul --mesh x=99999,y=99999", &["--mesh", "too large"]),
        ("matmul --rhs x,x", &["--rhs", "twice"]),
        ("matmul --rhs None,None,x", &["too long"]),
        ("matmul a.npy b.npy --rhs None,None,x -o c.npy", &["b.npy", "too long"]),
        ("einsum ij,jk a.npy b.npy --spec x -o c.npy", &["1 spec for 2 files"]),
        ("einsum ij,jk a.npy b.npy --spec x --spec z", &["--spec number 2, for b.npy", "'z'"]),
    ] {
        sandbox.refuses(line, 1, words);
    }
}

#[test]
fn bad_files() {
    let sandbox = Sandbox::new();
    let whole = fs::read(sandbox.path("b.npy")).unwrap();
    fs::write(sandbox.path("short.npy"), &whole[..whole.len() - 1]).unwrap();
    fs::write(sandbox.path("prose.npy"), "neither an array nor its header").unwrap();
    sandbox.save("bytes.npy", &[1_u8; 6], &[3, 2]);
    sandbox.save("square.npy", &[1.0_f32; 4], &[2, 2]);
    sandbox.save("scalar.npy", &[1.0_f32], &[]);
    for command in ["matmul", "einsum ij,jk->ik"] {
        for (file, words) in [
            ("missing.npy", &["missing.npy"][..]),
            ("short.npy", &["short.npy", "truncated"]),
            ("prose.npy", &["prose.npy"]),
            ("bytes.npy", &["bytes.npy", "uint8"]),
            ("square.npy", &["a.npy", "square.npy", "size 3", "size 2"]),
            ("scalar.npy", &["scalar.npy"]),
            ("two\nlines", &["two\\nlines"]),
        ] {
            sandbox.refuses(&format!("{command} a.npy {file} -o c.npy"), 1, words);
        }
    }
}

#[test]
fn jobs_larger_than_memory() {
    let sandbox = Sandbox::new();
    // Each of the three matrices would fit by itself.
    let size = (isoshard::Runtime::current().memory_limit() / 2 / size_of::<f32>()).isqrt();
    for size in [size, usize::MAX] {
        sandbox.refuses(&format!("matmul --size {size}"), 1, &["--size", "memory"]);
    }
    sandbox.save::<f32>("tall.npy", &[], &[1 << 24, 0]);
    sandbox.save::<f32>("wide.npy", &[], &[0, 1 << 24]);
    sandbox.refuses("matmul tall.npy wide.npy -o c.npy", 1, &["tall.npy", "memory"]);
}

#[test]
fn isolated_replicas_of_files_are_counted_before_any_is_made() {
    let sandbox = Sandbox::new();
    // One copy takes a 512th of the memory, and 1024 devices would each hold one.
    let rows = isoshard::Runtime::current().memory_limit() / 512 / size_of::<f32>();
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, 1)}}");
    let start = [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat();
    fs::write(sandbox.path("long.npy"), &start).unwrap();
    let file = fs::File::options().write(true).open(sandbox.path("long.npy")).unwrap();
    file.set_len((start.len() + rows * size_of::<f32>()) as u64).unwrap();
    sandbox.save("one.npy", &[1.0_f32], &[1, 1]);
    for line in [
        "einsum ij->j long.npy --mesh x=1024",
        "matmul long.npy one.npy --mesh x=1024 --lhs P()",
        "matmul long.npy one.npy --mesh x=2,y=1024",
    ] {
        sandbox.refuses(&format!("{line} --isolated"), 1, &["long.npy", "take at least"]);
    }
}

#[test]
fn bad_outputs_are_found_before_any_input_is_read() {
    let sandbox = Sandbox::new();
    sandbox.refuses("matmul missing.npy b.npy -o gone/c.npy", 1, &["gone/c.npy", "not exist"]);
    sandbox.refuses("einsum ij missing.npy -o .", 1, &["folder"]);
    sandbox.refuses("einsum ij missing.npy -o new/", 1, &["folder"]);
    sandbox.refuses("einsum ij missing.npy -o a.npy/c.npy", 1, &["cannot write a.npy/c.npy"]);
    sandbox.refuses("layout --mesh x=2 --spec x --shape 4 --svg gone/a.svg", 1, &["not exist"]);
}

#[test]
fn misuse() {
    let sandbox = Sandbox::new();
    for (line, word) in [
        ("multiply", "multiply"),
        ("layout --mesh x=2 --spec x", "--shape"),
        ("matmul a.npy", "B.npy"),
        ("matmul a.npy b.npy --size 8", "--size"),
        ("matmul --dtype int8", "int8"),
        ("matmul --repeat 0", "--repeat"),
        ("matmul --threads 0", "--threads"),
        ("matmul --threads 1025", "1..=1024"),
        ("einsum ij", "FILE"),
    ] {
        sandbox.refuses(line, 2, &[word]);
    }
}

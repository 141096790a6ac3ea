//! Links and pipes.

use std::process::Stdio;
use std::{fs, io};

use crate::sandbox::{PRODUCT, Sandbox};

#[test]
fn no_output_goes_over_an_input() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("b.npy", sandbox.path("symbolic.npy")).unwrap();
    fs::hard_link(sandbox.path("b.npy"), sandbox.path("hard.npy")).unwrap();
    fs::create_dir(sandbox.path("folder")).unwrap();
    for command in ["matmul", "einsum ij,jk"] {
        for output in ["b.npy", "folder/../b.npy", "symbolic.npy", "hard.npy"] {
            sandbox.refuses(&format!("{command} a.npy b.npy -o {output}"), 1, &["input b.npy"]);
        }
        sandbox.refuses(&format!("{command} a.npy symbolic.npy -o b.npy"), 1, &["input"]);
    }
}

#[test]
fn an_output_goes_to_the_end_of_dangling_links() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("folder")).unwrap();
    let links = [("first", "folder/second"), ("folder/second", "c.npy")];
    for (link, target) in links.into_iter().chain([("lost", "gone/c.npy"), ("loop", "loop")]) {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    sandbox.text("matmul a.npy b.npy -o first");
    assert_eq!(sandbox.load("folder/c.npy").to_vec::<f32>().unwrap(), PRODUCT);
    assert!(links.iter().all(|(link, _)| sandbox.path(link).is_symlink()));
    sandbox.refuses("matmul a.npy b.npy -o lost", 1, &["gone", "not exist"]);
    sandbox.refuses("matmul a.npy b.npy -o loop", 1, &["cannot write loop"]);
}

#[test]
fn one_reading_of_a_pipe_serves_every_layout() {
    let sandbox = Sandbox::new();
    let (reader, mut writer) = io::pipe().unwrap();
    io::copy(&mut fs::File::open(sandbox.path("a.npy")).unwrap(), &mut writer).unwrap();
    drop(writer);
    let mut command = sandbox.command("matmul /dev/stdin b.npy --repeat 2 -o c.npy");
    assert!(command.stdin(reader).stdout(Stdio::null()).status().unwrap().success());
    assert_eq!(sandbox.load("c.npy").to_vec::<f32>().unwrap(), PRODUCT);
}

#[test]
fn a_closed_standard_output_is_an_ordinary_failure() {
    for line in ["matmul --size 4", "matmul --size 4 --json", "--help"] {
        // A pipe could be kept open for a moment by another test's child; a shutdown is final.
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        theirs.shutdown(std::net::Shutdown::Write).unwrap();
        drop(ours);
        let closed = std::os::fd::OwnedFd::from(theirs);
        let output = Sandbox::new().command(line).stdout(closed).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {errors}");
        assert!(errors.starts_with("error: cannot write to standard output"), "{line}: {errors}");
    }
}

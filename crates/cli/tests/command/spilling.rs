//! `--memory`.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// The one run of any command's report.
fn run_of(report: Value) -> Value {
    report["runs"].get(0).unwrap_or(&report).clone()
}

#[test]
fn every_command_gives_the_same_file_under_a_budget() {
    let sandbox = Sandbox::new();
    sandbox.text("cholesky --size 400 -o l.npy");
    sandbox.text("einsum ik,jk->ij l.npy l.npy -o s.npy");
    for line in [
        "cholesky s.npy",
        "cholesky s.npy --mesh x=3,y=2 --tile 50 --isolated",
        "matmul s.npy l.npy --mesh x=3 --lhs None,x --rhs x",
        "einsum ij,jk,ki->i s.npy l.npy s.npy",
    ] {
        let whole = run_of(sandbox.json(&format!("{line} -o whole.npy")));
        let spilled =
            run_of(sandbox.json(&format!(
                "{line} -o spilled.npy --memory 300KiB --spill-folder . --threads 2"
            )));
        assert_eq!(
            (&spilled["fingerprint"], &whole["spill"]),
            (&whole["fingerprint"], &Value::Null),
            "{line}"
        );
        assert_eq!(
            std::fs::read(sandbox.path("whole.npy")).unwrap(),
            std::fs::read(sandbox.path("spilled.npy")).unwrap()
        );
        // A matrix takes 1,280,000 bytes.
        let [written, read] =
            ["bytes_written", "bytes_read"].map(|key| spilled["spill"][key].as_u64().unwrap());
        assert!(
            (300_000..8_000_000).contains(&written) && (600_000..60_000_000).contains(&read),
            "{line}: {spilled}"
        );
    }
    assert!(
        sandbox.text("cholesky s.npy --memory 1GiB").contains("spilled      0 B written, 0 B read")
    );
}

#[test]
fn a_budget_or_a_folder_that_will_not_do_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.refuses(
        "cholesky --size 256 --tile 128 --memory 100KiB -o l.npy",
        1,
        &["a task needs", "budget is 102400 bytes"],
    );
    sandbox.refuses("matmul a.npy b.npy --memory 100", 1, &["32768 bytes", "100 bytes"]);
    sandbox.refuses("matmul --size 100000000 --memory 1GiB", 1, &["spill folder"]);
    sandbox.refuses(
        "matmul a.npy b.npy --memory 1MiB --spill-folder a.npy",
        1,
        &["cannot spill to a.npy"],
    );
    sandbox.refuses("matmul a.npy b.npy --memory lots", 2, &["256MiB"]);
    sandbox.refuses("matmul a.npy b.npy --spill-folder .", 2, &["--memory"]);
}

/// A limit on the size of files stands in for a full disk, and would raise a signal.
#[cfg(unix)]
#[test]
fn a_spill_file_that_cannot_grow_is_an_error() {
    let sandbox = Sandbox::new();
    for (line, blocks) in
        [("cholesky --size 400", 1), ("cholesky --size 400", 3000), ("matmul --size 600", 6000)]
    {
        let script =
            format!("ulimit -f {blocks}; exec \"$0\" {line} --memory 200KiB --spill-folder .");
        let mut command = std::process::Command::new("sh");
        let output = command
            .args(["-c", &script, env!("CARGO_BIN_EXE_isoshard")])
            .current_dir(sandbox.path("."))
            .output()
            .unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1)
                && errors.contains("cannot spill to \".\": File too large"),
            "{line}: {errors}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_process_leaves_no_spill_file() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("spill");
    std::fs::create_dir(&folder).unwrap();
    let mut child = sandbox
        .command("matmul --size 1000 --repeat 100000 --memory 1MiB --spill-folder spill")
        .spawn()
        .unwrap();
    let has_spilled = || {
        std::thread::sleep(std::time::Duration::from_millis(5));
        let open = std::fs::read_dir(format!("/proc/{}/fd", child.id()))
            .unwrap()
            .flatten()
            .map(|entry| entry.path());
        let mut inside = open.filter(|fd| {
            fd.read_link().is_ok_and(|to| to.parent() == folder.canonicalize().ok().as_deref())
        });
        inside.any(|fd| fd.metadata().is_ok_and(|file| file.len() > 0))
    };
    let was_spilling = (0..10_000).any(|_| has_spilled());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(was_spilling && folder.read_dir().unwrap().count() == 0);
}

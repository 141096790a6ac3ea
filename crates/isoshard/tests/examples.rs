//! The examples' own binaries, under `mpirun`.

#[path = "../../../tests/mpirun.rs"]
mod mpirun;

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::mpirun::run_each;

/// `cargo test` builds the examples, but not if it is told which test to run.
fn example(name: &str) -> Command {
    const ADVICE: &str = "run `cargo build --workspace --all-features --examples` first";
    let path =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    let built = modified(&path).unwrap_or_else(|| panic!("there is no {path:?}; {ADVICE}"));
    // Cargo lists the sources, those of the workspace's libraries too, as a rule for `make`.
    let rule = fs::read_to_string(path.with_extension("d")).unwrap().replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1).map(|word| word.replace('\0', " ")) {
        let is_fresh = modified(Path::new(&source)).is_some_and(|changed| changed <= built);
        assert!(is_fresh, "{path:?} is older than {source}; {ADVICE}");
    }
    Command::new(path)
}

fn alone(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn on(ranks: usize, command: &Command) -> String {
    let (codes, output, errors) = run_each(ranks, "", command);
    assert_eq!((codes, errors.as_str()), (vec![0; ranks], ""));
    output
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn train_spans_the_ranks_and_prints_the_same() {
    let mut train = example("train");
    let expected = alone(train.args(["--steps", "3"]));
    assert!(expected.starts_with("mesh data=1\n") && expected.contains("\nfingerprint "));
    for ranks in 1..=4 {
        assert_eq!(on(ranks, &train), expected.replace("data=1", &format!("data={ranks}")));
    }
    let mesh = "fsdp=2,model=2";
    assert_eq!(on(3, train.args(["--mesh", mesh])), expected.replace("data=1", mesh));

    let (codes, _, errors) = run_each(3, "", train.arg("--fast"));
    assert_eq!((codes, errors.matches("error: ").count()), (vec![2; 3], 1), "{errors}");
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn the_others_print_once() {
    let sorted = |text: String| {
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        lines.sort();
        lines
    };
    // Shards are listed rank by rank.
    assert_eq!(sorted(on(3, &example("shard"))), sorted(alone(&mut example("shard"))));
    assert_eq!(on(2, &example("stencil")), alone(&mut example("stencil")));

    // The first line has times.
    let mut cholesky = example("cholesky");
    let expected = alone(cholesky.args(["100", "32"]));
    assert_eq!(on(2, &cholesky).split_once('\n').unwrap().1, expected.split_once('\n').unwrap().1);
}

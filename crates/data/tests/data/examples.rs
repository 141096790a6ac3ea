//! The examples, on files such as a user would give them.

#![allow(dead_code, reason = "each example has a `main`")]

#[path = "../../examples/fit.rs"]
mod fit;
#[path = "../../examples/pagerank.rs"]
mod pagerank;
#[path = "../../examples/summarize.rs"]
mod summarize;

use std::path::Path;

use clap::Parser;

use crate::support::Folder;

fn options<P: Parser>(file: &Path, rest: &str) -> P {
    P::parse_from(["example", file.to_str().unwrap()].into_iter().chain(rest.split_whitespace()))
}

#[test]
fn summarize_groups_a_file_and_reads_what_it_wrote() {
    let folder = Folder::new();
    let (file, output) = (
        folder.write("t.csv", "town;price\nOslo;1,5\nBern;2\nOslo;2,5\n"),
        folder.path("out.parquet"),
    );
    let summary =
        summarize::summarize(&options(&file, &format!("--by town --output {}", output.display())))
            .unwrap();
    assert!(
        summary.contains("| Oslo | 2     | 2.0        | 0.5            | 1.5       | 2.5       |"),
        "{summary}"
    );
    assert!(summarize::summarize(&options(&output, "")).unwrap().contains("count_mean"));
}

#[test]
fn pagerank_puts_the_hub_first() {
    let folder = Folder::new();
    let report = pagerank::rank(&options(
        &folder.write("edges", "a hub\nb hub\nhub c\nalone\n"),
        "--undirected --from a",
    ))
    .unwrap();
    let on_a_gpu =
        pagerank::rank(&options(&folder.path("edges"), "--undirected --from a --devices mock"));
    assert_eq!(on_a_gpu.as_ref(), Ok(&report));
    let lines: Vec<_> = report.lines().collect();
    assert_eq!(lines[0], "an undirected graph of 5 vertices and 3 edges");
    assert!(
        lines[4].starts_with("| hub ")
            && lines[8].starts_with("| alone")
            && lines[8].ends_with("| 1         | -1       |"),
        "{report}"
    );
}

#[test]
fn fit_finds_the_line_with_the_same_bits_on_any_mesh() {
    let rows: String =
        (0..150).map(|n| format!("{n},{},{}\n", n % 7, 3 + 2 * n - 5 * (n % 7))).collect();
    let folder = Folder::new();
    let file = folder.write("t.csv", format!("a,b,y\n{rows}"));
    let [one, three] = [1, 3].map(|devices| {
        fit::fit(&options(&file, &format!("--target y --shards {devices}"))).unwrap()
    });
    assert!(one.starts_with("y = 3.0000 +2.0000 a -5.0000 b\n") && one == three, "{one}\n{three}");
    assert_eq!(fit::fit(&options(&file, "--target y --shards 2 --devices mock,cpu")), Ok(one));
}

//! `--trace` and `--graph`.

use serde_json::Value;

use crate::sandbox::Sandbox;

#[test]
fn a_trace_and_a_graph_have_the_tasks_of_one_run() {
    let sandbox = Sandbox::new();
    let line =
        "cholesky --size 512 --tile 128 --repeat 2 --trace t.json --graph g.dot --memory 600KiB";
    let report = sandbox.json(line);
    let trace: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("t.json")).unwrap()).unwrap();
    let count = |phase: &str, name: &str| {
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["ph"] == phase && event["name"] == name)
            .count()
    };
    assert_eq!(
        ["cholesky", "solve", "eliminate triangle", "eliminate"].map(|name| count("X", name)),
        [4, 6, 6, 4]
    );
    assert!(count("b", "to_disk") > 0 && count("b", "to_disk") == count("e", "to_disk"));

    let (graph, timeline) =
        (std::fs::read_to_string(sandbox.path("g.dot")).unwrap(), &report["timeline"]);
    assert!(graph.starts_with("digraph") && timeline["tasks"] == graph.matches("[label=").count());
    let [path, bound, seconds] = ["critical_path_seconds", "lower_bound_seconds", "seconds"]
        .map(|key| timeline[key].as_f64().unwrap());
    assert!(0.0 < path && path <= bound && bound <= seconds, "{timeline}");
    assert!(sandbox.text(line).contains("against a lower bound of"));
}

#[test]
fn a_trace_replaces_neither_an_input_nor_another_output() {
    let sandbox = Sandbox::new();
    sandbox.refuses("matmul a.npy b.npy --trace a.npy", 1, &["it is the input a.npy"]);
    sandbox.refuses("matmul a.npy b.npy -o c --graph ./c", 1, &["two outputs"]);
    sandbox.refuses("cholesky a.npy --trace t.json", 1, &["square"]);
}

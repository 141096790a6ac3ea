//! Files for each tensor-parallel rank: rules, replicas and heads.

use std::fs;

use serde_json::json;

use super::support::{Tensor, assert_holds, floats, joined, named};
use crate::sandbox::{Sandbox, column};

/// Three ranks in `ranks`, each with two rows of ones and the `scale` that it is given.
fn with_ranks(scale: impl Fn(usize) -> Tensor) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("ranks")).unwrap();
    for rank in 0..3 {
        let tensors = named([("ones", floats(&[2, 4], |_| 1.0)), ("scale", scale(rank))]);
        sandbox.write_tensors(&format!("ranks/part{rank}.safetensors"), &tensors);
    }
    let rules = [
        json!({ "match": "ones", "split": 0 }),
        json!({ "match": "scale", "split": "replicated" }),
    ];
    fs::write(sandbox.path("rules.json"), json!({ "tensors": rules }).to_string()).unwrap();
    sandbox
}

#[test]
fn the_rules_decide_the_layout_and_the_values_never_do() {
    let sandbox = with_ranks(|_| floats(&[], |_| 0.5));
    let whole = named([("ones", floats(&[6, 4], |_| 1.0)), ("scale", floats(&[], |_| 0.5))]);
    assert_eq!(sandbox.all_tensors("ranks --rules rules.json"), whole);
    sandbox.refuses("convert ranks out --to hf", 1, &["rules"]);

    // The rules serve whichever side needs them.
    sandbox.text("diff all.safetensors ranks --rules rules.json");
    sandbox.refuses("diff all.safetensors all.safetensors --rules rules.json", 1, &["--rules"]);
    for line in
        ["reshard ranks two", "convert all.safetensors two --to tp", "convert ranks two --to tp"]
    {
        sandbox.text(&format!("{line} --tp 2 --rules rules.json"));
        let last = sandbox.files("two", ".safetensors").pop().unwrap();
        assert_eq!(sandbox.read_tensors(&last)["ones"], floats(&[3, 4], |_| 1.0), "{line}");
        assert_eq!(sandbox.all_tensors("two"), whole, "{line}");
    }
}

#[test]
fn replicas_that_differ_are_refused_unless_the_first_is_asked_for() {
    let sandbox =
        with_ranks(|rank| floats(&[2, 3], |at| if (rank, at) == (2, 4) { 9.0 } else { 1.0 }));
    let words = ["'scale'", "[1, 1]", "part2.safetensors", "--replicas first"];
    sandbox.refuses("convert ranks out --to hf --rules rules.json", 1, &words);
    sandbox.refuses("reshard ranks out --tp 1 --rules rules.json", 1, &words);
    let (code, _, errors) = sandbox.run("verify ranks --data --rules rules.json");
    assert!(code == Some(1) && errors.contains("[1, 1]"), "{errors}");

    let first = sandbox.all_tensors("ranks --rules rules.json --replicas first");
    assert_eq!(first["scale"], floats(&[2, 3], |_| 1.0));
    sandbox.refuses("diff ranks all.safetensors --rules rules.json", 1, &words);
    sandbox.text("diff ranks all.safetensors --rules rules.json --replicas first");
}

#[test]
fn more_ranks_than_key_value_heads_get_replicas_or_a_reason() {
    for name in ["llama_consolidated", "megatron_tp"] {
        let sandbox = Sandbox::with_fixture(name);
        let degree = sandbox.json("inspect ckpt")["tensor_parallel"].as_u64().unwrap();
        sandbox.text("reshard ckpt one --tp 1");
        sandbox.text(&format!("reshard one back --tp {degree}"));
        assert_holds(&sandbox.all_tensors("back"), &sandbox.expected(), name);

        // The fixtures have one key-value head on each rank.
        let line = format!("reshard ckpt more --tp {}", 2 * degree);
        if sandbox.run(&line).0 == Some(0) {
            assert!(
                joined(&column(&sandbox.json("inspect more")["tensors"], "layout"))
                    .contains("with replicas")
            );
            assert_holds(&sandbox.all_tensors("more"), &sandbox.expected(), name);
        } else {
            sandbox.refuses(&line, 1, &["heads"]);
        }
    }
}

//! `isoshard map`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Two columns of a 2 by 2 tensor, of which the second lies at `dest` in the shard.
fn columns(dest: usize) -> Value {
    let column = |source, dest| json!({"shape": [2], "source": [source, [2]], "dest": [dest, [2]], "locations": [3]});
    let shard = json!({"shard_shape": [2, 2], "pieces": [column(0, 0), column(1, dest)]});
    json!({"logical_shape": [2, 2], "ranks": {"3": shard}})
}

fn with_file(text: impl ToString) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("f.json"), text.to_string()).unwrap();
    sandbox
}

/// The object that a refusal prints, after checking that it agrees with the line for people.
fn refusal(text: impl ToString) -> Value {
    let output = with_file(text).command("map check f.json --json").output().unwrap();
    let object: Value = serde_json::from_slice(&output.stdout).unwrap();
    let line = format!("error: {}\n", object["error"].as_str().unwrap());
    assert_eq!((output.status.code(), output.stderr), (Some(1), line.into_bytes()));
    assert!(object["valid"] == false && object["seconds"].is_f64());
    object
}

#[test]
fn a_right_map_is_valid() {
    let sandbox = with_file(columns(1));
    assert!(sandbox.text("map check f.json").starts_with("valid: 1 map with 2 pieces"));
    let object = sandbox.json("map check f.json");
    assert!(object["seconds"].is_f64());
    assert_eq!(
        object,
        json!({"valid": true, "seconds": object["seconds"], "map_count": 1, "piece_count": 2})
    );
}

#[test]
fn a_refusal_has_its_proof() {
    let object =
        refusal(json!({"version": 1, "params": {"^a$": columns(1), r"^b\.w$": columns(0)}}));
    assert_eq!(object["error"], "f.json: b.w: pieces 0 and 1 of rank 3 both write shard address 0");
    let fault = json!({
        "map": "b.w", "kind": "overlap", "rank": 3, "pieces": [0, 1], "side": "shard", "address": 0,
    });
    assert_eq!(object["fault"], fault);

    let scaled = columns(1).to_string().replace(r#""locations""#, r#""scale":NaN,"locations""#);
    assert_eq!(refusal(scaled)["fault"]["kind"], "scale");
    assert_eq!(refusal("{\"params\": 3}")["fault"]["kind"], "malformed");
}

#[test]
fn files_that_cannot_be_read_are_named() {
    let sandbox = Sandbox::new();
    sandbox.refuses("map check absent.json", 1, &["absent.json"]);
    sandbox.refuses("map check a.npy", 1, &["a.npy", "not JSON"]);
    sandbox.refuses("map export absent", 1, &["absent"]);
}

#[test]
fn exported_maps_are_valid_and_name_every_tensor() {
    for (case, ranks) in [("ds_zero3_fp32", 4), ("ds_autotp_gqa", 2)] {
        let path =
            format!("{}/../../tests/data/checkpoints/{case}/ckpt", env!("CARGO_MANIFEST_DIR"));
        let run = |line| {
            let output = Sandbox::new().command(line).arg(&path).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let text = run("map export");
        assert_eq!(run("map export --json"), text);

        let document: Value = serde_json::from_str(&text).unwrap();
        let maps = document["params"].as_object().unwrap();
        let tensors = isoshard::checkpoint::Checkpoint::open(&path).unwrap();
        for tensor in tensors.tensors() {
            let pattern = format!("^{}$", tensor.name().replace('.', r"\."));
            assert_eq!(maps[&pattern]["logical_shape"], json!(tensor.shape()));
        }
        assert!(maps.values().any(|map| map["ranks"].as_object().unwrap().len() >= ranks));
        assert_eq!(with_file(text).json("map check f.json")["map_count"], tensors.tensors().len());
    }
}

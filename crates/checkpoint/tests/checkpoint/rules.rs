//! Tensor-parallel files by a user's rules, against shards that are written out here.

use std::fs;
use std::path::{Path, PathBuf};

use isoshard_checkpoint::formats::{self, ReadOptions, WriteOptions};
use isoshard_checkpoint::model::Format;
use isoshard_checkpoint::{Checkpoint, Result};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::samples::*;
use crate::support::*;

/// A folder for rules, a whole model and ranks' files.
struct Bench(TempDir);

impl Bench {
    fn new(rules: &Json) -> Self {
        let bench = Bench(TempDir::new().unwrap());
        fs::write(bench.rules(), rules.to_string()).unwrap();
        bench
    }

    fn rules(&self) -> PathBuf {
        self.0.path().join("rules.json")
    }

    fn open(&self, path: &Path) -> Result<Checkpoint> {
        formats::open(path, &ReadOptions { rules: Some(self.rules()) })
    }

    fn read(&self, ranks: &[Tensors]) -> Result<Checkpoint> {
        let folder = self.0.path().join("ranks");
        for (rank, held) in ranks.iter().enumerate() {
            save(&folder.join(format!("v2-part{rank}.safetensors")), held);
        }
        self.open(&folder)
    }

    fn write(&self, whole: &Tensors, ranks: usize) -> Result<(TempDir, PathBuf)> {
        let path = self.0.path().join("whole.safetensors");
        save(&path, whole);
        let options = WriteOptions { rules: Some(self.rules()), ..degree(ranks) };
        try_written(&open(&path), Format::TensorParallel, &options)
    }
}

fn rules_for(rule: Json) -> Json {
    let heads = json!({ "query": 4, "key_value": 2 });
    json!({ "files": "v2-part{rank}.safetensors", "heads": heads, "tensors": [rule] })
}

/// Demands that `rule` takes `whole` to the rows `shards` of the tensor `w`, and back.
#[track_caller]
fn assert_splits(rule: Json, whole: &Tensors, shards: &[&[i32]]) {
    let bench = Bench::new(&rules_for(rule));
    let shard = |rows: &&[i32]| named([("w", integers(&[rows.len()], rows.iter().copied()))]);
    let shards: Vec<_> = shards.iter().map(shard).collect();
    assert_eq!(tensors(&bench.read(&shards).unwrap()), *whole);
    let (_folder, path) = bench.write(whole, shards.len()).unwrap();
    let file = |rank| plain_tensors(&path.join(format!("v2-part{rank}.safetensors")));
    assert_eq!((0..shards.len()).map(file).collect::<Vec<_>>(), shards);
}

#[test]
fn each_kind_of_rule_gives_the_right_rows() {
    let w = |len| named([("w", counting(&[len], 0))]);
    assert_splits(json!({ "match": "w", "split": "replicated" }), &w(2), &[&[0, 1], &[0, 1]]);
    assert_splits(json!({ "match": "*", "split": 0 }), &w(5), &[&[0, 1, 2], &[3, 4]]);
    let fused = json!({ "match": "w", "split": 0, "parts": [4, 2] });
    assert_splits(fused, &w(6), &[&[0, 1, 4], &[2, 3, 5]]);
    let padded = json!({ "match": "w", "split": 0, "length": 3, "multiple": 2 });
    assert_splits(padded, &w(3), &[&[0, 1], &[2, 0], &[0, 0]]);

    let mut heads =
        json!({ "match": "w", "split": 0, "parts": ["query", "key_value", "key_value"] });
    assert_splits(heads.clone(), &w(8), &[&[0, 1, 4, 6], &[2, 3, 5, 7]]);
    heads["interleaved"] = true.into();
    assert_splits(heads.clone(), &w(8), &[&[0, 1, 4, 6, 2, 3, 5, 7]]);
    heads["names"] = json!(["q", "k", "v"]);
    heads["heads"] = json!({ "query": 3, "key_value": 3 });
    let parts =
        named([("q", counting(&[3], 10)), ("k", counting(&[3], 20)), ("v", counting(&[3], 30))]);
    assert_splits(heads, &parts, &[&[10, 20, 30, 11, 21, 31], &[12, 22, 32]]);
}

#[test]
fn two_key_value_heads_are_replicated_on_four_ranks() {
    let rule = json!({ "match": "w", "split": 0, "parts": ["query", "key_value"] });
    let whole = named([("w", counting(&[12], 0))]);
    assert_splits(
        rule.clone(),
        &whole,
        &[&[0, 1, 8, 9], &[2, 3, 8, 9], &[4, 5, 10, 11], &[6, 7, 10, 11]],
    );
    let refusal = Bench::new(&rules_for(rule)).write(&whole, 3).unwrap_err().to_string();
    assert_says(&refusal, &["'w'", "2 key-value heads", "3 ranks"]);
}

#[test]
fn any_degree_leads_to_any_other_and_back() {
    let mut random = SmallRng::seed_from_u64(9);
    for round in 0..24 {
        let (axis, key_value, width) =
            (round % 3, [2, 4, 12][round / 3 % 3], random.random_range(1..4));
        let shape =
            |len| (0..3).map(|at| if at == axis { len } else { 2 + at }).collect::<Vec<_>>();
        let projections = ["query", "key_value", "key_value"];
        let by_group: [bool; 2] = random.random();
        let rules = json!({
            "files": if round % 2 == 0 { "{rank}/model.pt" } else { "model-{rank:03}.safetensors" },
            "heads": { "query": 12, "key_value": key_value },
            "tensors": [
                { "match": "*.qkv", "split": axis, "parts": projections, "interleaved": by_group[0],
                  "names": ["*.q", "*.k", "*.v"] },
                { "match": "fused", "split": axis, "parts": projections, "interleaved": by_group[1] },
                { "match": "mlp", "split": axis, "parts": [1, 1] },
                { "match": "table", "split": axis, "length": 13, "multiple": 4 },
                { "match": "*", "split": "replicated" },
            ],
        });
        let lens = [
            ("0.q", 12 * width),
            ("0.k", key_value * width),
            ("0.v", key_value * width),
            ("fused", 12 + 2 * key_value),
            ("mlp", 26),
            ("table", 13),
            ("norm", 0),
        ];
        let whole = named(
            lens.map(|(name, len)| (name, counting(&shape(len), random.random_range(0..1 << 20)))),
        );
        let [first, second] = [0; 2].map(|_| [1, 2, 4, 12][random.random_range(0..4)]);
        let (_folder, path) = Bench::new(&rules).write(&whole, first).unwrap();
        let (_again, path) = written(&open(&path), Format::TensorParallel, &degree(second));
        let read = open(&files_in(&path)[0]);
        assert!(
            read.tensor_parallel == second && tensors(&read) == whole,
            "{rules} {first} {second}"
        );
    }
}

#[test]
fn layout_is_never_guessed_and_replicas_are_compared() {
    let rules = json!([{ "match": "ones", "split": 0 }, { "match": "s*", "split": "replicated" }]);
    let bench = Bench::new(&json!({ "tensors": rules }));
    let rank = |last| named([("ones", integers(&[2], [1, 1])), ("step", integers(&[], [last]))]);
    let whole = named([("ones", integers(&[4], [1; 4])), ("step", integers(&[], [5]))]);
    assert_eq!(tensors(&bench.read(&[rank(5), rank(5)]).unwrap()), whole);
    let differing = try_tensors(&bench.read(&[rank(5), rank(6)]).unwrap()).unwrap_err();
    assert_says(&differing.to_string(), &["'step'", "differ"]);

    let with = |name: &str, tensor| {
        rank(5).into_iter().chain([(name.into(), tensor)]).collect::<Tensors>()
    };
    let refusal = |ranks: &[Tensors]| bench.read(ranks).unwrap_err().to_string();
    let bias = with("bias", counting(&[2], 0));
    assert_says(&refusal(&[bias.clone(), bias.clone()]), &["no rule", "'bias'"]);
    assert_says(&bench.write(&bias, 2).unwrap_err().to_string(), &["no rule", "'bias'"]);
    assert_says(
        &refusal(&[with("sum", counting(&[2], 0)), rank(5)]),
        &["'sum'", "part1", "missing"],
    );
    assert_says(&refusal(&[rank(5), with("step", counting(&[2], 0))]), &["'step'", "replicated"]);
    assert_says(
        &refusal(&[rank(5), with("ones", counting(&[2, 2], 0))]),
        &["'ones'", "do not join"],
    );
}

#[test]
fn a_missing_last_rank_is_refused() {
    let bench = Bench::new(&json!({ "tensors": [{ "match": "*", "split": 0 }] }));
    let (_folder, path) = bench.write(&named([("w", counting(&[24], 0))]), 12).unwrap();
    fs::remove_file(path.join("rank_11.safetensors")).unwrap();
    assert_says(&refusal(&path), &["rank_11.safetensors", "missing"]);
}

#[test]
fn deepspeeds_maps_are_rules() {
    let piece =
        |at| json!({ "shape": [2], "source": [at, [2]], "dest": [0, [1]], "locations": [at] });
    let rank = |rank| json!({ "shard_shape": [2], "pieces": [piece(rank)] });
    let map = json!({ "logical_shape": [4], "ranks": { "0": rank(0), "1": rank(1) } });
    let bench = Bench::new(&json!({ "version": 1, "params": { r"^a\.w$": map } }));
    let shards = [[0, 2], [1, 3]].map(|values| named([("a.w", integers(&[2], values))]));
    let whole = named([("a.w", counting(&[4], 0))]);
    assert_eq!(tensors(&bench.read(&shards).unwrap()), whole);
    let (_folder, path) = bench.write(&whole, 2).unwrap();
    assert_eq!(plain_tensors(&path.join("rank_01.safetensors")), shards[1]);
    assert_eq!(tensors(&open(&path)), whole);
    assert_says(&bench.write(&whole, 4).unwrap_err().to_string(), &["its map is for", "2 ranks"]);
}

#[test]
fn rules_take_precedence_only_over_the_files_that_they_name() {
    let all = json!([{ "match": "*norm*", "split": "replicated" }, { "match": "*", "split": 0 }]);
    let bench = Bench::new(
        &json!({ "files": "mp_rank_{rank:02}/model_optim_rng.pt", "within": "model", "tensors": all }),
    );
    let iteration = files_in(&fixture("megatron_tp"))[0].ancestors().nth(2).unwrap().to_owned();
    let ruled = bench.open(&iteration).unwrap();
    assert!(tensors(&ruled).contains_key("decoder.layers.0.mlp.linear_fc1.weight"));
    let options = WriteOptions { rules: Some(bench.rules()), ..degree(1) };
    let (_folder, path) = written(&ruled, Format::TensorParallel, &options);
    assert!(torch_file(&files_in(&path)[0]).1.get("iteration").is_some());
    assert_eq!(bench.open(&fixture("hf_sharded")).unwrap().format, Format::HuggingFace);
}

#[test]
fn wrong_rules_are_refused_by_their_fault() {
    for (rules, fault) in [
        (json!({}), "neither"),
        (json!({ "tensor": [] }), "unknown field `tensor`"),
        (json!({ "files": "../{rank}.pt" }), "within the folder"),
        (json!({ "files": "model.pt" }), "{rank}"),
        (
            json!({ "tensors": [{ "match": "w", "split": 0, "parts": ["query"] }] }),
            "`heads` must be given",
        ),
        (rules_for(json!({ "match": "w" })), "missing field `split`"),
        (rules_for(json!({ "match": "w", "split": -1 })), "must be an axis"),
        (rules_for(json!({ "match": "w", "split": 1 })), "splits axis 1"),
        (rules_for(json!({ "match": "w", "split": 0, "parts": [] })), "from 1 to 64"),
        (rules_for(json!({ "match": "w", "split": 0, "parts": [0] })), "share"),
        (rules_for(json!({ "match": "w", "split": 0, "parts": [1, "query"] })), "all be heads"),
        (rules_for(json!({ "match": "w", "split": 0, "parts": [1, 1] })), "2 parts"),
        (rules_for(json!({ "match": "w", "split": 0, "parts": ["query"] })), "4 query"),
        (rules_for(json!({ "match": "w", "split": 0, "length": 7 })), "only 6"),
        (rules_for(json!({ "match": "w", "split": 0, "names": ["*"] })), "as many *"),
    ] {
        let shard = named([("w", counting(&[3], 0))]);
        assert_says(
            &Bench::new(&rules).read(&[shard.clone(), shard]).unwrap_err().to_string(),
            &[fault],
        );
    }
}

#[test]
fn damage_is_noticed() {
    let rule =
        json!({ "match": "*", "split": 1, "parts": ["query", "key_value"], "interleaved": true });
    let (_folder, path) =
        Bench::new(&rules_for(rule)).write(&named([("w", counting(&[2, 12], 0))]), 2).unwrap();
    assert_damage_is_noticed(&path, |_| true, 4, 400, false);
}

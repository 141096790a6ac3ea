//! Files in which each rank has pickled its `DTensor`s.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::model::{Role, Value};
use isoshard_checkpoint::torch::Archive;
use tempfile::TempDir;

use crate::containers::{float_bytes, floats, refusal, save};
use crate::support::{
    assert_damage_is_noticed, assert_matches, copy_of, files_in, fixture, fixtures, open, tensors,
};
use crate::torch_save::entry;

fn object<const N: usize>(class: &str, attributes: [(&str, Value); N]) -> Value {
    Value::instance("torch.distributed.tensor", class, Value::dict(attributes))
}

fn shard() -> Value {
    object("Shard", [("dim", 0.into())])
}

fn strided(split_factor: i32) -> Value {
    object("_StridedShard", [("dim", 0.into()), ("split_factor", split_factor.into())])
}

/// A vector of five on a mesh of 2 by 2, whose size is stated in either of the older ways.
fn dtensor(archive: &mut Archive, rank: usize, placements: &[Value], local: &[f32]) -> Value {
    let size = match rank % 2 {
        0 => ("mesh", floats(archive, &[2, 2], &[0.0, 1.0, 2.0, 3.0])),
        _ => (
            "_layout",
            object("_MeshLayout", [("shape", Value::tuple([2.into(), Value::tuple([2, 1])]))]),
        ),
    };
    let mesh =
        object("DeviceMesh", [size, ("_coordinate_on_dim", Value::list([rank / 2, rank % 2]))]);
    let spec =
        object("DTensorSpec", [("mesh", mesh), ("placements", Value::tuple(placements.to_vec()))]);
    let local = floats(archive, &[local.len()], local);
    let class = Value::global("torch.distributed._tensor.api", "DTensor");
    let arguments = [
        Value::global("torch._utils", "_rebuild_wrapper_subclass"),
        class.clone(),
        Value::tuple([class, Value::global("torch", "float32"), Value::tuple([5])]),
        Value::tuple([Value::None, Value::dict([("_local_tensor", local), ("_spec", spec)])]),
    ];
    Value::call("torch._tensor", "_rebuild_from_type_v2", arguments)
}

fn save_ranks(folder: &Path, stem: &str, make: impl Fn(&mut Archive, usize) -> Value) {
    for rank in 0..4 {
        save(folder, &format!("{stem}_world_size_4_rank_{rank}.pt"), |archive| make(archive, rank));
    }
}

fn model(placements: &[Value], locals: [&[f32]; 4]) -> TempDir {
    let folder = TempDir::new().unwrap();
    save_ranks(folder.path(), "model", |archive, rank| {
        Value::dict([("w", dtensor(archive, rank, placements, locals[rank]))])
    });
    folder
}

const NESTED: [&[f32]; 4] = [&[0.0, 1.0], &[2.0], &[3.0], &[4.0]];

#[test]
fn fixtures_are_read_bit_for_bit() {
    for name in fixtures("dtensor_") {
        assert_matches(&name);
        let source = open(&fixture(&name));
        assert_eq!(entry(&source, "head.weight").tied_to.as_deref(), Some("emb.weight"));
        assert_eq!(source.ranks, files_in(&fixture(&name)).len());
    }
}

#[test]
fn placements_give_the_order_of_the_cuts() {
    let (low, high) = (&[0.0, 1.0, 2.0][..], &[3.0, 4.0][..]);
    for folder in [
        model(&[shard(), shard()], NESTED),
        model(&[strided(2), shard()], [NESTED[0], NESTED[2], NESTED[1], NESTED[3]]),
        model(&[object("Replicate", []), shard()], [low, high, low, high]),
    ] {
        assert_eq!(tensors(&open(folder.path()))["w"].2, float_bytes([0.0, 1.0, 2.0, 3.0, 4.0]));
    }
}

#[test]
fn other_placements_are_refused() {
    let message = |first| refusal(model(&[first, shard()], NESTED).path());
    assert!(message(object("Partial", [])).contains("rank_0.pt: 'w': it is Partial"));
    assert!(message(strided(3)).contains("not boxes"));
    assert!(message(object("Replicate", [])).contains("where its placements give [3]"));
}

#[test]
fn the_optimizer_beside_the_model_is_read() {
    let folder = model(&[shard(), shard()], NESTED);
    let config = folder.path().join("huggingface/config.json");
    fs::create_dir(config.parent().unwrap()).and_then(|()| fs::write(&config, "{}")).unwrap();
    save_ranks(folder.path(), "extra_state", |_, rank| rank.into());
    save_ranks(folder.path(), "optim", |archive, rank| {
        let moment = dtensor(archive, rank, &[shard(), shard()], NESTED[rank]);
        let state = Value::dict([("step", floats(archive, &[], &[6.0])), ("exp_avg", moment)]);
        let groups = Value::list([Value::dict([("params", Value::list([0]))])]);
        Value::dict([("state", Value::dict([(0, state)])), ("param_groups", groups)])
    });
    let source = open(folder.path());
    let read = tensors(&source);
    assert_eq!(read["optim.state.0.exp_avg"], read["w"]);
    assert_eq!(entry(&source, "optim.state.0.exp_avg").role, Role::Optimizer("exp_avg".into()));
    assert_eq!((&entry(&source, "w").role, source.state.groups[0].step), (&Role::Weight, Some(6)));
    assert_eq!(source.companions, [config]);
    assert!(source.notes.concat().contains("extra_state_world_size_4_rank_*.pt"));
}

#[test]
fn one_part_is_never_taken_for_the_whole() {
    let folder = model(&[shard(), shard()], NESTED);
    let (last, alone) =
        (folder.path().join("model_world_size_4_rank_3.pt"), folder.path().join("a.pt"));
    fs::rename(&last, &alone).unwrap();
    assert!(refusal(folder.path()).contains(last.to_str().unwrap()));
    assert!(refusal(&alone).contains("one rank's part of a DTensor"));
    fs::copy(folder.path().join("model_world_size_4_rank_2.pt"), last).unwrap();
    assert!(refusal(folder.path()).contains("do not make up the tensor"));
}

#[test]
fn damage_is_noticed() {
    let (_folder, path) = copy_of("dtensor_per_rank_tp");
    assert_damage_is_noticed(&path, |_| true, 5, 120, true);
}

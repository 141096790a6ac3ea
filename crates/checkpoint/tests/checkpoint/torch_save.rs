//! Single files of `torch.save`.

use std::path::PathBuf;

use isoshard_checkpoint::Checkpoint;
use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Entry, Format, Role, StoredType, Value};
use isoshard_checkpoint::torch::Archive;
use tempfile::TempDir;

use crate::containers::{floats, places, save};
use crate::samples::assert_says;
use crate::support::{assert_matches, fixture, fixtures, open, tensors, try_written, written};

pub(crate) fn entry<'a>(checkpoint: &'a Checkpoint, name: &str) -> &'a Entry {
    let found = checkpoint.entries.iter().find(|entry| entry.name == name);
    found.unwrap_or_else(|| panic!("{name} is missing"))
}

pub(crate) fn saved(make: impl FnOnce(&mut Archive) -> Value) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    save(folder.path(), "saved.pt", make);
    let path = folder.path().join("saved.pt");
    (folder, path)
}

fn described(checkpoint: &Checkpoint) -> Vec<(&str, &str, Role)> {
    checkpoint.entries.iter().map(|entry| (&*entry.name, &*entry.key, entry.role.clone())).collect()
}

fn moment(field: &str) -> Role {
    Role::Optimizer(field.into())
}

#[test]
fn fixtures_are_read_and_written_bit_for_bit() {
    for name in fixtures("torch_") {
        assert_matches(&name);
        let source = open(&fixture(&name));
        let (_folder, path) = written(&source, Format::Torch, &WriteOptions::default());
        let copy = open(&path);
        assert_eq!((tensors(&copy), &copy.state), (tensors(&source), &source.state), "{name}");
        let ties = |of: &Checkpoint| Vec::from_iter(of.entries.iter().map(|it| it.tied_to.clone()));
        assert_eq!(ties(&copy), ties(&source), "{name}");
    }
}

#[test]
fn only_identical_views_are_tied() {
    let views = open(&fixture("torch_views"));
    let tied = views.entries.iter().filter_map(|it| Some((&*it.name, it.tied_to.as_deref()?)));
    assert_eq!(Vec::from_iter(tied), [("alias", "base")]);
}

#[test]
fn numbered_parameters_are_not_matched_to_names() {
    let state = open(&fixture("torch_train_state"));
    let (head, first) =
        (entry(&state, "model.head.weight"), entry(&state, "optimizer.state.0.exp_avg"));
    assert_eq!((&*head.key, head.tied_to.as_deref()), ("head.weight", Some("model.emb.weight")));
    assert_eq!((&*first.key, &first.role), ("0", &moment("exp_avg")));
    let steps = &tensors(&state)["optimizer.state.0.step"].2;
    let step = f32::from_le_bytes(steps[..].try_into().unwrap()) as u64;
    assert_eq!(Vec::from_iter(state.state.groups.iter().map(|group| group.step)), [Some(step); 2]);
    assert!(state.state.groups[1].settings.contains(&("lr".into(), 0.003.into())));
    let extras = state.state.extras.iter().map(|(key, _)| key);
    assert_eq!(Vec::from_iter(extras), ["args", "numpy_rng", "best", "tags", "big"]);
}

#[test]
fn zero_asks_for_the_names_of_numbered_parameters() {
    let state = open(&fixture("torch_train_state"));
    let refusal = try_written(&state, Format::Zero2, &WriteOptions::default()).unwrap_err();
    assert_says(&refusal.to_string(), &["only numbers", "'0'", "named_parameters()"]);
}

/// A training state as Lightning nests it, whose optimizer has the model's parameters in reverse.
fn named_state(archive: &mut Archive) -> Value {
    let mut scalar = |value| floats(archive, &[], &[value]);
    let model = Value::ordered_dict([("a.weight", scalar(1.0)), ("b.weight", scalar(2.0))]);
    let mut state = |id: i32, step: i32| {
        (id, Value::dict([("step", Value::from(step)), ("exp_avg", scalar(id as f32))]))
    };
    let group =
        [("params", Value::list([0, 1])), ("param_names", Value::list(["b.weight", "a.weight"]))];
    let optimizer = Value::dict([
        ("state", Value::dict([state(0, 4), state(1, 4)])),
        ("param_groups", Value::list([Value::dict(group)])),
    ]);
    let random = Value::tuple([7.into(), scalar(3.0)]);
    Value::dict([
        ("state_dict", model),
        ("optimizer_states", Value::list([optimizer])),
        ("random", random),
    ])
}

#[test]
fn parameter_names_give_the_keys() {
    let (_folder, path) = saved(named_state);
    let state = open(&path);
    let wanted = [
        ("state_dict.a.weight", "a.weight", Role::Weight),
        ("state_dict.b.weight", "b.weight", Role::Weight),
        ("optimizer_states.0.state.0.exp_avg", "b.weight", moment("exp_avg")),
        ("optimizer_states.0.state.1.exp_avg", "a.weight", moment("exp_avg")),
        ("random.1", "random.1", Role::Other),
    ];
    assert_eq!(described(&state), wanted);
    assert_eq!(state.state.groups[0].step, Some(4));
    let random = Value::tuple([7.into(), Value::tensor("random.1")]);
    assert_eq!(state.state.extras, [("random".into(), random)]);
}

#[test]
fn without_a_nest_the_usual_form_is_written() {
    let (_folder, path) = saved(named_state);
    let mut source = open(&path);
    source.state.nest = None;
    let options = WriteOptions { dtype: Some(StoredType::BF16), ..WriteOptions::default() };
    let (_folder, path) = written(&source, Format::Torch, &options);
    let copy = open(&path);
    let step = entry(&copy, "optimizer.state.1.step");
    assert_eq!((&*step.key, step.dtype, &step.tied_to), ("a.weight", StoredType::F32, &None));
    assert_eq!(entry(&copy, "model.b.weight").dtype, StoredType::BF16);
    assert_eq!(
        (&copy.state.groups, &copy.state.extras),
        (&source.state.groups, &source.state.extras)
    );

    source.retain(|entry| entry.role == Role::Weight);
    let (_folder, path) = written(&source, Format::Torch, &WriteOptions::default());
    let flat = open(&path).state.nest.unwrap();
    assert!(flat.named_items::<&Value>().unwrap().iter().all(|(_, value)| value.is_tensor()));
}

#[test]
fn the_groups_go_with_the_optimizers_tensors() {
    let (_folder, path) = saved(named_state);
    let mut source = open(&path);
    source.retain(|entry| entry.role != moment("exp_avg"));
    let (_folder, path) = written(&source, Format::Torch, &WriteOptions::default());
    let nest = open(&path).state.nest.unwrap();
    let keys = nest.named_items::<&Value>().unwrap().into_iter().map(|(key, _)| key);
    assert_eq!(Vec::from_iter(keys), ["state_dict", "random"]);
}

#[test]
fn a_file_made_from_zero_needs_no_deepspeed_to_load() {
    let source = open(&fixture("ds_zero2_fp32"));
    let (_folder, path) = written(&source, Format::Torch, &WriteOptions::default());
    assert!(places(&std::fs::read(&path).unwrap(), b"cdeepspeed.").is_empty());
    assert_eq!(open(&path).state.groups, source.state.groups);
}

#[test]
fn names_that_deepspeed_kept_give_way_to_those_of_the_group() {
    let mut source = open(&fixture("ds_zero2_fp32"));
    let names = Value::list(source.state.groups[0].parameters.clone());
    source.state.groups[0].settings.push(("param_names".into(), Value::list(["pos.weight"])));
    let (_folder, path) = written(&source, Format::Torch, &WriteOptions::default());
    let nest = open(&path).state.nest.unwrap();
    let groups: &[Value] = nest.get("optimizer").unwrap().field("param_groups").unwrap();
    let mut items = groups[0].named_items::<&Value>().unwrap();
    items.retain(|(key, _)| *key == "param_names");
    assert_eq!(items, [("param_names", &names)]);
}

#[test]
fn a_pruned_nest_keeps_its_names() {
    let (_folder, path) =
        saved(|archive| Value::list([0.0, 1.0, 2.0].map(|value| floats(archive, &[], &[value]))));
    let mut source = open(&path);
    source.retain(|entry| entry.name == "1");
    let (_folder, path) = written(&source, Format::Torch, &WriteOptions::default());
    assert_eq!(tensors(&open(&path)), tensors(&source));
}

#[test]
fn paths_that_spell_one_name_are_told_apart() {
    let (_folder, path) = saved(|archive| {
        let inner = Value::dict([("b", floats(archive, &[], &[1.0]))]);
        Value::dict([("a.b", floats(archive, &[], &[0.0])), ("a", inner)])
    });
    assert_eq!(Vec::from_iter(tensors(&open(&path)).into_keys()), ["a.b", "a.b~2"]);
}

#[test]
fn shared_containers_cannot_multiply_tensors() {
    let path = fixture("torch_neg_bit").join("model.pt");
    let one = isoshard_checkpoint::torch::load(&mut Default::default(), &path).unwrap();
    let taken = |rows| {
        let mut entries = Vec::new();
        let grid = Value::list(vec![Value::list(vec![one.clone(); 300]); rows]);
        grid.take_tensors("", &Role::Weight, &mut entries).map(|_| entries.len())
    };
    assert_eq!(taken(2).unwrap(), 600);
    assert!(taken(300).unwrap_err().to_string().contains("repeat tensors"));
}

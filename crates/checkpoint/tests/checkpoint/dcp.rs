//! PyTorch's distributed checkpoints.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, Object, Role, Value};
use isoshard_checkpoint::pickle;

use crate::containers::{floats, refusal};
use crate::samples::{assert_says, notes_of};
use crate::support::{
    assert_damage_is_noticed, assert_matches, copy_of, files_in, fixture, open, tensors, written,
};
use crate::torch_save::{entry, saved};

const FIXTURES: [&str; 3] = ["dcp_fsdp2", "dcp_fsdp2_tp", "dcp_mesh2d"];

fn on(ranks: usize) -> WriteOptions {
    WriteOptions { ranks: Some(ranks), ..WriteOptions::default() }
}

/// `value` with what `change` makes of the item or the attribute at the end of `path`.
fn with(value: &Value, path: &[&str], change: &dyn Fn(&Value) -> Value) -> Value {
    let [key, rest @ ..] = path else { return change(value) };
    if let Some(object) = value.as_object() {
        let state = object.state.as_ref().map(|state| with(state, path, change));
        return Object { state, ..object.clone() }.into();
    }
    let item =
        |(name, old)| (name, if name == *key { with(old, rest, change) } else { old.clone() });
    Value::dict(value.named_items::<&Value>().unwrap().into_iter().map(item))
}

/// Why `dcp_mesh2d` is refused once its index has been changed.
fn refusal_with(change: impl FnOnce(Value) -> Value) -> String {
    let (_folder, path) = copy_of("dcp_mesh2d");
    let index = path.join(".metadata");
    let changed = change(pickle::read(&fs::read(&index).unwrap()).unwrap());
    fs::write(index, pickle::write(&changed).unwrap()).unwrap();
    refusal(&path)
}

fn is_data(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "distcp")
}

#[test]
fn fixtures_are_read_and_written_bit_for_bit() {
    for (name, ranks) in FIXTURES.into_iter().zip([1, 2, 12]) {
        assert_matches(name);
        let source = open(&fixture(name));
        for (format, options) in
            [(Format::Dcp, on(ranks)), (Format::Torch, WriteOptions::default())]
        {
            let (_folder, path) = written(&source, format, &options);
            let copy = open(&path);
            assert_eq!((tensors(&copy), &copy.state), (tensors(&source), &source.state), "{name}");
            assert_eq!(copy.ranks, options.ranks.unwrap_or(1));
        }
    }
}

#[test]
fn the_optimizer_is_found() {
    let source = open(&fixture("dcp_fsdp2"));
    let moment = entry(&source, "optim.state.layers.0.up.weight.exp_avg_sq");
    assert_eq!(
        (&*moment.key, &moment.role),
        ("layers.0.up.weight", &Role::Optimizer("exp_avg_sq".into()))
    );
    assert_eq!(entry(&source, "model.layers.0.up.weight").key, moment.key);
    let [(_, Value::Int(step))] = source.state.extras[..] else {
        panic!("{:?}", source.state.extras)
    };
    let [matrices, vectors] = &source.state.groups[..] else { panic!("there are two groups") };
    assert!(
        matrices.parameters.contains(&moment.key) && vectors.parameters.contains(&"gain".into())
    );
    assert!(matrices.settings.contains(&("weight_decay".into(), 0.1.into())));
    assert_eq!(vectors.step, Some(step as u64));
}

#[test]
fn without_a_nest_the_form_of_get_state_dict_is_written() {
    let (real, mut source) = (open(&fixture("dcp_fsdp2")), open(&fixture("dcp_fsdp2")));
    source.retain(|entry| entry.role != Role::Optimizer("step".into()));
    source.state.nest = None;
    let (_folder, path) = written(&source, Format::Dcp, &on(5));
    let copy = open(&path);
    assert_eq!(tensors(&copy), tensors(&real));
    assert_eq!(copy.state, real.state);
}

#[test]
fn a_training_state_keeps_its_names_and_values() {
    let source = open(&fixture("torch_train_state"));
    let (_folder, path) = written(&source, Format::Dcp, &on(3));
    let copy = open(&path);
    assert_eq!(tensors(&copy), tensors(&source));
    assert_eq!((copy.state.groups, copy.state.extras), (source.state.groups, source.state.extras));
}

#[test]
fn tensors_inside_other_values_come_through() {
    let (_folder, path) = saved(|archive| {
        let mut vector = |value| floats(archive, &[2], &[value, 9.0]);
        let (pair, list) =
            (Value::tuple([vector(1.0), 2.into()]), Value::list([3.into(), vector(4.0)]));
        Value::dict([("pair", pair), ("list", list)])
    });
    let source = open(&path);
    let (_folder, path) = written(&source, Format::Dcp, &on(2));
    let copy = open(&path);
    assert_eq!((tensors(&copy), copy.state), (tensors(&source), source.state));
}

#[test]
fn containers_without_items_of_their_own_come_through() {
    let empty = || Value::dict([(0, 0); 0]);
    let queue = Value::call("collections", "deque", [Value::tuple([0; 0]), 5.into()]);
    let wrapper = Value::instance("collections", "UserDict", Value::dict([("data", empty())]));
    let kept = [
        ("history", Value::list([empty(), Value::dict([("loss", 0.5)])])),
        ("recent", queue),
        ("wrapper", wrapper),
    ];
    let (_folder, path) = saved(|archive| {
        // `MultiStepLR` keeps its milestones so.
        let counter = Value::call("collections", "Counter", [Value::dict([(30, 1), (80, 2)])]);
        let weight = floats(archive, &[1], &[1.0]);
        let rest = [("milestones", counter), ("callbacks", empty()), ("weight", weight)];
        Value::dict(kept.iter().cloned().chain(rest))
    });
    let notes = notes_of(&open(&path), Format::Dcp, &on(2));
    assert_says(&notes, &["dictionaries: 'history.0', 'callbacks'", "needs, in: 'milestones'"]);
    let (_folder, path) = written(&open(&path), Format::Dcp, &on(2));
    let nest = open(&path).state.nest.unwrap();
    assert_eq!(nest.get("milestones"), Some(&Value::dict([("30", 1), ("80", 2)])));
    for (key, value) in &kept {
        assert_eq!(nest.get(key), Some(value), "{key}");
    }
}

#[test]
fn a_tensor_among_the_attributes_of_a_dictionary_is_noted() {
    let (_folder, path) = saved(|archive| {
        let items = Value::ordered_dict([("weight", floats(archive, &[], &[1.0]))]);
        let state = Some(Value::dict([("scale", floats(archive, &[], &[2.0]))]));
        Object { state, ..items.as_object().unwrap().clone() }.into()
    });
    assert_says(&notes_of(&open(&path), Format::Dcp, &on(1)), &["attributes", "'scale'"]);
}

#[test]
fn an_optimizer_comes_back_with_its_numbers_and_its_empty_state() {
    let (_folder, path) = saved(|archive| {
        let groups = Value::list([Value::dict([("params", Value::list([0, 1]))])]);
        let optimizer = |state| Value::dict([("state", state), ("param_groups", groups.clone())]);
        let moment = Value::dict([("exp_avg", floats(archive, &[], &[1.0]))]);
        let states = [Value::dict([(1, moment)]), Value::dict([(0, 0); 0])];
        Value::dict(["adam", "sgd"].into_iter().zip(states.map(optimizer)))
    });
    let source = open(&path);
    assert_eq!(notes_of(&source, Format::Dcp, &on(2)), "");
    let (_folder, path) = written(&source, Format::Dcp, &on(2));
    assert_eq!(open(&path).state, source.state);
}

#[test]
fn the_values_in_a_saved_tuple_come_through() {
    let (_folder, path) = saved(|archive| {
        Value::tuple([Value::dict([("weight", floats(archive, &[], &[1.0]))]), 7.into()])
    });
    let (_folder, path) = written(&open(&path), Format::Dcp, &on(1));
    assert_eq!(open(&path).state.extras, [("1".into(), 7.into())]);
}

#[test]
fn an_index_may_be_longer_than_what_is_read_at_a_time() {
    let long = "a".repeat(600_000);
    let (_folder, path) = saved(|archive| {
        let names = (0..30).map(|index| format!("layers.{index}")).chain([long]);
        let rows = |index| Vec::from_iter((0..60).map(|row| (60 * index + row) as f32));
        Value::dict(
            names.zip(0..).map(|(name, index)| (name, floats(archive, &[60], &rows(index)))),
        )
    });
    let source = open(&path);
    let (_folder, path) = written(&source, Format::Dcp, &on(60));
    assert!(tensors(&open(&path)) == tensors(&source));
}

#[test]
fn the_items_share_one_limit_on_repeats() {
    let repeated = Value::tuple(vec![Value::from("a".repeat(10_000)); 1000]);
    let (_folder, path) = saved(|archive| Value::dict([("weight", floats(archive, &[], &[1.0]))]));
    let with_items = |count| {
        let mut source = open(&path);
        source.state.nest = None;
        source.state.extras =
            (0..count).map(|it: i32| (it.to_string(), repeated.clone())).collect();
        written(&source, Format::Dcp, &on(1))
    };
    assert_eq!(open(&with_items(1).1).state.extras, [("0".into(), repeated.clone())]);
    assert_says(&refusal(&with_items(2).1), &["__0_0.distcp", "too often"]);
}

/// Otherwise a small index could have many chunks walked for each of many names.
#[test]
fn two_items_do_not_share_a_description() {
    let message = refusal_with(|index| {
        with(&index, &["state_dict_metadata"], &|items| {
            let empty = with(items.get("grid").unwrap(), &["size"], &|_| Value::size(&[0, 0]));
            let empty = with(&empty, &["chunks"], &|_| Value::list([0; 0]));
            let twins = ["one", "other"].map(|name| (name.into(), empty.clone()));
            Value::dict([items.as_items().unwrap(), &twins].concat())
        })
    });
    assert!(message.contains("'other'") && message.contains("another item"), "{message}");
}

#[test]
fn a_chunk_that_the_index_lacks_is_refused() {
    let unlisted = |index: &Value| {
        let rest = |chunks: &Value| Value::list(chunks.as_sequence().unwrap()[1..].to_vec());
        with(index, &["state_dict_metadata", "grid", "chunks"], &rest)
    };
    let unstored = |index: &Value| {
        let is_first = |key: &Value| {
            key.field::<&str>("fqn").unwrap() == "grid"
                && key.field::<Vec<u64>>("offset").unwrap() == [0, 0]
        };
        with(index, &["storage_data"], &|places| {
            Value::dict(
                places.as_items().unwrap().iter().filter(|(key, _)| !is_first(key)).cloned(),
            )
        })
    };
    for message in [
        refusal_with(|index| unlisted(&index)),
        refusal_with(|index| unstored(&index)),
        refusal_with(|index| unstored(&unlisted(&index))),
    ] {
        assert!(message.contains(".metadata") && message.contains("'grid'"), "{message}");
    }
}

#[test]
fn chunks_without_an_archive_are_refused_by_name() {
    let (_folder, path) =
        saved(|archive| Value::dict([("weight", floats(archive, &[3], &[1.0; 3]))]));
    let (_folder, path) = written(&open(&path), Format::Dcp, &on(1));
    let index = pickle::read(&fs::read(path.join(".metadata")).unwrap()).unwrap();
    let index = with(&index, &["storage_data"], &|places| {
        let (key, place) = &places.as_items().unwrap()[0];
        Value::dict([(key.clone(), with(place, &["length"], &|_| 12.into()))])
    });
    fs::write(path.join(".metadata"), pickle::write(&index).unwrap()).unwrap();
    assert!(refusal(&path).contains("serialization_format=SAFETENSORS"));
}

#[test]
fn the_index_is_not_trusted() {
    let everywhere = |key: &'static str, value: Value| {
        refusal_with(|index| {
            with(&index, &["storage_data"], &|places| {
                Value::dict(places.as_items().unwrap().iter().map(|(index, place)| {
                    let items = place.as_items().unwrap().iter().cloned();
                    let state = Some(Value::dict(items.chain([(key.into(), value.clone())])));
                    (index.clone(), Object { state, ..place.as_object().unwrap().clone() })
                }))
            })
        })
    };
    assert!(everywhere("relative_path", "../ckpt/__0_0.distcp".into()).contains("leads out"));
    assert!(everywhere("length", i64::MAX.into()).contains("truncated or damaged"));
    assert!(everywhere("transform_descriptors", Value::list(["stream.zstd/1"])).contains("zstd"));
    let wide = |index| {
        with(&index, &["state_dict_metadata", "grid", "size"], &|_| {
            Value::size(&[1 << 20, 1 << 20])
        })
    };
    assert!(refusal_with(wide).contains("do not make up the tensor"));
}

#[test]
fn a_missing_file_is_named() {
    let (_folder, path) = copy_of("dcp_fsdp2");
    let last = files_in(&path).into_iter().rfind(|file| is_data(file)).unwrap();
    fs::remove_file(&last).unwrap();
    assert!(refusal(&path).contains(last.to_str().unwrap()));
    fs::rename(path.join(".metadata"), path.join("__0.metadata")).unwrap();
    assert!(refusal(&path).contains("metadata for each rank"));
    fs::remove_file(path.join("__0.metadata")).unwrap();
    assert!(refusal(&path).contains(".metadata: this hidden file is missing"));
}

#[test]
fn damage_is_noticed() {
    let (_folder, path) = copy_of("dcp_mesh2d");
    assert_damage_is_noticed(&path, is_data, 3, 80, true);
    assert_damage_is_noticed(&path, |file| !is_data(file), 4, 150, false);
}

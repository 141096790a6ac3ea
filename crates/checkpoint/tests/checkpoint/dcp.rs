//! PyTorch's distributed checkpoints.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, Object, Role, Value};
use isoshard_checkpoint::pickle;

use crate::containers::{floats, refusal};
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

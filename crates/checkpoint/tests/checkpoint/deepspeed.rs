//! DeepSpeed's checkpoints: the fixtures, and round trips through each writer.

use isoshard_checkpoint::Checkpoint;
use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, Role};

use crate::support::{
    assert_holds, assert_matches, expected, fixture, fixtures, open, tensors, written,
};

pub(crate) fn on(ranks: usize) -> WriteOptions {
    WriteOptions { ranks: Some(ranks), ..WriteOptions::default() }
}

/// What each tensor is to the model.
fn roles(checkpoint: &Checkpoint) -> Vec<(&str, &str, &Role, Option<&str>)> {
    let entries = checkpoint.entries.iter();
    entries.map(|it| (&*it.name, &*it.key, &it.role, it.tied_to.as_deref())).collect()
}

#[test]
fn every_fixture_is_read_bit_for_bit() {
    fixtures("ds_").iter().for_each(|name| assert_matches(name));
}

#[test]
fn every_fixture_survives_every_writer() {
    let targets = [Format::Zero1, Format::Zero2, Format::Zero3, Format::Universal];
    for (number, name) in fixtures("ds_").iter().enumerate() {
        let (source, wanted) = (open(&fixture(name)), expected(name));
        for (turn, format) in targets.into_iter().enumerate() {
            let ranks = [1, 2, 5, 12, 3][(number + turn) % 5];
            let options =
                if format == Format::Universal { WriteOptions::default() } else { on(ranks) };
            let (_folder, path) = written(&source, format, &options);
            let (copy, subject) = (open(&path), format!("{name} as {format} on {ranks}"));
            assert_holds(&tensors(&copy), &wanted, &subject);
            assert_eq!((copy.format, copy.ranks), (format, options.ranks.unwrap_or(source.ranks)));
            assert_eq!(roles(&copy), roles(&source), "{subject}");
            assert_eq!(copy.state.groups, source.state.groups, "{subject}");
            for extra in source.state.extras.iter().filter(|it| it.0 != "universal_checkpoint_info")
            {
                assert!(copy.state.extras.contains(extra), "{subject} has lost {}", extra.0);
            }
            assert_eq!(copy.notes, [""; 0], "{subject}");
        }
    }
}

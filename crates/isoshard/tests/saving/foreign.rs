//! Loading the checkpoints of other programs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use isoshard::checkpoint::{Checkpoint, StoredType, load};
use isoshard::{Array, DType, ErrorKind};

use crate::compare::bits;
use crate::sharding;

fn cases() -> PathBuf {
    let own = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/data");
    std::env::var_os("ISOSHARD_TEST_DATA").map_or_else(own, PathBuf::from).join("checkpoints")
}

/// The true tensors of a fixture that arrays can hold, with their first two axes split.
fn expected(case: &str) -> BTreeMap<String, Array> {
    let file = Checkpoint::open(cases().join(case).join("expected.safetensors")).unwrap();
    let is_held = |dtype: StoredType| DType::ALL.iter().any(|held| held.name() == dtype.name());
    let mut loader = file.loader();
    let arrays = file.tensors().filter_map(|tensor| {
        let loaded = loader.array(tensor.name(), None);
        assert_eq!(
            loaded.as_ref().err().map(|e| e.kind()),
            (!is_held(tensor.dtype())).then_some(ErrorKind::DType)
        );
        let spec = ["", "x", "y,x"][tensor.shape().len().min(2)];
        Some((tensor.name().into(), loaded.ok()?.device_put(&sharding("x=3,y=2", spec)).unwrap()))
    });
    arrays.collect()
}

#[test]
fn every_fixture_loads_onto_a_mesh() {
    let names = std::fs::read_dir(cases()).unwrap().map(|case| case.unwrap().file_name());
    let mut count = 0;
    for case in names.map(|name| name.into_string().unwrap()) {
        if case.starts_with("orbax") || !cases().join(&case).join("expected.safetensors").exists() {
            continue;
        }
        let expected = expected(&case);
        let checkpoint = Checkpoint::open(cases().join(&case).join("ckpt")).unwrap();
        let loaded = checkpoint.loader().ignore(|_| true).load(&expected).unwrap();
        assert_eq!(bits(&loaded), bits(&expected), "{case}");
        count += 1;
    }
    assert!(count > 0);
}

#[test]
fn a_tied_head_need_not_be_taken_and_constants_keep_their_values() {
    #[derive(isoshard::Tree)]
    struct Model {
        model: BTreeMap<String, Array>,
        epsilon: f64,
    }
    let in_model = |(name, array): (String, _)| Some((name.strip_prefix("model.")?.into(), array));
    let model = expected("hf_sharded").into_iter().filter_map(in_model).collect();
    let like = Model { model, epsilon: 1e-5 };
    let loaded = load(cases().join("hf_sharded/ckpt"), &like).unwrap();
    assert_eq!((bits(&loaded), loaded.epsilon), (bits(&like), 1e-5));
}

#[test]
fn a_flat_buffer_is_checked_once_for_all_the_tensors_that_are_taken_from_it() {
    let checkpoint = Checkpoint::open(cases().join("ds_zero2_fp32/ckpt")).unwrap();
    let mut loader = checkpoint.loader();
    for tensor in checkpoint.tensors().filter(|tensor| tensor.tied_to().is_none()) {
        assert_eq!(loader.array(tensor.name(), None).unwrap().shape(), tensor.shape());
    }
    let held: u64 = checkpoint.tensors().map(|tensor| tensor.bytes()).sum();
    assert!(loader.bytes_read() <= 2 * held, "{} bytes for {held}", loader.bytes_read());
}

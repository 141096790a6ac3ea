//! Matching a tree to a checkpoint: names, constants, casts and axes.

use std::collections::BTreeMap;

use isoshard::checkpoint::{Checkpoint, SaveOptions, Source, load, placeholder, save};
use isoshard::nn::Linear;
use isoshard::prelude::*;
use isoshard::{Array, DType, ErrorKind, Key, bf16};

use crate::compare::{bits, layouts};
use crate::new_path;
use crate::support::*;

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, kind: ErrorKind, ending: &str) {
    let Err(error) = result else { panic!("there is no error that ends in {ending}") };
    assert!(error.kind() == kind && error.to_string().ends_with(ending), "{error:?}");
}

fn named<const N: usize>(names: [&'static str; N]) -> BTreeMap<&'static str, Array> {
    names.map(|name| (name, counting().into_array())).into()
}

#[test]
fn plain_constants_are_restored_and_others_are_settings() {
    #[derive(Debug, PartialEq, Tree)]
    struct Progress {
        integers: (u64, i128, u128, Option<i8>),
        floats: [f64; 3],
        rest: (f32, bool, char, String),
        #[tree(constant)]
        epoch: usize,
        #[tree(constant)]
        order: std::cmp::Ordering,
    }
    let saved = Progress {
        integers: (u64::MAX, i128::MIN, 5, Some(-3)),
        floats: [0.1 + 0.2, f64::NEG_INFINITY, -0.0],
        rest: (0.1, true, 'é', "a \"b\"\n".into()),
        epoch: 4,
        order: std::cmp::Ordering::Less,
    };
    let like = Progress {
        integers: (0, 0, 0, Some(0)),
        floats: [1.0; 3],
        rest: Default::default(),
        epoch: 0,
        order: std::cmp::Ordering::Greater,
    };
    let (_folder, path) = new_path();
    save(&path, &saved).unwrap();
    let loaded = load(&path, &like).unwrap();
    assert!(loaded.floats[2].is_sign_negative());
    assert_eq!(loaded, Progress { order: like.order, ..saved });
}

#[test]
fn constants_that_are_missing_left_over_or_too_wide_are_errors() {
    let (_folder, path) = new_path();
    save(&path, &(300_u64, 0.1_f64)).unwrap();
    assert_refused(load(&path, &(0_u64, 0.0_f64, 0_u64)), ErrorKind::Argument, "lacks '2'");
    assert_refused(
        load(&path, &(0_u64,)),
        ErrorKind::Argument,
        "'1', which nothing takes or ignores",
    );
    assert_refused(load(&path, &(0_u8, 0.0_f64)), ErrorKind::DType, "that u8 cannot hold");
    assert_refused(load(&path, &(0_u64, 0.0_f32)), ErrorKind::DType, "that f32 cannot hold");

    // A step count that was never saved must not seem to be restored.
    save(&path, &(counting(),)).unwrap();
    assert_refused(load(&path, &(counting(), 0_u64)), ErrorKind::Argument, "lacks '1'");
}

#[test]
fn missing_unexpected_and_unlike_tensors_are_errors() {
    let (_folder, path) = new_path();
    save(&path, &named(["a", "b"])).unwrap();
    let both =
        "isoshard.json: the checkpoint lacks 'c'; it has 'b', which nothing takes or ignores";
    assert_refused(load(&path, &named(["a", "c"])), ErrorKind::Argument, both);
    let many = load(&path, &named(["a", "b", "c", "d", "e", "f", "g", "h"]));
    assert_refused(many, ErrorKind::Argument, "lacks 'c', 'd', 'e' and 3 more");

    let changed = |change: fn(&Array) -> Array| load(&path, &named(["a", "b"]).map_leaves(change));
    let advice = "'a' is stored as float32, and wanted as float64; the loader's `cast` converts it";
    assert_refused(changed(|a| a.cast(DType::F64)), ErrorKind::DType, advice);
    assert_refused(changed(|a| a.reshape(&[8])), ErrorKind::Shape, "[4, 2], and is wanted as [8]");

    let checkpoint = Checkpoint::open(&path).unwrap();
    let integers = named(["a", "b"]).map_leaves(|a| a.cast(DType::I32));
    assert_refused(checkpoint.loader().cast().load(&integers), ErrorKind::DType, "wanted as int32");
    let mut loader = checkpoint.loader();
    assert_refused(loader.array("c", None), ErrorKind::Argument, "lacks 'c'");
    assert_eq!(loader.array("a", None).unwrap().shape(), [4, 2]);
    assert_refused(loader.finish(), ErrorKind::Argument, "has 'b', which nothing takes or ignores");

    let clash = BTreeMap::from([("a", named(["b.c"])), ("a.b", named(["c"]))]);
    assert_refused(save(&path, &clash), ErrorKind::Argument, "have the path 'a.b.c'");
}

#[test]
fn a_part_is_loaded_by_prefix_and_under_other_names() {
    let layer = Linear::new(Key::new(0), Embed.of(4), Hidden.of(6));
    let (_folder, path) = new_path();
    SaveOptions::new().prefix("run.").save(&path, &(layer.clone(), counting(), 3_u8)).unwrap();
    let checkpoint = Checkpoint::open(&path).unwrap();
    let loaded = checkpoint.loader().prefix("run.0.").load(&placeholder(&layer)).unwrap();
    assert_eq!(bits(&loaded), bits(&layer));

    let like = (BTreeMap::from([("kernel", placeholder(&layer.weight))]), 0_u8);
    let loader = checkpoint.loader().prefix("run.").ignore(|name| ["0.bias", "1"].contains(&name));
    let loaded =
        loader.rename(|path| if path == "1" { "2" } else { "0.weight" }).load(&like).unwrap();
    assert_eq!((bits(&loaded), loaded.1), (bits(&layer.weight), 3));
}

#[test]
fn casts_round_as_arrays_do() {
    let floats = [DType::F16, DType::BF16, DType::F32, DType::F64];
    let mut values = vec![1.0 + 2f64.powi(-8) + 2f64.powi(-40), 1e-7, 7e4, -1e300, f64::NAN, -0.0];
    values.extend((1..200).map(|at| f64::from(at).sqrt()));
    let values = Array::from_slice(&[values.len()], &values, None).unwrap();
    for from in floats.map(|dtype| values.cast(dtype)) {
        let (_folder, path) = new_path();
        for to in floats {
            save(&path, &from).unwrap();
            let loaded = Checkpoint::open(&path).unwrap().loader().cast().load(&from.cast(to));
            assert_eq!(bits(&loaded.unwrap()), bits(&from.cast(to)), "{from} to {to}");
            SaveOptions::new().dtype(to).save(&path, &from).unwrap();
            assert_eq!(bits(&load(&path, &from.cast(to)).unwrap()), bits(&from.cast(to)));
        }
        let to_integers = SaveOptions::new().dtype(DType::I8).save(&path, &from);
        assert_refused(to_integers, ErrorKind::DType, "not cast to int8");
    }
}

#[test]
fn stored_axes_may_be_merged_and_in_another_order() {
    let stored = Tensor::from_fn((Hidden.of(6), Embed.of(5)), |[row, at]| (10 * row + at) as f32);
    let (_folder, path) = new_path();
    save(&path, &stored).unwrap();
    let checkpoint = Checkpoint::open(&path).unwrap();
    let layout = mesh().layout((Embed.over(X).of(5), Head.over(Y).of(3), Dim.of(2)));
    let expected = Tensor::from_fn(&layout, |[at, head, dim]| (20 * head + 10 * dim + at) as f32);
    let source = Source::new("tensor");

    strictly(|_| {
        let loader = &mut checkpoint.loader().cast();
        let query = source.clone().order(&[1, 2, 0]).reshaped();
        let loaded: Tensor<_, bf16> = loader.tensor(query.clone(), &layout).unwrap();
        assert_eq!(held(&loaded.cast::<f32>()), held(&expected));
        let loaded = checkpoint.loader().rename(|_| query.clone()).load(&expected).unwrap();
        assert_eq!((bits(&loaded), layouts(&loaded)), (bits(&expected), layouts(&expected)));

        let mut refused = |source: Source, kind, ending| {
            assert_refused(loader.tensor::<_, f32>(source, &layout), kind, ending);
        };
        refused(source.clone().order(&[1, 2, 0]), ErrorKind::Shape, "wanted as [3, 2, 5]");
        // As many elements, but a forgotten transposition would scramble them.
        refused(source.clone().reshaped(), ErrorKind::Shape, "wanted as [5, 3, 2]");
        refused(source.clone().order(&[1, 1, 0]), ErrorKind::Argument, "does not fit [5, 3, 2]");
    });
}

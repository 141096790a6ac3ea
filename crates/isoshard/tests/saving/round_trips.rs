//! What is saved comes back with the same bits, on any mesh and in any mode.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use isoshard::checkpoint::{Checkpoint, Format, SaveOptions, load, placeholder, save};
use isoshard::prelude::*;
use isoshard::{Array, DType, ErrorKind, Key, Runtime, bf16, f16};
use isoshard_checkpoint::copy::{CopyOptions, Reader, Replicas};
use isoshard_checkpoint::io::{Memory, Storage};
use isoshard_checkpoint::model::{Entry, Layout, StoredType, View};
use isoshard_core::internal::{Wanted, read_arrays};

use crate::compare::{bits, layouts};
use crate::model::{Meshes, State, Teacher, step};
use crate::support::strictly;
use crate::{new_path, sharding};

fn counting(shape: &[usize]) -> Array {
    let values: Vec<_> = (0..shape.iter().product::<usize>()).map(|at| at as f32).collect();
    Array::from_slice(shape, &values, None).unwrap()
}

#[test]
fn a_run_that_is_resumed_on_another_mesh_has_the_bits_of_one_that_was_not_interrupted() {
    let meshes = |text: &str| Meshes::new(&text.parse().unwrap()).unwrap();
    let start = |key: &Key, meshes| (State::new(key, meshes), key.clone(), 0_u32);
    let advance = |(mut state, mut key, mut done): (State, Key, u32), meshes: &Meshes| {
        for _ in 0..2 {
            (key, done) = (key.fold_in(done.into()), done + 1);
            state = step(state, &Teacher::new(&Key::new(0)).examples(&key, meshes)).0;
        }
        (state, key, done)
    };
    let (first, second) = (meshes("data=2,model=2"), meshes("fsdp=3"));
    let (_folder, path) = new_path();
    let halfway = advance(start(&Key::new(1), &first), &first);
    save(&path, &halfway).unwrap();
    let uninterrupted = advance(halfway, &first);

    let like = start(&placeholder(&Key::new(7)), &second);
    assert!(like.0.optimizer.moments()[1].leaves()[0].1.wait().is_err());
    let loaded = load(&path, &like).unwrap();
    assert_eq!(layouts(&loaded), layouts(&like));
    let resumed = advance(loaded, &second);
    assert_eq!((bits(&resumed), resumed.2), (bits(&uninterrupted), 4));
}

#[test]
fn every_type_shape_and_view_goes_from_any_sharding_to_any_other() {
    let shardings = [("x=1", "None"), ("x=2,y=3", "None,y"), ("x=3,y=2", "y,x"), ("x=16", "x")];
    let tree = |mesh, spec| {
        let place = |array: Array| array.device_put(&sharding(mesh, spec)).unwrap();
        let whole = place(counting(&[7, 5, 3]));
        let mut arrays: Vec<_> = DType::ALL.iter().map(|&dtype| whole.cast(dtype)).collect();
        arrays.extend([whole.transpose(&[2, 0, 1][..]), whole.flip(1), whole.sum(&[0, 1, 2][..])]);
        arrays.extend([place(counting(&[0, 4])), place(counting(&[6, 1])).broadcast_to(&[6, 9])]);
        arrays
    };
    let check = || {
        for (mesh, spec) in shardings {
            let ((_folder, path), saved) = (new_path(), tree(mesh, spec));
            save(&path, &saved).unwrap();
            for like in shardings.map(|(mesh, spec)| tree(mesh, spec)) {
                let loaded = load(&path, &placeholder(&like)).unwrap();
                assert_eq!((bits(&loaded), layouts(&loaded)), (bits(&saved), layouts(&like)));
            }
        }
    };
    check();
    Runtime::builder().threads(2).isolated(true).build().unwrap().run(check);
}

#[test]
fn devices_store_their_shards_once_and_load_only_their_own() {
    strictly(|runtime| {
        let (_folder, path) = new_path();
        let saved = counting(&[6, 4]).device_put(&sharding("x=2,y=3", "x")).unwrap();
        let before = runtime.bytes_copied();
        save(&path, &saved).unwrap();
        let checkpoint = Checkpoint::open(&path).unwrap();
        let files: Vec<_> = checkpoint.files().map(|file| file.file_name().unwrap()).collect();
        assert_eq!(files[1..], ["isoshard-00000.safetensors", "isoshard-00003.safetensors"]);

        let loaded = checkpoint.loader().array("tensor", &sharding("x=2,y=3", "None,y")).unwrap();
        assert_eq!(runtime.bytes_copied(), before);
        let held = |shard: isoshard::Shard| shard.data().to_vec::<f32>().unwrap();
        let held: Vec<_> = loaded.local_shards().unwrap().into_iter().map(held).collect();
        assert_eq!(held[1], [2., 3., 6., 7., 10., 11., 14., 15., 18., 19., 22., 23.]);
        assert_eq!((&held[3], &held[4], held[5].len()), (&held[0], &held[1], 0));
    });
}

#[test]
fn each_stored_byte_is_read_once_and_in_pieces() {
    #[derive(Default)]
    struct Counted {
        total: AtomicUsize,
        largest: AtomicUsize,
    }
    impl Memory for Counted {
        fn read_at(&self, _: u64, bytes: &mut [u8]) -> isoshard_checkpoint::Result<()> {
            self.total.fetch_add(bytes.len(), Ordering::Relaxed);
            self.largest.fetch_max(bytes.len(), Ordering::Relaxed);
            bytes.fill(0);
            Ok(())
        }
    }
    let (shape, len) = ([1024, 1024], 4 << 20);
    for spec in ["x", "None,x", "y,x", "None"] {
        let (mut storage, counted) = (Storage::default(), Arc::new(Counted::default()));
        let (_, blob) = storage.add_memory("file", 2 * len as u64, counted.clone());
        let layout = Layout::whole(&shape, View::dense(blob, 100, &shape));
        let entry = Entry::new("weight".into(), StoredType::F32, &shape, layout);
        let wanted = [Wanted { entry, dtype: DType::F32, sharding: sharding("x=4,y=2", spec) }];
        let reader = Reader::new(&storage, Replicas::Compare);
        strictly(|_| drop(read_arrays(&reader, &wanted, &CopyOptions::default()).unwrap()));
        assert_eq!(counted.total.load(Ordering::Relaxed), len, "{spec}");
        assert!(counted.largest.load(Ordering::Relaxed) <= len / 4);
    }
}

#[test]
fn only_the_bytes_of_the_tensors_that_are_asked_for_are_read_from_files() {
    // Each shard is a whole number of blocks, so no checksum needs more.
    let (shape, len) = ([512, 1024], 2 << 20);
    for stored in ["x", "None,x", "y,x", "None"] {
        let (_folder, path) = new_path();
        let array = counting(&shape).device_put(&sharding("x=4,y=2", stored)).unwrap();
        save(&path, &[array.clone(), array.clone(), array]).unwrap();
        let checkpoint = Checkpoint::open(&path).unwrap();
        for wanted in ["x", "None,x", "y,x", "None"] {
            let mut loader = checkpoint.loader();
            strictly(|_| drop(loader.array("1", &sharding("x=3,y=2", wanted)).unwrap()));
            assert_eq!(loader.bytes_read(), len, "{stored} as {wanted}");
        }
    }
}

#[test]
fn arrays_larger_than_the_budget_are_saved_and_loaded_within_it() {
    let budget = 256 << 10;
    let expected = counting(&[500, 600]);
    let expected = bits(&(expected.clone(), expected.transpose(&[1, 0][..])));
    let runtime = Runtime::builder().threads(4).memory(budget).build().unwrap();
    runtime.run(|| {
        let (_folder, path) = new_path();
        let on = |spec| {
            let array = counting(&[500, 600]).device_put(&sharding("x=3", spec)).unwrap();
            (array.clone(), array.transpose(&[1, 0][..]))
        };
        save(&path, &on("x")).unwrap();
        assert_eq!(bits(&load(&path, &placeholder(&on("None,x"))).unwrap()), expected);
    });
    let used = runtime.memory_use().unwrap();
    assert!(used.peak <= budget && used.written > 0, "{used:?}");
}

#[test]
fn every_nan_is_saved_as_the_one_nan() {
    fn stored<T: Element>(nan: T) -> Vec<u8> {
        let (_folder, path) = new_path();
        save(&path, &Array::from_slice(&[1], &[nan], None).unwrap()).unwrap();
        let file = fs::read(path.join("isoshard-00000.safetensors")).unwrap();
        file[file.len() - size_of::<T>()..].to_vec()
    }
    assert_eq!(stored(f16::from_bits(0xfe01)), 0x7e00_u16.to_le_bytes());
    assert_eq!(stored(bf16::from_bits(0xffc1)), 0x7fc0_u16.to_le_bytes());
    assert_eq!(stored(f32::from_bits(0xffc0_0001)), 0x7fc0_0000_u32.to_le_bytes());
    assert_eq!(stored(f64::from_bits(u64::MAX)), (0x7ff8_u64 << 48).to_le_bytes());
}

#[test]
fn a_poisoned_leaf_gives_its_error_and_leaves_the_old_checkpoint() {
    let (_folder, path) = new_path();
    let table = counting(&[3, 2]);
    save(&path, &(table.clone(),)).unwrap();
    let poisoned = table.take(0, &Array::from_slice(&[1], &[9_i64], None).unwrap());
    let error = save(&path, &[table.clone(), poisoned]).unwrap_err();
    assert!(error.kind() == ErrorKind::Index && error.to_string().starts_with("'1': "), "{error}");
    assert_eq!(bits(&load(&path, &(table.clone(),)).unwrap()), bits(&table));
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_file() {
    let (_folder, path) = new_path();
    let saved = counting(&[8, 8]).device_put(&sharding("x=2", "x")).unwrap();
    save(&path, &saved).unwrap();
    let file = path.join("isoshard-00001.safetensors");
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
    let error = load(&path, &saved).unwrap_err();
    assert!(error.kind() == ErrorKind::Format && error.to_string().contains("00001.safetensors"));

    let checkpoint = Checkpoint::open(&path).unwrap();
    let mut loader = checkpoint.loader();
    for _ in 0..2 {
        assert_eq!(loader.array("tensor", None).unwrap_err().to_string(), error.to_string());
    }
    assert!(loader.finish().is_err(), "a tensor that failed was not taken");
}

#[test]
fn other_formats_hold_a_tree_too() {
    let array = counting(&[7, 5]).device_put(&sharding("x=2,y=2", "y,x")).unwrap();
    let saved = (array.clone(), array.cast(DType::I16), 12_usize);
    let like = (array.zeros_like(), saved.1.zeros_like(), 0);
    for format in [Format::Safetensors, Format::HuggingFace, Format::Torch, Format::Dcp] {
        let (_folder, path) = new_path();
        SaveOptions::new().format(format).save(&path, &saved).unwrap();
        assert_eq!(Checkpoint::open(&path).unwrap().format(), format);
        let loaded = load(&path, &like).unwrap();
        assert_eq!((bits(&loaded), loaded.2), (bits(&saved), 12), "{format}");
    }
}

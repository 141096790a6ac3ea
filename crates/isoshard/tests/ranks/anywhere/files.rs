//! Checkpoints and `.npy` files that the ranks read and write together.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use isoshard::checkpoint::{
    self, Checkpoint, Conversion, Format, SaveOptions, Selection, placeholder,
};
use isoshard::cluster::{self, is_leader, locally, rank, ranks};
use isoshard::layout::NamedSharding;
use isoshard::{Array, DType, Error, ErrorKind};
use isoshard_checkpoint::copy::CopyOptions;
use isoshard_checkpoint::formats::{WriteOptions, write_among};
use isoshard_checkpoint::io::Team;
use isoshard_core::internal::{as_checkpoint, as_team};

use crate::support::{assert_same_on_all, normal, on_ranks, over_ranks, received, sharding};

type Leaves = BTreeMap<String, Array>;

/// Runs `test` on these numbers of ranks, with a folder that they share.
fn in_folder(counts: impl IntoIterator<Item = usize>, test: impl Fn(&Path) + Sync) {
    on_ranks(counts, || {
        let own = is_leader().then(|| tempfile::tempdir().unwrap());
        let path = cluster::on_leader(|| Ok(own.as_ref().unwrap().path().display().to_string()));
        test(path.unwrap().as_ref());
        cluster::agree(Ok(())).unwrap();
    });
}

/// Has the leader do something by itself while the others wait.
fn once(work: impl FnOnce()) {
    cluster::agree(Ok(())).unwrap();
    cluster::on_leader(|| {
        work();
        Ok(())
    })
    .unwrap();
}

/// Even, uneven, replicated, empty and unplaced leaves on a mesh with the axes `x` and `y`.
fn leaves(seed: u64, mesh: &str) -> Leaves {
    let on = |spec| Some(sharding(mesh, spec));
    let all: [(_, &[usize], _); 8] = [
        ("rows", &[301, 170], on("x")),
        ("columns", &[130, 301], on("None, y")),
        ("both", &[7, 5, 3], on("y, x")),
        ("replicated", &[90, 200], on("None")),
        ("short", &[1], on("x")),
        ("empty", &[0, 4], on("None, x")),
        ("scalar", &[], on("")),
        ("unplaced", &[33], None),
    ];
    let leaf = |((name, shape, sharding), number): ((&str, _, Option<NamedSharding>), u64)| {
        (name.to_owned(), normal(100 * seed + number, shape, sharding.as_ref()))
    };
    all.into_iter().zip(0..).map(leaf).collect()
}

fn fingerprints(leaves: &Leaves) -> Vec<String> {
    leaves.values().map(|leaf| leaf.fingerprint().unwrap().to_string()).collect()
}

/// Every file and folder under `path` by its path from there, with a file's bytes.
fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::from([(PathBuf::new(), fs::read(path).unwrap_or_default())]);
    for entry in fs::read_dir(path).into_iter().flatten().map(Result::unwrap) {
        let within = contents(&entry.path()).into_iter();
        all.extend(within.map(|(name, bytes)| (Path::new(&entry.file_name()).join(name), bytes)));
    }
    all
}

#[track_caller]
fn assert_all_fail<T>(result: Result<T, Error>, words: &str) {
    let error = result.err().expect("it fails");
    assert!(error.to_string().contains(words), "{error}");
    assert_same_on_all(error);
}

#[test]
fn every_format_has_the_bytes_of_one_process_and_loads_on_another_mesh() {
    use Format::*;
    in_folder(1..=4, |folder| {
        let expected = locally(|| fingerprints(&leaves(1, "x=1,y=1")));
        for (mesh, other) in [("x=3,y=2", "x=2,y=1"), ("x=1,y=2", "x=2,y=4")] {
            let (tree, like) = (leaves(1, mesh), placeholder(&leaves(0, other)));
            for format in [Isoshard, Safetensors, HuggingFace, Torch, Dcp] {
                let [ours, alone] =
                    ["ours", "alone"].map(|it| folder.join(format!("{it}-{format}")));
                let options = SaveOptions::new().format(format);
                once(|| drop(options.save(&alone, &leaves(1, mesh)).unwrap()));
                let (loaded, sent) = received(|| {
                    options.save(&ours, &tree).unwrap();
                    checkpoint::load(&ours, &like).unwrap()
                });
                assert_eq!(sent, vec![0; ranks()], "{format}");
                assert!(contents(&ours) == contents(&alone), "{format} on {mesh}");
                assert_eq!(fingerprints(&loaded), expected, "{format} on {mesh}");
            }
        }
    });
}

#[test]
fn a_cast_counts_the_overflows_of_all_ranks() {
    in_folder([3], |folder| {
        let large = Array::from_fn(&[10], &over_ranks("x"), |_| 1e9_f32).unwrap();
        let notes = SaveOptions::new().dtype(DType::F16).save(folder.join("run"), &large).unwrap();
        assert_eq!(notes, ["10 values of 'tensor' are too large for float16, and became infinite"]);
    });
}

/// Saves `leaves` natively, as `copying` says.
fn save_with(path: &Path, leaves: &Leaves, copying: &CopyOptions) -> Result<(), Error> {
    let (source, options) =
        (as_checkpoint(&Vec::from_iter(leaves.clone()))?, WriteOptions::default());
    as_team(|team| write_among(team, &source, Format::Isoshard, path, &options, copying)).map(drop)
}

#[test]
fn each_rank_writes_and_reads_its_share() {
    const SHARD: usize = 256 << 10;
    in_folder(2..=4, |folder| {
        let leaf = |number: usize| match number {
            0 => normal(0, &[ranks() * SHARD / 4], Some(&over_ranks("x"))),
            _ => normal(number as u64, &[SHARD / 4], Some(&over_ranks("None"))),
        };
        let tree: Leaves = (0..=ranks()).map(|number| (number.to_string(), leaf(number))).collect();
        let (path, written) = (folder.join("run"), Arc::new(AtomicU64::new(0)));
        let count = Arc::clone(&written);
        let progress = Arc::new(move |done, _| _ = count.fetch_max(done, Ordering::Relaxed));
        save_with(&path, &tree, &CopyOptions { progress: Some(progress), ..Default::default() })
            .unwrap();
        assert_eq!(written.load(Ordering::Relaxed), 2 * SHARD as u64, "a shard and a replica");

        let opened = Checkpoint::open(&path).unwrap();
        let mut loader = opened.loader();
        let _ = loader.array("0", &over_ranks("x")).unwrap();
        assert_eq!(loader.bytes_read(), SHARD as u64);
        let _ = loader.array("1", &sharding("x=1", "x")).unwrap();
        assert_eq!(loader.bytes_read(), SHARD as u64 * if is_leader() { 2 } else { 1 });
    });
}

/// The bytes that this thread reads from files while it calls `work`.
#[cfg(target_os = "linux")]
fn read_by_thread(work: impl FnOnce()) -> usize {
    let count = || {
        let text = fs::read_to_string("/proc/thread-self/io").unwrap();
        text.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let before = count();
    work();
    count() - before
}

#[test]
#[cfg(target_os = "linux")]
fn no_rank_reads_the_blocks_of_another() {
    const SHARD: usize = 300_000;
    in_folder([3], |folder| {
        let (rows, path) = (over_ranks("x"), folder.join("a.npy"));
        let array = normal(1, &[3 * SHARD / 4], Some(&rows));
        // The one checksum of a `torch.save` storage is joined from those of the ranks.
        for format in [Format::Isoshard, Format::Torch] {
            let save =
                || SaveOptions::new().format(format).save(folder.join(format.name()), &array);
            assert!(read_by_thread(|| drop(save().unwrap())) < SHARD / 10, "{format}");
        }
        array.save_npy(&path).unwrap();
        assert!(read_by_thread(|| drop(Array::load_npy(&path, &rows).unwrap())) < SHARD * 11 / 10);
    });
}

#[test]
fn a_save_that_fails_on_one_rank_leaves_what_was_there() {
    in_folder(2..=3, |folder| {
        let (path, new) = (folder.join("run"), leaves(2, "x=3,y=2"));
        checkpoint::save(&path, &leaves(1, "x=3,y=2")).unwrap();
        let before = contents(folder);
        let check = |result, words| {
            assert!(contents(folder) == before, "{words}");
            assert_all_fail(result, words);
        };
        for odd in [0, ranks() - 1].map(|odd| odd == rank()) {
            let stop = Some(Arc::new(AtomicBool::new(odd)));
            let stopping = CopyOptions { stop, ..CopyOptions::default() };
            check(save_with(&path, &new, &stopping), "interrupted");
            check(save_with(&folder.join("a/new/run"), &new, &stopping), "interrupted");

            let own = normal(0, &[3], None);
            let first = if odd { placeholder(&own) } else { own };
            check(checkpoint::save(&path, &(first, new.clone())), "a placeholder has no values");
            let first = normal(0, &[3 + usize::from(odd)], None);
            check(checkpoint::save(&path, &(first, new.clone())), "would write different files");
            let named = if odd { folder.join("other") } else { path.clone() };
            check(checkpoint::save(named, &new), "write one output together");
        }
        check(checkpoint::save(path.join("isoshard.json"), &new), "this is a file");
        checkpoint::save(&path, &new).unwrap();
        assert_eq!(fingerprints(&checkpoint::load(&path, &new).unwrap()), fingerprints(&new));
    });
}

#[test]
fn a_rank_that_cannot_see_the_staging_folder_says_so() {
    in_folder([2], |folder| {
        let (near, far) = (folder.join("near"), folder.join("far"));
        let source = as_checkpoint(&Vec::from_iter(leaves(1, "x=2,y=1"))).unwrap();
        // To the other rank, a folder that has moved away is like one on the leader's own disk.
        let gather = |message| {
            let _ = is_leader().then(|| fs::rename(&near, &far));
            Ok(cluster::all_gather(message).unwrap())
        };
        let (team, path) = (Team::new(rank(), &gather), near.join("run"));
        let (options, copying) = Default::default();
        let error = write_among(&team, &source, Format::Isoshard, &path, &options, &copying);
        let error = error.unwrap_err().to_string();
        assert!(error.contains("rank 1 cannot see") && error.contains("must share"), "{error}");
    });
}

#[test]
fn all_ranks_load_one_checkpoint_or_fail_together() {
    in_folder(2..=3, |folder| {
        let [first, copy, second] = ["first", "copy", "second"].map(|name| folder.join(name));
        let tree = |seed| normal(seed, &[ranks() * 1000], Some(&over_ranks("x")));
        for (path, seed) in [(&first, 1), (&copy, 1), (&second, 2)] {
            checkpoint::save(path, &tree(seed)).unwrap();
        }
        let load =
            |other: &Path| checkpoint::load(if rank() == 1 { other } else { &first }, &tree(0));
        assert_eq!(load(&copy).unwrap().fingerprint(), tree(1).fingerprint());
        assert_all_fail(load(&second), "ranks 0 and 1 have opened different files");
        assert_all_fail(load(&folder.join("absent")), "on rank 1, though rank 0 has opened it");
        let own = locally(|| Checkpoint::open(if rank() == 1 { &second } else { &first })).unwrap();
        assert_all_fail(own.loader().load(&tree(0)), "have opened different files");

        once(|| {
            let file = first.join("isoshard-00001.safetensors");
            let mut bytes = fs::read(&file).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(file, bytes).unwrap();
        });
        assert_all_fail(load(&first), "fail their CRC-32");
    });
}

#[test]
fn a_checkpoint_that_is_replaced_after_opening_is_not_mixed_with_the_new_one() {
    in_folder([2], |folder| {
        // More files than stay open.
        let (path, spread) = (folder.join("run"), sharding("x=64", "x"));
        checkpoint::save(&path, &normal(1, &[640], Some(&spread))).unwrap();
        let opened = Checkpoint::open(&path).unwrap();
        checkpoint::save(&path, &normal(2, &[640], Some(&spread))).unwrap();
        assert_all_fail(opened.loader().array("tensor", &spread), "has changed since");
    });
}

#[test]
fn a_conversion_happens_once_and_all_hear_of_it() {
    in_folder([3], |folder| {
        let (from, to, reads) =
            (folder.join("from"), folder.join("to"), Arc::new(AtomicBool::new(false)));
        checkpoint::save(&from, &leaves(1, "x=3,y=1")).unwrap();
        let flag = Arc::clone(&reads);
        let options = checkpoint::OpenOptions::new()
            .progress(move |_, _| flag.store(true, Ordering::Relaxed));
        let conversion = Conversion::to(Format::Isoshard).ranks(5);
        let converted = options.open(&from).unwrap().convert(&to, &conversion).unwrap();
        assert_eq!((converted.files.len(), reads.load(Ordering::Relaxed)), (6, is_leader()));
        assert!(converted.to_string().starts_with("tensors: 8, files: 6, bytes: "));
        assert_same_on_all(converted);

        let [from, to] = [from, to].map(|path| Checkpoint::open(path).unwrap());
        assert_eq!(from.diff(&to, &Selection::new()).unwrap().to_string(), "equal tensors: 8 of 8");
        assert!(to.verify_data().unwrap().to_string().ends_with("that have none: 0"));
        assert_eq!(
            to.verify_data().unwrap().bytes_checked,
            locally(|| to.verify_data()).unwrap().bytes_checked
        );
    });
}

#[test]
fn a_npy_file_has_the_bytes_of_one_process_and_loads_on_another_mesh() {
    in_folder(1..=4, |folder| {
        let (ours, alone) = (folder.join("ours.npy"), folder.join("alone.npy"));
        let others = leaves(0, "x=2,y=4");
        for (name, array) in leaves(1, "x=3,y=2") {
            once(|| leaves(1, "x=1,y=1")[&name].save_npy(&alone).unwrap());
            let (loaded, sent) = received(|| {
                array.save_npy(&ours).unwrap();
                Array::load_npy(&ours, others[&name].sharding()).unwrap()
            });
            assert_eq!(sent, vec![0; ranks()], "{name}");
            assert_eq!(loaded.fingerprint(), array.fingerprint(), "{name}");
            assert!(contents(&ours) == contents(&alone), "{name}");
            once(|| assert_eq!(fs::read_dir(folder).unwrap().count(), 2));
        }
    });
}

#[test]
fn fortran_order_and_big_endian_are_read_by_blocks() {
    in_folder([3], |folder| {
        let path = folder.join("a.npy");
        once(|| {
            let header = "{'descr': '>i4', 'fortran_order': True, 'shape': (1500, 7), }\n";
            let values = (0..1500 * 7).map(|at: i32| at % 1500 * 7 + at / 1500);
            let start =
                [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
            fs::write(&path, [start, values.flat_map(i32::to_be_bytes).collect()].concat())
                .unwrap();
        });
        for spec in ["x", "None, x", "None"] {
            let loaded = Array::load_npy(&path, &over_ranks(spec)).unwrap();
            assert_eq!(loaded.to_vec::<i32>().unwrap(), Vec::from_iter(0..1500 * 7));
        }
    });
}

#[test]
fn copies_of_a_file_count_as_that_file() {
    in_folder([2], |folder| {
        let array = |seed| normal(seed, &[3000], Some(&over_ranks("x")));
        let path = |name: &str, extension| folder.join(name).with_extension(extension);
        for (name, seed, age) in [("first", 1, 1), ("copy", 1, 2), ("other", 2, 3)] {
            array(seed).save_npy(path(name, "npy")).unwrap();
            let options = SaveOptions::new().format(Format::Safetensors);
            options.save(path(name, "safetensors"), &array(seed)).unwrap();
            once(|| {
                for file in
                    ["npy", "safetensors"].map(|extension| fs::File::open(path(name, extension)))
                {
                    file.unwrap()
                        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(age))
                        .unwrap();
                }
            });
        }
        let own = |name, extension| path(if is_leader() { "first" } else { name }, extension);
        let npy = |name| Array::load_npy(own(name, "npy"), &over_ranks("x"));
        let safetensors = |name| checkpoint::load(own(name, "safetensors"), &array(0));
        for load in [&npy as &dyn Fn(_) -> _, &safetensors] {
            assert_eq!(load("copy").unwrap().fingerprint(), array(1).fingerprint());
            assert_all_fail(load("other"), "have opened different files");
        }
    });
}

#[test]
fn npy_errors_are_those_of_all_ranks() {
    in_folder([3], |folder| {
        let (rows, [a, b]) = (over_ranks("x"), ["a.npy", "b.npy"].map(|name| folder.join(name)));
        let array = normal(1, &[30], Some(&rows));
        array.save_npy(&a).unwrap();
        normal(1, &[31], Some(&rows)).save_npy(&b).unwrap();
        let load = |other: &Path| Array::load_npy(if rank() == 2 { other } else { &a }, &rows);
        assert_all_fail(load(&b), "ranks 0 and 2 have opened different files");
        assert_all_fail(load(&folder.join("absent")), "on rank 2, though rank 0 has opened it");
        assert_all_fail(array.save_npy(folder.join("absent/a.npy")), "cannot write");
        assert_all_fail(array.save_npy(folder), "cannot write");

        // Only one rank reads and writes an unplaced array, and the others do not wait for it.
        if rank() == 1 {
            Array::load_npy(&a, None).unwrap().save_npy(&b).unwrap();
        }
        assert_eq!(Array::load_npy(&b, &rows).unwrap().fingerprint(), array.fingerprint());
    });
}

#[test]
fn a_pipe_is_written_by_the_leader_and_refused_for_reading() {
    in_folder([3], |folder| {
        let (pipe, file) = (folder.join("pipe"), folder.join("a.npy"));
        once(|| {
            assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success())
        });
        let array = normal(1, &[200, 300], Some(&over_ranks("None, x")));
        let refusal = Array::load_npy(&pipe, array.sharding());
        assert_eq!(refusal.as_ref().err().map(Error::kind), Some(ErrorKind::Argument));
        assert_all_fail(refusal, "cannot read a pipe");

        array.save_npy(&file).unwrap();
        std::thread::scope(|scope| {
            let reader = is_leader().then(|| scope.spawn(|| fs::read(&pipe).unwrap()));
            array.save_npy(&pipe).unwrap();
            assert!(reader.is_none_or(|it| it.join().unwrap() == fs::read(&file).unwrap()));
        });
    });
}

#[test]
fn what_each_rank_writes_to_one_path_by_itself_comes_out_whole() {
    in_folder([4], |folder| {
        let path = folder.join("own.npy");
        let own = |rank: usize| normal(rank as u64, &[50_000 + rank], None);
        for _ in 0..5 {
            own(rank()).save_npy(&path).unwrap();
            let found = Array::load_npy(&path, None).unwrap();
            assert_eq!(found.fingerprint(), own(found.len() - 50_000).fingerprint());
        }
        once(|| assert_eq!(fs::read_dir(folder).unwrap().count(), 1));
    });
}

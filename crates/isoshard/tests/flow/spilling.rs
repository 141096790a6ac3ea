//! Data larger than the budget. The page cache hides what spilling costs, so these count its bytes.

use isoshard::flow::{self, Tiled, read, rw, write};
use isoshard::{Array, DType, ErrorKind, Key, MemoryUse, Runtime};

use crate::support::{sharding, threads};

/// The bytes of a tile of 1024 `u64`.
const TILE: usize = 8192;

/// Runs `work`, and gives the tiles that it wrote and read.
fn traffic(runtime: &Runtime, work: impl FnOnce()) -> [usize; 2] {
    let before = runtime.memory_use().unwrap();
    runtime.run(work);
    let after = runtime.memory_use().unwrap();
    [after.written - before.written, after.read - before.read].map(|bytes| bytes as usize / TILE)
}

fn counting(runtime: &Runtime, tiles: usize) -> Tiled<u64, 1> {
    runtime.run(|| Tiled::from_fn([1024 * tiles], [1024], |[i]| i as u64)).unwrap()
}

#[test]
fn what_fits_never_touches_the_disk() {
    let runtime = threads(2).memory(32 * TILE).build().unwrap();
    counting(&runtime, 32).to_vec().unwrap();
    let MemoryUse { resident, peak, written, read, .. } = runtime.memory_use().unwrap();
    assert_eq!((resident, peak, written, read), (0, 32 * TILE, 0, 0));
}

#[test]
fn eviction_is_by_next_use_and_a_clean_tile_is_not_written_again() {
    let runtime = threads(1).memory(24 * TILE).build().unwrap();
    let data = counting(&runtime, 32);
    // This pushes all of it out, so that no tile stays merely for being dear to write.
    drop(counting(&runtime, 24));
    let [written, fetched] = traffic(&runtime, || {
        flow::run(|f| {
            let all = f.bind_tiled_ref(&data);
            (0..20 * 32).try_for_each(|step| {
                f.spawn(read(all.tile([1024], [step % 32])), move |tile| {
                    assert_eq!(tile[5], step as u64 % 32 * 1024 + 5)
                })
            })
        })
        .unwrap();
    });
    // Each sweep has to fetch 8. Evicting what was used longest ago would fetch all 32.
    assert!(
        (20 * 8..20 * 15).contains(&fetched) && written == 0,
        "{written} written, {fetched} read"
    );
    assert!(runtime.memory_use().unwrap().peak <= 24 * TILE);
}

#[test]
fn a_tile_that_is_replaced_or_blank_is_not_read() {
    let runtime = threads(2).memory(4 * TILE).build().unwrap();
    let mut data = counting(&runtime, 32);
    let [written, fetched] = traffic(&runtime, || {
        let blank = Tiled::<u64, 1>::zeros([32 * 1024], [1024]).unwrap();
        flow::run(|f| {
            let (blank, data) = (f.bind_tiled_ref(&blank), f.bind_tiled(&mut data));
            (0..32).try_for_each(|i| {
                f.spawn(
                    (read(blank.tile([1024], [i])), write(data.tile([1024], [i]))),
                    |(zeros, mut tile)| tile[0] = zeros[0] + 1,
                )
            })
        })
        .unwrap();
    });
    assert!(fetched == 0 && (28..=36).contains(&written), "{written} written, {fetched} read");
    assert_eq!(data.to_vec().unwrap().iter().sum::<u64>(), 32);
}

#[test]
fn tiles_are_fetched_before_their_task_runs() {
    // With one thread, no task runs until the program waits, so only the prefetcher can read.
    let runtime = threads(1).memory(12 * TILE).build().unwrap();
    let data = counting(&runtime, 32);
    runtime.run(|| {
        flow::run(|f| {
            f.spawn(read(f.bind_tiled_ref(&data).tile([1024], [0])), |tile| {
                assert_eq!(tile[3], 3)
            })?;
            let has_read =
                || runtime.cost_model().link_seconds(flow::Link::FromDisk, TILE).is_some();
            let pause = || std::thread::sleep(std::time::Duration::from_millis(2));
            assert!((0..30_000).any(|_| has_read() || (pause(), false).1));
            Ok(())
        })
        .unwrap();
    });
    assert_eq!(runtime.memory_use().unwrap().read, TILE as u64);
}

#[test]
fn a_task_beyond_the_budget_is_refused_at_once_with_both_sizes() {
    threads(2).memory(3 * TILE).build().unwrap().run(|| {
        let mut data = Tiled::<u64, 1>::zeros([4096], [1024]).unwrap();
        flow::run(|f| {
            let all = f.bind_tiled(&mut data);
            let error =
                f.spawn([0, 1, 2, 3].map(|i| rw(all.tile([1024], [i]))), |_| ()).unwrap_err();
            assert!(
                error
                    .to_string()
                    .contains("needs 32768 bytes at once, and the memory budget is 24576 bytes"),
                "{error}"
            );
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            Ok(())
        })
        .unwrap_err();
        assert_eq!(data.to_vec(), Ok(vec![0; 4096]));
    });
}

#[test]
fn the_spill_file_has_no_name_and_needs_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = threads(1).memory(TILE).spill_folder(folder.path()).build().unwrap();
    let _data = counting(&runtime, 4);
    assert!(
        runtime.memory_use().unwrap().written > 0 && folder.path().read_dir().unwrap().count() == 0
    );

    let error =
        threads(1).memory(TILE).spill_folder(folder.path().join("absent")).build().unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("absent"), "{error}");
}

#[test]
fn copies_between_devices_leave_nothing_behind() {
    let runtime = threads(2).isolated(true).memory(64 << 20).build().unwrap();
    let elsewhere = isoshard::layout::NamedSharding::replicated(&isoshard::layout::Mesh::single(
        isoshard::layout::Device::cpu(1),
    ));
    for _ in 0..50 {
        runtime
            .run(|| {
                Array::full(&[100, 100], 1_f64, &sharding("x=1", ""))
                    .unwrap()
                    .device_put(&elsewhere)
                    .unwrap()
                    .wait()
            })
            .unwrap();
        assert_eq!(runtime.memory_use().unwrap().resident, 0);
    }
    assert_eq!(runtime.bytes_copied(), 50 * 80_000);
}

#[test]
fn array_operations_keep_their_bits_and_their_budget() {
    let program = || {
        let layout = sharding("x=3", "None,x");
        let [a, b] = [0, 1]
            .map(|seed| Array::normal(Key::new(seed), &[300, 300], DType::F64, &layout).unwrap());
        let cube = Array::normal(Key::new(2), &[3, 200, 250], DType::F32, None).unwrap();
        let product = a.matmul(&b.transpose([1, 0]));
        let nested = Array::einsum("ijk,ijk->", &[&cube, &cube]).unwrap();
        [(&product + &a).transpose([1, 0]), product.sum(0), cube.max(..), nested]
            .map(|array| array.fingerprint().unwrap())
    };
    let runtime = threads(2).memory(300 << 10).build().unwrap();
    assert_eq!(runtime.run(program), program());
    let used = runtime.memory_use().unwrap();
    assert!(used.peak <= 300 << 10 && used.written > 2 << 20 && used.read > 2 << 20, "{used:?}");
}

#[test]
fn a_file_streams_through_a_budget_that_holds_no_row_of_tiles() {
    let (file, runtime) =
        (tempfile::NamedTempFile::new().unwrap(), threads(2).memory(256 << 10).build().unwrap());
    let array = Array::random_bits(Key::new(0), &[64, 4096], DType::U64, None).unwrap();
    array.save_npy(file.path()).unwrap();
    let [written, fetched] = traffic(&runtime, || {
        assert_eq!(Array::load_npy(file.path(), None).unwrap().fingerprint(), array.fingerprint())
    });
    // The array takes 256. A tile is written whole when it first leaves, and then only in parts.
    assert!(
        (200..=512).contains(&written) && (200..=256).contains(&fetched),
        "{written} written, {fetched} read"
    );
}

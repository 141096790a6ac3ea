//! The copier, on layouts that no format is needed for.

use std::collections::HashSet;
use std::fs;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use isoshard_checkpoint::copy::{
    Copier, CopyOptions, Reader, Replicas, Scratch, Slabs, cast, for_each_slab, read_whole,
};
use isoshard_checkpoint::io::{Checksums, Memory, Output, Storage};
use isoshard_checkpoint::model::{Entry, Layout, Placed, Stored, StoredType, View};
use isoshard_layout::Region;
use isoshard_layout::affine::{Addresses, AffineMap};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = shape.to_vec();
        index.iter_mut().rev().for_each(|at| (*at, flat) = (flat % *at, flat / *at));
        index
    })
}

fn random_map(random: &mut SmallRng, shape: &[usize]) -> AffineMap {
    let (ranks, axis) = (random.random_range(1..5), random.random_range(0..shape.len()));
    match random.random_range(0..3) {
        0 => AffineMap::replicated(shape, ranks),
        1 => AffineMap::flat_even(shape, ranks).unwrap(),
        _ => {
            let mut ids = vec![Vec::new(); ranks];
            for id in 0..shape[axis] {
                let first = random.random_range(0..ranks);
                let holders = first..ranks.min(first + random.random_range(1..3));
                holders.for_each(|rank| ids[rank].push(id));
            }
            ids[0].shuffle(random);
            AffineMap::block_gather(shape, axis, 1, &ids).unwrap()
        }
    }
}

/// A view with its axes in any order, some reversed and some with gaps, and its storage's length.
fn random_addresses(random: &mut SmallRng, shape: &[usize]) -> (Addresses, usize) {
    let mut order: Vec<_> = (0..shape.len()).rev().collect();
    let is_plain = random.random_bool(0.4);
    if !is_plain {
        order.shuffle(random);
    }
    let (mut addresses, mut span) = (Addresses::row_major(random.random_range(0..9), shape), 1);
    let start = addresses.offset;
    for axis in order {
        let gap = if is_plain { 0 } else { *[0, 0, 1, 3].choose(random).unwrap() };
        let (stride, len) = (span + gap, shape[axis].max(1) as i64);
        let is_reversed = !is_plain && random.random_bool(0.2);
        addresses.strides[axis] = if is_reversed { -stride } else { stride };
        addresses.offset += if is_reversed { stride * (len - 1) } else { 0 };
        span = stride * len;
    }
    (addresses, (start + span) as usize + random.random_range(0..5))
}

/// What each shard's blob holds, one element at a time, with zeros between.
fn naive_blobs(
    map: &AffineMap,
    views: &[(Addresses, usize)],
    size: usize,
    full: &[u8],
) -> Vec<Vec<u8>> {
    let blobs = map.shards().iter().zip(views).map(|(shard, (addresses, len))| {
        let places: Vec<_> =
            indices(&shard.shape).map(|index| addresses.at(&index) as usize).collect();
        let mut blob = vec![0; len * size];
        for piece in &shard.pieces {
            for index in indices(&piece.shape) {
                let (from, to) =
                    (piece.full.at(&index) as usize, places[piece.shard.at(&index) as usize]);
                blob[to * size..][..size].copy_from_slice(&full[from * size..][..size]);
            }
        }
        blob
    });
    blobs.collect()
}

fn checksums(bytes: &[u8], block: usize) -> Checksums {
    Checksums { block: block as u64, values: bytes.chunks(block).map(crc32fast::hash).collect() }
}

/// A tensor whose shards are the given blobs, each a file in memory named for its rank.
fn stored(
    map: &AffineMap,
    dtype: StoredType,
    blobs: impl IntoIterator<Item = (Vec<u8>, Addresses, Option<Checksums>)>,
) -> (Storage, Entry) {
    let mut storage = Storage::default();
    let view = |(rank, (bytes, addresses, checksums)): (usize, (Vec<u8>, _, _))| {
        let len = bytes.len() as u64;
        let (file, _) = storage.add_memory(&format!("rank{rank}"), len, Arc::new(bytes));
        let blob = storage.add_blob(file, 0..len, checksums).unwrap();
        Some(View { blob, addresses, is_negated: false })
    };
    let stored =
        Stored { map: map.clone(), views: blobs.into_iter().enumerate().map(view).collect() };
    let layout = Layout::new(move || Ok(stored.clone()));
    (storage, Entry::new("w".into(), dtype, map.shape(), layout))
}

#[test]
fn any_layout_is_copied_to_any_other_with_its_checksums() {
    use StoredType::*;
    for seed in 0..150 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (rank, dtype) =
            (random.random_range(1..4), *[U8, BF16, F32, I64, C128].choose(random).unwrap());
        let shape: Vec<_> =
            (0..rank).map(|_| random.random_range(1..[3000, 70, 16][rank - 1])).collect();
        let full: Vec<u8> =
            random.random_iter().take(shape.iter().product::<usize>() * dtype.size()).collect();
        let mut maps = [(); 2].map(|()| random_map(random, &shape));
        if seed % 3 == 0 {
            maps[1] = maps[0].clone();
        }
        let [(from, from_views, from_blobs), (to, to_views, wanted)] = maps.map(|map| {
            let views: Vec<_> =
                map.shards().iter().map(|shard| random_addresses(random, &shard.shape)).collect();
            let blobs = naive_blobs(&map, &views, dtype.size(), &full);
            (map, views, blobs)
        });
        let block = *[100, 4096, 1 << 40].choose(random).unwrap();
        let options = CopyOptions {
            memory: [0, 1 << 20][seed as usize % 2],
            threads: Some(3),
            ..Default::default()
        };

        let copy = |damaged: Option<(usize, usize)>| {
            let blobs =
                from_blobs.iter().zip(&from_views).enumerate().map(|(rank, (blob, view))| {
                    let mut bytes = blob.clone();
                    damaged.iter().filter(|at| at.0 == rank).for_each(|at| bytes[at.1] ^= 4);
                    (bytes, view.0.clone(), Some(checksums(blob, block)))
                });
            let (storage, entry) = stored(&from, dtype, blobs);
            let folder = TempDir::new().unwrap();
            let mut output = Output::new(Some(folder.path().into()));
            let mut file = output.file("all").unwrap();
            let blobs: Vec<_> = wanted
                .iter()
                .map(|bytes| file.blob(bytes.len() as u64, Some(block as u64)))
                .collect();
            let view = |(&blob, view): (_, &(Addresses, _))| {
                Some(View { blob, addresses: view.0.clone(), is_negated: false })
            };
            let target =
                Stored { map: to.clone(), views: blobs.iter().zip(&to_views).map(view).collect() };
            let placed =
                Placed { entry: &entry, dtype, layout: Layout::new(move || Ok(target.clone())) };
            Copier::new(&storage, &options).copy(&mut output, &[placed]).map(|()| {
                let sums: Vec<_> =
                    blobs.iter().map(|&blob| output.checksums(blob).to_vec()).collect();
                (fs::read(folder.path().join("all")).unwrap(), sums)
            })
        };
        let (bytes, sums) = copy(None).unwrap();
        assert!(bytes == wanted.concat(), "seed {seed}");
        assert_eq!(
            sums,
            Vec::from_iter(wanted.iter().map(|blob| checksums(blob, block).values.to_vec())),
            "seed {seed}"
        );

        let rank = from.shards().iter().rposition(|shard| !shard.pieces.is_empty()).unwrap();
        let index: Vec<_> =
            from.shards()[rank].shape.iter().map(|&len| random.random_range(0..len)).collect();
        let error =
            copy(Some((rank, from_views[rank].0.at(&index) as usize * dtype.size()))).unwrap_err();
        assert!(
            error.to_string().starts_with(&format!("rank{rank}: the file is damaged")),
            "{error}"
        );
    }
}

#[test]
fn a_box_is_read_without_the_rest_and_checked_by_its_blocks() {
    let (shape, bytes) = ([64, 4096], Vec::from_iter((0..64 * 4096).map(|at| (at % 251) as u8)));
    let blob = (bytes.clone(), Addresses::row_major(0, &shape), Some(checksums(&bytes, 8192)));
    let (storage, entry) = stored(&AffineMap::replicated(&shape, 1), StoredType::U8, [blob]);
    let (reader, mut rows) = (Reader::new(&storage, Replicas::Compare), vec![0; 3 * 4096]);
    let region: Region = [8..11, 0..4096].into_iter().collect();
    reader.tensor(&entry).unwrap().read(&region, &mut rows, &mut Scratch::default()).unwrap();
    assert!(rows == bytes[8 * 4096..11 * 4096]);
    assert_eq!(reader.bytes_read(), 3 * 4096);
    assert_eq!((reader.finish().unwrap(), reader.bytes_read()), (4 * 4096, 4 * 4096));
    assert_eq!((reader.finish_all().unwrap(), reader.bytes_read()), (64 * 4096, 64 * 4096));
}

#[test]
fn replicas_that_differ_are_refused_unless_the_first_is_asked_for() {
    let shape = [2, 3];
    let blobs = [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 0, 6]];
    let blobs = blobs.map(|bytes| (bytes.to_vec(), Addresses::row_major(0, &shape), None));
    let (storage, entry) = stored(&AffineMap::replicated(&shape, 3), StoredType::U8, blobs);
    let error = read_whole(&storage, &entry).unwrap_err().to_string();
    assert!(
        error.starts_with("the replicas of 'w' differ at index [1, 1], in rank0 and rank2"),
        "{error}"
    );

    let (reader, mut bytes) = (Reader::new(&storage, Replicas::First), [0; 6]);
    reader
        .tensor(&entry)
        .unwrap()
        .read(&Region::whole(&shape), &mut bytes, &mut Scratch::default())
        .unwrap();
    assert_eq!((bytes, reader.bytes_read()), ([1, 2, 3, 4, 5, 6], 6));
}

#[test]
fn a_scale_is_divided_out() {
    let blob =
        |_| ([0.25_f32, -1.5].map(f32::to_le_bytes).concat(), Addresses::row_major(0, &[2]), None);
    let map = AffineMap::replicated(&[2], 4).scaled(0.25).unwrap();
    let (storage, entry) = stored(&map, StoredType::F32, (0..4).map(blob));
    assert_eq!(
        read_whole(&storage, &entry).unwrap(),
        [1.0_f32, -6.0].map(f32::to_le_bytes).concat()
    );
}

/// The bytes of the shards of `map`, end to end, once `entry` has been copied to them.
fn copied(storage: &Storage, entry: &Entry, map: &AffineMap, options: &CopyOptions) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    let mut output = Output::new(Some(folder.path().into()));
    let mut file = output.file("all").unwrap();
    let views = map.shards().iter().map(|shard| {
        let len = shard.shape.iter().product::<usize>() * entry.dtype.size();
        Some(View::dense(file.blob(len as u64, None), 0, &shard.shape))
    });
    let target = Stored { map: map.clone(), views: views.collect() };
    let layout = Layout::new(move || Ok(target.clone()));
    let placed = Placed { entry, dtype: entry.dtype, layout };
    Copier::new(storage, options).copy(&mut output, &[placed]).unwrap();
    fs::read(folder.path().join("all")).unwrap()
}

#[test]
fn a_scale_is_multiplied_in() {
    let values = |scale: f32| (0..3000).flat_map(move |at| (at as f32 * scale).to_le_bytes());
    let blob = (values(1.0).collect(), Addresses::row_major(0, &[3000]), None);
    let (storage, entry) = stored(&AffineMap::replicated(&[3000], 1), StoredType::F32, [blob]);
    let map = AffineMap::replicated(&[3000], 2).scaled(0.5).unwrap();
    let bytes = copied(&storage, &entry, &map, &CopyOptions::default());
    assert!(bytes == Vec::from_iter(values(0.5).chain(values(0.5))));
}

#[test]
fn columns_that_stay_in_their_shards_are_copied_in_whole_slabs() {
    /// Bytes that are all one value, and the length of each read.
    struct Logged(u8, Arc<Mutex<Vec<usize>>>);
    impl Memory for Logged {
        fn read_at(&self, _: u64, bytes: &mut [u8]) -> isoshard_checkpoint::Result<()> {
            self.1.lock().unwrap().push(bytes.len());
            bytes.fill(self.0);
            Ok(())
        }
    }
    let map = AffineMap::split(&[64, 512], 1, &[128, 0, 128, 256]).unwrap();
    let (mut storage, reads) = (Storage::default(), Arc::default());
    let views = map.shards().iter().map(|shard| {
        let memory = Arc::new(Logged(shard.rank as u8, Arc::clone(&reads)));
        let (_, blob) = storage.add_memory("shard", 64 * shard.shape[1] as u64, memory);
        Some(View::dense(blob, 0, &shard.shape))
    });
    let source = Stored { map: map.clone(), views: views.collect() };
    let layout = Layout::new(move || Ok(source.clone()));
    let entry = Entry::new("w".into(), StoredType::U8, map.shape(), layout);
    let bytes = copied(&storage, &entry, &map, &CopyOptions { memory: 0, ..Default::default() });
    assert!(bytes == [[0; 8192], [2; 8192], [3; 8192], [3; 8192]].concat());
    assert_eq!(*reads.lock().unwrap(), [4096; 8]);
}

#[test]
fn threads_are_started_only_for_slabs_that_wait() {
    let threads_for = |slabs: usize| {
        let options = CopyOptions { threads: Some(4), ..CopyOptions::default() };
        let (barrier, seen) = (Barrier::new(slabs.min(4)), Mutex::new(Vec::new()));
        let prepare = |_: &()| Ok(((), Slabs::rows(&[slabs], 1)));
        let work = |_: &(), _: &Region, _: &mut _| {
            barrier.wait();
            seen.lock().unwrap().push(thread::current().id());
            Ok(())
        };
        for_each_slab(&[()], &options, prepare, work).unwrap();
        seen.into_inner().unwrap()
    };
    assert_eq!(threads_for(1), [thread::current().id()]);
    let seen = threads_for(12);
    assert_eq!((seen.len(), HashSet::<_>::from_iter(seen).len()), (12, 4));
}

#[test]
fn a_view_that_leaves_its_blob_is_refused() {
    let blob = (vec![0; 23], Addresses::row_major(0, &[2, 3]), None);
    let (storage, entry) = stored(&AffineMap::replicated(&[2, 3], 1), StoredType::F32, [blob]);
    let error = read_whole(&storage, &entry).unwrap_err().to_string();
    assert!(error.contains("rank0") && error.contains("does not fit the 5 elements"), "{error}");
}

#[test]
fn casts_round_once_and_count_overflows() {
    let narrowed = |value: f64, to: StoredType| {
        let mut bits = [0; 2];
        let overflows = cast(StoredType::F64, &value.to_le_bytes(), to, &mut bits);
        (u16::from_le_bytes(bits), overflows)
    };
    let tiny = 2_f64.powi(-40);
    assert_eq!(narrowed(1.0 + 1.0 / 256.0, StoredType::BF16), (0x3f80, 0));
    assert_eq!(narrowed(1.0 + 1.0 / 256.0 + tiny, StoredType::BF16), (0x3f81, 0));
    assert_eq!(narrowed(1.0 + 1.0 / 2048.0 + tiny, StoredType::F16), (0x3c01, 0));
    assert_eq!(narrowed(-65520.0, StoredType::F16), (0xfc00, 1));
    assert_eq!(narrowed(1e300, StoredType::BF16), (0x7f80, 1));
    assert_eq!(narrowed(f64::INFINITY, StoredType::F16), (0x7c00, 0));
    assert_eq!(narrowed(-f64::NAN, StoredType::BF16), (0x7fc0, 0));

    // Every 16-bit pattern but the NaNs survives a wider type.
    let all: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    for (narrow, nans) in [(StoredType::F16, 2046), (StoredType::BF16, 254)] {
        for wide in [StoredType::F32, StoredType::F64] {
            let (mut widened, mut back) = (vec![0; wide.size() << 16], vec![0; all.len()]);
            assert_eq!(
                cast(narrow, &all, wide, &mut widened) + cast(wide, &widened, narrow, &mut back),
                0
            );
            assert_eq!(all.chunks(2).zip(back.chunks(2)).filter(|(a, b)| a != b).count(), nans - 1);
        }
    }
}

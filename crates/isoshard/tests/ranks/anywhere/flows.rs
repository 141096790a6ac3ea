//! Flows give the serial result on every rank.

use std::collections::BTreeSet;
use std::time::Duration;

use isoshard::cluster::{self, rank, ranks};
use isoshard::flow::kernels::{cholesky, eliminate, solve};
use isoshard::flow::{self, Local, Tiled, Tiling, read, rw, write};
use isoshard::layout::Device;
use isoshard::{Array, linalg};

use crate::random::check_program;
use crate::support::{dominant, normal, on_ranks, received, sharding};

#[test]
fn random_programs_give_the_serial_result() {
    on_ranks(1..=4, || (0..9).for_each(|seed| _ = check_program(100 * ranks() as u64 + seed)));
}

#[test]
fn cholesky_of_378_in_tiles_of_19_has_the_bits_of_one_process() {
    let (n, b) = (378, 19);
    let expected = linalg::cholesky(&dominant(n, None)).unwrap().fingerprint();
    on_ranks([1, 4], || {
        let tiling = Tiling::new([b, b]);
        for tiling in [tiling, tiling.block([4, 1])] {
            let mut matrix =
                Tiled::<f32>::from_array(&dominant(n, Some(&sharding("x=3", "x"))), tiling)
                    .unwrap();
            flow::run(|f| {
                let a = f.bind_tiled(&mut matrix);
                let (t, tiles) = (|i, j| a.tile([b, b], [i, j]), n.div_ceil(b));
                for k in 0..tiles {
                    f.spawn(rw(t(k, k).lower()), cholesky)?;
                    f.spawn(
                        write(a.slice([k * b..n.min(k * b + b), k * b..n]).strictly_upper()),
                        |_| (),
                    )?;
                    for i in k + 1..tiles {
                        f.spawn((read(t(k, k).lower()), rw(t(i, k).transposed())), |(l, x)| {
                            solve(l, x)
                        })?;
                    }
                    for (i, j) in (k + 1..tiles).flat_map(|j| (j..tiles).map(move |i| (i, j))) {
                        let c = if i == j { t(j, j).lower() } else { t(i, j) };
                        let arguments = (read(t(i, k)), read(t(j, k).transposed()), rw(c));
                        f.spawn(arguments, |(p, q, c)| eliminate(p, q, c))?;
                    }
                }
                Ok(())
            })
            .unwrap();
            assert_eq!(matrix.to_array(&sharding("x=2,y=3", "y")).unwrap().fingerprint(), expected);
            assert_eq!(matrix.to_array(None).unwrap().fingerprint(), expected);
        }
    });
}

#[test]
fn a_tile_reaches_ranks_that_start_a_second_late() {
    on_ranks([4], || {
        let mut tiles =
            Tiled::<u32>::zeros([4 * 300, 300], Tiling::new([300, 300]).block([4, 1])).unwrap();
        if rank() > 0 {
            std::thread::sleep(Duration::from_secs(1));
        }
        let (result, bytes) = received(|| {
            flow::run(|f| {
                let all = f.bind_tiled(&mut tiles);
                let tile = |number| all.tile([300, 300], [number, 0]);
                f.spawn(write(tile(0)), |mut first| first.fill(7))?;
                // A copy stays valid, so it travels once.
                for number in [1, 2, 3, 3, 2, 1] {
                    f.spawn((read(tile(0)), write(tile(number))), |(from, mut to)| {
                        to.copy_from(from)
                    })?;
                }
                Ok(())
            })
        });
        assert_eq!((result, bytes), (Ok(()), vec![0, 360_000, 360_000, 360_000]));
        assert_eq!(tiles.resident_bytes(), 360_000, "the copies are gone");
        assert_eq!(tiles.to_vec().unwrap(), vec![7; 360_000]);
    });
}

#[test]
fn a_stencil_sends_only_its_halos() {
    on_ranks([3], || {
        let tiling = Tiling::new([10, 50]).block([3, 1]);
        let mut plates =
            [(); 2].map(|()| Tiled::from_fn([30, 50], tiling, |[i, _]| i as u64).unwrap());
        let (result, bytes) = received(|| {
            flow::run(|f| {
                let plates = plates.each_mut().map(|plate| f.bind_tiled(plate));
                for (step, top) in (0..4).flat_map(|step| [0_usize, 10, 20].map(|top| (step, top)))
                {
                    let old =
                        plates[step % 2].slice([top.saturating_sub(1)..30.min(top + 11), 0..50]);
                    let new = plates[1 - step % 2].slice([top..top + 10, 0..50]);
                    f.spawn((read(old), write(new)), |(old, mut new)| {
                        new.fill(old[[old.shape()[0] - 1, 0]])
                    })?;
                }
                Ok(())
            })
        });
        assert_eq!((result, bytes), (Ok(()), [1, 2, 1].map(|halos| 4 * halos * 50 * 8).to_vec()));
        assert_eq!(plates[0].to_vec().unwrap(), vec![29; 1500]);
    });
}

#[test]
fn a_rank_gives_up_old_copies_and_fetches_them_again() {
    const TILE: usize = 1 << 20;
    on_ranks([2], || {
        // Rank 0 owns 80 tiles of 1 MiB, and rank 1 has room for copies of 64.
        let tiling = Tiling::new([TILE]).block([1]);
        let mut tiles = Tiled::<u8, 1>::zeros([80 * TILE], tiling).unwrap();
        let (result, bytes) = received(|| {
            flow::run(|f| {
                let all = f.bind_tiled(&mut tiles);
                for number in 0..80 {
                    f.spawn(rw(all.tile([TILE], [number])), move |mut tile| {
                        tile[5] = number as u8
                    })?;
                }
                for number in (0..80).chain([79, 16, 15]) {
                    let task = f.task().on(Device::cpu(1));
                    task.spawn(read(all.tile([TILE], [number])), move |tile| {
                        assert_eq!(tile[5], number as u8)
                    })?;
                }
                Ok(())
            })
        });
        assert_eq!((result, bytes), (Ok(()), vec![0, 81 << 20]));
        assert_eq!(tiles.resident_bytes(), [80 << 20, 0][rank()]);
    });
}

#[test]
fn a_copy_outlives_another_binding_of_its_buffer() {
    on_ranks([2], || {
        let tiled = Tiled::from_fn([8], [4], |[at]| at as u8).unwrap();
        let twice = flow::run(|f| {
            let all = f.bind_tiled_ref(&tiled);
            Ok([
                f.get(all)?,
                flow::run(|inner| inner.get(inner.bind_tiled_ref(&tiled)))?,
                f.get(all)?,
            ])
        });
        assert_eq!(twice, Ok([(); 3].map(|()| Vec::from_iter(0..8))));
        assert_eq!(tiled.resident_bytes(), 4);
    });
}

#[test]
fn what_was_written_in_many_pieces_is_passed_on_in_one_and_nothing_twice() {
    const SIDE: usize = 64;
    on_ranks([3], || {
        let mut matrix = [0_u8; SIDE * SIDE];
        let (result, bytes) = received(|| {
            flow::run(|f| {
                let (all, on) =
                    (f.bind(&mut matrix, [SIDE; 2]), |device| f.task().on(Device::cpu(device)));
                on(0).spawn(write(all), |mut all| all.fill(1))?;
                for offset in 1 - SIDE as isize..SIDE as isize {
                    on(1).spawn(write(all.diagonals(offset..=offset)), move |mut it| {
                        it.fill(offset as u8)
                    })?;
                }
                on(2).spawn(read(all), |_| ())
            })
        });
        assert_eq!(
            (result, bytes),
            (Ok(()), [1, 0, 1].map(|times| times * (SIDE * SIDE) as u64).to_vec())
        );
        assert!(
            (0..SIDE * SIDE)
                .all(|at| matrix[at] == ((at % SIDE) as u8).wrapping_sub((at / SIDE) as u8))
        );
    });
}

#[test]
fn values_and_futures_reach_every_rank() {
    on_ranks(1..=4, || {
        let (mut words, mut seen) = (Vec::<String>::new(), BTreeSet::new());
        let result = flow::run(|f| {
            let (words, seen) = (f.bind_value(&mut words), f.bind_local(&mut seen));
            let on = |device| f.task().on(Device::cpu(device));
            let mut total = f.future((), |()| vec![1_u64; 20_000])?;
            for device in 0..6 {
                total = on(device).future((read(&total), rw(words)), move |(total, words)| {
                    words.push(device.to_string());
                    total.iter().map(|term| 2 * term).collect::<Vec<_>>()
                })?;
                on(device + 1)
                    .spawn((read(&total), rw(seen)), |(total, seen)| _ = seen.insert(total[0]))?;
            }
            let local = f.future(read(seen), |seen| Local(seen.clone()))?;
            let count = on(3).future(read(&local), |seen| seen.len())?;
            let joined = f.with(rw(words), |words| words.drain(..3).collect::<String>())?;
            Ok((f.take(total)?[19_999], f.take(count)?, f.take(local)?.0, joined))
        });
        assert_eq!(result, Ok((64, 6, seen.clone(), "012".to_owned())));
        assert_eq!(
            (words.concat(), Vec::from_iter(seen)),
            ("345".to_owned(), vec![2, 4, 8, 16, 32, 64])
        );
    });
}

#[test]
fn what_tasks_write_to_shards_is_on_every_replica() {
    on_ranks(1..=4, || {
        let mut array = normal(0, &[9, 4], Some(&sharding("x=3,y=2", "x")));
        let expected = (&array + 1.0).to_vec::<f32>().unwrap();
        flow::run(|f| {
            for (number, shard) in f.bind_shards::<f32, 2>(&mut array)?.into_iter().enumerate() {
                let task = if number == 1 { f.task().on(Device::cpu(1)) } else { f.task() };
                task.spawn(rw(shard.part), |mut view| view.for_each_mut(|_, x| *x += 1.0))?;
            }
            Ok(())
        })
        .unwrap();
        for shard in array.local_shards().unwrap() {
            let rows = &shard.region().ranges()[0];
            assert_eq!(
                shard.data().to_vec::<f32>().unwrap(),
                expected[4 * rows.start..4 * rows.end]
            );
        }
    });
}

#[test]
fn a_body_uses_arrays_and_flows_on_its_own_rank_and_a_program_on_all() {
    on_ranks([3], || {
        let total = || Array::full(&[10], 1_i32, &sharding("x=4", "x"))?.sum(0).item::<i32>();
        let result = flow::run(|f| {
            let nested = move |()| {
                Ok::<_, isoshard::Error>(total()? + flow::run(|f| f.take(f.future((), |()| 5)?))?)
            };
            let futures =
                [0, 1, 2].map(|device| f.task().on(Device::cpu(device)).future((), nested));
            futures.into_iter().try_fold(total()?, |sum, future| Ok(sum + f.take(future?)?))
        });
        assert_eq!(result, Ok(55));
    });
}

#[test]
fn a_recurrence_of_many_terms_finishes() {
    let step = |a: f64, b: f64| 0.3 * a + 0.7 * b;
    let serial = (2..100_000).fold((0.0, 1.0), |(a, b), _| (b, step(a, b))).1;
    on_ranks([2], || {
        let last = flow::run(|f| {
            let mut pair = (f.future((), |()| 0.0)?, f.future((), |()| 1.0)?);
            for _ in 2..100_000 {
                let next = f.future((read(&pair.0), read(&pair.1)), move |(a, b)| step(*a, *b))?;
                pair = (pair.1, next);
            }
            f.take(pair.1)
        });
        assert_eq!(cluster::all_gather(last.unwrap()), Ok(vec![serial; 2]));
    });
}

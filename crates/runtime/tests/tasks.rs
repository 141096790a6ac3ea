//! The executor against the serial program.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use isoshard_kernels::{View, ViewMut, for_each_index};
use isoshard_layout::Region;
use isoshard_runtime::{Access, Cause, Costs, Executor, Failure, Monitor, Part, Schedule, Weight};
use rand::prelude::*;

const SIDE: usize = 8;

fn executor(threads: usize) -> Executor {
    let monitor = Monitor::new("cpu", &Costs::default());
    Executor::new(threads.try_into().unwrap(), Schedule::Learned, monitor, None, None).unwrap()
}

fn zeros(shape: &[usize]) -> Part {
    let part = Part::new(shape, 8, None);
    let access = Access::new([], [part.clone()]);
    access.run(|_, out| for_each_index(shape, |index| out[0].view().set(index, 0_u64))).unwrap();
    part
}

fn values(part: &Part) -> Result<Vec<u64>, Failure> {
    Access::new([part.clone()], []).run(|reads, _| {
        let mut values = Vec::new();
        for_each_index(&part.shape(), |index| values.push(reads[0].view().get(index)));
        values
    })
}

/// Mixes all of `from` into each element of `to`, so that any wrong order shows.
fn mix(salt: u64, from: &View<u64>, mut to: ViewMut<u64>) {
    let step =
        |hash: u64, value: u64| (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    let mut hash = salt;
    for_each_index(from.shape(), |index| hash = step(hash, from.get(index)));
    let shape = to.shape().to_vec();
    for_each_index(&shape, |index| to.set(index, step(hash, to.as_view().get(index))));
}

fn random_box(rng: &mut SmallRng) -> Region {
    let range = |_| {
        let start = rng.random_range(0..SIDE);
        start..rng.random_range(start..=SIDE)
    };
    (0..2).map(range).collect()
}

#[test]
fn random_programs_give_the_serial_result() {
    for seed in 0..60 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        // Every fifth program hops between two executors.
        let executors = [executor(rng.random_range(1..=4)), executor(1)];
        let parts = [(); 3].map(|()| zeros(&[SIDE, SIDE]));
        let mut serial = [[0_u64; SIDE * SIDE]; 3];
        for salt in 0..400 {
            let (from, to) = (rng.random_range(0..3), rng.random_range(0..3));
            let (source, target) = (random_box(rng), random_box(rng));
            if from == to && source.overlaps(&target) {
                continue;
            }
            let (before, [rows, columns]) =
                (serial[from], [0, 1].map(|d| source.ranges()[d].clone()));
            let read = View::new(&before, &[SIDE, SIDE]).narrow(0, rows).narrow(1, columns);
            let [rows, columns] = [0, 1].map(|d| target.ranges()[d].clone());
            mix(
                salt,
                &read,
                ViewMut::new(&mut serial[to], &[SIDE, SIDE]).narrow(0, rows).narrow(1, columns),
            );

            let access = Access::new([parts[from].slice(&source)], [parts[to].slice(&target)]);
            let weight = if rng.random_bool(0.2) { Weight::Light } else { Weight::Heavy };
            let dawdles = rng.random_bool(0.2);
            let executor = &executors[usize::from(seed % 5 == 0 && rng.random())];
            executor.spawn(access, weight, move |reads, writes| {
                if dawdles {
                    std::thread::yield_now();
                }
                mix(salt, &reads[0].view(), writes[0].view());
            });
        }
        for (part, serial) in parts.iter().zip(serial) {
            assert_eq!(values(part).unwrap(), serial, "seed {seed}");
        }
    }
}

#[test]
fn disjoint_writes_and_shared_reads_run_at_once() {
    let executor = executor(3);
    let (input, output, meeting) = (zeros(&[1]), zeros(&[3, 2]), Arc::new(Barrier::new(3)));
    for row in 0..3 {
        let meeting = Arc::clone(&meeting);
        let tile = output.slice(&Region::from_iter([row..row + 1, 1..2]));
        executor.spawn(Access::new([input.clone()], [tile]), Weight::Heavy, move |_, writes| {
            meeting.wait();
            writes[0].view().set(&[0, 0], row as u64 + 1);
        });
    }
    assert_eq!(values(&output.transpose(&[1, 0])).unwrap(), [0, 0, 0, 1, 2, 3]);
}

#[test]
fn the_earliest_failure_poisons_what_follows_and_nothing_else() {
    for threads in 1..=3 {
        let executor = executor(threads);
        let [first, second, both, apart] = [(); 4].map(|()| zeros(&[1]));
        let line = line!() + 1;
        executor.spawn(Access::new([], [first.clone()]), Weight::Heavy, |_, _| panic!("first"));
        executor.spawn(Access::new([], [second.clone()]), Weight::Light, |_, _| panic!("second"));
        let access = Access::new([second, first], [both.clone()]);
        executor.spawn(access, Weight::Heavy, |_, _| std::process::abort());
        let access = Access::new([], [apart.clone()]);
        executor.spawn(access, Weight::Heavy, |_, writes| writes[0].view().set(&[0], 5_u64));

        let failure = values(&both).unwrap_err();
        assert!(matches!(&failure.cause, Cause::Panic(message) if message == "first"));
        assert!(failure.site.contains(&format!(":{line}:")), "{failure}");
        assert_eq!(values(&apart).unwrap(), [5]);
    }
}

#[test]
fn a_buffer_beyond_memory_is_a_failure() {
    let huge = Part::new(&[1 << 40, 1 << 40], 8, None);
    executor(1).spawn(Access::new([], [huge.clone()]), Weight::Heavy, |_, _| {});
    assert!(matches!(values(&huge).unwrap_err().cause, Cause::OutOfMemory { .. }));
}

#[test]
fn a_long_chain_on_one_thread_stays_within_the_window() {
    let (executor, part, done) = (executor(1), zeros(&[1]), Arc::new(AtomicUsize::new(0)));
    for submitted in 1..=100_000 {
        let count = Arc::clone(&done);
        executor.spawn(Access::new([], [part.clone()]), Weight::Heavy, move |_, writes| {
            writes[0].view().set(&[0], count.fetch_add(1, Ordering::Relaxed) as u64);
        });
        assert!(submitted - done.load(Ordering::Relaxed) <= 4096);
    }
    assert_eq!(values(&part).unwrap(), [99_999]);
}

#[test]
fn several_threads_may_submit() {
    let (executor, parts) = (executor(2), [zeros(&[1]), zeros(&[1])]);
    std::thread::scope(|scope| {
        for order in [[0, 1], [1, 0], [0, 1]] {
            let (executor, parts) = (&executor, &parts);
            scope.spawn(move || {
                for round in 0..2000 {
                    let access = Access::new([], order.map(|index| parts[index].clone()));
                    executor.spawn(access, Weight::Heavy, |_, writes| {
                        for mut count in writes.iter_mut().map(|write| write.view::<u64>()) {
                            count.set(&[0], count.as_view().get(&[0]) + 1);
                        }
                    });
                    assert!(round % 50 != 0 || values(&parts[0]).unwrap()[0] > round);
                }
            });
        }
    });
    assert_eq!(parts.map(|part| values(&part).unwrap()), [[6000], [6000]]);
}

#[test]
#[should_panic = "a written part overlaps another"]
fn a_task_cannot_write_what_it_also_reads() {
    let part = zeros(&[4]);
    let _ = Access::new([part.clone()], [part]);
}

//! An error on one rank is the same error on all, and they can go on afterwards.

use std::sync::atomic::{AtomicBool, Ordering};

use isoshard::cluster::{self, rank};
use isoshard::flow::{self, Tiled, read, rw};
use isoshard::layout::Device;
use isoshard::{Array, Error, ErrorKind, linalg};

use crate::support::{assert_same_on_all, dominant, on_ranks, sharding};

#[test]
fn one_of_ten_tasks_fails_on_the_second_rank() {
    on_ranks(2..=4, || {
        for panics in [false, true] {
            let mut marks = [0_u8; 10];
            let error = flow::run(|f| {
                let marks = f.bind(&mut marks, [10]);
                (0..10).try_for_each(|number| {
                    let task =
                        f.task().on(Device::cpu(if number == 5 { 1 } else { number as u32 }));
                    task.spawn(rw(marks.slice(number..number + 1)), move |mut mark| {
                        mark[0] = 1;
                        assert!(!(panics && number == 5), "no good on rank {}", rank());
                        if number == 5 {
                            Err(format!("no good on rank {}", rank()))
                        } else {
                            Ok(())
                        }
                    })
                })
            })
            .unwrap_err();
            let text = error.to_string();
            assert!(text.contains("failures.rs") && text.ends_with("no good on rank 1"), "{text}");
            assert_eq!((error.kind(), &marks[..5]), (ErrorKind::Task, &[1; 5][..]));
            assert_same_on_all((error, marks));
        }
    });
}

#[test]
fn the_earliest_failure_stands_though_it_happens_last() {
    on_ranks([3], || {
        let mut tiled = Tiled::<u8, 1>::zeros([3], [1]).unwrap();
        let error = flow::run(|f| {
            let all = f.bind_tiled(&mut tiled);
            f.spawn(rw(all.slice(2..3)), |_| {
                std::thread::sleep(std::time::Duration::from_millis(100));
                Err::<(), _>("first")
            })?;
            f.spawn(rw(all.slice(0..1)), |_| Err::<(), _>("second"))?;
            f.get(all.slice(0..1))
        })
        .unwrap_err();
        assert!(error.to_string().ends_with("first"), "{error}");
        assert_eq!(tiled.to_vec(), Err(error));
    });
}

#[test]
fn a_task_never_sees_what_a_failed_one_left_on_another_rank() {
    on_ranks([2], || {
        let (mut data, has_run) = (vec![0_u8; 100_000], AtomicBool::new(false));
        let result = flow::run(|f| {
            let all = f.bind(&mut data, [100_000]);
            f.task().on(Device::cpu(0)).spawn(rw(all), |_| Err::<(), _>("broken"))?;
            f.task().on(Device::cpu(1)).spawn(read(all), |_| has_run.store(true, Ordering::Relaxed))
        });
        assert!(result.is_err() && !has_run.into_inner());
    });
}

#[test]
fn what_earlier_tasks_wrote_is_restored_though_their_messages_failed() {
    on_ranks([3], || {
        let mut data = [0_u8; 41];
        let result = flow::run(|f| {
            let (all, on) = (f.bind(&mut data, [41]), |device| f.task().on(Device::cpu(device)));
            (0..40).try_for_each(|at| {
                on(at % 2).spawn(rw(all.slice(at as usize..at as usize + 1)), |mut it| it[0] = 7)
            })?;
            on(0).spawn(rw(all.slice(40..41)), |_| Err::<(), _>("broken"))?;
            on(2).spawn(read(all), |_| ())
        });
        assert_eq!((result.is_err(), &data[..40]), (true, &[7; 40][..]));
    });
}

#[test]
fn an_error_that_cannot_be_printed_still_reaches_all() {
    #[derive(Debug)]
    struct Mute;
    impl std::error::Error for Mute {}
    impl std::fmt::Display for Mute {
        fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
            Err(std::fmt::Error)
        }
    }
    on_ranks([2], || {
        let mut data = [0_u8];
        let result = flow::run(|f| {
            let all = f.bind(&mut data, [1]);
            f.task().on(Device::cpu(0)).spawn(rw(all), |_| Err::<(), _>(Mute))?;
            f.task().on(Device::cpu(1)).spawn(read(all), |_| ())
        });
        assert!(result.unwrap_err().to_string().ends_with("an error that cannot be printed"));
    });
}

#[test]
fn an_endless_program_stops_at_a_failure_or_a_cancellation() {
    on_ranks([3], || {
        for (cancels, kind) in [(false, ErrorKind::Task), (true, ErrorKind::Cancelled)] {
            let error = flow::run::<()>(|f| {
                let canceller = f.canceller();
                f.task()
                    .on(Device::cpu(2))
                    .spawn((), move |()| cancels.then(|| canceller.cancel()).ok_or("no"))?;
                loop {
                    f.spawn((), |()| ())?;
                }
            })
            .unwrap_err();
            assert_eq!(error.kind(), kind);
            assert_same_on_all(error);
        }
    });
}

#[test]
fn an_error_that_one_program_returns_is_that_of_all() {
    on_ranks([3], || {
        let failing = |is_failing| {
            flow::run(|_| if is_failing { Err(Error::other(std::fmt::Error)) } else { Ok(()) })
        };
        assert_eq!(failing(rank() == 2), Err(Error::other(std::fmt::Error)));
        assert!(failing(true).unwrap_err().task_error::<std::fmt::Error>().is_some());
        let own = if rank() == 0 { Ok(()) } else { Err(Error::other(format!("rank {}", rank()))) };
        assert_eq!(cluster::agree(own), Err(Error::other("rank 1")));
    });
}

#[test]
fn errors_of_arrays_are_those_of_one_process() {
    let errors = |layout: Option<&_>| {
        let flawed = Array::from_fn(&[300, 300], layout, |at| {
            f32::from(at == [170, 170] || at == [290, 290])
        });
        let indefinite = dominant(300, layout) - flawed.unwrap() * 1000.0;
        let indices =
            Array::from_fn(&[300], layout, |at| if at[0] == 299 { 300_u32 } else { 0 }).unwrap();
        let taken = dominant(300, layout).take(0, &indices);
        [linalg::cholesky(&indefinite).unwrap_err(), taken.to_vec::<f32>().unwrap_err()]
    };
    let (expected, layout) = (errors(None), sharding("x=4", "x"));
    assert_eq!(
        expected.each_ref().map(Error::kind),
        [ErrorKind::NotPositiveDefinite, ErrorKind::Index]
    );
    on_ranks(2..=4, || assert_eq!(errors(Some(&layout)), expected));
}

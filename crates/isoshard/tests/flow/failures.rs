//! Errors, panics and cancellation.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use isoshard::flow::{self, Tiled, read, rw};
use isoshard::{Array, ErrorKind};

use crate::support::{everywhere, threads};

#[test]
fn the_error_is_the_serial_programs_and_earlier_tasks_still_run() {
    everywhere(|| {
        let (mut done, mut line) = ([0_u8; 200], 0);
        let error = flow::run(|f| {
            let done = f.bind(&mut done, [200]);
            for i in 0..200 {
                line = line!() + 1;
                f.spawn(rw(done.slice(i..i + 1)), move |mut slot| {
                    assert!(i != 180, "later");
                    slot[0] = if i == 150 || i == 151 { format!("x{i}").parse()? } else { 1 };
                    Ok::<_, std::num::ParseIntError>(())
                })?;
            }
            Array::zeros(&[1], isoshard::DType::F32, None)?.item::<u8>()
        });
        let error = error.unwrap_err();
        assert!(error.to_string().contains(&format!("{}:{line}:", file!())), "{error}");
        assert!(
            error.kind() == ErrorKind::Task
                && error.task_error::<std::num::ParseIntError>().is_some()
        );
        assert!(done[..150] == [1; 150] && done[150] == 0);
        assert_eq!(flow::run(|f| f.take(f.future((), |()| 5)?)), Ok(5));
    });
}

#[test]
fn a_panic_names_its_site_and_poisons_what_was_to_be_written() {
    everywhere(|| {
        let mut buffers = [(); 3].map(|()| Tiled::<u8, 1>::zeros([4], [2]).unwrap());
        let [before, failed, after] = &mut buffers;
        let mut is_spawned = false;
        let result = flow::run(|f| {
            f.spawn(rw(f.bind_tiled(before)), |mut view| view.fill(1))?;
            f.spawn(rw(f.bind_tiled(failed).slice(0..1)), |mut view| view[1] = 1)?;
            f.spawn(rw(f.bind_tiled(after)), |mut view| view.fill(1))?;
            is_spawned = true;
            Ok(())
        });
        let message = result.clone().unwrap_err().to_string();
        assert!(
            message.contains(file!())
                && message.ends_with("panicked: the index [1] is outside the shape [1]"),
            "{message}"
        );
        assert_eq!(buffers[0].to_vec(), Ok(vec![1; 4]));
        assert_eq!(buffers[1].to_vec().map(drop), result);
        // Where the failure was known first, the last task was never spawned.
        let expected = if is_spawned { result.map(|()| vec![]) } else { Ok(vec![0; 4]) };
        assert_eq!(buffers[2].to_vec(), expected);
    });
}

#[test]
fn a_view_keeps_to_its_triangle() {
    let mut data = [0_u8; 4];
    let error = flow::run(|f| {
        f.spawn(read(f.bind(&mut data, [2, 2]).lower()), |view| {
            assert_eq!(
                (view.get([0, 1]), view.row(0).len(), view.transposed().get([0, 1])),
                (None, 1, Some(&0))
            );
            std::hint::black_box(view[[0, 1]]);
        })
    });
    assert!(error.unwrap_err().to_string().contains("[0, 1] is outside the triangle or band"));
}

#[test]
fn a_panic_in_the_program_waits_for_its_tasks() {
    everywhere(|| {
        let mut count = 0;
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            flow::run::<()>(|f| {
                let count = f.bind_value(&mut count);
                (0..100).try_for_each(|_| f.spawn(rw(count), |count| *count += 1))?;
                f.with(read(count), |_| f.spawn(rw(count), |count| *count = 0))?
            })
        }));
        assert!(unwound.is_err() && count == 100);
    });
}

#[test]
fn a_panic_whose_payload_panics_as_it_is_dropped_is_an_error_like_any_other() {
    struct Touchy;
    impl Drop for Touchy {
        fn drop(&mut self) {
            std::panic::panic_any(Touchy)
        }
    }
    everywhere(|| {
        let mut count = 0;
        let result = flow::run(|f| {
            let count = f.bind_value(&mut count);
            (0..100).try_for_each(|_| f.spawn(rw(count), |count| *count += 1))?;
            f.spawn((), |()| -> () { std::panic::panic_any(Touchy) })
        });
        assert!(result.unwrap_err().to_string().ends_with("panicked: no message"));
        assert_eq!(count, 100);
    });
}

#[test]
fn a_cancelled_flow_skips_what_has_not_begun() {
    everywhere(|| {
        let mut count = 0;
        let result = flow::run::<()>(|f| {
            let count = f.bind_value(&mut count);
            loop {
                let canceller = f.canceller();
                f.spawn(rw(count), move |count| {
                    *count += 1;
                    (*count == 1000).then(|| canceller.cancel());
                })?;
            }
        });
        assert_eq!((result.unwrap_err().kind(), count), (ErrorKind::Cancelled, 1000));
    });
}

#[test]
fn a_cancelled_future_fails_only_what_needs_it() {
    // On one thread, nothing runs before the program waits.
    threads(1).build().unwrap().run(|| {
        let runs = AtomicUsize::new(0);
        let program = |is_needed: bool| {
            flow::run(|f| {
                let guess = f.future((), |()| runs.fetch_add(1, Ordering::Relaxed))?;
                guess.cancel();
                assert_eq!(f.wait(&guess).unwrap_err().kind(), ErrorKind::Cancelled);
                if is_needed { f.spawn(read(&guess), |_| ()) } else { f.spawn((), |()| ()) }
            })
        };
        assert_eq!(
            (program(false), program(true).unwrap_err().kind()),
            (Ok(()), ErrorKind::Cancelled)
        );

        let mut value = 0;
        let result = flow::run(|f| {
            f.future(rw(f.bind_value(&mut value)), |value| *value = 1).map(|future| future.cancel())
        });
        assert_eq!(
            (result.unwrap_err().kind(), value, runs.into_inner()),
            (ErrorKind::Cancelled, 0, 0)
        );
    });
}

#[test]
fn an_old_failure_stops_no_task_before_the_one_that_meets_it() {
    everywhere(|| {
        let [mut old, mut new] = [(); 2].map(|()| Tiled::<u8, 1>::zeros([2], [1]).unwrap());
        flow::run(|f| f.spawn(rw(f.bind_tiled(&mut old)), |_| Err::<(), _>("old"))).unwrap_err();
        let error = flow::run(|f| {
            let (old, new) = (f.bind_tiled_ref(&old), f.bind_tiled(&mut new));
            f.task().priority(-1).spawn(rw(new.slice(0..1)), |_| Err::<(), _>("new"))?;
            f.spawn((read(old), rw(new.slice(1..2))), |_| ())
        });
        assert!(error.unwrap_err().to_string().ends_with("failed: new"));
    });
}

#[test]
fn errors_from_outside_a_task_keep_their_type_and_their_site() {
    let error = flow::run(|_| "x".parse::<u8>().map_err(isoshard::Error::other)).unwrap_err();
    assert!(error.task_error::<std::num::ParseIntError>().is_some());
    let error = Tiled::from_fn([2], [1], |[i]| 1 / i).unwrap_err();
    assert!(error.to_string().contains(file!()), "{error}");
}

#[test]
fn absurd_buffers_are_refused() {
    let kind = |shape, tile| Tiled::<f64>::zeros(shape, tile).unwrap_err().kind();
    assert_eq!(kind([4, 4], [0, 2]), ErrorKind::Argument);
    assert_eq!(kind([1 << 13, 1 << 12], [1, 1]), ErrorKind::Argument);
    assert_eq!(kind([1 << 40, 1 << 40], [512, 512]), ErrorKind::OutOfMemory);
    assert_eq!(Tiled::<f64>::zeros([0, 5], [2, 2]).unwrap().to_vec(), Ok(vec![]));
}

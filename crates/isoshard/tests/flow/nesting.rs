//! Bodies that use the runtime themselves, and threads that share it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, Mutex};

use isoshard::flow::{self, Tiled, rw};
use isoshard::{Array, Runtime};

use crate::support::{everywhere, threads};

fn square_of_ones(side: usize) -> Array {
    let ones = Array::full(&[side, side], 1_f32, None).unwrap();
    ones.matmul(&ones)
}

#[test]
fn a_body_may_use_arrays_and_flows_of_its_own() {
    everywhere(|| {
        let (square, mut total) = (&square_of_ones(300), 0.0);
        let largest =
            || flow::run(|f| f.take(f.future((), |()| (square + square).max(..).item::<f32>())?));
        flow::run(|f| {
            let total = f.bind_value(&mut total);
            // More than the window holds, all waiting for the first.
            (0..5000).try_for_each(|i| {
                f.spawn(rw(total), move |total| {
                    *total += if i % 2500 == 0 { largest().unwrap() } else { 0.0 }
                })
            })
        })
        .unwrap();
        assert_eq!(total, 1200.0);
    });
}

#[test]
fn bodies_that_hold_the_whole_budget_may_use_their_flows_runtime() {
    let runtime = threads(4).memory(1 << 20).build().unwrap();
    let meeting = &Barrier::new(4);
    let (result, timeline) = runtime.record(|| {
        let mut data = Tiled::<u8, 1>::zeros([1 << 20], [1 << 18])?;
        flow::run(|f| {
            let all = f.bind_tiled(&mut data);
            (0..4).try_for_each(|i| {
                f.task().on_thread(i).spawn(rw(all.tile([1 << 18], [i])), move |_| {
                    meeting.wait();
                    assert_eq!(Runtime::current().memory_budget(), Some(1 << 20));
                    assert_eq!(square_of_ones(200).max(..).item(), Ok(200_f32));
                })
            })
        })
    });
    assert!(result.is_ok() && timeline.tasks() > 8, "{result:?}");
    assert!(timeline.lower_bound() <= timeline.elapsed(), "{timeline}");
}

#[test]
fn waiting_for_an_array_runs_no_task_of_a_flow() {
    threads(1).build().unwrap().run(|| {
        let lock = Mutex::new(());
        let result = flow::run(|f| {
            let held = lock.lock();
            f.spawn((), |()| assert!(lock.try_lock().is_ok()))?;
            square_of_ones(300).wait().map(|()| drop(held))
        });
        assert_eq!(result, Ok(()));
    });
}

#[test]
fn a_body_cannot_use_a_flow_around_it() {
    let program =
        || flow::run(|outer| flow::run(|inner| inner.with((), |()| outer.spawn((), |()| ()))));
    assert!(catch_unwind(AssertUnwindSafe(program)).is_err());
}

//! Streams. No test depends on a time, but one that would hang fails after a minute.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use isoshard::cluster::{self, Simulation};
use isoshard::{Array, DType, ErrorKind, Runtime, flow};
use isoshard_data::Stream;

use crate::support::assert_refused;

const PATIENCE: Duration = Duration::from_secs(60);

/// The numbers from 0, and a channel that gets each as it is made and closes when the source is dropped.
fn watched() -> (Stream<usize>, Receiver<usize>) {
    let (sender, made) = channel();
    (Stream::new((0..).inspect(move |&number| _ = sender.send(number))), made)
}

/// Waits for the source to be dropped, and tells how many numbers it has made.
fn made_in_all(made: &Receiver<usize>) -> usize {
    let next = || match made.recv_timeout(PATIENCE) {
        Err(RecvTimeoutError::Timeout) => panic!("the source has not stopped"),
        result => result.ok(),
    };
    let count = std::iter::from_fn(next).take(1_000_000).count();
    assert!(count < 1_000_000, "the source goes on");
    count
}

/// A stream that waits for what is sent.
fn fed() -> (Sender<usize>, Stream<usize>) {
    let (sender, receiver) = channel();
    (sender, Stream::new(receiver))
}

#[test]
fn steps_and_stages_keep_the_order() {
    let stream = Stream::new(0..20_000)
        .filter(|n| n % 3 > 0)
        .buffer(1)
        .flat_map(|n| [n, -n])
        .map_parallel(3, 7, |n| n * 2)
        .buffer(100);
    assert!(
        stream
            .collect()
            .unwrap()
            .into_iter()
            .eq((0..20_000).filter(|n| n % 3 > 0).flat_map(|n| [2 * n, -2 * n]))
    );
}

#[test]
fn workers_run_at_once_and_may_finish_in_any_order() {
    // Each of the first three items waits for the next one to be done.
    let (senders, receivers): (Vec<_>, Vec<_>) =
        (0..4).map(|_| channel::<()>()).map(|(a, b)| (a, Mutex::new(b))).unzip();
    let work = move |n: usize| {
        receivers.get(n + 1).inspect(|next| next.lock().unwrap().recv_timeout(PATIENCE).unwrap());
        senders[n].send(()).map(|()| n).unwrap()
    };
    assert_eq!(Stream::new(0..4).map_parallel(4, 4, work).collect().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_full_buffer_holds_its_source_back_and_dropping_the_stream_ends_it() {
    type Stage = fn(Stream<usize>) -> Stream<usize>;
    let stages: [(Stage, usize); 3] = [
        (|s| s.buffer(5), 6),
        (|s| s.buffer(5).buffer(2), 9),
        (|s| s.map_parallel(3, 5, |n| n), 6),
    ];
    for (stage, ahead) in stages {
        let (source, made) = watched();
        let mut items = stage(source).into_iter();
        assert!(items.by_ref().take(100).map(Result::unwrap).eq(0..100));
        (0..100 + ahead).for_each(|number| assert_eq!(made.recv_timeout(PATIENCE), Ok(number)));
        assert_eq!(made.recv_timeout(Duration::from_millis(20)), Err(RecvTimeoutError::Timeout));
        drop(items);
        assert!(made_in_all(&made) <= 3);
    }
}

#[test]
fn an_error_stops_the_source_and_follows_the_items_before_it() {
    fn work(n: usize) -> Result<usize, isoshard_data::Failure> {
        if n >= 500 { Err(std::io::Error::other(format!("no {n}")).into()) } else { Ok(n) }
    }
    type Stage = fn(Stream<usize>) -> Stream<usize>;
    let stages: [(Stage, &str); 4] = [
        (|s| s.try_map(work), "no 500"),
        (|s| s.try_map_parallel(4, 9, work), "no 500"),
        (|s| s.map(|n| work(n).unwrap()), "panicked"),
        (|s| s.map_parallel(4, 9, |n| work(n).unwrap()), "no 500"),
    ];
    for (stage, words) in stages {
        let (source, made) = watched();
        let mut items = stage(source.buffer(8)).buffer(1000).into_iter();
        // It stops though nobody has come to the error yet.
        assert!(made_in_all(&made) < 530);
        assert!(items.by_ref().take(500).map(Result::unwrap).eq(0..500));
        assert_refused(items.next().unwrap(), ErrorKind::Task, words);
        assert!(items.next().is_none());
    }
    let error = Stream::try_new(["1", "x", "3"].map(str::parse::<u8>))
        .buffer(1)
        .chunks(2)
        .collect()
        .unwrap_err();
    assert!(error.task_error::<std::num::ParseIntError>().is_some());
}

#[test]
fn cancelling_wakes_a_taker_that_waits_and_stops_a_stage_that_gives_nothing() {
    let ((_sender, silent), (source, made)) = (fed(), watched());
    let stream = Stream::merge([silent, source.filter(|_| false)], 4).map_parallel(2, 2, |n| n);
    let (canceller, (sender, outcome)) = (stream.canceller(), channel());
    std::thread::spawn(move || sender.send(stream.collect()));
    made.recv_timeout(PATIENCE).unwrap();
    canceller.cancel();
    assert_refused(outcome.recv_timeout(PATIENCE).unwrap(), ErrorKind::Cancelled, "cancelled");
    while made.recv_timeout(PATIENCE) != Err(RecvTimeoutError::Disconnected) {}
}

#[test]
fn branches_each_get_all_items_and_meet_again() {
    let [a, b, dropped] = Stream::new(0..5000).broadcast(3);
    drop(dropped);
    let pairs = a.map_parallel(2, 4, |n| n * n).zip(b.map(|n| -n).buffer(2));
    assert!(pairs.collect().unwrap().into_iter().eq((0..5000).map(|n| (n * n, -n))));

    let merged =
        Stream::merge((0..3).map(|lane| Stream::new((0..2000).map(move |n| (lane, n)))), 5)
            .collect()
            .unwrap();
    assert!(
        (0..3).all(|lane| merged
            .iter()
            .filter(|item| item.0 == lane)
            .map(|item| item.1)
            .eq(0..2000))
    );
}

#[test]
fn a_branch_that_ends_is_left_out_and_one_that_fails_stops_all() {
    let (sender, source) = fed();
    let [short, failing, other] = source.broadcast(100);
    (0..60).for_each(|number| sender.send(number).unwrap());
    assert_eq!(short.take(3).collect().unwrap(), [0, 1, 2]);
    let mut other = other.into_iter();
    assert!(other.by_ref().take(60).map(Result::unwrap).eq(0..60));
    // The source is now waiting, and so cannot pass anything on.
    let failing = failing.try_map(|n| if n < 50 { Ok(n) } else { Err("too many".into()) });
    assert_refused(failing.collect(), ErrorKind::Task, "too many");
    assert_refused(other.next().unwrap(), ErrorKind::Task, "too many");
}

#[test]
fn an_error_before_a_broadcast_follows_the_items_in_each_branch() {
    for branch in Stream::try_new(["1", "2", "x"].map(str::parse::<u8>)).broadcast::<2>(5) {
        assert!(branch.into_iter().map(Result::ok).eq([Some(1), Some(2), None]));
    }
}

#[test]
fn windows_have_their_items() {
    let numbers = || Stream::new(0..7);
    assert_eq!(numbers().chunks(3).collect().unwrap(), [vec![0, 1, 2], vec![3, 4, 5], vec![6]]);
    assert_eq!(numbers().windows(3, 2).collect().unwrap(), [[0, 1, 2], [2, 3, 4], [4, 5, 6]]);
    assert_eq!(numbers().windows(2, 4).collect().unwrap(), [[0, 1], [4, 5]]);
    assert!(numbers().windows(8, 1).collect().unwrap().is_empty());
    assert_eq!(
        numbers().window_by(|n| (n + 1) / 4).collect().unwrap(),
        [(0, vec![0, 1, 2]), (1, vec![3, 4, 5, 6])]
    );
}

#[test]
fn stages_that_wait_leave_the_runtimes_threads_to_tasks() {
    let runtime = Runtime::builder().threads(2).build().unwrap();
    runtime.run(|| {
        let (senders, streams): (Vec<_>, Vec<_>) = (0..8).map(|_| fed()).unzip();
        let sum = |n| {
            Ok(Array::ones(&[n], DType::I32, None)?.sum(0).item::<i32>()?
                + Runtime::current().threads() as i32)
        };
        let waiting =
            Stream::merge(streams.into_iter().map(|stream| stream.try_map_parallel(2, 2, sum)), 1);
        // These two can end only if both threads are free.
        let (barrier, done) = (Barrier::new(2), Arc::new(AtomicUsize::new(0)));
        let meet = |()| _ = (barrier.wait(), done.fetch_add(1, SeqCst));
        flow::run(|f| (0..2).try_for_each(|thread| f.task().on_thread(thread).spawn((), meet)))
            .unwrap();
        assert_eq!(done.load(SeqCst), 2);
        senders.into_iter().for_each(|sender| sender.send(40).unwrap());
        assert_eq!(waiting.collect().unwrap(), [42; 8]);
    });
}

#[test]
fn each_rank_has_its_own_streams() {
    let results = Simulation::new(2).run(|| {
        Stream::new(0..=cluster::rank())
            .try_map(|n| Ok(cluster::all_gather(n)?))
            .buffer(1)
            .collect()
    });
    assert_eq!(results, [Ok(vec![vec![0]]), Ok(vec![vec![0], vec![1]])]);
}

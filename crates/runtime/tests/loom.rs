//! The executor's two protocols, under every interleaving and reordering that loom can model. These
//! are the runtime's own source files, built on loom's types.

#[path = "../src/schedule/links.rs"]
mod links;
#[path = "../src/schedule/parking.rs"]
mod parking;

mod sync {
    pub(super) use loom::sync::{Condvar, Mutex, atomic};
}

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::thread;

use self::links::Links;
use self::parking::Parking;

/// Two tasks that each write a cell, and a third that reads both. Loom fails on any unordered access.
struct Graph {
    links: [Links<usize>; 3],
    cells: [UnsafeCell<bool>; 2],
    runs_of_third: AtomicUsize,
}

impl Graph {
    fn new() -> Arc<Self> {
        let (links, cells) = ([(); 3].map(|()| Links::new()), [false; 2].map(UnsafeCell::new));
        Arc::new(Graph { links, cells, runs_of_third: AtomicUsize::new(0) })
    }

    fn run(&self, task: usize) {
        // SAFETY: loom checks it.
        self.cells[task].with_mut(|cell| unsafe { *cell = true });
        self.links[task].finish().into_iter().for_each(|_| self.unblock_third());
    }

    fn unblock_third(&self) {
        if self.links[2].unblock() {
            // SAFETY: loom checks it.
            assert!(self.cells.iter().all(|cell| cell.with(|cell| unsafe { *cell })));
            self.runs_of_third.fetch_add(1, Relaxed);
        }
    }
}

#[test]
fn a_task_runs_once_and_after_its_predecessors_whenever_they_finish() {
    loom::model(|| {
        let graph = Graph::new();
        let workers = [0, 1].map(|task| {
            let graph = Arc::clone(&graph);
            thread::spawn(move || graph.run(task))
        });
        // The history drops a task that it finds finished, and then no edge is made.
        if !graph.links[0].is_finished() {
            graph.links[2].follow(&graph.links[0], || 2);
        }
        graph.links[2].follow(&graph.links[1], || 2);
        graph.unblock_third();
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert_eq!(graph.runs_of_third.load(Relaxed), 1);
    });
}

/// Sleeps until it can take one of `tasks`. A missed wake-up is a deadlock, which loom reports.
fn take_one(parking: &Parking, tasks: &AtomicUsize) {
    while tasks.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
        parking.sleep_unless(|| tasks.load(Relaxed) > 0);
    }
}

#[test]
fn each_task_wakes_a_worker() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let shared = Arc::new((Parking::default(), AtomicUsize::new(0)));
        let workers = [(); 2].map(|()| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || take_one(&shared.0, &shared.1))
        });
        for _ in &workers {
            shared.1.fetch_add(1, Relaxed);
            shared.0.wake_one();
        }
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert_eq!(shared.1.load(Relaxed), 0);
    });
}

#[test]
fn a_waiter_never_sleeps_through_its_result() {
    loom::model(|| {
        let shared = Arc::new((Parking::default(), AtomicBool::new(false)));
        let worker = thread::spawn({
            let shared = Arc::clone(&shared);
            move || {
                shared.1.store(true, Relaxed);
                shared.0.wake_all();
            }
        });
        while !shared.1.load(Relaxed) {
            shared.0.sleep_unless(|| shared.1.load(Relaxed));
        }
        worker.join().unwrap();
    });
}

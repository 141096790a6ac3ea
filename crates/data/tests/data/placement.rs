//! What each rank holds and is sent, and what spills.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use isoshard::cluster::{self, Simulation};
use isoshard::{Key, Runtime};
use isoshard_data::{Aggregate, Edges, Graph, Loader, PageRank, Table};

use crate::support::*;

const ROWS: usize = 60_000;
const COLUMN: u64 = 8 * ROWS as u64;

fn numbers() -> Table {
    table([
        ("key", ints((0..ROWS as i64).map(|n| n % 10))),
        ("x", floats((0..ROWS).map(|n| n as f64))),
    ])
    .repartition(6)
    .unwrap()
}

/// Runs `test` on three ranks.
fn on_ranks(test: impl Fn() + Sync) {
    let results = Simulation::new(3).run(|| {
        test();
        Ok(())
    });
    assert_eq!(results, vec![Ok(()); 3]);
}

/// The most bytes that a rank is sent while it calls `work`.
fn received<R>(work: impl FnOnce() -> R) -> u64 {
    let before = Runtime::current().bytes_received();
    work();
    cluster::all_gather(Runtime::current().bytes_received() - before)
        .unwrap()
        .into_iter()
        .max()
        .unwrap()
}

#[test]
fn a_rank_works_on_its_own_rows_and_only_results_move() {
    on_ranks(|| {
        let (table, seen) = (numbers(), AtomicUsize::new(0));
        assert_eq!(table.partitions()[3], (30_000..40_000, 1));
        let count = |rows: &isoshard_data::arrow::array::RecordBatch| {
            seen.fetch_add(rows.num_rows(), Relaxed);
            Ok(rows.clone())
        };
        assert!(received(|| table.map(count).unwrap()) < 2000);
        assert_eq!(seen.into_inner(), ROWS / 3);
        assert!(
            received(|| table.group_by(&["key"], &[Aggregate::variance("x")]).unwrap())
                < COLUMN / 10
        );
        assert!(received(|| table.to_batch().unwrap()) > COLUMN);
    });
}

#[test]
fn rows_go_straight_to_their_shards_and_back() {
    on_ranks(|| {
        let (table, mut array) = (numbers(), None);
        let aligned = received(|| array = table.to_vector::<f64>("x", &sharding("x=3", "x")).ok());
        assert!(
            aligned < 2000
                && received(|| Table::from_array(&array.unwrap(), &["x"]).unwrap()) < 4000,
            "{aligned}"
        );
        // Each rank has one of its two shards' worth already, at least in part.
        let dealt = received(|| table.to_vector::<f64>("x", &sharding("x=6", "x")).unwrap());
        assert!((COLUMN / 6..COLUMN / 3 + 2000).contains(&dealt), "{dealt}");
    });
}

#[test]
fn a_loader_sends_a_rank_only_its_rows() {
    on_ranks(|| {
        let loader = Loader::new(&numbers(), 6000).vector::<f64>("x").shuffle(Key::new(0));
        // Two thirds of its third come from others, each row with its place.
        let bytes = received(|| {
            assert_eq!(
                loader.batches(0, &sharding("x=3", "x")).unwrap().map(Result::unwrap).count(),
                10
            )
        });
        assert!((COLUMN * 4 / 10..COLUMN / 2).contains(&bytes), "{bytes}");
    });
}

#[test]
fn tables_and_graphs_spill_and_keep_to_the_budget() {
    let runtime = tight();
    runtime.run(|| {
        let edges = table([
            ("s", ints((0..ROWS as i64).map(|n| n % 997))),
            ("t", ints((0..ROWS as i64).map(|n| n * n % 1009))),
        ]);
        assert!(edges.partitions().len() > 50 && runtime.memory_use().unwrap().written > COLUMN);
        let graph = Graph::from_edges(&edges.sort(&["t"]).unwrap(), &Edges::new("s", "t")).unwrap();
        drop(edges);
        graph.pagerank(&PageRank::new().iterations(2), None).unwrap().wait().unwrap();
    });
    let used = runtime.memory_use().unwrap();
    assert!(used.peak <= TIGHT && used.resident == 0, "{used:?}");
}

//! Batches for training.

use isoshard::layout::NamedSharding;
use isoshard::{ErrorKind, Key, cluster};
use isoshard_data::Loader;

use crate::support::*;

const ROWS: i64 = 2002;

fn loader(partitions: usize, size: usize) -> Loader {
    let table = table([("n", ints(0..ROWS)), ("half", floats((0..ROWS).map(|n| n as f64 / 2.0)))]);
    Loader::new(&table.repartition(partitions).unwrap(), size)
        .vector::<i64>("n")
        .matrix::<f32>(&["half", "n"])
}

/// The rows of each batch, after checking that its arrays agree.
fn rows(loader: &Loader, first: usize, sharding: Option<&NamedSharding>) -> Vec<Vec<i64>> {
    let rows = |(batch, step): (Result<isoshard_data::Batch, _>, _)| {
        let batch = batch.unwrap();
        assert_eq!((batch.step, batch.epoch), (step, step / loader.steps_per_epoch()));
        assert!(sharding.is_none_or(|sharding| {
            batch.arrays.iter().all(|array| array.sharding() == sharding)
        }));
        let rows = batch.arrays[0].to_vec::<i64>().unwrap();
        assert!(
            batch.arrays[1]
                .to_vec::<f32>()
                .unwrap()
                .into_iter()
                .eq(rows.iter().flat_map(|&n| [n as f32 / 2.0, n as f32]))
        );
        rows
    };
    loader.batches(first, sharding).unwrap().zip(first..).map(rows).collect()
}

#[test]
fn the_order_is_the_keys_on_any_mesh_and_from_any_step() {
    let shuffled = |partitions| loader(partitions, 200).shuffle(Key::new(4)).epochs(2);
    let expected = cluster::locally(|| rows(&shuffled(1), 0, None));
    let [first, second] = [0, 1].map(|epoch| expected[11 * epoch..][..11].concat());
    for mut epoch in [first.clone(), second.clone()] {
        assert!(epoch.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) < 20).count() < 80);
        epoch.sort_unstable();
        assert!(epoch.into_iter().eq(0..ROWS));
    }
    assert!(first != second && expected[10].len() == 2 && expected.len() == 22);
    // The order is a result, and so must never change.
    assert_eq!(first[..6], [1045, 1909, 586, 686, 1965, 670]);
    anywhere(|| {
        for (step, sharding) in [
            (0, None),
            (7, Some(sharding("x=3", "x"))),
            (10, Some(sharding("x=2,y=2", "y"))),
            (22, None),
        ] {
            assert_eq!(rows(&shuffled(5), step, sharding.as_ref()), expected[step..]);
        }
    });
}

#[test]
fn without_a_key_the_order_is_the_tables() {
    anywhere(|| {
        let found =
            rows(&loader(3, 600).drop_remainder().prefetch(1), 0, Some(&sharding("x=2", "x")));
        assert_eq!(found, [0, 600, 1200].map(|first| Vec::from_iter(first..first + 600)));
        assert_eq!(rows(&loader(3, 5000), 0, None), [Vec::from_iter(0..ROWS)]);
        assert!(rows(&loader(3, 5000).drop_remainder(), 0, None).is_empty());
    });
}

#[test]
fn a_fault_reaches_every_rank_and_is_the_last_batch() {
    anywhere(|| {
        let table = table([("n", ints([Some(1), Some(2), None]))]).repartition(3).unwrap();
        let loader = Loader::new(&table, 1).vector::<i32>("n").epochs(9);
        let mut batches = loader.batches(0, &sharding("x=2", "x")).unwrap();
        assert_refused(batches.next().unwrap(), ErrorKind::Argument, "no value in row 2");
        assert!(batches.next().is_none());
        assert_refused(
            loader.batches(0, &sharding("x=2", "None,x")),
            ErrorKind::Layout,
            "only the rows",
        );
        assert_refused(
            loader.vector::<f32>("m").batches(0, None),
            ErrorKind::Argument,
            r#"no column "m""#,
        );
        assert_refused(
            Loader::new(&table, 0).vector::<i32>("n").batches(0, None),
            ErrorKind::Argument,
            "needs a row",
        );
    });
}

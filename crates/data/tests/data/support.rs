use std::path::PathBuf;
use std::sync::Arc;

use isoshard::cluster::{self, Simulation};
use isoshard::layout::NamedSharding;
use isoshard::{Error, ErrorKind, Runtime};
use isoshard_data::Table;
use isoshard_data::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use isoshard_data::arrow::datatypes::Int64Type;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A budget under which partitions have 16 KiB.
pub(crate) const TIGHT: usize = 256 << 10;

pub(crate) fn tight() -> Runtime {
    Runtime::builder().threads(2).memory(TIGHT).build().unwrap()
}

/// Runs `test` with and without a budget, alone and on simulated ranks, or else on those of `mpirun`.
pub(crate) fn anywhere(test: impl Fn() + Sync) {
    test();
    tight().run(&test);
    if !crate::mpirun::is_launched() {
        let run = |runtime: Runtime| {
            runtime.run(&test);
            Ok(())
        };
        assert_eq!(Simulation::new(3).run(|| run(Runtime::current())), vec![Ok(()); 3]);
        assert_eq!(Simulation::new(2).devices_per_rank(2).run(|| run(tight())), vec![Ok(()); 2]);
    }
}

pub(crate) fn rng(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

/// A number whose sum with others depends on their order.
pub(crate) fn wild(rng: &mut SmallRng) -> f64 {
    rng.random_range(-1.0..1.0) * f64::from(1 << rng.random_range(0..30))
}

pub(crate) fn ints(values: impl IntoIterator<Item = impl Into<Option<i64>>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values.into_iter().map(Into::into)))
}

pub(crate) fn floats(values: impl IntoIterator<Item = impl Into<Option<f64>>>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(values.into_iter().map(Into::into)))
}

pub(crate) fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    let cell = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Arc::new(StringArray::from_iter(values.into_iter().map(|text| cell(text.as_ref()))))
}

pub(crate) fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, column)| (name, column, true)),
    )
    .unwrap()
}

pub(crate) fn table<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Table {
    Table::from_batches([batch(columns)]).unwrap()
}

pub(crate) fn ints_of(column: &dyn Array) -> Vec<Option<i64>> {
    column.as_primitive::<Int64Type>().iter().collect()
}

/// Compares names, types and bits.
#[track_caller]
pub(crate) fn assert_holds(table: Result<Table, Error>, expected: &RecordBatch) {
    assert_eq!(&table.unwrap().to_batch().unwrap(), expected);
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(
    result: Result<T, Error>,
    kind: ErrorKind,
    words: &str,
) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

pub(crate) fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}

/// The tree, straight from its definition.
pub(crate) fn tree_sum(mut level: Vec<f64>) -> f64 {
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair[1..].iter().fold(pair[0], |a, b| a + b)).collect();
    }
    level.first().map_or(0.0, |root| root + 0.0)
}

/// A temporary folder that all ranks share.
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn new() -> Self {
        let make = || Ok(tempfile::tempdir().unwrap().keep().display().to_string());
        Folder(cluster::on_leader(make).unwrap().into())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        cluster::agree(Ok(())).unwrap();
        cluster::on_leader(|| std::fs::write(self.path(name), bytes).map_err(Error::other))
            .unwrap();
        self.path(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if (std::thread::panicking() || cluster::agree(Ok(())).is_ok()) && cluster::is_leader() {
            _ = std::fs::remove_dir_all(&self.0);
        }
    }
}

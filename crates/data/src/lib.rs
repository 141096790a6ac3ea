//! Tables, graphs and streams on [`isoshard`], with the same bits for any partitioning.
//!
//! ```
//! use isoshard_data::{Aggregate, Csv, Table};
//!
//! let folder = tempfile::tempdir().unwrap();
//! let path = folder.path().join("sales.csv");
//! std::fs::write(&path, "town;price\nOslo;0,5\nBern;2\nOslo;1,25\n").unwrap();
//!
//! let sales = Table::read_csv(&path, &Csv::new())?;
//! let means = |sales: &Table| sales.group_by(&["town"], &[Aggregate::mean("price")])?.to_batch();
//! assert_eq!(means(&sales)?, means(&sales.repartition(3)?)?);
//! # Ok::<(), isoshard::Error>(())
//! ```
//!
//! A [`Table`] is Arrow record batches in partitions, and a [`Graph`] is a sparse matrix in blocks of rows.
//! Both spill under a [budget](isoshard::RuntimeBuilder::memory) and span the [ranks](isoshard::cluster),
//! where every call on them that returns a `Result` is collective. A [`Stream`] is a pipeline within one
//! process, and a [`Loader`] uses one to feed a table to a model.

#![forbid(unsafe_code)]

mod error;
mod files;
mod graph;
mod loader;
mod rows;
mod stream;
mod table;
mod team;

/// The version of the `arrow` crate whose batches a [`Table`] holds.
#[doc(no_inline)]
pub use arrow;

pub use crate::error::Failure;
pub use crate::files::Csv;
pub use crate::graph::{Direction, Edges, Gather, Graph, PageRank};
pub use crate::loader::{Batch, Batches, Loader};
pub use crate::stream::{Canceller, Items, Stream};
pub use crate::table::{Aggregate, Table};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/graphs.md")]
#[doc = include_str!("../../../docs/streams.md")]
#[doc = include_str!("../../../docs/tables.md")]
struct Manual;

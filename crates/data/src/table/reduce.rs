//! A user's own reduction, in an order that no partition can change.

use arrow::array::RecordBatch;
use isoshard::flow::Transfer;

use super::Table;
use crate::error::{Failure, Result, from_user};
use crate::rows::{Partitions, transport};

/// The rows of a leaf. It is part of the result.
const LEAF: usize = 4096;

impl Table {
    /// Sums the table up in one value, or gives `None` if it is empty.
    ///
    /// `leaf` is given each 4096 rows, counted from the first. `combine` then joins neighbours in pairs, and
    /// an odd last value moves up unchanged, until one is left. So it need not be associative for the result
    /// to be the same on any partitions.
    ///
    /// ```
    /// use isoshard_data::arrow::{array::{AsArray, record_batch}, datatypes::Float64Type};
    ///
    /// let table = isoshard_data::Table::from_batches([record_batch!(("x", Float64, [2.0, 0.5, 7.0])).unwrap()])?;
    /// let product = table.reduce(
    ///     |rows| Ok(rows["x"].as_primitive::<Float64Type>().iter().flatten().product::<f64>()),
    ///     |left, right| left * right,
    /// )?;
    /// assert_eq!(product, Some(7.0));
    /// # Ok::<(), isoshard::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of the first rows on which `leaf` fails.
    pub fn reduce<V: Transfer>(
        &self,
        leaf: impl Fn(&RecordBatch) -> std::result::Result<V, Failure> + Sync,
        combine: impl Fn(V, V) -> V + Sync,
    ) -> Result<Option<V>> {
        let (team, len) = (self.team()?, self.len());
        // Each job has a whole node of the tree.
        let node = LEAF << (len / team.parts_for(len, self.parts.bytes()) / LEAF).max(1).ilog2();
        let nodes = self.parts.cut((0..len).step_by(node).map(|start| start..start + node));
        let (nodes, ranks) = transport::deal(&team, nodes)?;
        let values = team.ask("reduce", &ranks, |at| {
            let batch = nodes[at].load()?.expect("a node has rows").into_batch(&self.schema)?;
            let rows = |start| batch.slice(start, LEAF.min(batch.num_rows() - start));
            let leaves = (0..batch.num_rows())
                .step_by(LEAF)
                .map(|start| leaf(&rows(start)).map_err(from_user));
            Ok(tree(leaves.collect::<Result<_>>()?, &combine))
        })?;
        Ok(tree(values.into_iter().flatten().collect(), &combine))
    }
}

fn tree<V>(mut level: Vec<V>, combine: impl Fn(V, V) -> V) -> Option<V> {
    while level.len() > 1 {
        let mut nodes = level.into_iter();
        level = std::iter::from_fn(|| nodes.by_ref().take(2).reduce(&combine)).collect();
    }
    level.pop()
}

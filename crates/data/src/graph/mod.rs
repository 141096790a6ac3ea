//! Graphs: a table of vertices, and a sparse matrix with a row for each.

mod adjacency;
mod build;
mod components;
mod gather;
mod pagerank;
mod search;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Scalar, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::datatypes::DataType;
use isoshard::ErrorKind;
use isoshard::flow::Stored;

use self::adjacency::Adjacency;
pub use self::build::{Direction, Edges};
pub use self::gather::Gather;
pub use self::pagerank::PageRank;
use crate::error::{OrKind, Result, refuse};
use crate::files::Csv;
use crate::rows::{Partitions, keys};
use crate::table::Table;
use crate::team::Team;

/// A graph whose edges are partitioned. No result depends on the partitions, or on a sharding.
///
/// Vertices are numbered from 0 in ascending order of their ids, and that is their row in every array.
/// Self-loops and repeated edges are edges like any other. Cloning is cheap.
///
/// ```
/// use isoshard_data::arrow::array::record_batch;
/// use isoshard_data::{Edges, Graph, Table};
///
/// let links = record_batch!(("from", Int64, [70, 70, 900]), ("to", Int64, [5, 900, 12])).unwrap();
/// let graph = Graph::from_edges(&Table::from_batches([links])?, &Edges::new("from", "to"))?;
/// // The vertices are 5, 12, 70 and 900.
/// let distances = graph.breadth_first(&[graph.vertex(70)?], None)?;
/// assert_eq!(distances.to_vec::<i64>()?, [1, 2, 0, 1]);
/// # Ok::<(), isoshard::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph {
    vertices: Table,
    edge_count: usize,
    direction: Direction,
    /// A row has the edges that end at its vertex.
    incoming: Adjacency,
    /// Those that start there, once something has needed them.
    outgoing: Arc<OnceLock<Adjacency>>,
    /// For each vertex, the total weight of the edges that start there. It is NaN if one is negative or not
    /// finite.
    out_weights: Stored<Vec<f64>>,
}

impl Graph {
    /// The graph in an [edge list](Table::read_edge_list), with its weights if it has any.
    ///
    /// # Errors
    /// As [`Table::read_edge_list`] and [`Graph::from_edges`].
    pub fn read(path: impl AsRef<Path>, direction: Direction) -> Result<Graph> {
        let read = |options| Table::read_edge_list(&path, &options);
        let (table, edges) =
            (read(Csv::new())?, Edges::new("source", "target").direction(direction));
        let (table, edges) = match table.place("weight") {
            Ok(place) if table.type_at(place).is_numeric() => (table, edges.weight("weight")),
            // This names the line of the weight that is no number.
            Ok(_) => {
                (read(Csv::new().column("weight", DataType::Float64))?, edges.weight("weight"))
            }
            Err(_) => (table, edges),
        };
        Graph::from_edges(&table, &edges).map_err(|error| error.about(path.as_ref().display()))
    }

    /// The number of vertices.
    pub fn vertex_count(&self) -> usize {
        self.vertices.len()
    }

    /// The number of edges. An undirected one counts once.
    pub fn edge_count(&self) -> usize {
        self.edge_count
    }

    /// A row for each vertex, with its `id`. [`Table::with_array`] puts a result beside that.
    pub fn vertices(&self) -> &Table {
        &self.vertices
    }

    /// The number of the vertex whose id is written as `id` is.
    ///
    /// # Errors
    /// If there is none.
    pub fn vertex(&self, id: impl fmt::Display) -> Result<usize> {
        let (parts, text) = (&self.vertices.parts, id.to_string());
        let wanted = keys::cast(
            &(Arc::new(StringArray::from(vec![&text[..]])) as ArrayRef),
            self.vertices.type_at(0),
        );
        let found = self.team()?.ask("find a vertex", &parts.ranks(), |at| {
            let Ok(wanted) = &wanted else { return Ok(None) };
            let is_it = eq(&parts[at].load()?.columns[0], &Scalar::new(wanted))
                .or_kind(ErrorKind::DType)?;
            Ok(is_it.values().set_indices().next())
        })?;
        match found.into_iter().zip(parts.ranges()).find_map(|(row, rows)| Some(rows.start + row?))
        {
            Some(number) => Ok(number),
            None => refuse!(Index, "the graph has no vertex {text:?}"),
        }
    }

    /// The same graph with every edge turned round.
    ///
    /// # Errors
    /// If edges cannot be stored or sent.
    pub fn reversed(&self) -> Result<Graph> {
        let team = self.team()?;
        let (incoming, outgoing) =
            (self.outgoing(&team)?.clone(), Arc::new(self.incoming.clone().into()));
        let out_weights = adjacency::out_weights(&team, &incoming)?;
        Ok(Graph { incoming, outgoing, out_weights, ..self.clone() })
    }

    fn team(&self) -> Result<Team> {
        self.vertices.team()
    }

    fn outgoing(&self, team: &Team) -> Result<&Adjacency> {
        match self.outgoing.get() {
            _ if self.direction == Direction::Undirected => Ok(&self.incoming),
            Some(outgoing) => Ok(outgoing),
            None => self.incoming.transposed(team).map(|made| self.outgoing.get_or_init(|| made)),
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind =
            if self.direction == Direction::Directed { "a directed" } else { "an undirected" };
        write!(f, "{kind} graph of {} vertices and {} edges", self.vertex_count(), self.edge_count)
    }
}

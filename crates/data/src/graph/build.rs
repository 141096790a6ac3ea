//! From a table of edges to a graph.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::is_not_null;
use arrow::datatypes::{DataType, UInt32Type};
use isoshard::DType;

use super::Graph;
use super::adjacency::{Adjacency, out_weights};
use crate::error::{Result, refuse};
use crate::rows::arrays::check_numeric;
use crate::rows::{Chunk, Partition, Partitions, keys};
use crate::table::{Kind, Table, common_type, join, schema_of};
use crate::team::Team;

/// Whether an edge leads one way or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// From its source to its target.
    #[default]
    Directed,
    /// Both ways, though a self-loop still leads to its vertex once.
    Undirected,
}

/// Which columns of a table are edges, and how.
#[derive(Clone, Debug)]
#[must_use]
pub struct Edges {
    ends: [String; 2],
    weight: Option<String>,
    direction: Direction,
    more_vertices: Option<(Table, String)>,
}

impl Edges {
    /// Directed edges of weight one. A row with a null at one end is no edge, but makes a vertex of the other.
    pub fn new(source: impl Into<String>, target: impl Into<String>) -> Self {
        Edges {
            ends: [source.into(), target.into()],
            weight: None,
            direction: Direction::Directed,
            more_vertices: None,
        }
    }

    /// Takes their weights from this column.
    pub fn weight(self, column: impl Into<String>) -> Self {
        Edges { weight: Some(column.into()), ..self }
    }

    /// Sets their direction.
    pub fn direction(self, direction: Direction) -> Self {
        Edges { direction, ..self }
    }

    /// Also makes a vertex of each id in this `column` of another `table`, whether or not an edge meets it.
    pub fn vertices(self, table: &Table, column: impl Into<String>) -> Self {
        Edges { more_vertices: Some((table.clone(), column.into())), ..self }
    }
}

impl Graph {
    /// The graph with an edge for each row of `table`. Ids are integers of any size, or text.
    ///
    /// # Errors
    /// If a column is missing or has another type, an edge lacks its weight, or there are 2^32 vertices or
    /// more.
    pub fn from_edges(table: &Table, edges: &Edges) -> Result<Graph> {
        let team = table.team()?;
        let ends = edges.ends.iter().map(|name| (table, name));
        let columns: Vec<_> =
            ends.chain(edges.more_vertices.iter().map(|(table, name)| (table, name))).collect();
        let id_type = id_type(&columns)?;
        let ids = columns
            .iter()
            .map(|(table, name)| table.select(&[name])?.rename(name, "id")?.cast("id", &id_type));
        let ids = Table::concatenate(&ids.collect::<Result<Vec<_>>>()?)?;
        let vertices =
            ids.group_by(&["id"], &[])?.filter(|rows| Ok(is_not_null(rows.column(0))?))?;
        drop(ids);
        if vertices.len() >= u32::MAX as usize {
            refuse!(OutOfMemory, "a graph has fewer than 2^32 vertices, not {}", vertices.len());
        }
        let mut entries = numbered(&team, &checked(table, edges, &id_type)?, &vertices)?;
        let edge_count = entries.rows();
        if edges.direction == Direction::Undirected {
            entries = entries.map(&team, "mirror edges", |_, chunk| mirrored(&chunk))?;
        }
        let incoming = Adjacency::new(&team, entries, edges.weight.is_some(), vertices.len())?;
        let out_weights = out_weights(&team, &incoming)?;
        Ok(Graph {
            vertices,
            edge_count,
            direction: edges.direction,
            incoming,
            outgoing: Arc::default(),
            out_weights,
        })
    }
}

fn id_type(columns: &[(&Table, &String)]) -> Result<DataType> {
    let mut common: Option<DataType> = None;
    for (table, name) in columns {
        let of = table.type_at(table.place(name)?);
        common = match common {
            // A file without rows cannot show its types.
            _ if table.is_empty() => common,
            _ if !of.is_integer() && *of != DataType::Utf8 => {
                refuse!(DType, "the column {name:?} holds {of}, and ids are integers or text")
            }
            Some(other) if common_type(&other, of).is_none() => refuse!(
                DType,
                "the column {name:?} holds {of}, and other ids are {other}; cast one"
            ),
            _ => common.map_or(Some(of.clone()), |other| common_type(&other, of)),
        };
    }
    Ok(common.unwrap_or(DataType::Int64))
}

/// The columns `source`, `target` and, if there is one, `weight`.
fn checked(table: &Table, edges: &Edges, id_type: &DataType) -> Result<Table> {
    let places = table.places(&Vec::from_iter(edges.ends.iter().chain(&edges.weight)))?;
    let columns = ["source", "target", "weight"]
        .into_iter()
        .zip(places.iter().map(|&place| table.type_at(place).clone()));
    let team = table.team()?;
    let mut chosen = Table::new(&team, schema_of(columns)?, table.parts.project(&places));
    if let Some(name) = &edges.weight {
        check_numeric(name, chosen.type_at(2), DType::F64)?;
        let parts = chosen.parts.map(&team, "check weights", |first, chunk| {
            let lacks = |&row: &usize| {
                chunk.columns.iter().map(|column| column.is_valid(row)).eq([true, true, false])
            };
            match (0..chunk.len).find(lacks) {
                Some(row) => refuse!(Argument, "the edge in row {} has no {name:?}", first + row),
                None => Ok(chunk
                    .project(0..2)
                    .with([keys::cast(&chunk.columns[2], &DataType::Float64)?])),
            }
        })?;
        let columns =
            [chosen.column_at(0), chosen.column_at(1), ("weight".to_owned(), DataType::Float64)];
        chosen = Table::new(&team, schema_of(columns)?, parts);
    }
    chosen.cast("source", id_type)?.cast("target", id_type)
}

/// The entries of the matrix, in the order of `edges`: the numbers of the target and the source, and any
/// weight.
fn numbered(team: &Team, edges: &Table, vertices: &Table) -> Result<Vec<Partition>> {
    let numbers = vertices.parts.map(team, "number vertices", |first, chunk| {
        let numbers = UInt32Array::from_iter_values((first as u32..).take(chunk.len));
        Ok(chunk.with([Arc::new(numbers) as ArrayRef]))
    })?;
    let nothing = Chunk::empty(&vertices.schema).with([new_empty_array(&DataType::UInt32)]);
    let (mut entries, width) = (edges.parts.clone(), edges.schema.fields().len());
    // Each join takes an id from the front, and puts its number at the back.
    for _ in 0..2 {
        entries = join(team, (&entries, &[0], 1..width), (&numbers, nothing.clone()), Kind::Inner)?;
    }
    Ok(entries.project(&[width - 1, width - 2, 0][..width]))
}

/// Each entry with its mirror image right after it, so that their order owes nothing to the partitions.
fn mirrored(entries: &Chunk) -> Result<Chunk> {
    let [rows, columns] =
        [0, 1].map(|place| entries.columns[place].as_primitive::<UInt32Type>().values());
    let both = Chunk::concat(&[
        entries.clone(),
        entries.project([1, 0].into_iter().chain(2..entries.columns.len())),
    ])?;
    let images = (0..entries.len)
        .flat_map(|at| [Some(at), (rows[at] != columns[at]).then_some(entries.len + at)]);
    both.take(Vec::from_iter(images.flatten().map(|at| at as u32)))
}

//! The vertices of an edge list that have the highest PageRank, with their components.

use std::path::PathBuf;

use clap::Parser;
use isoshard::layout::{Mesh, NamedSharding};
use isoshard::{Error, cluster};
use isoshard_data::{Csv, Direction, Graph, PageRank};

/// Ranks the vertices of a graph
#[derive(Parser)]
pub(crate) struct Options {
    /// A text file with two ids on each line, and perhaps a weight
    file: PathBuf,
    /// Each edge leads both ways
    #[arg(long)]
    undirected: bool,
    /// Also give each vertex's distance from the one with this id
    #[arg(long)]
    from: Option<String>,
    /// The kinds of device that hold the results, such as cpu, opencl or cuda
    #[arg(long, default_value = "cpu")]
    devices: String,
    /// Write all vertices to this CSV file
    #[arg(long)]
    output: Option<PathBuf>,
}

pub(crate) fn rank(options: &Options) -> Result<String, Error> {
    let direction = if options.undirected { Direction::Undirected } else { Direction::Directed };
    let graph = Graph::read(&options.file, direction)?;
    let sharding =
        NamedSharding::parse(&Mesh::new([("x", cluster::devices())])?.on(&options.devices)?, "x")?;

    let ranks = graph.pagerank(&PageRank::new(), &sharding)?;
    let mut results = graph.vertices().with_array(&ranks, &["pagerank"])?;
    results = results.with_array(&graph.components(&sharding)?, &["component"])?;
    if let Some(id) = &options.from {
        let distances = graph.breadth_first(&[graph.vertex(id)?], &sharding)?;
        results = results.with_array(&distances, &["distance"])?;
    }

    let best_first = results.sort_descending(&["pagerank"])?;
    if let Some(path) = &options.output {
        best_first.write_csv(path, &Csv::new())?;
    }
    Ok(format!("{graph:?}\n{}", best_first.preview(10)?))
}

fn main() -> Result<(), Error> {
    let report = rank(&Options::parse())?;
    if cluster::is_leader() {
        println!("{report}");
    }
    Ok(())
}

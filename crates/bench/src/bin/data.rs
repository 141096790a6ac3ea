//! Times a group-by, PageRank or a stream, and prints JSON.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use isoshard::{Array, Error, Runtime};
use isoshard_data::{Aggregate, Edges, Graph, PageRank, Stream, Table};
use serde_json::{Value, json};

const BUFFER: usize = 1024;

#[derive(Subcommand)]
enum Work {
    /// The sum and the mean of `x` for each `key` of a Parquet file, from opening it
    Groups { file: PathBuf },
    /// 20 iterations on the `source`, `target` and any `weight` of a Parquet file, once the graph is built
    Pagerank { file: PathBuf },
    /// So many integers through three stages and two buffers
    Stream {
        items: u64,
        /// Give the middle stage so many workers
        #[arg(long)]
        workers: Option<usize>,
    },
}

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    work: Work,
    #[arg(long, global = true, default_value_t = 2)]
    threads: usize,
    /// Report the best of this many runs
    #[arg(long, global = true, default_value = "1")]
    repeat: NonZeroUsize,
    /// Save the result in this .npy file
    #[arg(long, global = true)]
    result: Option<PathBuf>,
}

/// The least time of `work`, and its last result.
fn best_of<R>(
    options: &Options,
    work: impl Fn() -> Result<R, Error>,
) -> Result<(Duration, R), Error> {
    let (mut best, mut result) = (Duration::MAX, None);
    for _ in 0..options.repeat.get() {
        drop(result.take());
        let start = Instant::now();
        result = Some(work()?);
        best = best.min(start.elapsed());
    }
    Ok((best, result.expect("it has run")))
}

fn measure(options: &Options) -> Result<Value, Error> {
    let (start, mut building) = (Instant::now(), Duration::ZERO);
    let (time, result) = match &options.work {
        Work::Groups { file } => {
            let aggregates = [Aggregate::sum("x"), Aggregate::mean("x")];
            let (time, groups) =
                best_of(options, || Table::read_parquet(file)?.group_by(&["key"], &aggregates))?;
            (time, groups.to_matrix::<f64>(&["key", "x_sum", "x_mean"], None)?)
        }
        Work::Pagerank { file } => {
            let (table, edges) = (Table::read_parquet(file)?, Edges::new("source", "target"));
            let has_weights = table.schema().column_with_name("weight").is_some();
            let graph = Graph::from_edges(
                &table,
                &if has_weights { edges.weight("weight") } else { edges },
            )?;
            building = start.elapsed();
            best_of(options, || {
                let ranks = graph.pagerank(&PageRank::new().iterations(20), None)?;
                ranks.wait().map(|()| ranks)
            })?
        }
        &Work::Stream { items, workers } => {
            let (time, total) = best_of(options, || {
                let (source, middle) = (Stream::new(0..items).buffer(BUFFER), |item| 2 * item + 1);
                let odd = match workers {
                    Some(workers) => source.map_parallel(workers, BUFFER, middle),
                    None => source.map(middle).buffer(BUFFER),
                };
                odd.into_iter().sum::<Result<u64, _>>()
            })?;
            assert_eq!(total, items * items);
            (time, Array::full(&[], total, None)?)
        }
    };
    options.result.as_ref().map_or(Ok(()), |path| result.save_npy(path))?;
    Ok(json!({ "seconds": time.as_secs_f64(), "building": building.as_secs_f64() }))
}

fn main() -> Result<(), Error> {
    let options = Options::parse();
    println!("{}", Runtime::builder().threads(options.threads).build()?.run(|| measure(&options))?);
    Ok(())
}

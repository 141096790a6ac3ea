//! Times a sum over the ranks that leaves its result on each, as `MPI_Allreduce` does, and prints JSON.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use isoshard::layout::{Mesh, NamedSharding};
use isoshard::{Array, Runtime, cluster};
use serde_json::json;

/// Times a sum of one float32 vector from each rank, from complete terms to a complete sum on every rank
#[derive(Parser)]
struct Options {
    /// The bytes in each vector
    bytes: usize,
    #[arg(long)]
    threads: usize,
    #[arg(long)]
    repeat: NonZeroUsize,
}

fn main() -> Result<()> {
    let Options { bytes, threads, repeat } = Options::parse();
    Runtime::builder().threads(threads).build()?.run(|| {
        let (ranks, len) = (cluster::ranks(), bytes / size_of::<f32>());
        let rows = NamedSharding::parse(&Mesh::new([("x", ranks)])?, "x,None")?;
        let terms = Array::from_fn(&[ranks, len], &rows, |at| (at[0] + at[1] % 1000) as f32)?;
        let mut best = f64::INFINITY;
        for _ in 0..repeat.get() {
            terms.wait()?;
            let start = Instant::now();
            let sum = terms.sum(0);
            sum.wait()?;
            let times = cluster::all_gather(start.elapsed().as_secs_f64())?;
            best = best.min(times.into_iter().fold(0.0, f64::max));
            let own = sum.local_shards()?.remove(0);
            let last = own.data().subscript(len - 1).item::<f32>()?;
            let expected = ranks * (ranks - 1) / 2 + ranks * ((len - 1) % 1000);
            ensure!(own.data().len() == len && last == expected as f32, "the sum is wrong");
        }
        if cluster::is_leader() {
            println!("{}", json!({ "seconds": best, "ranks": ranks }));
        }
        Ok(())
    })
}

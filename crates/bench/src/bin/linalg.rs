//! Times one routine of `isoshard::linalg` on `.npy` files, and prints JSON.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use isoshard::{Array, Error, Runtime, linalg};
use serde_json::{Value, json};

#[derive(Clone, Copy, ValueEnum)]
enum Routine {
    Cholesky,
    Lu,
    Qr,
    QrR,
    Solve,
    SolveMixed,
}

impl Routine {
    fn call(self, a: &Array, b: &Array) -> Result<Vec<Array>, Error> {
        Ok(match self {
            Routine::Cholesky => vec![linalg::cholesky(a)?],
            Routine::Lu => {
                let lu = linalg::lu(a)?;
                vec![lu.factors().clone(), lu.permutation().clone()]
            }
            Routine::Qr => linalg::qr(a).map(|(q, r)| vec![q, r])?,
            Routine::QrR => vec![linalg::qr_r(a)?],
            Routine::Solve => vec![linalg::solve(a, b)?],
            Routine::SolveMixed => {
                let (x, refinement) = linalg::solve_mixed(a, b)?;
                assert!(!refinement.fell_back(), "this would time the fallback: {refinement:?}");
                vec![x]
            }
        })
    }
}

/// Times one routine, from complete operands to complete results
#[derive(Parser)]
struct Options {
    routine: Routine,
    /// The matrix
    a: PathBuf,
    /// The right-hand side of a solve
    b: PathBuf,
    #[arg(long)]
    threads: usize,
    /// Report the best of this many runs
    #[arg(long)]
    repeat: NonZeroUsize,
    /// Save the results in this folder, as 0.npy, 1.npy and so on
    #[arg(long)]
    results: Option<PathBuf>,
}

fn measure(options: &Options) -> Result<Value, Error> {
    let (a, b) = (Array::load_npy(&options.a, None)?, Array::load_npy(&options.b, None)?);
    a.wait().and(b.wait())?;
    let (mut results, mut best) = (Vec::new(), Duration::MAX);
    for _ in 0..options.repeat.get() {
        results.clear();
        let start = Instant::now();
        results = options.routine.call(&a, &b)?;
        results.iter().try_for_each(Array::wait)?;
        best = best.min(start.elapsed());
    }
    let mut fingerprints = Vec::new();
    for (number, result) in results.iter().enumerate() {
        fingerprints.push(result.fingerprint()?.to_string());
        if let Some(folder) = &options.results {
            result.save_npy(folder.join(format!("{number}.npy")))?;
        }
    }
    Ok(json!({ "seconds": best.as_secs_f64(), "fingerprints": fingerprints }))
}

fn main() -> Result<(), Error> {
    let options = Options::parse();
    println!("{}", Runtime::builder().threads(options.threads).build()?.run(|| measure(&options))?);
    Ok(())
}

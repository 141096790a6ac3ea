//! A linear model of one column of a table, trained on a stream of shuffled batches. Its bits are the same on
//! any mesh.

use std::path::PathBuf;

use clap::Parser;
use isoshard::layout::{Mesh, NamedSharding};
use isoshard::{Array, DType, Error, ErrorKind, Key, cluster};
use isoshard_data::{Csv, Loader, Table};

const RATE: f64 = 0.5;

/// Fits one column of a table by its other numeric columns
#[derive(Parser)]
pub(crate) struct Options {
    /// A CSV or Parquet file
    file: PathBuf,
    /// The column to predict
    #[arg(long)]
    target: String,
    /// Split each batch over so many devices [default: one for each rank]
    #[arg(long)]
    shards: Option<usize>,
    /// The kinds of those devices, such as cpu, opencl or cuda
    #[arg(long, default_value = "cpu")]
    devices: String,
    /// The rows in a batch
    #[arg(long, default_value_t = 32)]
    batch: usize,
    /// The passes through the table
    #[arg(long, default_value_t = 20)]
    epochs: usize,
    /// The seed of the shuffle
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub(crate) fn fit(options: &Options) -> Result<String, Error> {
    let table = match options.file.extension().is_some_and(|extension| extension == "parquet") {
        true => Table::read_parquet(&options.file)?,
        false => Table::read_csv(&options.file, &Csv::new())?,
    };
    let numeric = table.schema().fields().iter().filter(|field| field.data_type().is_numeric());
    let names: Vec<_> =
        numeric.map(|field| field.name()).filter(|name| **name != options.target).collect();
    if names.is_empty() || table.is_empty() {
        return Err(Error::new(ErrorKind::Argument, format!("{table:?} has no numbers to fit by")));
    }
    let mesh =
        Mesh::new([("data", options.shards.unwrap_or(cluster::devices()))])?.on(&options.devices)?;
    let rows = NamedSharding::parse(&mesh, "data")?;

    // One rate suits all features once they are on one scale.
    let all = table.to_matrix::<f64>(&names, &rows)?;
    let (mean, spread) = (all.mean(0), all.var(0).sqrt());
    let spread = spread.equal(0.0).select(1.0, &spread);

    let loader =
        Loader::new(&table, options.batch).shuffle(Key::new(options.seed)).epochs(options.epochs);
    let loader = loader.matrix::<f64>(&names).vector::<f64>(&options.target);
    let mut weights = Array::zeros(&[names.len()], DType::F64, None)?;
    let mut bias = Array::zeros(&[], DType::F64, None)?;
    for batch in loader.batches(0, &rows)? {
        let batch = batch?;
        let x = (&batch.arrays[0] - &mean) / &spread;
        let errors = x.matmul(&weights) + &bias - &batch.arrays[1];
        // A short batch takes a shorter step.
        let rate = RATE / (names.len() * options.batch.min(table.len())) as f64;
        weights -= errors.matmul(&x) * rate;
        bias -= errors.sum(0) * rate;
    }

    let slopes = &weights / &spread;
    let mut report =
        format!("{} = {:.4}", options.target, (bias - slopes.matmul(&mean)).item::<f64>()?);
    for (name, slope) in names.iter().zip(slopes.to_vec::<f64>()?) {
        report += &format!(" {slope:+.4} {name}");
    }
    Ok(format!("{report}\nfingerprint {}", weights.fingerprint()?))
}

fn main() -> Result<(), Error> {
    let report = fit(&Options::parse())?;
    if cluster::is_leader() {
        println!("{report}");
    }
    Ok(())
}

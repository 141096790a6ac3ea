//! The count, mean, variance and range of each numeric column of a CSV or Parquet file, by group.

use std::path::{Path, PathBuf};

use clap::Parser;
use isoshard::{Error, Runtime, is_leader};
use isoshard_data::{Aggregate, Csv, Table};

/// Sums up each numeric column of a table
#[derive(Parser)]
pub(crate) struct Options {
    /// A CSV or Parquet file, or a folder of Parquet files
    file: PathBuf,
    /// Group the rows by these columns
    #[arg(long, value_delimiter = ',')]
    by: Vec<String>,
    /// Write all results to this CSV or Parquet file
    #[arg(long)]
    output: Option<PathBuf>,
    /// The CSV file's decimal mark, if its numbers do not tell
    #[arg(long)]
    decimal_mark: Option<char>,
    /// The CSV file's encoding, such as windows-1252, if it is not Unicode
    #[arg(long)]
    encoding: Option<String>,
    /// Keep at most so many MiB in memory
    #[arg(long)]
    memory: Option<u32>,
}

fn is_parquet(path: &Path) -> bool {
    path.is_dir() || path.extension().is_some_and(|extension| extension == "parquet")
}

pub(crate) fn summarize(options: &Options) -> Result<String, Error> {
    let csv = options.decimal_mark.into_iter().fold(Csv::new(), Csv::decimal_mark);
    let table = match is_parquet(&options.file) {
        true => Table::read_parquet(&options.file)?,
        false => Table::read_csv(&options.file, &options.encoding.iter().fold(csv, Csv::encoding))?,
    };

    let (mut aggregates, mut notes) = (vec![Aggregate::count()], String::new());
    for field in table.schema().fields().iter().filter(|field| !options.by.contains(field.name())) {
        if field.data_type().is_numeric() {
            let all = [Aggregate::mean, Aggregate::variance, Aggregate::min, Aggregate::max];
            aggregates.extend(all.map(|aggregate| aggregate(field.name())));
        } else {
            notes += &format!("\n{:?} is left out, since not all of it is numbers", field.name());
        }
    }
    let summary = table.group_by(&options.by, &aggregates)?;

    match &options.output {
        Some(path) if is_parquet(path) => summary.write_parquet(path)?,
        Some(path) => summary.write_csv(path, &Csv::new())?,
        None => {}
    }
    Ok(summary.preview(20)? + &notes)
}

fn main() -> Result<(), Error> {
    let options = Options::parse();
    let budget = options.memory.map(|mebibytes| (mebibytes as usize) << 20);
    let runtime =
        budget.into_iter().fold(Runtime::builder(), |builder, bytes| builder.memory(bytes));
    let summary = runtime.build()?.run(|| summarize(&options))?;
    if is_leader() {
        println!("{summary}");
    }
    Ok(())
}

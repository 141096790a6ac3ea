//! What `convert` and `reshard` share: their paths, their flags and their report.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use isoshard::checkpoint::{Conversion, Converted, Format};
use isoshard_core::internal::{ByteSize, display_path};
use serde_json::{Value, json};

use super::{Reading, Replicated, interrupt, names, write_notes};
use crate::failure::Failure;
use crate::report::Report;
use crate::text::{counted, table};

#[derive(Debug, Args)]
pub(super) struct Writing {
    /// The checkpoint to read: a file or a folder
    #[arg(value_name = "SRC")]
    source: PathBuf,

    /// The file or folder to write, which appears whole or not at all
    #[arg(value_name = "DST")]
    destination: PathBuf,

    /// List the files that would be written, and write none
    #[arg(long, display_order = 93)]
    dry_run: bool,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    replicated: Replicated,
}

impl Writing {
    /// Opens the source, and writes it in `format`, or else its own, as `plan` says.
    pub(super) fn run(
        &self,
        threads: Option<usize>,
        format: Option<Format>,
        plan: impl FnOnce(Conversion) -> Conversion,
    ) -> Result<Written, Failure> {
        let (start, stop, opening) = (Instant::now(), Arc::default(), &self.reading.opening);
        let options = self.reading.options(threads).replicas(self.replicated.policy());
        let options = options.stop(Arc::clone(&stop));
        let source = match format {
            Some(Format::TensorParallel) => opening.open_either(options, &self.source)?,
            _ => opening.open(options, &self.source)?,
        };
        let format = format.unwrap_or(source.format());
        let rules = opening.rules.iter().filter(|_| format == Format::TensorParallel);
        let conversion = rules.fold(plan(Conversion::to(format)), Conversion::rules);
        let conversion = conversion.dry_run(self.dry_run);
        let (source_format, source_layout) = (source.format(), names::format_and_ranks(&source));
        let converted =
            interrupt::deferred(&stop, || source.convert(&self.destination, &conversion))??;
        Ok(Written {
            source_format,
            source_layout,
            format,
            destination: self.destination.clone(),
            is_dry_run: self.dry_run,
            converted,
            seconds: start.elapsed().as_secs_f64(),
        })
    }
}

/// `conversion` with what `--ranks` and `--tp` say.
pub(super) fn with_ranks(
    mut conversion: Conversion,
    ranks: Option<NonZeroUsize>,
    degree: Option<NonZeroUsize>,
) -> Conversion {
    if let Some(ranks) = ranks {
        conversion = conversion.ranks(ranks.get());
    }
    if let Some(degree) = degree {
        conversion = conversion.tensor_parallel(degree.get());
    }
    conversion
}

pub(crate) struct Written {
    source_format: Format,
    source_layout: String,
    format: Format,
    destination: PathBuf,
    is_dry_run: bool,
    converted: Converted,
    seconds: f64,
}

impl Written {
    fn bytes(&self) -> u64 {
        self.converted.files.iter().map(|(_, bytes)| bytes).sum()
    }
}

impl Report for Written {
    fn to_json(&self) -> Value {
        let file = |(name, bytes): &(PathBuf, u64)| {
            let name = name.to_string_lossy();
            json!({ "name": name, "bytes": bytes })
        };
        json!({
            "source_format": self.source_format.name(),
            "format": self.format.name(),
            "dry_run": self.is_dry_run,
            "tensor_count": self.converted.tensors,
            "bytes": self.bytes(),
            "files": self.converted.files.iter().map(file).collect::<Value>(),
            "seconds": self.seconds,
            "notes": self.converted.notes,
        })
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Converted { tensors, files, notes, .. } = &self.converted;
        let verb = if self.is_dry_run { "would write" } else { "wrote" };
        write!(f, "{verb} {} as {}", display_path(&self.destination), self.format)?;
        write!(f, ", from {}: {}", self.source_layout, counted(*tensors, "tensor"))?;
        write!(f, ", {} in {}", ByteSize(self.bytes()), counted(files.len(), "file"))?;
        if self.is_dry_run {
            let row = |(name, bytes): &(PathBuf, u64)| {
                [String::new(), ByteSize(*bytes).to_string(), display_path(name)]
            };
            write!(f, "\n{}", table(&files.iter().map(row).collect::<Vec<_>>(), &[1]))?;
        }
        write_notes(f, notes)
    }
}

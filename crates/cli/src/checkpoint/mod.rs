//! The subcommands on checkpoints, and what they share. None starts the tensor runtime.

pub(crate) mod convert;
pub(crate) mod diff;
pub(crate) mod inspect;
mod interrupt;
pub(crate) mod map;
mod names;
pub(crate) mod reshard;
pub(crate) mod verify;
mod writing;

use std::fmt;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, ValueHint};
use isoshard::Error;
use isoshard::checkpoint::{Checkpoint, OpenOptions, Replicas};
use isoshard_core::internal::ByteSize;

use crate::failure::Failure;
use crate::parse;
use crate::progress::Progress;

/// The flags of every subcommand that reads a checkpoint's headers.
#[derive(Debug, Args)]
struct Opening {
    /// Rules by which tensor-parallel files are split, if they are not Llama's or Megatron's
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, display_order = 90)]
    rules: Option<PathBuf>,
}

impl Opening {
    /// Opens the checkpoint at `path`, by the rules if there are any.
    fn open(&self, options: OpenOptions, path: &Path) -> Result<Checkpoint, Error> {
        self.rules.iter().fold(options, OpenOptions::rules).open(path)
    }

    /// Opens one of two checkpoints, of which the rules may describe either. They are used only if
    /// the format is not known without them.
    fn open_either(&self, options: OpenOptions, path: &Path) -> Result<Checkpoint, Failure> {
        match options.open(path) {
            Err(plain) if self.rules.is_some() => self
                .open(options, path)
                .map_err(|ruled| Failure::new(format_args!("{plain}; and by the rules: {ruled}"))),
            opened => Ok(opened?),
        }
    }
}

/// The flags of every subcommand that reads tensors.
#[derive(Debug, Args)]
struct Reading {
    #[command(flatten)]
    opening: Opening,

    /// Keep the buffers for tensors within this much memory
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    #[arg(default_value = "256MiB", display_order = 91)]
    memory: usize,
}

impl Reading {
    /// The options that these flags give, but for the rules. Progress shows for as long as they, or
    /// a checkpoint that they opened, are alive.
    fn options(&self, threads: Option<usize>) -> OpenOptions {
        let progress = reading_headers();
        let options = OpenOptions::new().memory(self.memory).progress(move |done, total| {
            progress.step(format!("{} of {}", ByteSize(done), ByteSize(total)));
        });
        threads.into_iter().fold(options, OpenOptions::threads)
    }
}

fn reading_headers() -> Progress {
    let progress = Progress::start();
    progress.step("reading headers");
    progress
}

/// The flag of every subcommand that can do without replicas.
#[derive(Debug, Args)]
struct Replicated {
    /// What to do where several ranks hold the same elements
    #[arg(long, value_name = "POLICY", default_value = "compare", display_order = 92)]
    replicas: Policy,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Policy {
    /// Read them all, and refuse the checkpoint if they differ
    Compare,
    /// Read the lowest rank's
    First,
}

impl Replicated {
    fn policy(&self) -> Replicas {
        match self.replicas {
            Policy::Compare => Replicas::Compare,
            Policy::First => Replicas::First,
        }
    }
}

/// A name from a file, safe for a terminal and short enough for a table.
fn shown(name: &str) -> String {
    const LONGEST: usize = 200;
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", name[..end].escape_debug()),
        None => name.escape_debug().to_string(),
    }
}

/// Adds a line for each note to a report.
fn write_notes(f: &mut fmt::Formatter<'_>, notes: &[String]) -> fmt::Result {
    notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
}

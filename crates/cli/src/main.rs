//! The `isoshard` command: arguments and printing around the library.
//!
//! Each subcommand is a module with its `Arguments`. Running them gives a [`Report`](report::Report) or a
//! [`Failure`], and only [`report`] prints either. Under a launcher, all ranks run the subcommands that
//! compute, and the leader alone runs the others and prints.

#![forbid(unsafe_code)]

mod advise;
mod checkpoint;
mod cholesky;
mod completions;
mod devices;
mod effort;
mod einsum;
mod failure;
mod grid;
mod inputs;
mod layout;
mod matmul;
mod measure;
mod memory;
mod options;
mod outputs;
mod parse;
mod progress;
mod ranks;
mod report;
mod text;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, value_parser};
use isoshard::{Runtime, cluster};

use crate::failure::Failure;
use crate::report::{Format, Outcome};

/// Tensors sharded across a mesh of devices, with the same bits on any mesh.
#[derive(Debug, Parser)]
#[command(name = "isoshard", version, after_help = EXAMPLES)]
struct Invocation {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON object instead of text
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    /// Number of threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", display_order = 100)]
    #[arg(value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

const EXAMPLES: &str = "\
Examples:
  isoshard layout --mesh x=4,y=2 --spec x,y --shape 8,4
  isoshard matmul --size 256
  isoshard einsum 'ij,jk->ik' A.npy B.npy -o C.npy
  isoshard advise 'ij,jk->ik' --shape 8192,8192 --shape 8192,8192 --mesh x=4,y=2
  isoshard cholesky --size 256
  isoshard devices
  isoshard convert run/ model.safetensors --to safetensors
  isoshard reshard run/ resumed/ --ranks 6";

#[derive(Debug, Subcommand)]
enum Command {
    /// Draw which device holds which part of an array
    Layout(layout::Arguments),
    /// Multiply two matrices under one layout, or compare several
    Matmul(matmul::Arguments),
    /// Contract or sum arrays, as NumPy's einsum does
    Einsum(einsum::Arguments),
    /// Rank the layouts of a contraction by their estimated time
    Advise(advise::Arguments),
    /// Factor a symmetric positive definite matrix, tile by tile
    Cholesky(cholesky::Arguments),
    /// List the CPU and the GPUs, or check that they give the same bits
    Devices(devices::Arguments),
    /// List a checkpoint's tensors, layouts and optimizer groups
    Inspect(checkpoint::inspect::Arguments),
    /// Check that a checkpoint is complete and undamaged
    Verify(checkpoint::verify::Arguments),
    /// Compare two checkpoints bit for bit, in any formats
    Diff(checkpoint::diff::Arguments),
    /// Write a checkpoint in another format
    Convert(checkpoint::convert::Arguments),
    /// Write a checkpoint for another number of ranks
    Reshard(checkpoint::reshard::Arguments),
    /// Validate or print affine maps, in DeepSpeed's serialised form
    Map(checkpoint::map::Arguments),
    /// Print the script with which a shell completes this command
    Completions(completions::Arguments),
}

impl Command {
    /// Whether the ranks share its work.
    fn is_collective(&self) -> bool {
        matches!(self, Command::Matmul(_) | Command::Einsum(_) | Command::Cholesky(_))
    }
}

impl Invocation {
    fn run(&self) -> Result<Box<dyn Outcome>, Failure> {
        let mut runtime = Runtime::builder();
        let threads = self.threads.map(usize::from);
        if let Some(threads) = threads {
            runtime = runtime.threads(threads);
        }
        Ok(match &self.command {
            Command::Layout(arguments) => Box::new(arguments.run()?),
            Command::Matmul(arguments) => Box::new(arguments.run(runtime)?),
            Command::Cholesky(arguments) => Box::new(arguments.run(runtime)?),
            Command::Einsum(arguments) => Box::new(arguments.run(runtime)?),
            Command::Advise(arguments) => Box::new(arguments.run(runtime)?),
            Command::Devices(arguments) => Box::new(arguments.run(runtime)?),
            Command::Inspect(arguments) => Box::new(arguments.run()?),
            Command::Verify(arguments) => Box::new(arguments.run(threads)),
            Command::Diff(arguments) => Box::new(arguments.run(threads)?),
            Command::Convert(arguments) => Box::new(arguments.run(threads)?),
            Command::Reshard(arguments) => Box::new(arguments.run(threads)?),
            Command::Map(arguments) => arguments.run()?,
            Command::Completions(arguments) => Box::new(arguments.run(Invocation::command())),
        })
    }
}

fn main() -> ExitCode {
    let parsed = Invocation::try_parse();
    let format = Format::new(match &parsed {
        Ok(invocation) => invocation.json,
        // The parser gave up, perhaps before it came to this flag.
        Err(_) => std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json"),
    });
    if let Err(error) = cluster::join() {
        // There is no leader, and a launcher ends all processes with the first, so each must say it.
        return format.print(Err(error.into())).into();
    }
    match parsed {
        Ok(invocation) if invocation.command.is_collective() => {
            let outcome = invocation.run();
            report::once(|| format.print(outcome))
        }
        Ok(invocation) => report::once(|| format.print(invocation.run())),
        Err(error) => report::once(|| format.print_usage(&error)),
    }
}

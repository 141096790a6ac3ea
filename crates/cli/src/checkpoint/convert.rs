//! `isoshard convert`: a checkpoint in another format.

use std::num::NonZeroUsize;

use clap::Args;
use isoshard::checkpoint::{Conversion, Format, StoredType};

use super::names;
use super::writing::{Writing, with_ranks};
use crate::failure::Failure;
use crate::parse;
use crate::report::Report;

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    writing: Writing,

    /// The format to write
    #[arg(long, value_name = "FORMAT", value_parser = names::formats())]
    to: Format,

    /// Keep the optimizer's state, as dcp, zero, universal and isoshard do unasked
    #[arg(long)]
    with_optimizer: bool,

    /// Leave out the optimizer's state, as the other formats do unasked
    #[arg(long, conflicts_with = "with_optimizer")]
    weights_only: bool,

    /// Cast floating-point tensors to this type
    #[arg(long, value_name = "TYPE", value_parser = names::float_types())]
    dtype: Option<StoredType>,

    /// Keep only the tensors whose names match, as in 'layers.0.*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,

    /// Most bytes of tensors in one file of the format hf, such as 2GB
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    max_shard_size: Option<usize>,

    /// Number of ranks that share the data [default: the source's]
    #[arg(long, value_name = "N", value_parser = parse::count::<NonZeroUsize>)]
    ranks: Option<NonZeroUsize>,

    /// Number of tensor-parallel ranks [default: the source's]
    #[arg(long, value_name = "N", value_parser = parse::count::<NonZeroUsize>)]
    tp: Option<NonZeroUsize>,
}

const EXAMPLES: &str = "\
Examples:
  isoshard convert run/ model.safetensors --to safetensors --dtype bf16
  isoshard convert run/ export/ --to hf --max-shard-size 2GB
  isoshard convert run/ resumed/ --to zero2 --ranks 6";

impl Arguments {
    pub(crate) fn run(&self, threads: Option<usize>) -> Result<impl Report + use<>, Failure> {
        self.writing.run(threads, Some(self.to), |conversion| self.plan(conversion))
    }

    fn plan(&self, conversion: Conversion) -> Conversion {
        let mut conversion = self.only.iter().fold(conversion, Conversion::only);
        if self.with_optimizer || self.weights_only {
            conversion = conversion.with_optimizer(self.with_optimizer);
        }
        if let Some(dtype) = self.dtype {
            conversion = conversion.dtype(dtype);
        }
        if let Some(bytes) = self.max_shard_size {
            conversion = conversion.max_shard_size(bytes as u64);
        }
        with_ranks(conversion, self.ranks, self.tp)
    }
}

//! `isoshard reshard`: a checkpoint in its own format, with all that it holds, for other ranks.

use std::num::NonZeroUsize;

use clap::{ArgGroup, Args};

use super::writing::{Writing, with_ranks};
use crate::failure::Failure;
use crate::parse;
use crate::report::Report;

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("count").required(true).multiple(true))]
pub(crate) struct Arguments {
    #[command(flatten)]
    writing: Writing,

    /// Number of ranks that share the data, for ZeRO, DCP and isoshard
    #[arg(long, value_name = "N", group = "count", value_parser = parse::count::<NonZeroUsize>)]
    ranks: Option<NonZeroUsize>,

    /// Number of tensor-parallel ranks, for Llama, Megatron, AutoTP and files with rules
    #[arg(long, value_name = "N", group = "count", value_parser = parse::count::<NonZeroUsize>)]
    tp: Option<NonZeroUsize>,
}

const EXAMPLES: &str = "\
Examples:
  isoshard reshard run/ resumed/ --ranks 6
  isoshard reshard llama/ llama-tp1/ --tp 1";

impl Arguments {
    pub(crate) fn run(&self, threads: Option<usize>) -> Result<impl Report + use<>, Failure> {
        self.writing.run(threads, None, |conversion| {
            with_ranks(conversion.with_optimizer(true), self.ranks, self.tp)
        })
    }
}

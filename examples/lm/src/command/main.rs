//! The `isoshard-lm` command: arguments and printing around the package's library.

#![forbid(unsafe_code)]

mod finetune;
mod generate;
mod placement;
mod trainer;
mod transcript;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, value_parser};
use isoshard::{Runtime, cluster};
use isoshard_lm::ranks::{agree, on_leader};

use crate::placement::Placement;

const DEFAULT_MODEL: &str = "distilbert/distilgpt2";

const EXAMPLES: &str = "\
Examples:
  isoshard-lm generate 'The night train' --mesh model=2
  isoshard-lm finetune book.txt --output tuned --steps 4 --mesh data=4
  isoshard-lm finetune book.txt --output tuned --steps 8 --mesh model=3 --resume
  isoshard-lm generate 'The night train' --model tuned --temperature 0.8";

/// GPT-2 and Llama, with the same bits on any mesh.
#[derive(Debug, Parser)]
#[command(name = "isoshard-lm", version, after_help = EXAMPLES)]
struct Invocation {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Continue one or more prompts
    Generate(generate::Arguments),
    /// Train a model further on a text file
    Finetune(finetune::Arguments),
}

/// The flags of both subcommands. None of them changes a result.
#[derive(Debug, Args)]
#[command(next_help_heading = "Placement and output")]
struct Common {
    #[command(flatten)]
    placement: Placement,

    /// Number of threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// Give every device private memory, so that each transfer is a real copy
    #[arg(long, global = true)]
    isolated: bool,

    /// Print one JSON object at the end, instead of text
    #[arg(long, global = true)]
    json: bool,
}

impl Invocation {
    fn run(&self) -> Result<()> {
        let mut runtime = Runtime::builder().isolated(self.common.isolated);
        if let Some(threads) = self.common.threads {
            runtime = runtime.threads(threads.into());
        }
        agree(runtime.build().map_err(Into::into))?.run(|| match &self.command {
            Command::Generate(arguments) => arguments.run(&self.common),
            Command::Finetune(arguments) => arguments.run(&self.common),
        })
    }
}

/// A parser of finite numbers for which `is_valid` holds.
fn number(
    what: &'static str,
    is_valid: fn(f64) -> bool,
) -> impl Fn(&str) -> Result<f64> + Clone + Send + Sync {
    move |text| {
        let number =
            text.parse().ok().filter(|&number: &f64| number.is_finite() && is_valid(number));
        number.context(format!("it must be {what}"))
    }
}

fn main() -> ExitCode {
    let parsed = Invocation::try_parse();
    let is_json = parsed.as_ref().is_ok_and(|invocation| invocation.common.json);
    if let Err(error) = cluster::join() {
        // There is no leader to say it for all.
        return conclude(Err(error.into()), is_json).into();
    }
    let outcome = parsed.map(|invocation| invocation.run());
    let code = on_leader(|| match outcome {
        Ok(result) => Ok(conclude(result, is_json)),
        Err(usage) => {
            let _ = usage.print();
            Ok(usage.exit_code() as u8)
        }
    });
    code.map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Prints the error, if there is one, and gives the exit code.
fn conclude(result: Result<()>, is_json: bool) -> u8 {
    let Err(error) = result else { return 0 };
    // A reader such as `head` has seen enough.
    if error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return 0;
    }
    let message = format!("{error:#}");
    if is_json {
        let _ = writeln!(io::stdout(), "{}", serde_json::json!({ "error": message }));
    }
    let _ = writeln!(io::stderr(), "error: {}", transcript::harmless(&message));
    1
}

//! All printing, and the exit codes.
//!
//! Nothing is printed until a subcommand has finished, so standard output holds one report or one
//! error, never a part of each. `println!` has no place here: it panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use isoshard::cluster;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::text::merged;

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const USAGE: u8 = 2;

/// What a subcommand found. [`Display`] gives it as text, without a final newline.
pub(crate) trait Report: Display {
    /// The same as a JSON object.
    fn to_json(&self) -> Value;

    /// What the user should know, though the command succeeds. It goes to standard error.
    fn warning(&self) -> Option<String> {
        None
    }

    /// What a check found wrong. The report is still printed, but the command fails.
    fn fault(&self) -> Option<Failure> {
        None
    }
}

/// What a subcommand leaves to be printed: a [`Report`], or what is too large to be kept as one.
pub(crate) trait Outcome {
    /// Prints it, and gives the reason if the command then fails.
    fn print(&self, format: Format) -> Option<Failure>;
}

impl<R: Report> Outcome for R {
    fn print(&self, format: Format) -> Option<Failure> {
        if let Some(warning) = self.warning() {
            // A warning that cannot be written is no reason to withhold the report.
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        let fault = self.fault();
        let written = match format {
            Format::Text => write_line(self),
            Format::Json => {
                write_line(merged([self.to_json()].into_iter().chain(fault.iter().map(error_json))))
            }
        };
        fault.or(written.err().map(unwritable))
    }
}

/// What goes to standard output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    pub(crate) fn new(is_json: bool) -> Self {
        if is_json { Format::Json } else { Format::Text }
    }

    /// Prints the outcome of a subcommand, and gives the exit code.
    pub(crate) fn print(self, outcome: Result<Box<dyn Outcome>, Failure>) -> u8 {
        let failure = match outcome {
            Ok(outcome) => outcome.print(self),
            Err(failure) => {
                self.print_error_object(&failure);
                Some(failure)
            }
        };
        conclude(failure)
    }

    /// Prints what the argument parser has to say, which may be the help or the version.
    pub(crate) fn print_usage(self, error: &clap::Error) -> u8 {
        let written = error.print();
        if !error.use_stderr() {
            return conclude(written.err().map(unwritable));
        }
        // The first paragraph has the cause; the others remind a person of the syntax.
        let text = error.to_string();
        let cause = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
        self.print_error_object(cause.collect::<Vec<_>>().join(" ").trim_start_matches("error: "));
        USAGE
    }

    fn print_error_object(self, message: impl Display) {
        if self == Format::Json {
            // If this fails too, the first failure is still the one to tell.
            let _ = write_line(error_json(message));
        }
    }
}

/// Has the leader alone call `print`, and gives its exit code to all ranks. They wait for it, since a
/// launcher may end the leader as soon as another rank has failed.
pub(crate) fn once(print: impl FnOnce() -> u8) -> ExitCode {
    if cluster::ranks() == 1 {
        return print().into();
    }
    let mut own = None;
    let shared = cluster::on_leader(|| Ok(*own.insert(print())));
    // A leader that has failed has given its reason already.
    let parted =
        |error| if own == Some(SUCCESS) { conclude(Some(Failure::new(error))) } else { FAILURE };
    shared.unwrap_or_else(parted).into()
}

/// Whenever the command fails, its object has this key.
fn error_json(message: impl Display) -> Value {
    json!({ "error": message.to_string() })
}

fn write_line(text: impl Display) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    writeln!(output, "{text}").and_then(|()| output.flush())
}

pub(crate) fn unwritable(error: io::Error) -> Failure {
    Failure::from(error).about("cannot write to standard output")
}

fn conclude(failure: Option<Failure>) -> u8 {
    let Some(failure) = failure else { return SUCCESS };
    // Without standard error, the exit code is all that is left to speak with.
    let _ = writeln!(io::stderr(), "error: {failure}");
    FAILURE
}

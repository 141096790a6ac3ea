//! `isoshard diff`: whether two checkpoints hold the same bits.

use std::fmt;
use std::path::PathBuf;

use clap::Args;
use isoshard::checkpoint::{Comparison, Difference, Format, Mismatch, Role, Selection};
use isoshard_core::internal::display_path;
use serde_json::{Value, json};

use super::{Reading, Replicated, shown, write_notes};
use crate::failure::{Failure, refuse};
use crate::report::Report;
use crate::text::{counted, merged};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A checkpoint: a file or a folder
    #[arg(value_name = "A")]
    first: PathBuf,

    /// Another, in any format
    #[arg(value_name = "B")]
    second: PathBuf,

    /// Compare only the tensors whose names match, as in 'layers.0.*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,

    /// Compare only the model's own tensors, not the optimizer's state
    #[arg(long)]
    weights_only: bool,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    replicated: Replicated,
}

const EXAMPLES: &str = "\
Exits with 1 if the tensors differ.

Examples:
  isoshard diff run/ resumed/
  isoshard diff run/ model.safetensors --weights-only";

/// The most tensors that the text lists as being on one side only.
const MOST_ALONE: usize = 5;

impl Arguments {
    pub(crate) fn run(&self, threads: Option<usize>) -> Result<impl Report + use<>, Failure> {
        let options = self.reading.options(threads).replicas(self.replicated.policy());
        let open = |path| self.reading.opening.open_either(options.clone(), path);
        let (first, second) = (open(&self.first)?, open(&self.second)?);
        let formats = [first.format(), second.format()];
        if self.reading.opening.rules.is_some() && !formats.contains(&Format::TensorParallel) {
            refuse!("--rules does not apply to the formats {} and {}", formats[0], formats[1]);
        }
        let selection = Selection::new().weights_only(self.weights_only);
        let selection = self.only.iter().fold(selection, Selection::only);
        let mut comparison = first.diff(&second, &selection)?;

        let paths = [&self.first, &self.second].map(|path| display_path(path));
        for (path, checkpoint) in paths.iter().zip([&first, &second]) {
            comparison
                .notes
                .extend(checkpoint.notes().iter().map(|note| format!("{path}: {note}")));
        }
        Ok(Compared { paths, comparison })
    }
}

struct Compared {
    paths: [String; 2],
    comparison: Comparison,
}

/// The side that alone has the tensor, if one does.
fn side_of(difference: &Difference) -> Option<usize> {
    [Mismatch::OnlyInFirst, Mismatch::OnlyInSecond].iter().position(|it| *it == difference.mismatch)
}

impl Compared {
    fn line(&self, difference: &Difference) -> String {
        let how = match side_of(difference) {
            Some(side) => format!("only in {}", self.paths[side]),
            None => difference.mismatch.to_string(),
        };
        format!("{}: {how}", shown(&difference.name))
    }
}

impl Report for Compared {
    fn to_json(&self) -> Value {
        let difference = |Difference { name, mismatch, .. }: &Difference| {
            let how = match mismatch {
                Mismatch::OnlyInFirst => json!({ "kind": "only_in_a" }),
                Mismatch::OnlyInSecond => json!({ "kind": "only_in_b" }),
                Mismatch::Shape([a, b]) => json!({ "kind": "shape", "a": a, "b": b }),
                Mismatch::DType([a, b]) => json!({ "kind": "dtype", "a": a.name(), "b": b.name() }),
                Mismatch::Elements { index, values: [a, b], count, .. } => {
                    json!({ "kind": "elements", "index": index, "a": a, "b": b, "count": count })
                }
                _ => json!({ "kind": "other" }),
            };
            merged([json!({ "name": name }), how])
        };
        let Comparison { equal, differences, notes, .. } = &self.comparison;
        json!({
            "equal": differences.is_empty(),
            "tensor_count": equal + differences.len(),
            "differences": differences.iter().map(difference).collect::<Value>(),
            "notes": notes,
        })
    }

    fn fault(&self) -> Option<Failure> {
        let differences = &self.comparison.differences;
        let first = differences.iter().min_by_key(|difference| side_of(difference).is_some())?;
        Some(Failure::new(self.line(first)).about("the checkpoints differ"))
    }
}

impl fmt::Display for Compared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { equal, differences, notes, .. } = &self.comparison;
        for side in [None, Some(0), Some(1)] {
            let mut listed = differences.iter().filter(|difference| side_of(difference) == side);
            let most = if side.is_some() { MOST_ALONE } else { usize::MAX };
            for difference in listed.by_ref().take(most) {
                writeln!(f, "{}", self.line(difference))?;
            }
            if let (Some(side), more @ 1..) = (side, listed.count()) {
                writeln!(f, "and {more} more only in {}", self.paths[side])?;
            }
        }
        let tensors = counted(equal + differences.len(), "tensor");
        match differences.len() {
            0 => write!(f, "equal: {tensors}, bit for bit")?,
            count => write!(f, "different: {count} of {tensors}")?,
        }
        let is_extra = |it: &Difference| matches!(it.role, Role::Optimizer(_) | Role::Other);
        if !differences.is_empty() && differences.iter().all(is_extra) {
            write!(f, "\nNo weight differs; --weights-only compares those alone.")?;
        }
        write_notes(f, notes)
    }
}

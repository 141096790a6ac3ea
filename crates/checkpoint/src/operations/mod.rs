//! What users do with whole checkpoints: describe, verify, compare and convert them.

mod convert;
mod describe;
mod diff;
mod element;
mod pairing;
mod select;
mod verify;

pub use convert::{Conversion, Converted, convert};
pub use describe::{OptimizerGroup, Setting, describe_layout, groups, settings};
pub use diff::{Comparison, Difference, Mismatch, diff};
pub use select::Selection;
pub use verify::{Verified, verify, verify_data};

use std::fmt;

use crate::model::Entry;
use crate::quoted;

/// `2 tensors ('a', 'b')`, with the first few names only.
fn listed(entries: &[&Entry]) -> String {
    const SHOWN: usize = 3;
    let mut names: Vec<_> = entries.iter().take(SHOWN).map(|entry| quoted(&entry.name)).collect();
    names.extend((entries.len() > SHOWN).then(|| "...".to_owned()));
    let plural = if entries.len() == 1 { "" } else { "s" };
    format!("{} tensor{plural} ({})", entries.len(), names.join(", "))
}

/// Ends a report with a line for each of its `notes`.
fn write_notes(f: &mut fmt::Formatter<'_>, notes: &[String]) -> fmt::Result {
    notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
}

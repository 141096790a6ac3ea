//! Choosing tensors by name and by role.

use glob::Pattern;
use rustc_hash::FxHashSet;

use super::verify;
use crate::error::{error, refuse};
use crate::model::{Entry, Role};
use crate::{Checkpoint, Result, quoted};

/// Which tensors to compare or to convert. By default, all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selection {
    patterns: Vec<String>,
    pub(super) is_weights_only: bool,
}

impl Selection {
    /// All tensors.
    pub fn new() -> Self {
        Selection::default()
    }

    /// Keeps only the tensors whose name or key matches this pattern or an earlier one, and the
    /// optimizer's state for them. `*` is any text, `?` one character, and `[0-3]` one of a set.
    pub fn only(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// Keeps only the model's own tensors: its parameters, frozen or not, and its buffers.
    pub fn weights_only(self, is_weights_only: bool) -> Self {
        Selection { is_weights_only, ..self }
    }

    /// Refuses to go on without an optimizer's state that is selected, but could not be read.
    pub(super) fn check_readable(&self, checkpoint: &Checkpoint) -> Result<()> {
        match verify(checkpoint) {
            Err(why) if !self.is_weights_only => {
                refuse!(Format, "{why}; convert and diff take those with --weights-only")
            }
            _ => Ok(()),
        }
    }

    /// Whether the patterns admit each of `entries`.
    ///
    /// A pattern that matches nothing is refused, since it is most likely mistyped.
    pub(super) fn matches(&self, entries: &[&Entry]) -> Result<Vec<bool>> {
        let mut matched = vec![self.patterns.is_empty(); entries.len()];
        for text in &self.patterns {
            let pattern = parse(text)?;
            // A name with brackets in it should need no escapes.
            let fits = |name: &String| name == text || pattern.matches(name);
            let found: Vec<_> = (0..entries.len())
                .filter(|&at| fits(&entries[at].name) || fits(&entries[at].key))
                .collect();
            let text = quoted(text);
            let Some(&first) = found.first() else {
                let example = entries.first().map(|entry| quoted(&entry.name));
                let hint = example.map(|name| format!("; a name here is {name}"));
                refuse!(Argument, "no tensor matches {text}{}", hint.unwrap_or_default());
            };
            if self.is_weights_only && !found.iter().any(|&at| entries[at].is_in_model()) {
                let name = quoted(&entries[first].name);
                refuse!(
                    Argument,
                    "{text} matches no weight, only tensors such as {name}, which are left out \
                     with the optimizer's state"
                );
            }
            found.into_iter().for_each(|at| matched[at] = true);
        }
        let chosen = entries.iter().zip(&matched).filter(|(entry, is)| **is && entry.is_in_model());
        let keys: FxHashSet<_> = chosen.map(|(entry, _)| &entry.key).collect();
        for (entry, matched) in entries.iter().zip(&mut matched) {
            *matched |= matches!(entry.role, Role::Optimizer(_)) && keys.contains(&entry.key);
        }
        Ok(matched)
    }
}

fn parse(text: &str) -> Result<Pattern> {
    // Names are not paths, so `**` can only mean `*`.
    let mut characters: Vec<_> = text.chars().collect();
    characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    Pattern::new(&String::from_iter(characters))
        .map_err(|fault| error!(Argument, "{} is not a pattern: {}", quoted(text), fault.msg))
}

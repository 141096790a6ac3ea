//! The failures that have stopped tasks from writing one buffer.

use crate::Failure;

/// Each failure with the number of the task that it stopped. None is kept if an earlier task had an
/// earlier failure.
#[derive(Debug, Default)]
pub(crate) struct Poison(Vec<(u64, Failure)>);

impl Poison {
    /// Has the tasks after the one numbered `sequence` inherit `failure`.
    pub(crate) fn add(&mut self, sequence: u64, failure: &Failure) {
        if !self.0.iter().any(|(task, known)| *task <= sequence && known.order <= failure.order) {
            self.0.retain(|(task, known)| *task < sequence || known.order < failure.order);
            self.0.push((sequence, failure.clone()));
        }
    }

    /// The failure that the task numbered `sequence` inherits.
    pub(crate) fn before(&self, sequence: u64) -> Option<&Failure> {
        let earlier = self.0.iter().filter(|(task, _)| *task < sequence);
        earlier.map(|(_, failure)| failure).min_by_key(|failure| failure.order)
    }
}

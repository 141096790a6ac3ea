//! Signs of life during long work, on the leader's terminal only.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use isoshard::cluster;

/// A line on standard error that names the current step, and is erased when dropped.
#[derive(Debug)]
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn start() -> Self {
        if !cluster::is_leader() {
            return Progress(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        // Ticking takes a thread, which would disturb timings for nothing where no one watches.
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(200));
        }
        Progress(spinner)
    }

    pub(crate) fn step(&self, step: impl Into<String>) {
        self.0.set_message(step.into());
    }
}

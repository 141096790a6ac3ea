//! How the ranks of a flow come to one outcome.

use std::sync::Arc;

use crate::Failure;
use crate::flow::scope::{Conclusion, Scope, Site};
use crate::ranks::What;

impl Scope<'_, '_> {
    /// Has all ranks hear whether any has met a failure or a cancellation by now.
    ///
    /// # Errors
    /// The flow's failure, if one has met that.
    pub(in crate::flow) fn compare_notes(&self, site: Site) -> Result<(), Failure> {
        let own = (self.status.failure().is_some(), self.canceller().is_cancelled());
        let what = What::Flow(
            "a check for failures after task",
            self.spread().tasks.saturating_sub(1),
            site,
        );
        let heard = self.executor.combine(("notes", what), own, |a, b| (a.0 || b.0, a.1 || b.1));
        match heard {
            Ok((false, false)) => Ok(()),
            Ok((false, true)) => {
                self.canceller().cancel();
                self.spread().is_over = true;
                Ok(())
            }
            _ => self.settle(),
        }
    }

    /// The earliest failure on any rank, with the number of its step. No task may be unfinished here.
    pub(in crate::flow) fn agree_on_failure(&self) -> Option<(u64, Failure)> {
        let step = ("settle", What::Text("the end of a flow's tasks"));
        let agreed = self.executor.earliest(step, self.status.failure());
        self.spread().is_over |= agreed.is_some();
        agreed.inspect(|(step, failure)| self.status.fail(*step, failure.clone()))
    }

    /// Ends the flow, whose program has returned `error` on this rank, and restores its data.
    ///
    /// # Errors
    /// The flow's failure, or the error of the first rank whose program has one, unless all have that.
    pub(in crate::flow) fn conclude(
        &self,
        error: Option<Arc<dyn std::error::Error + Send + Sync>>,
    ) -> Result<(), Conclusion> {
        let errors = self.executor.cluster().expect("it has ranks").errors;
        let what = match &error {
            Some(error) => {
                What::Other(Arc::new(format!("the end of a flow, with the error \"{error}\"")))
            }
            None => What::Text("the end of a flow"),
        };
        // The first rank's error, and whether all have it.
        let rank = self.spread().books.seat.rank;
        let own = (error.map(|error| (rank, (errors.encode)(&*error))), true);
        let heard = self.executor.combine(("end of flow", what), own, |a, b| {
            let is_same =
                a.0.as_ref().map(|(_, error)| error) == b.0.as_ref().map(|(_, error)| error);
            (a.0.into_iter().chain(b.0).min(), a.1 && b.1 && is_same)
        });
        let has_failed = self.settle().is_err();
        let step = self.step("restore", What::Text("the end of a flow"), false);
        self.spread().books.restore(&step, self.executor, has_failed);
        drop(step);
        self.settle().map_err(Conclusion::Failure)?;
        match heard.map_err(Conclusion::Failure)? {
            (Some((_, (code, text))), false) => Err(Conclusion::Error((errors.decode)(code, text))),
            _ => Ok(()),
        }
    }
}

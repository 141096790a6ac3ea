//! Small values that all ranks are to have alike.

use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Cargo, Seat, What};
use crate::schedule::{Way, next_sequence};
use crate::transfer::{Transfer, decoded, encoded};
use crate::{Cause, Executor, Failure};

impl Executor {
    /// Takes a [step](Executor::step) in which every rank gets the `own` values of all, merged. That takes
    /// a logarithm of their number in messages. `merge` must give the same in any order, and however often
    /// it meets one rank's value.
    ///
    /// # Errors
    /// If the ranks cannot go on together.
    ///
    /// # Panics
    /// If the value cannot be encoded or decoded, and as [`Executor::step`].
    #[track_caller]
    pub fn combine<V: Transfer>(
        &self,
        (essence, what): (impl Hash, What),
        own: V,
        merge: impl Fn(V, V) -> V,
    ) -> Result<V, Failure> {
        let (mut step, site) = (self.step(essence, what), Location::caller());
        let (Seat { rank, ranks, .. }, mut value) = (step.seat(), own);
        let received = Arc::new(Mutex::new(None));
        let (failed, cluster) = (Arc::clone(&received), self.cluster().expect("it takes steps"));
        step = step
            .watched(Arc::new(move |failure| *failed.lock() = Some(Err(failure.clone()))), true);
        step.manner.is_uncounted = true;
        for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < ranks) {
            let (key, bytes) = ((step.count(), 0), encoded(&value).expect("it can be encoded"));
            step.errand(
                (Way::Out, (rank + distance) % ranks),
                key,
                (Cargo::Bytes(bytes), None),
                &[],
            );
            let slot = Arc::clone(&received);
            let keep = Cargo::Decoder(Box::new(move |bytes| {
                slot.lock().get_or_insert_with(|| Ok(bytes.to_vec()));
                Ok(())
            }));
            step.errand((Way::In, (rank + ranks - distance) % ranks), key, (keep, None), &[])
                .wait();
            let bytes = received.lock().take().expect("the errand has ended");
            let bytes = bytes.inspect_err(|failure| {
                // The ranks that wait for this one's next message would never get it.
                if !matches!(failure.cause, Cause::Ranks(_)) {
                    cluster.abandon(failure);
                }
            });
            value = match (bytes, cluster.verdict()) {
                (Ok(bytes), _) => merge(value, decoded(&bytes).expect("it can be decoded")),
                (Err(_), Some(cause)) => {
                    return Err(Failure::new((self.queue.moment(), next_sequence()), site, cause));
                }
                (Err(failure), None) => return Err(failure),
            };
        }
        Ok(value)
    }

    /// Takes a [step](Executor::step) in which every rank learns the earliest of their failures.
    ///
    /// # Errors
    /// That failure, or as [`Executor::combine`].
    #[track_caller]
    pub fn agree(&self, step: (impl Hash, What), own: Result<(), Failure>) -> Result<(), Failure> {
        self.earliest(step, own.err().map(|failure| (0, failure)))
            .map_or(Ok(()), |(_, failure)| Err(failure))
    }

    /// [`Executor::agree`] for failures that come with a number, of which the least counts first.
    #[track_caller]
    pub(crate) fn earliest(
        &self,
        step: (impl Hash, What),
        own: Option<(u64, Failure)>,
    ) -> Option<(u64, Failure)> {
        let errors = self.cluster().expect("it takes steps").errors;
        let own = own.map(|(number, failure)| (number, errors.write(&failure)));
        let key =
            |(number, bytes): &(u64, Vec<u8>)| (*number, errors.read(bytes).order, bytes.clone());
        match self.combine(step, own, |a, b| a.into_iter().chain(b).min_by_key(key)) {
            Ok(agreed) => agreed.map(|(number, bytes)| (number, errors.read(&bytes))),
            Err(failure) => Some((0, failure)),
        }
    }
}

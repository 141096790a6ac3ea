//! Joining the other ranks, and parting from them.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::{Cluster, ErrorCodec, PANICKED, Resources, Seat, Transport, What};
use crate::{Costs, Executor, Failure, Monitor, Schedule};

/// A rank's stay among the others. If it is dropped before it has [left](Membership::leave), their
/// errands fail.
#[derive(Debug)]
pub struct Membership {
    cluster: Arc<Cluster>,
    thread: Option<JoinHandle<()>>,
    has_left: bool,
}

impl Membership {
    /// Starts to take messages from `transport`.
    ///
    /// # Errors
    /// If the system cannot start a thread.
    pub fn join(
        transport: Box<dyn Transport>,
        place: (Seat, Resources),
        errors: ErrorCodec,
    ) -> io::Result<Self> {
        let cluster = Arc::new(Cluster::new(transport, place, errors));
        let served = Arc::clone(&cluster);
        let builder = thread::Builder::new().name("isoshard-messages".to_owned());
        Ok(Membership {
            cluster,
            thread: Some(builder.spawn(move || served.serve())?),
            has_left: false,
        })
    }

    /// The connection, for executors.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// Finishes this rank's tasks, and waits for the others to leave too. `what` says why it does.
    ///
    /// # Errors
    /// If the ranks did not run one program to its end.
    pub fn leave(mut self, what: What) -> Result<(), Failure> {
        let (monitor, cluster) = (Monitor::new("", &Costs::default()), Arc::clone(&self.cluster));
        let executor =
            Executor::new(NonZeroUsize::MIN, Schedule::Learned, monitor, None, Some(cluster));
        let outcome =
            executor.expect("it starts no thread").combine(("leave", what), (), |(), ()| ());
        self.has_left = true;
        outcome
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if !self.has_left {
            self.cluster.abandon(PANICKED);
        }
        self.cluster.close();
        // It would have printed any panic.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

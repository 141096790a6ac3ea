//! One program on several ranks.
//!
//! Every rank runs the whole program as a series of [`Step`]s: an operation, a task of a flow, an
//! agreement. In a step it submits its own tasks, and *errands*: tasks that send a part or receive
//! one. Errands are ordered as other tasks are, so messages overlap with whatever does not need them.
//!
//! No rank waits for ever, for these reasons.
//!
//! - A rank waits only between steps, or for messages that every rank sends before it waits. So the
//!   rank that is furthest behind can always finish what it has submitted.
//! - A thread that waits runs any task, and no call of a [`Transport`] blocks.
//! - A failure travels in place of the data, and ranks agree on it when they next read a value.
//! - A message is labelled with a hash of all steps so far, so it never reaches a rank that has taken
//!   another path. The `audit` finds such ranks, and its verdict fails every errand.
//!
//! `office` has the protocol, and `launch` finds the other ranks.

mod agreement;
mod audit;
mod cluster;
mod copies;
mod errand;
mod homes;
mod launch;
mod loopback;
mod membership;
#[cfg(feature = "mpi")]
mod mpi;
mod note;
mod office;
mod outbox;
mod report;
mod seat;
mod step;
mod transport;

pub use self::audit::What;
pub use self::cluster::Cluster;
pub use self::copies::Copies;
pub(crate) use self::errand::Cargo;
pub use self::homes::{Homes, Owners};
pub use self::launch::world;
pub use self::loopback::loopback;
pub use self::membership::Membership;
#[cfg(feature = "mpi")]
pub use self::mpi::{Communicator, with_communicator};
pub use self::report::ErrorCodec;
pub use self::seat::{Resources, Seat};
pub(crate) use self::step::is_in_step;
pub use self::step::{Key, Step};
pub use self::transport::{Event, Transport};

/// The reason for which a rank that is unwinding abandons the others.
pub(crate) const PANICKED: &str = "it panicked";

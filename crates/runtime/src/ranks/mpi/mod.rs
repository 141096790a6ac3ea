//! Ranks over MPI. It moves bytes, and never computes.

mod transport;
mod world;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mpi::Threading;
use mpi::collective::SystemOperation;
pub use mpi::traits::Communicator;
use mpi::traits::{CommunicatorCollectives, Root};

use self::transport::Mpi;
pub(super) use self::world::join_world;
use super::{Cluster, ErrorCodec, Membership, Resources, Seat, What};
use crate::memory_limit;

/// The exit status of a Rust program that has panicked.
const PANICKED: i32 = 101;

/// Calls `body` with the ranks of `communicator`, or with `None` if that has only this one. They have
/// parted again when this returns, and a panic in `body` ends the job.
///
/// # Errors
/// The reason why they could not be joined, or did not run one program to its end.
pub fn with_communicator<R>(
    communicator: &impl Communicator,
    errors: ErrorCodec,
    body: impl FnOnce(Option<Arc<Cluster>>) -> R,
) -> Result<R, String> {
    if communicator.test_inter() {
        return Err("the communicator joins two groups; merge them into one first".to_owned());
    } else if communicator.size() == 1 {
        return Ok(body(None));
    } else if mpi::environment::threading_support() != Threading::Multiple {
        return Err("isoshard calls MPI from threads of its own, so MPI must be initialised with \
                    `mpi::initialize_with_threading(Threading::Multiple)`"
            .to_owned());
    }
    let membership = join(communicator, errors)?;
    let cluster = Arc::clone(membership.cluster());
    // Unwinding would go on to finalise MPI, and there wait for ranks that wait for this one.
    let result = catch_unwind(AssertUnwindSafe(|| body(Some(cluster))));
    let result = result.unwrap_or_else(|_| communicator.abort(PANICKED));
    membership.leave(What::Text("the end of its work")).map_err(|failure| failure.to_string())?;
    Ok(result)
}

fn join(communicator: &impl Communicator, errors: ErrorCodec) -> Result<Membership, String> {
    let own = communicator.duplicate();
    let (rank, ranks) = (own.rank() as usize, own.size() as usize);
    let neighbourhood @ (_, ranks_here) = {
        let machine = own.split_shared(0);
        (machine.rank() as usize, machine.size() as usize)
    };
    let (cores, memory) = (share_of_cores(ranks_here), memory_limit() / ranks_here);
    let mut least = [0_u64; 2];
    own.all_reduce_into(&[cores as u64, memory as u64], &mut least, SystemOperation::min());
    let [least_cores, least_memory] = least.map(|least| least as usize);

    // Launchers need not pass the environment on to other machines, so rank 0's counts.
    const NAME: &str = "ISOSHARD_DEVICES_PER_RANK";
    let setting = std::env::var(NAME).ok();
    let mut count: u16 = setting.as_ref().map_or(1, |text| text.trim().parse().unwrap_or(0));
    own.process_at_rank(0).broadcast_into(&mut count);
    let devices_at_a_time = NonZeroUsize::new(count.into())
        .ok_or_else(|| format!("{NAME} must be a whole number from 1 to {}", u16::MAX))?;

    let place = (
        Seat { rank, ranks, devices_at_a_time },
        Resources { cores, neighbourhood, least_cores, least_memory },
    );
    // The others could not tell that this rank has not joined.
    Ok(Membership::join(Box::new(Mpi::new(own)), place, errors).unwrap_or_else(|error| {
        eprintln!("isoshard: rank {rank} cannot start a thread: {error}");
        communicator.abort(1)
    }))
}

/// The cores for one of so many ranks on this machine: those that it is bound to, but no more than its share.
fn share_of_cores(ranks_here: usize) -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    // SAFETY: `sysconf` takes any name, and touches no memory of ours.
    let all = usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) });
    allowed.min(all.unwrap_or(allowed) / ranks_here).max(1)
}

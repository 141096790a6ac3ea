//! Learning from the environment that this process is one of several ranks.

use std::sync::{Arc, OnceLock};

use super::{Cluster, ErrorCodec};

/// Where launchers give the number of ranks: Open MPI's, MPICH's and Intel's, MVAPICH's, and `srun`.
const SIZES: [&str; 4] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The ranks that this process was launched with, if there are others. They are joined at the first
/// call, and left when the process exits.
///
/// # Errors
/// The reason why they cannot be joined.
pub fn world(errors: ErrorCodec) -> Result<Option<Arc<Cluster>>, String> {
    static WORLD: OnceLock<Result<Option<Arc<Cluster>>, String>> = OnceLock::new();
    WORLD.get_or_init(|| launched().map_or(Ok(None), |ranks| join(ranks, errors))).clone()
}

/// The number of ranks, if there are several and they are to work together.
fn launched() -> Option<usize> {
    let ranks = SIZES.iter().find_map(|name| std::env::var(name).ok()?.trim().parse().ok())?;
    (ranks > 1 && std::env::var_os("ISOSHARD_MPI").is_none_or(|value| value != "0"))
        .then_some(ranks)
}

#[cfg(feature = "mpi")]
use super::mpi::join_world as join;

#[cfg(not(feature = "mpi"))]
fn join(ranks: usize, _: ErrorCodec) -> Result<Option<Arc<Cluster>>, String> {
    Err(format!(
        "this program was launched as {ranks} ranks, but was built without isoshard's `mpi` feature, so \
         each would do all the work; build it with `--features mpi`, or set ISOSHARD_MPI=0 to run \
         {ranks} separate copies"
    ))
}

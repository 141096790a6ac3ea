//! One program on many machines.
//!
//! Built with the `mpi` feature and started by `mpirun` or `srun`, a program runs once on each *rank*. Its
//! meshes span the ranks, each holds only its own devices' shards, and every result has the bits of the run
//! in one process. All ranks must make the same calls in the same order, and are told if they do not.
//!
//! Most programs need only [`is_leader`], to print once. A [`Simulation`] tests a program without MPI:
//!
//! ```
//! use isoshard::cluster::{Simulation, is_leader};
//! use isoshard::prelude::*;
//! axes!(Batch);
//! mesh_axes!(Data);
//!
//! let totals = Simulation::new(3).run(|| {
//!     let ones = Tensor::ones(Mesh::new(Data.of(6))?.layout(Batch.over(Data).of(600)));
//!     // Reading is collective, so every rank does that.
//!     let total: f32 = ones.sum(Batch).item()?;
//!     if is_leader() {
//!         println!("{total}");
//!     }
//!     Ok(total)
//! });
//! assert_eq!(totals, [Ok(600.0), Ok(600.0), Ok(600.0)]);
//! ```

/// The version of the `mpi` crate whose communicators [`on_communicator`] takes.
#[cfg(feature = "mpi")]
#[doc(no_inline)]
pub use mpi;

#[cfg(feature = "mpi")]
pub use isoshard_core::cluster::on_communicator;
pub use isoshard_core::cluster::{
    Simulation, agree, all_gather, devices, is_leader, join, locally, on_leader, rank, rank_of,
    ranks,
};

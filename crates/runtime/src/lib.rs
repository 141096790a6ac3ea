//! Tasks that declare which regions of which buffers they read and write.
//!
//! Tasks are submitted in program order and give the result of running in that order. A [`Part`]
//! only names elements; a task's body is lent views of the parts that it declared, once every
//! earlier task that conflicts with it has finished. The runtime knows no tensors.
//!
//! ```
//! use isoshard_runtime::{Access, Executor, Part, Weight};
//!
//! let executor = Executor::new(2.try_into()?)?;
//! let part = Part::new(&[3], size_of::<u32>(), None);
//! executor.spawn(Access::new([], [part.clone()]), Weight::Heavy, |_, writes| {
//!     writes[0].view().set(&[1], 7_u32);
//! });
//! assert_eq!(Access::new([part], []).run(|reads, _| reads[0].view::<u32>().get(&[1]))?, 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate is internal to isoshard and has no stable interface.

mod access;
mod buffer;
mod executor;
mod failure;
mod history;
mod pool;
mod queue;
mod task;

pub use access::{Access, Read, Write};
pub use buffer::Part;
pub use executor::{Executor, Weight};
pub use failure::{Cause, Failure};
pub use pool::memory_limit;

//! Tasks that declare which regions of which buffers they read and write.
//!
//! Tasks are submitted in program order and give the result of running in that order. A [`Part`]
//! only names elements; a task's body is lent views of the parts that it declared, once every
//! earlier task that conflicts with it has finished. The runtime knows no tensors.
//!
//! The way of a task: `access` declares it, `order` finds what it must follow, `schedule` gives it its
//! `turn`, `lease` lends it `memory`, `perform` runs it or spreads its failure, and `monitor` learns from
//! it. [`flow`] puts types on all that, and a [`Script`] repeats tasks without it. [`ranks`] has tasks
//! that send and receive, and [`gpu`] tasks that run on a card.
//!
//! ```
//! use isoshard_runtime::{Access, Costs, Executor, Monitor, Part, Schedule, Weight};
//!
//! let monitor = Monitor::new("cpu", &Costs::default());
//! let executor = Executor::new(2.try_into()?, Schedule::Learned, monitor, None, None)?;
//! let part = Part::new(&[3], size_of::<u32>(), None);
//! executor.spawn(Access::new([], [part.clone()]), Weight::Heavy, |_, writes| {
//!     writes[0].view().set(&[1], 7_u32);
//! });
//! assert_eq!(Access::new([part], []).run(|reads, _| reads[0].view::<u32>().get(&[1]))?, 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate is internal to isoshard, which re-exports the stable part of it.

mod access;
mod data;
mod executor;
mod extent;
mod failure;
mod float_mode;
pub mod flow;
pub mod gpu;
mod instant;
mod lease;
mod lent;
mod memory;
mod monitor;
mod order;
mod packing;
mod perform;
mod poison;
pub mod ranks;
mod schedule;
mod script;
mod transfer;
mod turn;
mod unwinding;

pub use access::Access;
pub use data::Part;
pub use executor::{Executor, Weight};
pub use failure::{Cause, Failure};
pub use lent::{Read, Write};
pub use memory::{Budget, memory_limit};
pub use monitor::{Costs, Link, LinkCost, LinkEvent, Log, Monitor, Name, TaskCost, TaskEvent};
pub use schedule::{Group, Schedule};
pub use script::{Binding, Layout, Script};
pub use transfer::Transfer;

/// Spreads the bits of `value`.
fn mix(value: u64) -> u64 {
    let round = |value: u64| (value ^ (value >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(round(value.wrapping_add(1))))
}

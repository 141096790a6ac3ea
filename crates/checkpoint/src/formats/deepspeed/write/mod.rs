//! Writing DeepSpeed's checkpoints: what the job needs is gathered and checked, and then laid out.

mod flats;
mod job;
mod model;
mod places;
mod universal;
mod zero;

pub(crate) use universal::write_universal;
pub(crate) use zero::write_zero;

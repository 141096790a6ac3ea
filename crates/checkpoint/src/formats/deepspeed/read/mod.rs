//! Reading DeepSpeed's checkpoints. Each rank's pickle is dropped once it has been digested.

mod folder;
mod model;
mod optimizer;
mod slice;
mod universal;
mod zero;

pub(crate) use universal::read_universal;
pub(crate) use zero::read_zero;

//! Kernels whose addresses come from data, or whose results depend on the order of an axis.

mod addend;
mod cumsum;
mod scatter;
pub mod sort;
mod take;

pub use self::addend::Addend;
pub use self::cumsum::{Prefix, advance, cumsum};
pub use self::scatter::{Table, add_nodes, scatter, scatter_add};
pub use self::take::take;

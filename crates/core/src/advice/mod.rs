//! Choosing layouts: what this machine takes for each kind of work, and a search for the shardings
//! under which a function is quickest.

mod calibration;
mod changes;
mod classes;
mod probes;
mod ranking;
mod search;
mod space;

pub use self::calibration::Calibration;
pub use self::classes::classes;
pub use self::ranking::{Limits, Ranked, rank_all};
pub use self::search::rank_shardings;
pub use crate::explanation::Estimate;

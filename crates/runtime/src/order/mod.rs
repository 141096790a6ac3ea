//! Finding the earlier tasks that a new one must follow.

mod grid;
mod history;

pub(crate) use self::grid::Grid;
pub(crate) use self::history::History;

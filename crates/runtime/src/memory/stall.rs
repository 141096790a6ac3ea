//! Bodies that use the runtime themselves while they hold part of a budget.
//!
//! What such a body waits for may need the very bytes that it holds. So for as long as it waits, its
//! stores admit every task, and exceed their budget if they have to.

use std::cell::RefCell;
use std::sync::Arc;

use super::Store;

thread_local! {
    /// The stores that have admitted a task which this thread is running.
    pub(super) static HELD: RefCell<Vec<Arc<Store>>> = const { RefCell::new(Vec::new()) };
}

/// Marks this thread's tasks as waiting, until it is dropped.
#[derive(Debug)]
pub(crate) struct Stall(Vec<Arc<Store>>);

impl Stall {
    pub(crate) fn begin() -> Self {
        let stores = HELD.try_with(|held| held.borrow().clone()).unwrap_or_default();
        stores.iter().for_each(|store| store.count_stall(1));
        Stall(stores)
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.iter().for_each(|store| store.count_stall(-1));
    }
}

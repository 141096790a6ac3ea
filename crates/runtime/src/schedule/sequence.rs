//! Program order: one count of the tasks of all executors.

use parking_lot::{Mutex, MutexGuard};

/// The number of the last task. With one lock over all of a task's buffers, two submitters cannot
/// weave a cycle.
static SEQUENCE: Mutex<u64> = Mutex::new(0);

/// A number that comes after every task so far, and before every later one.
pub(crate) fn next_sequence() -> u64 {
    sequences(1)
}

/// The first of `count` such numbers.
pub(crate) fn sequences(count: usize) -> u64 {
    let mut sequence = SEQUENCE.lock();
    *sequence += count as u64;
    *sequence + 1 - count as u64
}

/// The number of the last task. No other thread can give a task its place until the guard is dropped.
pub(crate) fn hold_program_order() -> MutexGuard<'static, u64> {
    SEQUENCE.lock()
}

//! Each thread's working memory, kept from one kernel to the next.

use std::cell::RefCell;

use crate::{Float, Memory};

/// More than this is given back at once. Only a very tall panel of LU asks for it.
const KEPT_BYTES: usize = 32 << 20;

/// Calls `body` with room for `len` elements, of unspecified values, that start on a cache line.
/// Calls may nest.
///
/// # Panics
/// If the system has no memory for them.
pub(crate) fn with_scratch<T: Float>(len: usize, body: impl FnOnce(*mut T)) {
    thread_local!(static SCRATCH: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) });
    let size = len * size_of::<T>();
    // Past a small size, a whole huge page keeps the packed panels from colliding in the cache.
    let rounded = size.next_multiple_of(if size <= 64 << 10 { 64 << 10 } else { 2 << 20 });
    let kept = SCRATCH.with_borrow_mut(Vec::pop).filter(|memory| memory.size() >= size);
    let memory = kept.or_else(|| Memory::new(rounded)).expect("out of memory for packed panels");
    body(memory.pointer().cast());
    if memory.size() <= KEPT_BYTES {
        SCRATCH.with_borrow_mut(|kept| kept.push(memory));
    }
}

//! Each thread's working memory, kept from one product to the next.

use std::cell::Cell;

use crate::{Float, Memory};

/// Calls `body` with room for `len` elements, of unspecified values, that start on a cache line.
///
/// # Panics
/// If the system has no memory for them.
pub(super) fn with_scratch<T: Float>(len: usize, body: impl FnOnce(*mut T)) {
    thread_local!(static SCRATCH: Cell<Option<Memory>> = const { Cell::new(None) });
    let size = len * size_of::<T>();
    // Past a small size, a whole huge page keeps the packed panels from colliding in the cache.
    let rounded = size.next_multiple_of(if size <= 64 << 10 { 64 << 10 } else { 2 << 20 });
    let kept = SCRATCH.take().filter(|memory| memory.size() >= size);
    let memory = kept.or_else(|| Memory::new(rounded)).expect("out of memory for packed panels");
    body(memory.pointer().cast());
    SCRATCH.set(Some(memory));
}

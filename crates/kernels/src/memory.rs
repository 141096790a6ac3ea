//! Aligned, zeroed memory, on huge pages where the system has them.
//!
//! Huge pages spare a product most of its page faults and TLB misses, and keep packed panels from
//! colliding in a physically indexed cache.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapOptions};

const CACHE_LINE: usize = 64;
const LEAST_MAPPED: usize = 32 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes that start on a cache line. All are initialised, so any `Pod` type may be read from them.
#[derive(Debug)]
pub struct Memory {
    start: NonNull<u8>,
    len: usize,
    /// What owns the bytes, unless the global allocator does.
    mapping: Option<MmapMut>,
}

// SAFETY: it owns its bytes and gives out only a raw pointer, whose users answer for its use.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Allocates `len` zero bytes, or returns `None` if the system refuses.
    pub fn new(len: usize) -> Option<Self> {
        if len < HUGE_PAGE {
            // SAFETY: the layout's size is not zero.
            let start = NonNull::new(unsafe { alloc_zeroed(heap_layout(len)) })?;
            return Some(Memory { start, len, mapping: None });
        }
        // The extra page gives room to align the start, and costs nothing while it is untouched.
        let mut mapping = MmapMut::map_anon(len.checked_add(HUGE_PAGE)?).ok()?;
        let skip = mapping.as_ptr().align_offset(HUGE_PAGE);
        // Without huge pages the memory is slower, but just as good.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise_range(memmap2::Advice::HugePage, skip, len);
        let start = NonNull::from(&mut mapping[skip..]).cast();
        Some(Memory { start, len, mapping: Some(mapping) })
    }

    /// Like [`Memory::new`], but unless they are few, the bytes go back to the system when they are
    /// dropped. The global allocator would keep them, beyond the reach of a memory budget.
    pub fn returnable(len: usize) -> Option<Self> {
        let is_mapped = (LEAST_MAPPED..HUGE_PAGE).contains(&len);
        match is_mapped.then(|| MmapOptions::new().len(len).populate().map_anon()) {
            Some(Ok(mut mapping)) => Some(Memory {
                start: NonNull::from(&mut mapping[..]).cast(),
                len,
                mapping: Some(mapping),
            }),
            _ => Memory::new(len),
        }
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// All the bytes.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it owns them, they are initialised, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.len) }
    }

    /// The first byte.
    pub fn pointer(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.mapping.is_none() {
            // SAFETY: `new` allocated it with this layout.
            unsafe { dealloc(self.start.as_ptr(), heap_layout(self.len)) }
        }
    }
}

fn heap_layout(len: usize) -> Layout {
    Layout::from_size_align(len.max(1), CACHE_LINE).expect("the size is small")
}

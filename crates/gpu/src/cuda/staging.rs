//! Pinned memory of the host, which a card can copy from while the host goes on.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};
use isoshard_runtime::gpu::LARGEST_COPY;

/// The blocks in a ring. The host fills one while the others are on their way.
const BLOCKS: usize = 4;

/// Room for any one copy. Cards stay open, so it is never freed.
#[derive(Debug)]
pub(super) struct Pinned(*mut u8);

// SAFETY: it owns its memory, which any thread may use.
unsafe impl Send for Pinned {}

impl Pinned {
    pub(super) fn new(context: &CudaContext) -> Result<Self, DriverError> {
        context.bind_to_thread()?;
        // SAFETY: the context is current, and the bytes that are cleared have just been allocated.
        unsafe {
            let first = result::malloc_host(LARGEST_COPY, 0)?.cast::<u8>();
            first.write_bytes(0, LARGEST_COPY);
            Ok(Pinned(first))
        }
    }

    pub(super) fn pointer(&mut self) -> *mut u8 {
        self.0
    }

    /// # Safety
    /// No copy of these bytes may be under way.
    pub(super) unsafe fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= LARGEST_COPY);
        // SAFETY: the caller's promise, and they lie in the block.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(range.start), range.len()) }
    }
}

/// Pinned memory that is given out piece by piece, and waited for only when it comes round again.
#[derive(Debug)]
pub(super) struct Ring {
    /// Each with an event that follows the last copy from it. The first is being given out.
    blocks: Vec<(Pinned, CudaEvent)>,
    used: usize,
}

impl Ring {
    pub(super) fn new(context: &Arc<CudaContext>) -> Result<Self, DriverError> {
        let block = |_| Ok((Pinned::new(context)?, context.new_event(None)?));
        Ok(Ring { blocks: (0..BLOCKS).map(block).collect::<Result<_, DriverError>>()?, used: 0 })
    }

    /// So many bytes, for a copy that is queued on `stream` before the next call.
    pub(super) fn take(
        &mut self,
        stream: &CudaStream,
        len: usize,
    ) -> Result<&mut [u8], DriverError> {
        if self.used + len > LARGEST_COPY {
            self.blocks[0].1.record(stream)?;
            // An event that was never recorded counts as done.
            self.blocks[1].1.synchronize()?;
            self.blocks.rotate_left(1);
            self.used = 0;
        }
        let start = self.used;
        self.used = (start + len).next_multiple_of(256);
        // SAFETY: the copies of the last round are done, and these bytes are new in this one.
        Ok(unsafe { self.blocks[0].0.bytes(start..start + len) })
    }
}

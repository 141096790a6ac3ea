//! What the runtime asks of a GPU.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::Cause;

/// The most bytes in one copy.
pub const LARGEST_COPY: usize = 8 << 20;

/// A GPU with one queue, whose commands take effect in the order of the calls.
pub trait Driver: Debug + Send + Sync {
    /// Its name in messages, such as `cuda:0`.
    fn name(&self) -> &str;

    /// Its kind and make, which equal cards share.
    fn model(&self) -> &str;

    /// The most bytes in one allocation.
    fn largest_allocation(&self) -> usize;

    /// Memory with unspecified contents, or `None` if there is no room.
    ///
    /// # Errors
    /// If the device has failed.
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Cause>;

    /// Tells that the contents of `memory` no longer matter.
    fn recycle(&self, _memory: &Allocation) {}

    /// Queues a copy into `rows` of the bytes that `fill` stores, and does not wait for it.
    ///
    /// # Errors
    /// If `fill` or the device fails.
    fn write(
        &self,
        to: &Allocation,
        rows: Rows,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause>;

    /// Waits for the bytes of `rows`, and hands them to `take`.
    ///
    /// # Errors
    /// If `take` or the device fails.
    fn read(
        &self,
        from: &Allocation,
        rows: Rows,
        take: &mut dyn FnMut(&[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause>;

    /// Waits for all commands so far.
    ///
    /// # Errors
    /// If one has failed.
    fn synchronize(&self) -> Result<(), Cause>;
}

/// A driver's memory. It is freed with its last clone, after the commands that use it.
#[derive(Clone, Debug)]
pub struct Allocation {
    handle: Arc<dyn Any + Send + Sync>,
    size: usize,
}

impl Allocation {
    /// Wraps a driver's `handle` to so many bytes.
    pub fn new(handle: impl Any + Send + Sync, size: usize) -> Self {
        Allocation { handle: Arc::new(handle), size }
    }

    /// The bytes that it has.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn is(&self, other: &Allocation) -> bool {
        Arc::ptr_eq(&self.handle, &other.handle)
    }

    /// The handle.
    ///
    /// # Panics
    /// If another kind of driver made it.
    pub fn handle<H: Any>(&self) -> &H {
        self.handle.downcast_ref().expect("memory stays with its driver")
    }

    /// The handle, after checking that `rows` lie within the memory and make one copy.
    ///
    /// # Panics
    /// If they do not, and as [`Allocation::handle`].
    pub fn handle_for<H: Any>(&self, rows: Rows) -> &H {
        let Rows { offset, width, pitch, count } = rows;
        let is_one_copy = (1..=LARGEST_COPY).contains(&rows.size()) && width <= pitch;
        assert!(is_one_copy && offset + (count - 1) * pitch + width <= self.size, "{rows:?}");
        self.handle()
    }
}

/// Equal runs of bytes in an allocation. On the host they lie end to end.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// Where the first starts.
    pub offset: usize,
    /// The bytes in each.
    pub width: usize,
    /// The bytes from one's start to the next's. It is below 2 GiB.
    pub pitch: usize,
    /// How many there are.
    pub count: usize,
}

impl Rows {
    /// The bytes in all.
    pub fn size(self) -> usize {
        self.width * self.count
    }
}

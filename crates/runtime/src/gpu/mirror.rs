//! Which elements of a buffer are current on which GPU.
//!
//! The host has every element but those that are *dirty* in some mirror. Elements go from one mirror to
//! another by way of the host.
//!
//! A part counts here as its bounding box, and a task on a GPU is ordered by that box. A task on the host
//! is not, but it only ever takes elements away from mirrors, and saves them first.

use std::sync::{Arc, OnceLock};

use isoshard_layout::Region;
use parking_lot::{Mutex, MutexGuard};

use super::heap::Stamp;
use super::regions::Regions;
use super::traffic::Carrier;
use super::{Allocation, Gpu};
use crate::data::{Buffer, Mode};
use crate::{Cause, Monitor, Part};

/// A buffer's mirrors. One that no GPU has seen pays a word for them.
#[derive(Debug, Default)]
pub(crate) struct Mirrors(OnceLock<Box<Mutex<Vec<Mirror>>>>);

/// A block of a GPU that holds a box of a buffer in row-major order.
#[derive(Debug)]
pub(super) struct Mirror {
    pub(super) gpu: Arc<Gpu>,
    pub(super) stamp: Stamp,
    pub(super) memory: Allocation,
    pub(super) frame: Region,
    /// The elements that are current there, and those of them that the host lacks.
    pub(super) valid: Regions,
    pub(super) dirty: Regions,
}

impl Mirrors {
    /// Whether no GPU has ever had any of the buffer.
    #[inline]
    pub(crate) fn are_absent(&self) -> bool {
        self.0.get().is_none()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Vec<Mirror>> {
        self.0.get_or_init(Box::default).lock()
    }
}

impl Mirror {
    /// Gives the host the elements of `region` that are only here.
    pub(super) fn save(&mut self, region: &Region, carrier: Carrier) -> Result<(), Cause> {
        for dirty in self.dirty.within(region) {
            carrier.download(&self.gpu, (&self.memory, &self.frame), &dirty)?;
            self.dirty.remove(&dirty);
        }
        Ok(())
    }

    pub(super) fn invalidate(&mut self, region: &Region) {
        self.valid.remove(region);
        self.dirty.remove(region);
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.gpu.heap.lock().release(&*self.gpu.driver, self.stamp);
    }
}

/// Readies the host's memory for the task numbered `sequence` to use `part`. The task must not have been
/// admitted to a budget yet.
#[inline]
pub(crate) fn claim(
    (part, mode): (&Part, Mode),
    sequence: u64,
    monitor: Option<&Monitor>,
) -> Result<(), Cause> {
    let original = part.original();
    if original.buffer.mirrors.are_absent() || part.size() == 0 {
        return Ok(());
    }
    let (bounds, carrier) =
        (original.bounds(), Carrier { buffer: &original.buffer, sequence, monitor });
    for mirror in original.buffer.mirrors.lock().iter_mut().filter(|m| m.frame.overlaps(&bounds)) {
        if !part.is_replaced_by(mode) {
            mirror.save(&bounds, carrier)?;
        }
        if mode != Mode::Read {
            mirror.invalidate(&bounds);
        }
    }
    Ok(())
}

/// Gives the host all of `buffer`, and its GPUs their memory back, whether or not that succeeds. No task
/// may be using it.
pub(crate) fn retire(buffer: &Arc<Buffer>, sequence: u64, monitor: &Monitor) -> Result<(), Cause> {
    if buffer.mirrors.are_absent() {
        return Ok(());
    }
    let carrier = Carrier { buffer, sequence, monitor: Some(monitor) };
    let mut mirrors = buffer.mirrors.lock();
    mirrors.drain(..).try_for_each(|mut mirror| mirror.save(&mirror.frame.clone(), carrier))
}

/// Waits for the GPUs that may still be computing elements of `part`.
pub(crate) fn synchronize(part: &Part) -> Result<(), Cause> {
    let mirrors = &part.original().buffer.mirrors;
    if mirrors.are_absent() {
        return Ok(());
    }
    let mut gpus: Vec<_> = mirrors.lock().iter().map(|mirror| Arc::clone(&mirror.gpu)).collect();
    gpus.sort_unstable_by_key(Arc::as_ptr);
    gpus.dedup_by_key(|gpu| Arc::as_ptr(gpu));
    gpus.iter().try_for_each(|gpu| gpu.synchronize())
}

/// The bytes that would come down from GPUs, and those that would go up, for a task to use `part` on `gpu`
/// or else on the host.
pub(crate) fn stale_bytes((part, mode): (&Part, Mode), gpu: Option<&Arc<Gpu>>) -> [usize; 2] {
    if part.size() == 0 || part.is_replaced_by(mode) {
        return [0; 2];
    }
    let (buffer, bounds) = (&part.original().buffer, part.original().bounds());
    let bytes =
        |regions: Vec<Region>| regions.iter().map(Region::len).sum::<usize>() * part.element_size();
    let (mut down, mut up) = (0, gpu.map_or(0, |_| part.footprint()));
    if !buffer.mirrors.are_absent() {
        for mirror in buffer.mirrors.lock().iter().filter(|mirror| mirror.frame.overlaps(&bounds)) {
            if gpu.is_some_and(|gpu| Arc::ptr_eq(gpu, &mirror.gpu))
                && mirror.frame.contains(&bounds)
            {
                up = up.min(bytes(mirror.valid.missing(&bounds)));
            } else {
                down += bytes(mirror.dirty.within(&bounds));
            }
        }
    }
    [down, up]
}

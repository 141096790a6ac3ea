//! Copying boxes of a buffer between the host and a GPU.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use isoshard_layout::Region;

use super::{Allocation, Gpu, LARGEST_COPY, Rows};
use crate::data::Buffer;
use crate::packing::Elements;
use crate::schedule::Way;
use crate::{Cause, Link, Monitor, Part};

/// A block, and the box that it holds in row-major order.
pub(super) type Framed<'a> = (&'a Allocation, &'a Region);

/// Copies of one buffer's elements, on behalf of the task numbered `sequence`.
#[derive(Clone, Copy)]
pub(super) struct Carrier<'a> {
    pub(super) buffer: &'a Arc<Buffer>,
    pub(super) sequence: u64,
    pub(super) monitor: Option<&'a Monitor>,
}

impl Carrier<'_> {
    /// Queues a copy of `region`, which the task may read and the host has.
    pub(super) fn upload(
        self,
        gpu: &Gpu,
        (memory, frame): Framed,
        region: &Region,
    ) -> Result<(), Cause> {
        self.for_each_copy((gpu, Link::ToGpu), frame, region, &mut |rows, elements| {
            gpu.driver.write(memory, rows, &mut |bytes| {
                assert_eq!(bytes.len(), rows.size());
                // SAFETY: the sizes agree, and no task writes what another may read.
                unsafe { elements.copy(Way::Out, bytes.as_mut_ptr(), self.sequence) }
            })
        })
    }

    /// Copies `region`, which is dirty, to the host.
    pub(super) fn download(
        self,
        gpu: &Gpu,
        (memory, frame): Framed,
        region: &Region,
    ) -> Result<(), Cause> {
        // The wait for earlier commands is no cost of the link.
        gpu.synchronize()?;
        self.for_each_copy((gpu, Link::FromGpu), frame, region, &mut |rows, elements| {
            gpu.driver.read(memory, rows, &mut |bytes| {
                assert_eq!(bytes.len(), rows.size());
                // SAFETY: the sizes agree, and `bytes` is only read. No task uses the host's memory of dirty
                // elements, and none can begin to while their buffer's mirrors are locked.
                unsafe { elements.copy(Way::In, bytes.as_ptr().cast_mut(), self.sequence) }
            })
        })
    }

    /// Halves `region` until each piece is one copy.
    fn for_each_copy(
        self,
        (gpu, link): (&Gpu, Link),
        frame: &Region,
        region: &Region,
        copy: &mut dyn FnMut(Rows, Elements) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let Some(rows) = as_rows(&region.within(frame), frame, self.buffer.element_size) else {
            let axis = region.shape().position(|len| len > 1).expect("one element is one copy");
            let range = region.ranges()[axis].clone();
            let middle = range.start.midpoint(range.end);
            return [range.start..middle, middle..range.end].into_iter().try_for_each(|half| {
                self.for_each_copy((gpu, link), frame, &region.with(axis, half), copy)
            });
        };
        let start = Instant::now();
        copy(rows, Elements::of(Part::all_of(Arc::clone(self.buffer)).slice(region)))?;
        let total = if link == Link::ToGpu { &gpu.uploaded } else { &gpu.downloaded };
        total.fetch_add(rows.size() as u64, Relaxed);
        self.monitor.inspect(|monitor| monitor.moved(link, rows.size(), start));
        Ok(())
    }
}

/// The bytes of `region`, which counts from the corner of `frame`, if one copy can take them.
fn as_rows(region: &Region, frame: &Region, element_size: usize) -> Option<Rows> {
    let mut rows = Rows { offset: 0, width: element_size, pitch: 0, count: 1 };
    let mut stride = element_size;
    for (range, whole) in region.ranges().iter().zip(frame.ranges()).rev() {
        rows.offset += range.start * stride;
        match range.len() {
            1 => {}
            len if rows.count == 1 && stride == rows.width => rows.width *= len,
            len if rows.count == 1 => (rows.count, rows.pitch) = (len, stride),
            len if stride == rows.count * rows.pitch => rows.count *= len,
            _ => return None,
        }
        stride *= whole.len();
    }
    rows.pitch = rows.pitch.max(rows.width);
    (rows.size() <= LARGEST_COPY && rows.pitch < 1 << 31).then_some(rows)
}

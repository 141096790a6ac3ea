//! One task's turn at a GPU: the lending of its parts, and the eviction that makes room for them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use isoshard_layout::Region;

use super::heap::{Stamp, block_size};
use super::mirror::Mirror;
use super::traffic::Carrier;
use super::{Allocation, Gpu, Operand, claim};
use crate::data::{Buffer, Mode};
use crate::memory::Stall;
use crate::schedule::Task;
use crate::{Access, Cause, Monitor, Part};

/// Kernels count the elements of an allocation in 32 bits.
const MOST_ELEMENTS: usize = u32::MAX as usize;

/// A running task's hold on its GPU. What it has been lent stays there until it ends.
#[derive(Debug)]
pub struct Session<'a> {
    gpu: &'a Arc<Gpu>,
    sequence: u64,
    monitor: &'a Monitor,
    /// The blocks that were last used before this are not the task's.
    start: Stamp,
    /// Its blocks that mirror nothing.
    scratch: Vec<Stamp>,
    /// The mirrors of its [entangled](span) parts, by buffer.
    joint: Vec<(*const Buffer, Allocation)>,
    is_of_flow: bool,
    is_cold: bool,
}

impl<'a> Session<'a> {
    /// Calls `work` with the parts of `access` on `gpu`, for `task`.
    pub(crate) fn run<R>(
        gpu: &'a Arc<Gpu>,
        (access, task): (&Access, &'a Task),
        work: impl FnOnce(&mut Session, Vec<Operand>) -> Result<R, Cause>,
    ) -> Result<R, Cause> {
        let (_stall, _turn) = (Stall::begin(), gpu.turn.lock());
        let start = gpu.heap.lock().tick();
        let (sequence, monitor, is_of_flow) =
            (task.sequence, &task.place().queue.monitor, task.is_of_flow());
        let mut session = Session {
            gpu,
            sequence,
            monitor,
            start,
            scratch: Vec::new(),
            joint: Vec::new(),
            is_of_flow,
            is_cold: false,
        };
        let is_frugal = session.roomy_size(access) > gpu.budget / 4 * 3;
        let lend = |(part, mode): &(Part, Mode)| session.lend(access, (part, *mode), is_frugal);
        let operands: Vec<_> = access.parts.iter().map(lend).collect::<Result<_, _>>()?;
        let result = work(&mut session, operands.clone())?;
        // Only now, or another task could save the elements before the command that makes them is queued.
        for ((part, mode), operand) in access.parts.iter().zip(&operands) {
            if *mode != Mode::Read && part.size() > 0 {
                note_written(part.original(), operand.memory());
            }
        }
        gpu.tasks.fetch_add(1, Relaxed);
        Ok(result)
    }

    /// Calls `body` with a row-major array of unspecified elements.
    ///
    /// # Errors
    /// If there is no room for it, or `body` fails.
    pub fn with_scratch<R>(
        &mut self,
        (shape, element_size): (&[usize], usize),
        body: impl FnOnce(&mut Self, Operand) -> Result<R, Cause>,
    ) -> Result<R, Cause> {
        let memory = self.allocate_scratch(Region::whole(shape).len(), element_size)?;
        let result = body(self, Operand::dense(memory, shape, element_size))?;
        let stamp = self.scratch.pop().expect("it was just pushed");
        self.gpu.heap.lock().release(&*self.gpu.driver, stamp);
        Ok(result)
    }

    /// The bytes of scratch that work may take only to go faster.
    pub fn spare(&self) -> usize {
        (self.gpu.budget / 16).min(1 << 30)
    }

    /// Tells that the task has compiled a kernel, so that its time says nothing of the next one's.
    pub fn note_compiling(&mut self) {
        self.is_cold = true;
    }

    pub(crate) fn is_cold(&self) -> bool {
        self.is_cold
    }

    /// The bytes that the task would hold if it used the mirrors that there are, and made new ones roomy.
    fn roomy_size(&self, access: &Access) -> usize {
        let frame = |part: &Part| {
            let (buffer, bounds) = (&part.original().buffer, part.original().bounds());
            let mirrors = buffer.mirrors.lock();
            let known =
                self.best(&mirrors, &bounds, false).map(|place| mirrors[place].frame.clone());
            (Arc::as_ptr(buffer), known.or_else(|| self.whole(access, buffer)).unwrap_or(bounds))
        };
        let (mut frames, mut size) = (Vec::new(), 0_usize);
        for (part, _) in access.parts.iter().filter(|(part, _)| part.size() > 0) {
            let frame = frame(part);
            if !frames.contains(&frame) {
                size = size.saturating_add(frame.1.len().saturating_mul(part.element_size()));
                frames.push(frame);
            }
        }
        size
    }

    /// All of `buffer`, if it is this GPU's own and leaves room for others. Then tasks may cut it in any way.
    fn whole(&self, access: &Access, buffer: &Buffer) -> Option<Region> {
        let room = (self.gpu.budget / 4).min(self.gpu.driver.largest_allocation() / 8 * 7);
        let fits = buffer.size <= room && buffer.size / buffer.element_size <= MOST_ELEMENTS;
        (fits && buffer.owner.is_some() && buffer.owner == access.device)
            .then(|| Region::whole(&buffer.shape))
    }

    /// The place of the mirror here that lacks least of `bounds`. A task that `is_frugal` takes no larger one.
    fn best(&self, mirrors: &[Mirror], bounds: &Region, is_frugal: bool) -> Option<usize> {
        let suits = |mirror: &Mirror| {
            Arc::ptr_eq(&mirror.gpu, self.gpu)
                && if is_frugal { mirror.frame == *bounds } else { mirror.frame.contains(bounds) }
        };
        let held =
            |mirror: &Mirror| mirror.valid.within(bounds).iter().map(Region::len).sum::<usize>();
        (0..mirrors.len()).filter(|&at| suits(&mirrors[at])).max_by_key(|&at| held(&mirrors[at]))
    }

    fn lend(
        &mut self,
        access: &Access,
        (part, mode): (&Part, Mode),
        is_frugal: bool,
    ) -> Result<Operand, Cause> {
        if part.size() == 0 {
            let memory = self.allocate_scratch(0, part.element_size())?;
            return Ok(Operand::dense(memory, &part.shape(), part.element_size()));
        }
        let (buffer, bounds) = (&part.original().buffer, part.original().bounds());
        let carrier = Carrier { buffer, sequence: self.sequence, monitor: Some(self.monitor) };
        if mode == Mode::Read && !self.is_of_flow && buffer.owner != access.device {
            // The library reads another device's memory only to copy it, once.
            let memory = self.allocate_scratch(bounds.len(), buffer.element_size)?;
            claim((part, mode), self.sequence, Some(self.monitor))?;
            carrier.upload(self.gpu, (&memory, &bounds), &bounds)?;
            return Ok(Operand::of(part, (&memory, &bounds)));
        }

        let mut mirrors = buffer.mirrors.lock();
        let span = if mode == Mode::Read { None } else { span(access, buffer) };
        let joint = span.as_ref().and_then(|_| {
            let (_, memory) = self.joint.iter().find(|(of, _)| *of == Arc::as_ptr(buffer))?;
            mirrors.iter().position(|mirror| mirror.memory.is(memory))
        });
        let least = span.as_ref().unwrap_or(&bounds);
        let place = match joint.or_else(|| self.best(&mirrors, least, is_frugal)) {
            Some(place) => place,
            None => {
                let whole = self.whole(access, buffer).filter(|_| !is_frugal);
                let frame = whole.unwrap_or_else(|| least.clone());
                // The victim may be one of these.
                drop(mirrors);
                let (stamp, memory) =
                    self.allocate(frame.len(), buffer.element_size, Arc::downgrade(buffer))?;
                let (gpu, (valid, dirty)) = (Arc::clone(self.gpu), Default::default());
                mirrors = buffer.mirrors.lock();
                mirrors.push(Mirror { gpu, stamp, memory, frame, valid, dirty });
                mirrors.len() - 1
            }
        };
        self.joint.extend(span.map(|_| (Arc::as_ptr(buffer), mirrors[place].memory.clone())));
        mirrors[place].stamp = self.gpu.heap.lock().touch(mirrors[place].stamp);
        let missing = if part.is_replaced_by(mode) {
            Vec::new()
        } else {
            mirrors[place].valid.missing(&bounds)
        };
        for region in missing {
            mirrors.iter_mut().try_for_each(|other| other.save(&region, carrier))?;
            let mirror = &mut mirrors[place];
            carrier.upload(self.gpu, (&mirror.memory, &mirror.frame), &region)?;
            mirror.valid.insert(&region);
        }
        Ok(Operand::of(part, (&mirrors[place].memory, &mirrors[place].frame)))
    }

    fn allocate_scratch(
        &mut self,
        elements: usize,
        element_size: usize,
    ) -> Result<Allocation, Cause> {
        let (stamp, memory) = self.allocate(elements, element_size, Weak::new())?;
        self.scratch.push(stamp);
        Ok(memory)
    }

    /// A block for so many elements of `buffer`, for which others are evicted if need be.
    fn allocate(
        &self,
        elements: usize,
        element_size: usize,
        buffer: Weak<Buffer>,
    ) -> Result<(Stamp, Allocation), Cause> {
        let Gpu { driver, budget, heap, .. } = &**self.gpu;
        let wanted = elements.saturating_mul(element_size);
        let largest = driver.largest_allocation().min(MOST_ELEMENTS.saturating_mul(element_size));
        let refusal =
            |in_use, limit| Cause::GpuFull { gpu: driver.name().to_owned(), wanted, in_use, limit };
        if wanted > largest.min(*budget) {
            return Err(refusal(0, largest.min(*budget)));
        }
        let size = block_size(wanted).min(largest);
        loop {
            let mut heap = heap.lock();
            if let Some(block) = heap.take((&**driver, *budget), size, &buffer)? {
                return Ok(block);
            }
            let (stamp, victim) =
                heap.victim(self.start).ok_or_else(|| refusal(heap.usage().0, *budget))?;
            drop(heap);
            self.evict(stamp, victim.upgrade())?;
        }
    }

    fn evict(&self, stamp: Stamp, buffer: Option<Arc<Buffer>>) -> Result<(), Cause> {
        if let Some(buffer) = &buffer {
            let (mut mirrors, monitor) = (buffer.mirrors.lock(), Some(self.monitor));
            let is_it =
                |mirror: &Mirror| Arc::ptr_eq(&mirror.gpu, self.gpu) && mirror.stamp == stamp;
            if let Some(place) = mirrors.iter().position(is_it) {
                let frame = mirrors[place].frame.clone();
                mirrors[place]
                    .save(&frame, Carrier { buffer, sequence: self.sequence, monitor })?;
                mirrors.swap_remove(place);
            }
        }
        // Another thread may be dropping the buffer, and not have come to this block yet.
        self.gpu.heap.lock().release(&*self.gpu.driver, stamp);
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let mut heap = self.gpu.heap.lock();
        self.scratch.drain(..).for_each(|stamp| heap.release(&*self.gpu.driver, stamp));
    }
}

/// The box around all that a task writes of `buffer`, if the boxes of two such parts are *entangled*, as those
/// of the even and the odd elements are. They must then share a mirror, or each would undo the other's writes.
fn span(access: &Access, buffer: &Arc<Buffer>) -> Option<Region> {
    let written = access.parts.iter().filter(|(part, mode)| {
        *mode != Mode::Read && part.size() > 0 && Arc::ptr_eq(&part.original().buffer, buffer)
    });
    let boxes: Vec<_> = written.map(|(part, _)| part.original().bounds()).collect();
    let is_entangled =
        (0..boxes.len()).any(|at| boxes[..at].iter().any(|b| b.overlaps(&boxes[at])));
    let around = |a: Region, b: Region| {
        let pairs = a.ranges().iter().zip(b.ranges());
        pairs.map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect()
    };
    boxes.into_iter().reduce(around).filter(|_| is_entangled)
}

/// Makes the mirror in `memory` the only holder of the bounds of `part`.
fn note_written(part: &Part, memory: &Allocation) {
    let bounds = part.bounds();
    for mirror in part.buffer.mirrors.lock().iter_mut().filter(|m| m.frame.overlaps(&bounds)) {
        if mirror.memory.is(memory) {
            mirror.valid.insert(&bounds);
            mirror.dirty.insert(&bounds);
        } else {
            mirror.invalidate(&bounds);
        }
    }
}

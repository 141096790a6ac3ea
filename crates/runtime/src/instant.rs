//! Work so small that a task would be most of its cost.

use isoshard_layout::Device;
use smallvec::SmallVec;

use crate::data::Storage;
use crate::float_mode::check_floating_point_mode;
use crate::lease::Loan;
use crate::schedule::hold_program_order;
use crate::{Executor, Part, Read, Schedule, Write};

impl Executor {
    /// A new buffer that `body` has filled from `reads`, here and now. Returns `None` if that takes a
    /// task: an operand is unfinished, failed, tiled or on a GPU, or tasks are logged, recorded,
    /// shuffled or budgeted.
    ///
    /// No thread can submit a task meanwhile, so `body` must be short and must not use the runtime.
    pub fn make_now(
        &self,
        reads: &[&Part],
        (shape, element_size, owner): (&[usize], usize, Option<Device>),
        body: impl FnOnce(&[Read], &mut Write<'_>),
    ) -> Option<Part> {
        let is_shuffled = matches!(self.queue.schedule, Schedule::Random(_));
        if is_shuffled || self.is_recorder() || !self.plays_scripts() {
            return None;
        }
        check_floating_point_mode().ok()?;
        // While no task can be added, what no unfinished task writes stays as it is.
        let _order = hold_program_order();
        let mut views = SmallVec::<[Read; 3]>::new();
        for part in reads {
            let Storage::Whole(block) = &part.buffer.storage else { return None };
            if !part.buffer.is_settled() || !part.buffer.mirrors.are_absent() {
                return None;
            }
            let loan = Loan::within(block.get()?.as_ref().ok()?.pointer(), part);
            // SAFETY: the buffer is settled, and stays so under the lock.
            views.push(unsafe { Read::new(part, &loan) });
        }
        let part = Part::new(shape, element_size, owner);
        let loan = Loan::within(part.buffer.start().ok()?, &part);
        // SAFETY: nothing else knows of the new buffer.
        body(&views, &mut unsafe { Write::of(Read::new(&part, &loan)) });
        Some(part)
    }
}

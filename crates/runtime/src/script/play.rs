//! Running a script: the calling thread leads, and workers join it while there is work to share.
//!
//! A thread goes on with a successor of the task that it has finished, whose operands are in its cache.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use isoshard_kernels::Dims;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Binding, Home, Operand, Script, Work};
use crate::access::Registration;
use crate::data::Mode;
use crate::float_mode::check_floating_point_mode;
use crate::memory::Block;
use crate::monitor::Kind;
use crate::poison::Poison;
use crate::schedule::{PATIENCE, Place, Queue, Task, next_sequence, sequences, try_body};
use crate::{Access, Cause, Executor, Failure, Link, Name, Part, Read, Schedule, Write, gpu};

/// One run of a script.
struct Play {
    script: Arc<Script>,
    queue: Arc<Queue>,
    /// The number of its first task in program order.
    first: u64,
    /// Of each buffer. They hold while a step is `left`.
    starts: Vec<AtomicPtr<u8>>,
    /// For each step, its unfinished predecessors.
    blockers: Vec<AtomicU32>,
    /// A bit for each task that any thread may take.
    ready: Vec<AtomicU64>,
    left: CachePadded<AtomicUsize>,
    /// How many more workers may join.
    vacancies: CachePadded<AtomicUsize>,
    has_failed: AtomicBool,
    /// By buffer.
    poison: Mutex<FxHashMap<usize, Poison>>,
}

impl Executor {
    /// Whether it can [play](Executor::play) scripts, whose tasks are neither logged nor budgeted.
    pub fn plays_scripts(&self) -> bool {
        self.budget().is_none() && !self.monitor().is_logging()
    }

    /// Runs `script` on `inputs` after the earlier tasks that conflict, and returns its outputs. They are
    /// poisoned as its tasks would have left them. Returns `None`, having changed nothing, if there is no
    /// memory, a GPU has failed, or this thread cannot compute.
    ///
    /// # Panics
    /// If the script was recorded for another layout.
    pub fn play(&self, script: &Arc<Script>, inputs: &Binding) -> Option<Vec<Part>> {
        assert!(script.layout == inputs.layout, "the script was recorded for another layout");
        check_floating_point_mode().ok()?;
        let (mut buffers, mut access) = (inputs.buffers.clone(), Access::new([], []));
        let (arena, mut starts) = (Block::new(script.arena).ok()?, Vec::new());
        for (number, home) in script.homes.iter().enumerate() {
            match home {
                &Home::Input { is_written } => {
                    let mode = if is_written { Mode::Update } else { Mode::Read };
                    access.parts.push((Part::all_of(Arc::clone(&buffers[number])), mode));
                }
                Home::Output(form) => buffers.push(form.make()),
                Home::Arena(_) => {}
            }
            starts.push(AtomicPtr::new(match home {
                Home::Arena(offset) => arena.pointer().wrapping_add(*offset),
                _ => buffers[number].start().ok()?,
            }));
        }

        let Registration { task, earlier, .. } = access.register(None);
        Task::demand(earlier.iter());
        let claim = |(part, mode): &(Part, Mode)| {
            gpu::claim((part, *mode), task.sequence, Some(self.monitor()))
        };
        if access.parts.iter().try_for_each(claim).is_err() {
            task.finish(0);
            return None;
        }
        let play = Arc::new(Play {
            script: Arc::clone(script),
            queue: Arc::clone(&self.queue),
            first: sequences(script.steps.len()),
            starts,
            blockers: script.steps.iter().map(|step| step.predecessors.into()).collect(),
            ready: (0..script.steps.len().div_ceil(64)).map(|_| 0.into()).collect(),
            left: AtomicUsize::new(script.steps.len()).into(),
            vacancies: AtomicUsize::new(self.threads() - 1).into(),
            has_failed: false.into(),
            poison: Mutex::default(),
        });
        for (number, buffer) in inputs.buffers.iter().enumerate() {
            buffer.poison_before(task.sequence).inspect(|failure| play.spoil(number, 0, failure));
        }
        let unblocked = script.steps.iter().enumerate().filter(|(_, step)| step.predecessors == 0);
        unblocked.for_each(|(number, _)| play.offer(number));
        // Nothing here unwinds, so the arena outlives every step.
        while !play.take_part() {
            std::thread::sleep(PATIENCE / 8);
        }
        for (&number, poison) in play.poison.lock().iter().filter(|(n, _)| **n < buffers.len()) {
            poison
                .before(u64::MAX)
                .inspect(|failure| buffers[number].poison(task.sequence, failure));
        }
        task.finish(0);
        Some(script.outputs.iter().map(|window| window.onto(&buffers[window.buffer])).collect())
    }
}

impl Play {
    /// Runs tasks until all have finished, and tells so, or until none has come for a while.
    fn take_part(self: &Arc<Self>) -> bool {
        let (mut idle_since, mut spins, mut offered) = (None, 0_u32, Vec::new());
        while self.left.load(Acquire) > 0 {
            let mut next = self.take_own(&mut offered).or_else(|| self.take());
            if next.is_some() {
                idle_since = None;
            } else if spins.is_multiple_of(128) {
                if idle_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    return false;
                }
                std::thread::yield_now();
            }
            while let Some(number) = next.take() {
                self.perform(number);
                self.finish(number, &mut next, &mut offered);
            }
            spins = spins.wrapping_add(1);
            std::hint::spin_loop();
        }
        true
    }

    /// To check that no order is missing, a shuffled schedule takes the last task that it can.
    fn is_contrary(&self) -> bool {
        matches!(self.queue.schedule, Schedule::Random(_))
    }

    /// The latest of the tasks that this thread has `offered` and no other has taken.
    fn take_own(&self, offered: &mut Vec<usize>) -> Option<usize> {
        std::iter::from_fn(|| offered.pop()).find(|&number| self.claim(number))
    }

    fn claim(&self, number: usize) -> bool {
        self.ready[number / 64].fetch_and(!(1 << (number % 64)), Acquire) >> (number % 64) & 1 == 1
    }

    /// The earliest task that is ready.
    fn take(&self) -> Option<usize> {
        let is_contrary = self.is_contrary();
        let earliest = |(place, word): (usize, &AtomicU64)| loop {
            let bits = Some(word.load(Relaxed)).filter(|&bits| bits != 0)?;
            let bit = if is_contrary { bits.ilog2() } else { bits.trailing_zeros() };
            let number = 64 * place + bit as usize;
            if self.claim(number) {
                return Some(number);
            }
        };
        let mut words = self.ready.iter().enumerate();
        if is_contrary { words.rev().find_map(earliest) } else { words.find_map(earliest) }
    }

    /// Lets any thread take a task, and calls for a worker if one may still join.
    fn offer(self: &Arc<Self>, number: usize) {
        self.ready[number / 64].fetch_or(1 << (number % 64), Release);
        if self.vacancies.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
            return;
        }
        let (queue, play) = (Arc::clone(&self.queue), Arc::clone(self));
        let estimate = queue.monitor.estimate(Kind::new(Name::Given("script"), 0));
        let place = Place { queue, group: None, estimate, priority: 0, thread: None, errand: None };
        let (task, join) = (Task::new(next_sequence(), Some(place)), move |_: &Task| {
            if check_floating_point_mode().is_ok() && !play.take_part() {
                play.vacancies.fetch_add(1, Relaxed);
            }
        });
        self.queue.accept(&task, task.arm(Box::new(join), 0, &[]));
    }

    /// Releases the successors of a step. The first task among them becomes `next`, and the others are
    /// `offered`.
    fn finish(self: &Arc<Self>, number: usize, next: &mut Option<usize>, offered: &mut Vec<usize>) {
        for successor in self.script.steps[number].successors.iter().map(|&s| s as usize) {
            if self.blockers[successor].fetch_sub(1, AcqRel) > 1 {
                continue;
            } else if self.script.steps[successor].work.is_none() {
                self.finish(successor, next, offered);
            } else if next.is_none() && !self.is_contrary() {
                *next = Some(successor);
            } else {
                self.offer(successor);
                offered.push(successor);
            }
        }
        self.left.fetch_sub(1, Release);
    }

    /// Runs a task, unless an earlier failure prevents it, and spreads any failure to what it writes.
    fn perform(&self, number: usize) {
        let work = self.script.steps[number].work.as_ref().expect("only tasks are offered");
        let sequence = self.first + number as u64;
        let failure = self.inherited(work, sequence).or_else(|| {
            let cause = try_body(|| self.call(work)).err()?;
            Some(Failure::new((self.queue.moment(), sequence), work.site, cause))
        });
        if let Some(failure) = failure {
            let written = work.operands.iter().filter(|operand| operand.is_written);
            written.for_each(|operand| self.spoil(operand.buffer, sequence, &failure));
        }
    }

    fn call(&self, work: &Work) -> Result<(), Cause> {
        let (mut reads, mut writes) = (SmallVec::<[_; 6]>::new(), SmallVec::<[_; 1]>::new());
        for Operand { buffer, is_written, offset, shape, strides, element_size } in &work.operands {
            let first = self.starts[*buffer].load(Relaxed).wrapping_add(*offset);
            let (shape, strides) = (Dims::from_slice(shape), Dims::from_slice(strides));
            // SAFETY: the buffer has the recorded form, and the task follows all that it conflicts with.
            unsafe {
                let view = Read::at(first, shape, strides, *element_size);
                if *is_written { writes.push(Write::of(view)) } else { reads.push(view) }
            }
        }
        let start = work.transferred.map(|bytes| (bytes, Instant::now()));
        (work.kernel)(&reads, &mut writes)?;
        start.inspect(|&(bytes, start)| self.queue.monitor.moved(Link::Devices, bytes, start));
        Ok(())
    }

    fn inherited(&self, work: &Work, sequence: u64) -> Option<Failure> {
        let poison = self.has_failed.load(Acquire).then(|| self.poison.lock())?;
        let known = work.operands.iter().filter_map(|operand| poison.get(&operand.buffer));
        known
            .filter_map(|poison| poison.before(sequence))
            .min_by_key(|failure| failure.order)
            .cloned()
    }

    fn spoil(&self, buffer: usize, sequence: u64, failure: &Failure) {
        self.poison.lock().entry(buffer).or_default().add(sequence, failure);
        self.has_failed.store(true, Release);
    }
}

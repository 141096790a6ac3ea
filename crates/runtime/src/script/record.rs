//! Taking tasks down, and finding a place for each of their buffers.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Binding, Home, Kernel, Operand, Script, Step, Work};
use crate::access::Registration;
use crate::data::{Mode, Storage};
use crate::lease::Loan;
use crate::{Access, Executor, Part};

/// A longer program is not worth the memory of a script.
const MOST_TASKS: usize = 1 << 15;
/// A script takes all its new memory at its start. Past this, tasks are too large to gain from one.
const MOST_BYTES: usize = 128 << 20;

/// The tasks that a recorder was given.
#[derive(Default)]
pub(crate) struct Tape {
    /// With the places of those that each must follow.
    tasks: Vec<(Access, Kernel, Vec<usize>)>,
    /// The place of each, by its number in program order.
    places: FxHashMap<u64, usize>,
    /// Whether it has missed any.
    pub(crate) is_spoiled: bool,
}

/// The tasks that use a buffer, in order, and whether each writes it.
type Users = Vec<(usize, bool)>;

impl Tape {
    pub(crate) fn add(&mut self, access: Access, kernel: Kernel) {
        self.is_spoiled |= self.tasks.len() == MOST_TASKS;
        if !self.is_spoiled {
            // None of these tasks ever finishes, so the buffers' histories keep every conflict.
            let Registration { task, earlier, .. } = access.register(None);
            let earlier = earlier.iter().map(|task| self.places[&task.sequence]).collect();
            self.places.insert(task.sequence, self.tasks.len());
            self.tasks.push((access, kernel, earlier));
        }
    }
}

impl std::fmt::Debug for Tape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tape({} tasks)", self.tasks.len())
    }
}

impl Executor {
    /// What this [recorder](Executor::recorder) has been given, as a script from the
    /// [stand-ins](Binding::stand_ins) `inputs` to `outputs`. Returns `None` if that is too large, or has
    /// a task that cannot run twice or a buffer that is stored in tiles.
    pub fn script<'a>(
        &self,
        inputs: &[Part],
        outputs: impl IntoIterator<Item = &'a Part>,
    ) -> Option<Script> {
        let tape = std::mem::take(&mut *self.tape.as_ref()?.lock());
        let mut binding = Binding::of(inputs).filter(|_| !tape.is_spoiled)?;
        let layout = binding.layout.clone();
        let outputs =
            outputs.into_iter().map(|part| binding.window(part)).collect::<Option<_>>()?;
        let lasting = binding.buffers.len();
        let mut script = Script { layout, steps: Vec::new(), homes: Vec::new(), arena: 0, outputs };

        let mut users: Vec<Users> = vec![Users::new(); lasting];
        for (number, (access, kernel, earlier)) in tape.tasks.into_iter().enumerate() {
            let mut operands = Vec::new();
            for (part, mode) in &access.parts {
                let operand = Operand::new(binding.number(part)?, part, *mode);
                users.resize(binding.buffers.len(), Users::new());
                users[operand.buffer].push((number, operand.is_written));
                operands.push(operand);
            }
            let transferred = access.is_transfer.then(|| access.bytes_read());
            let work = Some(Work { kernel, operands, site: access.site, transferred });
            script.steps.push(Step { work, ..Step::default() });
            earlier.into_iter().for_each(|earlier| script.link(earlier, number));
        }

        let given = script.layout.forms.len();
        let is_written = |users: &Users| users.iter().any(|&(_, writes)| writes);
        script
            .homes
            .extend(users[..given].iter().map(|u| Home::Input { is_written: is_written(u) }));
        script.homes.extend(binding.layout.forms[given..lasting].iter().cloned().map(Home::Output));
        let sizes = || binding.buffers.iter().map(|buffer| buffer.size);
        let temporaries = sizes().zip(&users).skip(lasting);
        script.fill_arena(temporaries.clone(), 2 * self.threads())?;
        let fresh = sizes().take(lasting).skip(given).fold(script.arena, usize::saturating_add);
        script.steps.iter_mut().for_each(|step| step.successors.sort_unstable());
        (fresh <= MOST_BYTES).then_some(script)
    }
}

impl Script {
    fn link(&mut self, earlier: usize, later: usize) {
        self.steps[earlier].successors.push(later as u32);
        self.steps[later].predecessors += 1;
    }

    /// Gives homes to temporary buffers of these sizes, which come in the order of their first use. One
    /// takes the place of another whose last user is `lag` tasks back, and so seldom has to wait for it.
    fn fill_arena<'a>(
        &mut self,
        temporaries: impl Iterator<Item = (usize, &'a Users)>,
        lag: usize,
    ) -> Option<()> {
        // By size: the places, with their last tenants' users, the first to be vacated at the front.
        let mut places = FxHashMap::<usize, VecDeque<(usize, &Users)>>::default();
        let last = |users: &Users| users[users.len() - 1].0;
        for (size, users) in temporaries {
            let alike = places.entry(size).or_default();
            let vacant = alike.partition_point(|(_, before)| last(before) + lag < users[0].0);
            let offset = match vacant.checked_sub(1).and_then(|latest| alike.remove(latest)) {
                Some((offset, before)) => {
                    let join = self.steps.len();
                    self.steps.push(Step::default());
                    before.iter().for_each(|&(user, _)| self.link(user, join));
                    users.iter().filter(|user| user.1).for_each(|&(user, _)| self.link(join, user));
                    offset
                }
                None => {
                    // A spare cache line keeps equal buffers off each other's cache sets.
                    let offset = self.arena;
                    self.arena += (size <= MOST_BYTES).then(|| size.next_multiple_of(64) + 64)?;
                    offset
                }
            };
            let place = alike.partition_point(|(_, other)| last(other) < last(users));
            alike.insert(place, (offset, users));
            self.homes.push(Home::Arena(offset));
        }
        Some(())
    }
}

impl Operand {
    fn new(buffer: usize, part: &Part, mode: Mode) -> Self {
        let start = if let Storage::Alias(_, start) = part.buffer.storage { start } else { 0 };
        let Loan { first, strides } = Loan::within(std::ptr::without_provenance_mut(start), part);
        Operand {
            buffer,
            is_written: mode != Mode::Read,
            offset: first.addr(),
            shape: part.shape(),
            strides: part.order.iter().map(|&axis| strides[axis]).collect(),
            element_size: part.element_size(),
        }
    }
}

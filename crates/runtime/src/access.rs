//! What a task declares, and how it takes its place in program order.

use std::panic::Location;
use std::sync::Arc;

use isoshard_layout::Device;
use rustc_hash::FxHashMap;

use crate::data::{Mode, use_of};
use crate::extent::Extent;
use crate::failure::Moment;
use crate::memory::{Store, Use};
use crate::order::Grid;
use crate::schedule::{Place, Task, Tasks, hold_program_order};
use crate::{Group, Name, Part};

/// The parts that a task reads, those that it may read and write, and what the scheduler should know.
#[derive(Debug)]
#[must_use]
pub struct Access {
    pub(crate) parts: Vec<(Part, Mode)>,
    pub(crate) site: &'static Location<'static>,
    pub(crate) name: Name,
    pub(crate) group: Option<Group>,
    pub(crate) device: Option<Device>,
    pub(crate) is_transfer: bool,
    /// Whether it may run on a GPU, and so is ordered by the boxes around its parts.
    pub(crate) is_boxed: bool,
    pub(crate) moment: Moment,
}

/// A task's place in program order.
pub(crate) struct Registration {
    pub(crate) task: Arc<Task>,
    pub(crate) earlier: Tasks,
    /// The bytes that it is the first to write, and which will take memory.
    pub(crate) fresh: usize,
}

impl Access {
    /// Declares a task's parts. Its body gets them in the same order.
    ///
    /// # Panics
    /// If a written part overlaps another of them.
    #[track_caller]
    pub fn new(
        reads: impl IntoIterator<Item = Part>,
        writes: impl IntoIterator<Item = Part>,
    ) -> Self {
        let mut access = Access::empty(Location::caller());
        access.parts.extend(reads.into_iter().map(|part| (part, Mode::Read)));
        access.parts.extend(writes.into_iter().map(|part| (part, Mode::Update)));
        assert!(access.conflict().is_none(), "a written part overlaps another");
        access
    }

    pub(crate) fn empty(site: &'static Location<'static>) -> Self {
        let (parts, group, device, is_transfer, is_boxed, moment) = Default::default();
        Access { parts, site, name: Name::Site(site), group, device, is_transfer, is_boxed, moment }
    }

    /// Promises that the body stores every written element before it reads any, so that their old
    /// values need not be fetched.
    pub fn overwriting(mut self) -> Self {
        let writes = self.parts.iter_mut().filter(|(_, mode)| *mode != Mode::Read);
        writes.for_each(|(_, mode)| *mode = Mode::Overwrite);
        self
    }

    /// Names the task, for traces and learned costs.
    pub fn named(self, name: &'static str) -> Self {
        Access { name: Name::Given(name), ..self }
    }

    /// Ranks the task by its critical path, among the others of `group`.
    pub fn in_group(self, group: &Group) -> Self {
        Access { group: Some(group.clone()), ..self }
    }

    /// Counts what the task reads as sent from one device to another.
    pub fn transfer(self) -> Self {
        Access { is_transfer: true, ..self }
    }

    /// Gives the task its place in program order, and finds the tasks that it must follow.
    pub(crate) fn register(&self, place: Option<Place>) -> Registration {
        let is_queued = place.is_some();
        let mut sequence = hold_program_order();
        *sequence += 1;
        let (task, mut earlier, mut fresh) = (Task::new(*sequence, place), Tasks::new(), 0_usize);
        for (part, mode) in self.originals() {
            let (buffer, is_write) = (&part.buffer, mode != Mode::Read);
            let mut history = buffer.history.lock();
            let boxed = self.is_boxed.then(|| Extent::of_box(&part.bounds()));
            history.record(
                boxed.as_ref().unwrap_or(&part.extent).outline(),
                is_write,
                &task,
                &mut earlier,
            );
            if is_write && history.written < buffer.size && buffer.takes_memory() {
                let bytes = part.size().min(buffer.size - history.written);
                (history.written, fresh) = (history.written + bytes, fresh.saturating_add(bytes));
            }
        }
        if is_queued {
            self.for_each_use(|store, tile| store.expect(tile, task.sequence));
        }
        drop(sequence);
        if self.is_boxed {
            // Its own boxes may overlap.
            earlier.retain(|other| other.sequence != task.sequence);
        }
        earlier.sort_unstable_by_key(|task| task.sequence);
        earlier.dedup_by_key(|task| task.sequence);
        Registration { task, earlier, fresh }
    }

    /// Tells each budget that the task numbered `sequence` is done with its tiles.
    pub(crate) fn release_tiles(&self, sequence: u64) {
        self.for_each_use(|store, tile| store.served(tile.key, sequence));
    }

    /// Calls `visit` with each tile that the task uses under a budget.
    fn for_each_use(&self, mut visit: impl FnMut(&Store, Use)) {
        for (part, mode) in &self.parts {
            let Some((store, _)) = part.buffer.store() else { continue };
            let Ok(()) = part.buffer.for_each_piece(part.outline(), |piece| {
                visit(store, use_of(&part.buffer, &piece, *mode));
                Ok::<_, std::convert::Infallible>(())
            });
        }
    }

    /// The parts by which it is ordered.
    pub(crate) fn originals(&self) -> impl Iterator<Item = (&Part, Mode)> {
        self.parts.iter().map(|(part, mode)| (part.original(), *mode))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.parts.iter().map(|(part, _)| part.size()).fold(0, usize::saturating_add)
    }

    pub(crate) fn bytes_read(&self) -> usize {
        let reads = self.parts.iter().filter(|(_, mode)| *mode == Mode::Read);
        reads.map(|(part, _)| part.size()).sum()
    }

    /// The places of two parts that overlap though one of them is written.
    pub(crate) fn conflict(&self) -> Option<(usize, usize)> {
        let writes = || self.originals().enumerate().filter(|(_, (_, mode))| *mode != Mode::Read);
        if writes().count() <= 8 {
            return writes().find_map(|(index, (write, _))| {
                let clashes = |(other, (part, _)): (usize, (&Part, Mode))| {
                    let is_same = other != index && Arc::ptr_eq(&part.buffer, &write.buffer);
                    (is_same && part.outline().overlaps(write.outline())).then_some((index, other))
                };
                self.originals().enumerate().find_map(clashes)
            });
        }
        // Writes go first, so that each part meets all those before it in the index.
        let reads = self.originals().enumerate().filter(|(_, (_, mode))| *mode == Mode::Read);
        let (mut written, mut found) = (FxHashMap::default(), None);
        for (index, (part, mode)) in writes().chain(reads).filter(|(_, (part, _))| part.size() > 0)
        {
            let grid = (written.entry(Arc::as_ptr(&part.buffer)))
                .or_insert_with(|| Grid::new(&part.buffer.shape));
            grid.retain_near(part.outline(), |outline, &other| {
                found = found.or(outline.overlaps(part.outline()).then_some((other, index)));
                true
            });
            if found.is_some() {
                break;
            } else if mode != Mode::Read {
                grid.insert(part.outline(), index);
            }
        }
        found
    }
}

//! Devices that run kernel text, and the kernels that each has compiled.

use std::fmt;
use std::sync::{Arc, OnceLock};

use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Allocation, Driver};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::identity::Identity;
use crate::text::Source;

/// A device that runs kernel text. That makes it a [`Backend`](crate::backend::Backend).
pub(crate) trait Machine: Driver {
    type Program: Send + Sync;

    fn identity(&self) -> &Identity;

    fn programs(&self) -> &Programs<Self::Program>;

    /// The kernel of this `name` in `text`, or the compiler's complaint.
    fn compile(&self, text: &str, name: &str) -> Result<Self::Program, String>;

    /// Queues `program`.
    ///
    /// # Safety
    /// The arguments must be those that it declares, and it must keep within the memory among them.
    unsafe fn launch(
        &self,
        program: &Self::Program,
        grid: Grid,
        arguments: &[Argument],
    ) -> Result<(), Cause>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub(crate) groups: usize,
    pub(crate) group_size: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument<'a> {
    Memory(&'a Allocation),
    Value(&'a [u8]),
}

/// The kernels that a machine has compiled. Threads can compile different ones at once.
pub(crate) struct Programs<P>(Mutex<FxHashMap<Source, Arc<Compilation<P>>>>);

type Compilation<P> = OnceLock<Result<P, String>>;

impl<P> Programs<P> {
    /// The text of each that is the library's own.
    pub(crate) fn texts(&self) -> Vec<String> {
        self.0.lock().keys().filter(|source| !source.is_users()).map(Source::text).collect()
    }
}

impl<P> Default for Programs<P> {
    fn default() -> Self {
        Programs(Mutex::default())
    }
}

impl<P> fmt::Debug for Programs<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Programs({})", self.0.lock().len())
    }
}

/// A [`Machine`] without its type, so that `launch` is compiled once.
pub(crate) trait Queue {
    fn identity(&self) -> &Identity;

    /// Launches `source` on so many groups, and tells whether it had to be compiled.
    ///
    /// # Safety
    /// As [`Machine::launch`].
    unsafe fn enqueue(
        &self,
        source: Source,
        groups: usize,
        arguments: &[Argument],
    ) -> Result<bool, Cause>;
}

impl<M: Machine> Queue for M {
    fn identity(&self) -> &Identity {
        Machine::identity(self)
    }

    unsafe fn enqueue(
        &self,
        source: Source,
        groups: usize,
        arguments: &[Argument],
    ) -> Result<bool, Cause> {
        let known = self.programs().0.lock().get(&source).cloned();
        let entry = known.unwrap_or_else(|| {
            Arc::clone(self.programs().0.lock().entry(source.clone()).or_default())
        });
        let is_new = entry.get().is_none();
        let program = entry.get_or_init(|| self.compile(&source.text(), source.name())).as_ref();
        let program = program.map_err(|log| {
            // The cause may pass, as a lack of memory does.
            self.programs().0.lock().remove(&source);
            let log = log.split_whitespace().collect::<Vec<_>>().join(" ");
            Machine::identity(self)
                .fault(format_args!("cannot compile the kernel {:?}: {log}", source.name()))
        })?;
        // SAFETY: the caller's promise.
        unsafe {
            self.launch(program, Grid { groups, group_size: source.group_size() }, arguments)
        }?;
        Ok(is_new)
    }
}

//! What a kind of GPU has to offer beside its memory.

use isoshard_runtime::Cause;
use isoshard_runtime::flow::offload::Lent;
use isoshard_runtime::gpu::{Driver, Operand, Session};

use crate::identity::Identity;
use crate::launch::Launcher;
use crate::machine::Machine;
use crate::{Kernel, Operation};

/// A device that runs operations.
pub(crate) trait Backend: Driver {
    fn identity(&self) -> &Identity;

    fn run(&self, session: &mut Session, operation: Operation, out: Operand) -> Result<(), Cause>;

    /// # Safety
    /// `kernel` must keep to its parts, as `Task::spawn_kernel` asks.
    unsafe fn run_users(
        &self,
        session: &mut Session,
        kernel: &Kernel,
        parts: &[Lent],
    ) -> Result<(), Cause>;

    /// The text of each kernel that it has compiled.
    fn texts(&self) -> Vec<String>;
}

impl<M: Machine> Backend for M {
    fn identity(&self) -> &Identity {
        Machine::identity(self)
    }

    fn run(&self, session: &mut Session, operation: Operation, out: Operand) -> Result<(), Cause> {
        Launcher::new(self).run(session, operation, &out)
    }

    unsafe fn run_users(
        &self,
        session: &mut Session,
        kernel: &Kernel,
        parts: &[Lent],
    ) -> Result<(), Cause> {
        // SAFETY: the caller's promise.
        unsafe { kernel.launch(Launcher::new(self), session, parts) }
    }

    fn texts(&self) -> Vec<String> {
        self.programs().texts()
    }
}

//! Tasks that are declared and ordered once, and run many times on other buffers.
//!
//! For a program of small tasks, making and ordering them costs as much as running them. So a
//! [recorder](Executor::recorder) takes them down instead, on stand-ins for a [`Binding`]. The
//! [`Script`] knows each task's successors and the place of each part, with all temporary buffers in
//! one arena. Playing it takes no lock and allocates nothing for a task.

mod binding;
mod play;
mod record;

use std::panic::Location;

use isoshard_kernels::Dims;
use smallvec::SmallVec;

pub use self::binding::{Binding, Layout};
use self::binding::{Form, Window};
pub(crate) use self::record::Tape;
#[cfg(doc)]
use crate::Executor;
use crate::{Cause, Read, Write};

/// A body that can run again.
pub(crate) type Kernel = Box<dyn Fn(&[Read], &mut [Write<'_>]) -> Result<(), Cause> + Send + Sync>;

/// Recorded tasks. Its buffers are numbered: the inputs first, then the others.
pub struct Script {
    /// What it was recorded for.
    layout: Layout,
    /// The tasks in program order, then steps that only join others.
    steps: Vec<Step>,
    homes: Vec<Home>,
    arena: usize,
    outputs: Vec<Window>,
}

#[derive(Default)]
struct Step {
    work: Option<Work>,
    predecessors: u32,
    /// In ascending order.
    successors: SmallVec<[u32; 4]>,
}

struct Work {
    kernel: Kernel,
    operands: Vec<Operand>,
    site: &'static Location<'static>,
    /// The bytes that it takes from another device.
    transferred: Option<usize>,
}

/// A part, as a task sees it.
struct Operand {
    buffer: usize,
    is_written: bool,
    /// In bytes.
    offset: usize,
    shape: Dims,
    strides: Dims,
    element_size: usize,
}

/// Where a buffer is while the script plays.
enum Home {
    Input {
        is_written: bool,
    },
    /// In a buffer that outlives the play.
    Output(Form),
    /// From this byte on.
    Arena(usize),
}

impl std::fmt::Debug for Script {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Script({} steps)", self.steps.len())
    }
}

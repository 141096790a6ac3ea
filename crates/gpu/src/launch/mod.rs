//! From an operation to launches of kernels: which one, on what grid, and with what arguments.
//!
//! Each function checks that its operands have the shapes that its kernel walks. With that, what an
//! [`Operand`] promises keeps every kernel within its memory.

mod axes;
mod dot;
mod index;
mod map;
mod product;
mod reduce;

use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Operand, Session};
use smallvec::SmallVec;

use self::axes::Words;
use self::map::Values;
use crate::Operation;
use crate::element::bits_type;
use crate::machine::{Argument, Queue};
use crate::text::{Source, formulas};

/// Kernels count indices in 32 bits, and groups in 31.
const MOST_INDICES: usize = 1 << 31;

/// Launches kernels on one device.
#[derive(Clone, Copy)]
pub(crate) struct Launcher<'a>(&'a dyn Queue);

impl<'a> Launcher<'a> {
    pub(crate) fn new(queue: &'a dyn Queue) -> Self {
        Launcher(queue)
    }

    pub(crate) fn run(
        self,
        session: &mut Session,
        operation: Operation,
        out: &Operand,
    ) -> Result<(), Cause> {
        if out.elements() == 0 {
            return Ok(());
        }
        match operation {
            Operation::Copy(from) => self.copy(session, &from, out),
            Operation::Fill(bits) => self.fill(session, bits, out),
            Operation::Reverse(from, axes) => {
                self.copy(session, &axes.into_iter().fold(from, Operand::reversed), out)
            }
            Operation::Evaluate(terms) => self.map(session, &Values::of(&terms, out.shape()), out),
            Operation::Reduce { op, dtype, x } => self.reduce_array(session, (op, dtype), &x, out),
            Operation::ReduceTerms { op, terms, len } => {
                let shape = [out.shape(), &[len]].concat();
                self.reduce(session, op, (&Values::of(&terms, &shape), len), out)
            }
            Operation::Merge { op, dtype, nodes, merges } => {
                self.merge(session, (op, dtype), (&nodes, &merges), out)
            }
            Operation::Dot { factors, carry } => self.dot(session, factors, carry, out),
            Operation::Eliminate { a, b, order, only } => {
                self.eliminate(session, [a, b], (order, only), out)
            }
            Operation::Take { table, first, indices, clears } => {
                self.take(session, (&table, first), (&indices, clears), out)
            }
            Operation::Scatter { indices, sources, axis, first, adds } => {
                self.scatter(session, [&indices, &sources], (axis, first), adds, out)
            }
            Operation::AddNodes { dtype, nodes, merges } => {
                self.add_nodes(session, dtype, (&nodes, &merges), out)
            }
        }
    }

    fn copy(self, session: &mut Session, from: &Operand, out: &Operand) -> Result<(), Cause> {
        let dtype = bits_type(out.element_size());
        self.map(session, &Values::new(dtype, formulas::COPY).reading(dtype, from), out)
    }

    fn fill(self, session: &mut Session, bits: u64, out: &Operand) -> Result<(), Cause> {
        let values = Values::new(bits_type(out.element_size()), formulas::CONSTANT);
        self.map(session, &values.given_wide(bits), out)
    }

    /// The groups that keep every multiprocessor busy, if each takes one at a time.
    fn units(self) -> usize {
        self.0.identity().info.units.max(1)
    }

    /// Refuses a count of indices that a kernel could not walk.
    fn countable(self, count: usize) -> Result<usize, Cause> {
        if count < MOST_INDICES {
            return Ok(count);
        }
        Err(self.0.identity().fault(format_args!(
            "takes fewer than {MOST_INDICES} indices in a kernel, not {count}"
        )))
    }

    /// Launches one of the library's kernels, which takes its `Task` and then these arrays.
    fn launch<'o>(
        self,
        session: &mut Session,
        (source, groups): (Source, usize),
        task: &Words,
        arrays: impl IntoIterator<Item = &'o Operand>,
    ) -> Result<(), Cause> {
        let mut arguments = SmallVec::<[_; 8]>::from_slice(&[Argument::Value(task.bytes())]);
        arguments.extend(arrays.into_iter().map(|array| Argument::Memory(array.memory())));
        // SAFETY: each caller lays out `task` and `arrays` as its kernel declares them, and has checked that
        // its operands have the shapes that the kernel walks. An operand keeps within its memory.
        unsafe { self.enqueue(session, source, groups, &arguments) }
    }

    /// # Safety
    /// The arguments must be those that the kernel declares, and it must keep within the memory among them.
    pub(crate) unsafe fn enqueue(
        self,
        session: &mut Session,
        source: Source,
        groups: usize,
        arguments: &[Argument],
    ) -> Result<(), Cause> {
        // SAFETY: the caller's promise.
        if self.countable(groups)? > 0 && unsafe { self.0.enqueue(source, groups, arguments) }? {
            session.note_compiling();
        }
        Ok(())
    }
}

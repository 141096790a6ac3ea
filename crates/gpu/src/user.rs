//! Kernels that users write.

use std::sync::Arc;

use bytemuck::Pod;
use isoshard_kernels::DType;
use isoshard_kernels::expression::{Expression, Op, Term};
use isoshard_runtime::Cause;
use isoshard_runtime::flow::offload::Lent;
use isoshard_runtime::gpu::{Operand, Session};

use crate::element::bits_type;
use crate::launch::Launcher;
use crate::machine::Argument;
use crate::text::{GROUP_SIZE, Source};
use crate::{Function, Operation, Terms};

/// The most axes of a part. `user.c` has it too.
const MOST_AXES: usize = 4;

/// Kernel text for a task of a flow, with its values and its grid. Cloning is cheap.
///
/// The text is C as OpenCL and CUDA share it, and has these names:
///
/// | Name | Meaning |
/// | --- | --- |
/// | `KERNEL`, `FUNCTION` | Start the kernel, in place of `void`, and a function that it calls |
/// | `PART(type, x)` | Declares a part. They come first, in the order of the task's arguments |
/// | `LEN(x, axis)`, `AT1(x, i)` to `AT4(x, i, j, k, l)` | A part's length along an axis, and its elements |
/// | `ITEM`, `GROUP`, `GROUP_SIZE`, `THREAD` | This item's number in its group, the group's, their size, and the item's among all |
/// | `SHARED`, `BARRIER()` | Declares a group's own memory, and waits for its other items |
/// | `i8` to `u64`, `f32`, `f64` | The types |
///
/// `+ - * /`, `sqrt` and `fma` round as Rust's do, and are never fused. Other functions are the driver's.
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel {
    name: Arc<str>,
    text: Arc<str>,
    /// The groups, and the items in each.
    grid: Option<(usize, usize)>,
    values: Vec<Vec<u8>>,
}

impl Kernel {
    /// The kernel of this `name` in `text`. It is compiled when it first runs on a GPU. By default it runs in
    /// groups of 256 items, with at least one item for each element of the first part that it writes.
    pub fn new(name: &str, text: &str) -> Self {
        Kernel { name: name.into(), text: text.into(), grid: None, values: Vec::new() }
    }

    /// Runs it on so many `groups` of `size` items.
    pub fn groups(self, groups: usize, size: usize) -> Self {
        Kernel { grid: Some((groups, size)), ..self }
    }

    /// Passes it one more argument, after the parts.
    pub fn value<T: Pod>(mut self, value: T) -> Self {
        self.values.push(bytemuck::bytes_of(&value).to_vec());
        self
    }

    /// # Safety
    /// It must declare these `parts` and its values, and touch nothing else.
    pub(crate) unsafe fn launch(
        &self,
        launcher: Launcher,
        session: &mut Session,
        parts: &[Lent],
    ) -> Result<(), Cause> {
        for Lent { operand, .. } in parts.iter().filter(|part| part.is_replaced) {
            launcher.run(session, clearing(operand), operand)?;
        }
        let layouts: Vec<_> = parts.iter().map(|part| layout(&part.operand)).collect();
        let arguments = parts.iter().zip(&layouts).flat_map(|(part, layout)| {
            [Argument::Value(bytemuck::cast_slice(layout)), Argument::Memory(part.operand.memory())]
        });
        let arguments: Vec<_> =
            arguments.chain(self.values.iter().map(|value| Argument::Value(value))).collect();
        let elements =
            parts.iter().find(|part| part.is_written).map_or(0, |part| part.operand.elements());
        let (groups, size) = self.grid.unwrap_or((elements.div_ceil(GROUP_SIZE), GROUP_SIZE));
        // SAFETY: the caller's promise.
        unsafe {
            launcher.enqueue(
                session,
                Source::of_user(&self.name, &self.text, size),
                groups,
                &arguments,
            )
        }
    }
}

/// A `PartLayout`.
fn layout(operand: &Operand) -> [u32; 1 + 2 * MOST_AXES] {
    assert!(operand.shape().len() <= MOST_AXES, "a kernel's part has at most {MOST_AXES} axes");
    let mut words = [0; 1 + 2 * MOST_AXES];
    words[0] = operand.first() as u32;
    for (axis, (&len, &stride)) in operand.shape().iter().zip(operand.strides()).enumerate() {
        (words[1 + axis], words[1 + MOST_AXES + axis]) = (len as u32, stride as u32);
    }
    words
}

/// What makes zeros of the elements of `operand` that are in its band.
fn clearing(operand: &Operand) -> Operation {
    assert!(
        matches!(operand.element_size(), 1 | 2 | 4 | 8),
        "a kernel's `write` takes elements of 1, 2, 4 or 8 bytes; use `rw`"
    );
    let [low, high] = operand.band();
    let (rank, dtype) = (operand.shape().len(), bits_type(operand.element_size()));
    match *operand.shape() {
        [.., rows, columns] if low > -rows.cast_signed() || high < columns.cast_signed() => {}
        _ => return Operation::Fill(0),
    }
    let mut kept = Expression::default();
    let [row, column] = [rank - 2, rank - 1].map(|axis| kept.push(DType::I64, Term::Index(axis)));
    let [low, high] = [low, high].map(|edge| kept.push(DType::I64, Term::Constant(edge as u64)));
    let diagonal = kept.apply(DType::I64, Op::Sub, &[column, row]);
    let sides =
        [[diagonal, low], [high, diagonal]].map(|pair| kept.apply(DType::Bool, Op::Less, &pair));
    let is_outside = kept.apply(DType::Bool, Op::Or, &sides);
    let [old, zero] = [Term::Input(0), Term::Constant(0)].map(|term| kept.push(dtype, term));
    kept.apply(dtype, Op::Select, &[is_outside, old, zero]);
    let (function, corner) = (Function::new(&kept).into(), std::iter::repeat_n(0, rank).collect());
    Operation::Evaluate(Terms { function, inputs: vec![operand.clone()], corner })
}

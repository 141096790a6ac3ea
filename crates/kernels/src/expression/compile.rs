//! From an expression to the instructions of the [machine](super::machine).

use super::arithmetic::{arithmetic, settled_copy};
use super::cast::cast;
use super::operand::by_size;
use super::routine::{CHUNK, Routine};
use super::{Expression, Op, Term};
use crate::DType;

/// An [`Expression`] that is ready to run on the CPU.
///
/// Instructions name their operands by *slot*. The leaves come first, then the constants, and then
/// the registers.
#[derive(Debug)]
pub struct Compiled {
    pub(super) leaves: Vec<Leaf>,
    pub(super) constants: Vec<Constant>,
    pub(super) registers: usize,
    /// There is at least one, and the last gives the result.
    pub(super) instructions: Vec<Instruction>,
    /// The type of the result.
    pub(super) dtype: DType,
    /// The bytes in the widest element of all.
    pub(super) widest: usize,
    /// The most elements in a block: a power of two, and a whole number of chunks.
    pub(super) block: usize,
}

/// Elements that come from outside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Leaf {
    Input { number: usize, size: usize },
    Index { axis: usize },
}

/// A chunk of equal elements.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub(super) struct Constant([u64; CHUNK]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction<Slot = usize> {
    pub(super) routine: Routine,
    /// The first stands in for those that the routine does not take.
    pub(super) operands: [Slot; 3],
    /// Never one of the operands.
    pub(super) result: Slot,
    /// The bytes in an element of the result.
    pub(super) size: usize,
}

/// A slot before registers are shared: a place among the leaves, constants or instructions.
#[derive(Clone, Copy, PartialEq)]
enum Value {
    Leaf(usize),
    Constant(usize),
    Result(usize),
}

#[derive(Default)]
struct Builder {
    leaves: Vec<Leaf>,
    constants: Vec<Constant>,
    instructions: Vec<Instruction<Value>>,
}

/// The bytes of all blocks that are in use at once. It is half of a first-level cache.
const WORKING_SET: usize = 16 << 10;

impl Compiled {
    /// Chooses a loop for each term that the result needs, and a place for what it gives.
    ///
    /// # Panics
    /// If there is no term, or an operation has operands of a type that it does not take.
    pub fn new(expression: &Expression) -> Self {
        let terms = expression.terms();
        let &(dtype, last) = terms.last().expect("an expression needs a term");
        let mut builder = Builder::default();
        let mut values = vec![Value::Leaf(0); terms.len()];
        for (id, _) in expression.needed().iter().enumerate().filter(|(_, needed)| **needed) {
            let (dtype, term) = terms[id];
            values[id] = match term {
                Term::Input(number) => builder.leaf(Leaf::Input { number, size: dtype.size() }),
                Term::Index(axis) => {
                    assert_eq!(dtype, DType::I64, "an index has one type");
                    builder.leaf(Leaf::Index { axis })
                }
                Term::Constant(bits) => builder.constant(bits, dtype.size()),
                Term::Apply(op, operands) => {
                    let operands = &operands[..op.arity()];
                    let from =
                        checked_operand_type(op, dtype, operands.iter().map(|&id| terms[id].0));
                    let operands =
                        [0, 1, 2].map(|at| values[*operands.get(at).unwrap_or(&operands[0])]);
                    builder.apply(op, (from, dtype), operands, id + 1 == terms.len())
                }
            };
        }

        let result = values[terms.len() - 1];
        let settled = match last {
            Term::Apply(Op::Cast, [operand, ..]) => terms[operand].0 != dtype,
            Term::Apply(Op::Select, _) => dtype.size() > 2,
            Term::Apply(op, _) => op != Op::Bitcast,
            _ => false,
        };
        let is_last = matches!(result, Value::Result(at) if at + 1 == builder.instructions.len());
        if !is_last || (dtype.is_float() && !settled) {
            builder.push(settled_copy(dtype), [result; 3], dtype);
        }
        builder.finish(dtype)
    }
}

/// The type that `op` works on. Routines trust the sizes of their operands, so all are checked.
fn checked_operand_type(op: Op, result: DType, mut types: impl Iterator<Item = DType>) -> DType {
    let has_mask = op != Op::Select || types.next() == Some(DType::Bool);
    let dtype = types.next().expect("every operation has an operand");
    let result_fits = match op {
        Op::Cast => true,
        Op::Bitcast => result.size() == dtype.size(),
        Op::Less | Op::LessEqual | Op::Equal => result == DType::Bool,
        _ => result == dtype,
    };
    let fits = has_mask && result_fits && types.all(|other| other == dtype);
    assert!(fits, "the types of {} from {dtype} to {result} do not fit", op.name());
    dtype
}

impl Builder {
    fn leaf(&mut self, leaf: Leaf) -> Value {
        Value::Leaf(intern(&mut self.leaves, leaf))
    }

    fn constant(&mut self, bits: u64, size: usize) -> Value {
        let mut chunk = Constant([0; CHUNK]);
        by_size!(size, T => bytemuck::cast_slice_mut::<u64, T>(&mut chunk.0).fill(bits as T));
        Value::Constant(intern(&mut self.constants, chunk))
    }

    fn apply(
        &mut self,
        op: Op,
        (from, to): (DType, DType),
        operands: [Value; 3],
        is_result: bool,
    ) -> Value {
        match op {
            Op::Cast => cast(from, to)
                .into_iter()
                .fold(operands[0], |value, (routine, to)| self.push(routine, [value; 3], to)),
            Op::Bitcast if from.is_float() => self.push(settled_copy(from), operands, to),
            Op::Bitcast => operands[0],
            _ => match arithmetic(op, from, is_result) {
                Some(routine) => self.push(routine, operands, to),
                None => panic!("{} does not take {from}", op.name()),
            },
        }
    }

    fn push(&mut self, routine: Routine, operands: [Value; 3], dtype: DType) -> Value {
        let result = Value::Result(self.instructions.len());
        self.instructions.push(Instruction { routine, operands, result, size: dtype.size() });
        result
    }

    /// Gives each result a register that no live value has.
    fn finish(self, dtype: DType) -> Compiled {
        let Builder { leaves, constants, instructions } = self;
        let mut last_use = vec![0; instructions.len()];
        for (user, instruction) in instructions.iter().enumerate() {
            for operand in instruction.operands {
                if let Value::Result(at) = operand {
                    last_use[at] = user;
                }
            }
        }

        let first_register = leaves.len() + constants.len();
        let (mut registers, mut free) = (0, Vec::new());
        let mut placed: Vec<Instruction> = Vec::with_capacity(instructions.len());
        for (user, Instruction { routine, operands, size, .. }) in
            instructions.into_iter().enumerate()
        {
            // The last has the last register to itself, to keep its result while others run again.
            let shared = free.pop().filter(|_| user + 1 < last_use.len());
            let result = shared.unwrap_or_else(|| {
                registers += 1;
                first_register + registers - 1
            });
            let operands = operands.map(|operand| match operand {
                Value::Leaf(at) => at,
                Value::Constant(at) => leaves.len() + at,
                Value::Result(at) => {
                    if last_use[at] == user {
                        last_use[at] = usize::MAX;
                        free.push(placed[at].result);
                    }
                    placed[at].result
                }
            });
            placed.push(Instruction { routine, operands, result, size });
        }

        let sizes = leaves.iter().map(Leaf::size).chain(placed.iter().map(|placed| placed.size));
        let widest = sizes.max().expect("there is an instruction");
        let fitting = WORKING_SET / ((leaves.len() + registers) * widest);
        let block = 1 << fitting.clamp(16 * CHUNK, 64 * CHUNK).ilog2();
        Compiled { leaves, constants, registers, instructions: placed, dtype, widest, block }
    }
}

impl Leaf {
    /// The bytes in an element.
    pub(super) fn size(&self) -> usize {
        match *self {
            Leaf::Input { size, .. } => size,
            Leaf::Index { .. } => size_of::<i64>(),
        }
    }
}

/// The place of `item` in `items`, which gain it if they lack it.
fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

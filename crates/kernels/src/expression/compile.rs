//! From an expression to the instructions of the [machine](super::machine).

use smallvec::{SmallVec, smallvec};

use super::arithmetic::{arithmetic, settled_copy};
use super::cast::cast;
use super::chain::Link;
use super::operand::by_size;
use super::routine::{CHUNK, Routine};
use super::staged::stages;
use super::{Expression, Op, Term, TermId};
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
    /// So many of the next block's elements are prefetched before each instruction.
    pub(super) share: usize,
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

#[derive(Debug)]
pub(super) struct Instruction<Slot = usize> {
    pub(super) work: Work,
    pub(super) operands: SmallVec<[Slot; 4]>,
    /// Never one of the operands.
    pub(super) result: Slot,
    /// The bytes in an element of the result.
    pub(super) size: usize,
}

#[derive(Debug)]
pub(super) enum Work {
    /// It has three operands, of which the first stands in for any that the routine does not take.
    Routine(Routine),
    /// It has an operand to start from, and one for each link. The first stands in here too.
    Chain(SmallVec<[Link; 16]>),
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
    /// A chain that grows moves to the end, and leaves a gap.
    instructions: Vec<Option<Instruction<Value>>>,
}

/// The bytes of all blocks that are in use at once. It is three quarters of a first-level cache.
const WORKING_SET: usize = 24 << 10;

impl Compiled {
    /// Chooses a loop for each term that the result needs, and a place for what it gives.
    ///
    /// # Panics
    /// If there is no term, or an operation has operands of a type that it does not take.
    pub fn new(expression: &Expression) -> Self {
        let terms = expression.terms();
        let &(dtype, last) = terms.last().expect("an expression needs a term");
        let needed: Vec<_> = expression.needed().collect();
        let mut uses = vec![0; terms.len()];
        needed.iter().flat_map(|(_, _, term)| term.operands()).for_each(|&id| uses[id] += 1);

        let mut builder = Builder::default();
        let mut values = vec![Value::Leaf(0); terms.len()];
        for (id, dtype, term) in needed {
            values[id] = match term {
                Term::Input(number) => builder.leaf(Leaf::Input { number, size: dtype.size() }),
                Term::Index(axis) => {
                    assert_eq!(dtype, DType::I64, "an index has one type");
                    builder.leaf(Leaf::Index { axis })
                }
                Term::Constant(bits) => builder.constant(bits, dtype.size()),
                Term::Apply(op, _) => {
                    let ids = term.operands();
                    let from = checked_operand_type(op, dtype, ids.iter().map(|&id| terms[id].0));
                    let operands = [0, 1, 2].map(|at| values[*ids.get(at).unwrap_or(&ids[0])]);
                    // A cast may share the value of its operand, whose uses are counted apart.
                    let ends_here = |id: TermId| {
                        uses[id] == ids.iter().filter(|&&other| other == id).count()
                            && matches!(terms[id].1, Term::Apply(op, _) if Link::of(op).is_some())
                    };
                    match Link::of(op).filter(|_| matches!(from, DType::F32 | DType::F64)) {
                        Some(links) => {
                            let sides = [0, 1].map(|at| (operands[at], ends_here(ids[at])));
                            builder.link(links, sides, dtype)
                        }
                        None => builder.apply(op, (from, dtype), operands),
                    }
                }
            };
        }

        let settled = match last {
            Term::Apply(Op::Cast, [operand, ..]) => terms[operand].0 != dtype,
            Term::Apply(Op::Select, _) => dtype.size() > 2,
            Term::Apply(op, _) => op != Op::Bitcast && Link::of(op).is_none(),
            _ => false,
        };
        builder.end_with(values[terms.len() - 1], dtype, settled || !dtype.is_float());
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

    fn apply(&mut self, op: Op, (from, to): (DType, DType), operands: [Value; 3]) -> Value {
        if let Some(stages) = stages(op, from) {
            let next =
                |known @ [x, last, _]: [Value; 3], stage| [x, self.call(stage, known, to), last];
            return stages.into_iter().fold(operands, next)[1];
        }
        match op {
            Op::Cast => cast(from, to)
                .into_iter()
                .fold(operands[0], |value, (routine, to)| self.call(routine, [value; 3], to)),
            Op::Bitcast if from.is_float() => self.call(settled_copy(from), operands, to),
            Op::Bitcast => operands[0],
            _ => match arithmetic(op, from) {
                Some(routine) => self.call(routine, operands, to),
                None => panic!("{} does not take {from}", op.name()),
            },
        }
    }

    fn call(&mut self, routine: Routine, operands: [Value; 3], dtype: DType) -> Value {
        self.push(Work::Routine(routine), SmallVec::from_slice(&operands), dtype)
    }

    /// Adds a link to the chain of either side, if that is a chain which nothing else uses, or else
    /// starts a chain.
    fn link(&mut self, links: [Link; 2], sides: [(Value, bool); 2], dtype: DType) -> Value {
        let is_square = sides[0].0 == sides[1].0 && links[0] == Link::Mul;
        let open = |side: usize| match sides[side] {
            (Value::Result(at), true) if is_square || sides[0].0 != sides[1].0 => Some(at),
            _ => None,
        };
        let side = usize::from(open(1) > open(0));
        let (mut chain, mut operands) = match open(side).and_then(|at| self.instructions[at].take())
        {
            Some(Instruction { work: Work::Chain(chain), operands, .. }) => (chain, operands),
            _ => (smallvec![], smallvec![sides[side].0]),
        };
        chain.push(if is_square { Link::Square } else { links[side] });
        operands.push(if is_square { operands[0] } else { sides[1 - side].0 });
        self.push(Work::Chain(chain), operands, dtype)
    }

    fn push(&mut self, work: Work, operands: SmallVec<[Value; 4]>, dtype: DType) -> Value {
        let result = Value::Result(self.instructions.len());
        self.instructions.push(Some(Instruction { work, operands, result, size: dtype.size() }));
        result
    }

    /// Makes the last instruction give `value`, with any NaN as the one NaN.
    fn end_with(&mut self, value: Value, dtype: DType, settled: bool) {
        match self
            .instructions
            .last_mut()
            .and_then(Option::as_mut)
            .filter(|last| last.result == value)
        {
            Some(Instruction { work: Work::Chain(chain), operands, .. }) => {
                chain.push(Link::Settle);
                operands.push(operands[0]);
            }
            Some(_) if settled => {}
            _ => _ = self.call(settled_copy(dtype), [value; 3], dtype),
        }
    }

    /// Gives each result a register that no live value has.
    fn finish(self, dtype: DType) -> Compiled {
        let Builder { leaves, constants, instructions } = self;
        let mut last_use = vec![0; instructions.len()];
        for (user, instruction) in instructions.iter().enumerate() {
            for operand in instruction.iter().flat_map(|instruction| &instruction.operands) {
                if let Value::Result(at) = *operand {
                    last_use[at] = user;
                }
            }
        }

        let first_register = leaves.len() + constants.len();
        let (mut registers, mut free, mut placed) = (0, Vec::new(), Vec::new());
        let mut slots = vec![0; instructions.len()];
        for (user, instruction) in instructions.into_iter().enumerate() {
            let Some(Instruction { work, operands, size, .. }) = instruction else { continue };
            // The last has the last register to itself, to keep its result while others run again.
            slots[user] = free.pop().filter(|_| user + 1 < last_use.len()).unwrap_or_else(|| {
                registers += 1;
                first_register + registers - 1
            });
            let slot = |operand| match operand {
                Value::Leaf(at) => at,
                Value::Constant(at) => leaves.len() + at,
                Value::Result(at) => {
                    if last_use[at] == user {
                        last_use[at] = usize::MAX;
                        free.push(slots[at]);
                    }
                    slots[at]
                }
            };
            let operands = operands.into_iter().map(slot).collect();
            placed.push(Instruction { work, operands, result: slots[user], size });
        }

        let sizes = leaves.iter().map(Leaf::size).chain(placed.iter().map(|placed| placed.size));
        let widest = sizes.max().expect("there is an instruction");
        let fitting = WORKING_SET / ((leaves.len() + registers) * widest);
        let block = 1 << fitting.clamp(16 * CHUNK, 64 * CHUNK).ilog2();
        let share = usize::div_ceil(block, placed.len()).next_multiple_of(CHUNK);
        Compiled { leaves, constants, registers, instructions: placed, dtype, widest, block, share }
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

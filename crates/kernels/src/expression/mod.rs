//! Elementwise functions as data: the one form of single operations and of fused chains.

mod arithmetic;
mod block;
mod cast;
mod chain;
mod compile;
mod evaluate;
mod expand;
mod fold;
mod machine;
mod op;
mod operand;
mod reduced;
mod routine;
mod staged;

pub use self::compile::Compiled;
pub use self::evaluate::evaluate;
pub use self::fold::{merge_any, reduce_any};
pub use self::op::Op;
pub use self::operand::{Input, Output};
pub use self::reduced::evaluate_reduced;
use crate::DType;

/// A function of the elements of some inputs at one index of a space, and of that index.
///
/// Each term refers only to earlier ones, and the last is the result. A back end needs nothing else:
/// it may print the terms as the statements of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expression {
    terms: Vec<(DType, Term)>,
}

/// The place of a term in its expression.
pub type TermId = usize;

/// One step of an [`Expression`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The element of the input with this number.
    Input(usize),
    /// The element whose bits are the low bits of this.
    Constant(u64),
    /// The index along this axis of the whole space, as an `i64`.
    Index(usize),
    /// An operation on earlier terms. Those past its arity are 0.
    Apply(Op, [TermId; 3]),
}

impl Term {
    /// The terms that it refers to.
    pub fn operands(&self) -> &[TermId] {
        match self {
            Term::Apply(op, operands) => &operands[..op.arity()],
            _ => &[],
        }
    }
}

impl Expression {
    /// Appends a term of the given type.
    pub fn push(&mut self, dtype: DType, term: Term) -> TermId {
        self.terms.push((dtype, term));
        self.terms.len() - 1
    }

    /// Appends `op` of `operands`.
    pub fn apply(&mut self, dtype: DType, op: Op, operands: &[TermId]) -> TermId {
        let mut padded = [0; 3];
        padded[..op.arity()].copy_from_slice(operands);
        self.push(dtype, Term::Apply(op, padded))
    }

    /// The terms with their types, in order.
    pub fn terms(&self) -> &[(DType, Term)] {
        &self.terms
    }

    /// The terms that the result depends on, in order.
    fn needed(&self) -> impl Iterator<Item = (TermId, DType, Term)> {
        let mut needed = vec![false; self.terms.len()];
        for (id, (_, term)) in self.terms.iter().enumerate().rev() {
            needed[id] |= id + 1 == self.terms.len();
            if needed[id] {
                term.operands().iter().for_each(|&operand| needed[..id][operand] = true);
            }
        }
        let terms = self.terms.iter().enumerate().filter(move |&(id, _)| needed[id]);
        terms.map(|(id, &(dtype, term))| (id, dtype, term))
    }
}

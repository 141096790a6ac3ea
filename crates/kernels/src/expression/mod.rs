//! Elementwise functions as data: the one form of single operations and of fused chains.

mod op;

pub use self::op::Op;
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
}

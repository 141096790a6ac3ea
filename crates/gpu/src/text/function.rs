//! An expression as the formula of a kernel.

use std::fmt::Write;
use std::sync::OnceLock;

use isoshard_kernels::DType;
use isoshard_kernels::expression::{Compiled, Expression, Term};

use super::{Formula, c_type, print};

/// An [`Expression`] that is ready to run on a GPU.
///
/// Its math functions are [expanded](Expression::expanded) from the CPU's definitions. Its own constants
/// become arguments, so that a learning rate which changes does not call for a new kernel.
#[derive(Debug)]
pub struct Function {
    expression: Expression,
    twin: OnceLock<Compiled>,
    /// The arrays, then the indices.
    pub(crate) leaves: Vec<Leaf>,
    inputs: Vec<DType>,
    /// Two words follow them for each index: where it starts.
    pub(crate) constants: Vec<u32>,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Leaf {
    Input(usize),
    Index(usize),
}

/// Inputs from this number on stand for constants, by the place of their first word.
const CONSTANTS: usize = 1 << 30;

impl Function {
    /// Prints `expression`.
    ///
    /// # Panics
    /// If it has no term.
    pub fn new(expression: &Expression) -> Self {
        let (mut general, mut constants) = (Expression::default(), Vec::new());
        for &(dtype, mut term) in expression.terms() {
            if let Term::Constant(bits) = term {
                term = Term::Input(CONSTANTS + constants.len());
                constants.extend(
                    [bits as u32, (bits >> 32) as u32].iter().take(dtype.size().div_ceil(4)),
                );
            }
            general.push(dtype, term);
        }
        let expanded = general.expanded();
        let terms = expanded.terms();
        let arrays = terms.iter().filter_map(|&(dtype, term)| match term {
            Term::Input(number @ ..CONSTANTS) => Some((Leaf::Input(number), dtype)),
            _ => None,
        });
        let (mut leaves, inputs): (Vec<_>, Vec<_>) = arrays.unzip();

        let (mut text, mut arrays) = ("FORMULA {\n".to_owned(), 0..);
        for (id, &(dtype, term)) in terms.iter().enumerate() {
            let value = match term {
                Term::Input(..CONSTANTS) => format!("x{0}[at.of[{0}]]", arrays.next().unwrap_or(0)),
                Term::Input(number) if dtype.size() == 8 => {
                    print::of_bits(dtype, format!("WIDE({})", number - CONSTANTS))
                }
                Term::Input(number) => {
                    print::of_bits(dtype, format!("constants.of[{}]", number - CONSTANTS))
                }
                Term::Constant(bits) => print::literal(dtype, bits),
                Term::Index(axis) => {
                    let start = constants.len() + 2 * (leaves.len() - inputs.len());
                    leaves.push(Leaf::Index(axis));
                    format!("(i64)(WIDE({start}) + at.of[{}])", leaves.len() - 1)
                }
                Term::Apply(op, operands) => {
                    let from = terms[operands[op.arity() - 1]].0;
                    print::apply(op, (from, dtype), &operands.map(|id| format!("t{id}")))
                }
            };
            let _ = writeln!(text, "    const {} t{id} = {value};", c_type(dtype));
        }
        let (last, &(dtype, _)) =
            terms.iter().enumerate().next_back().expect("an expression needs a term");
        let _ = writeln!(text, "    return {};\n}}", print::canonical(dtype, &format!("t{last}")));
        Function {
            expression: expression.clone(),
            twin: OnceLock::new(),
            leaves,
            inputs,
            constants,
            text,
        }
    }

    pub(crate) fn formula(&self) -> Formula<'_> {
        let dtype = self.expression.terms().last().expect("it has a term").0;
        Formula { dtype, inputs: &self.inputs, text: &self.text }
    }

    /// The same function for the CPU.
    pub(crate) fn twin(&self) -> &Compiled {
        self.twin.get_or_init(|| Compiled::new(&self.expression))
    }
}

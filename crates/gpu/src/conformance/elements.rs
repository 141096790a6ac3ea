//! The cases of elementwise operations. Each row of a case's output is another operation, so that one kernel
//! tests many.

use std::sync::Arc;

use isoshard_kernels::expression::{Expression, Op, Term, TermId};
use isoshard_kernels::{DType, Dims};

use super::Case;
use super::data::Data;
use crate::element::bits_type;
use crate::{Function, Operation, Terms};

/// The inputs that each operation is tried on.
const LEN: usize = 4096;

/// An expression of three inputs in the making, and the terms that are to be its rows.
struct Sheet {
    dtype: DType,
    expression: Expression,
    inputs: [TermId; 3],
    rows: Vec<(String, TermId)>,
}

impl Sheet {
    fn new(dtype: DType) -> Self {
        let mut expression = Expression::default();
        let inputs = [0, 1, 2].map(|number| expression.push(dtype, Term::Input(number)));
        Sheet { dtype, expression, inputs, rows: Vec::new() }
    }

    /// Adds a row with the bits of `op`.
    fn row(
        &mut self,
        name: impl Into<String>,
        (dtype, op): (DType, Op),
        operands: &[TermId],
    ) -> TermId {
        let result = self.expression.apply(dtype, op, &operands[..op.arity()]);
        let bits = self.expression.apply(bits_type(dtype.size()), Op::Bitcast, &[result]);
        self.rows.push((name.into(), self.expression.apply(DType::U64, Op::Cast, &[bits])));
        result
    }

    fn each(mut self, ops: &[Op]) -> Self {
        for &op in ops {
            let dtype = if matches!(op, Op::Less | Op::LessEqual | Op::Equal) {
                DType::Bool
            } else {
                self.dtype
            };
            self.row(op.name(), (dtype, op), &self.inputs.clone());
        }
        self
    }

    fn case(self, what: &str) -> Case {
        let Sheet { dtype, mut expression, rows, .. } = self;
        let index = expression.push(DType::I64, Term::Index(0));
        let mut result = rows[0].1;
        // The index starts past 32 bits, as that of a large array's shard may.
        let first = 5 << 32;
        for (row, (_, term)) in rows.iter().enumerate() {
            let number = expression.push(DType::I64, Term::Constant((first + row) as u64));
            let is_its = expression.apply(DType::Bool, Op::Equal, &[index, number]);
            result = expression.apply(DType::U64, Op::Select, &[is_its, *term, result]);
        }
        let (function, shape) = (Arc::new(Function::new(&expression)), [rows.len(), LEN]);
        let arrays = [0, 1, 2].map(|seed| Data::awkward(dtype, LEN, seed));
        let case = Case::new(
            format!("{what} of {dtype}"),
            arrays.into_iter().chain([Data::plain(DType::U64, &shape, 0)]),
            move |x, _| {
                let inputs = x.iter().map(|input| input.spread(&[Some(1)], &shape)).collect();
                Operation::Evaluate(Terms {
                    function: Arc::clone(&function),
                    inputs,
                    corner: Dims::from_slice(&[first, 0]),
                })
            },
        );
        Case { rows: rows.into_iter().map(|(name, _)| name).collect(), ..case }
    }
}

/// The operations of floats that all others are made of, and those that a compiler is tempted to fuse.
pub(super) fn arithmetic(dtype: DType) -> Case {
    use Op::*;
    let ops = [
        Neg, Abs, Add, Sub, Div, Maximum, Minimum, Less, LessEqual, Equal, Fma, Sqrt, Floor, Round,
        Binade,
    ];
    let mut sheet = Sheet::new(dtype).each(&ops);
    let [a, b, c] = sheet.inputs;
    sheet.row("multiply", (dtype, Mul), &[a, b]);
    // A product that is used for nothing else.
    let product = sheet.expression.apply(dtype, Mul, &[b, c]);
    sheet.row("a product plus a number", (dtype, Add), &[product, a]);
    sheet.case("arithmetic")
}

pub(super) fn basic() -> Vec<Case> {
    use Op::*;
    let logic = [Maximum, Minimum, Less, LessEqual, Equal, Not, And, Or, Xor];
    let numbers = [Neg, Abs, Add, Sub, Mul, Div, Rem, ShiftLeft, ShiftRight];
    let others = DType::ALL.iter().map(|&dtype| {
        let mut sheet = Sheet::new(dtype);
        if !dtype.is_float() {
            sheet = sheet.each(&logic).each(if dtype == DType::Bool { &[] } else { &numbers });
        }
        let [a, b, c] = sheet.inputs;
        for &to in DType::ALL {
            let cast = sheet.row(format!("a cast to {to}"), (to, Cast), &[a]);
            if to == DType::Bool {
                sheet.row("select", (dtype, Select), &[cast, b, c]);
            }
        }
        sheet.case("an operation")
    });
    [DType::F32, DType::F64].map(arithmetic).into_iter().chain(others).collect()
}

pub(super) fn functions() -> Vec<Case> {
    let first = Op::ALL.iter().position(|op| *op == Op::Exp).expect("it is one of all");
    let of = |dtype| {
        Op::ALL[first..].chunks(3).map(move |ops| Sheet::new(dtype).each(ops).case("a function"))
    };
    let random = Sheet::new(DType::U64).each(&[Op::Threefry]).case("random bits");
    of(DType::F32).chain(of(DType::F64)).chain([random]).collect()
}

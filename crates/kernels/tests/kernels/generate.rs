//! Seeded elements, arrays and expressions of every type.

use isoshard_kernels::DType::{self, *};
use isoshard_kernels::Isa;
use isoshard_kernels::expression::{Expression, Input, Op, Output, Term, TermId};
use rand::prelude::*;

use crate::arrays::Array;
use crate::scalar::{real, rounded};

/// The bits of an element, often one at which something special happens.
pub(crate) fn element(rng: &mut SmallRng, dtype: DType) -> u64 {
    let width = 8 * dtype.size();
    let bits = match (dtype, rng.random_range(0..6)) {
        (Bool, _) => rng.random_range(0..2),
        (_, 0) => rng.random(),
        // Few bits make the edges of ranges, and ties in rounding.
        (_, 1) => {
            let few = (0..rng.random_range(0..4)).map(|_| 1_u64 << rng.random_range(0..width));
            few.fold(0, |bits, bit| bits | bit).wrapping_sub(rng.random_range(0..2))
        }
        (_, 2) if dtype.is_float() => {
            let special = [0.0, 0.5, 1.0, 2.5, 65520.0, 2e9, 1e19, f64::INFINITY, f64::NAN];
            rounded(dtype, *special.choose(rng).unwrap()) | rng.random_range(0..2) << (width - 1)
        }
        // On or beside the middle between two 16-bit floats.
        (F32 | F64, 3) => {
            let (half, below) = (*[F16, BF16].choose(rng).unwrap(), rng.random_range(0..0xffff));
            let middle = real(half, below).midpoint(real(half, below + 1));
            rounded(dtype, middle).wrapping_add_signed(rng.random_range(-1..2))
        }
        _ if dtype.is_float() => rounded(dtype, rng.random_range(-4.0..4.0)),
        _ => rng.random_range(-20_i64..70).cast_unsigned(),
    };
    bits & (u64::MAX >> (64 - width))
}

/// The types that `op` may give for operands of `dtype`.
pub(crate) fn results(op: Op, dtype: DType) -> Vec<DType> {
    let (integer, float) = (dtype.is_integer(), matches!(dtype, F32 | F64));
    let takes = match op {
        Op::Cast | Op::Bitcast | Op::Select => true,
        Op::Neg | Op::Abs | Op::Add | Op::Sub | Op::Mul | Op::Div => integer || float,
        Op::Rem | Op::ShiftLeft | Op::ShiftRight => integer,
        Op::Maximum | Op::Minimum | Op::Less | Op::LessEqual | Op::Equal => {
            float || !dtype.is_float()
        }
        Op::Not | Op::And | Op::Or | Op::Xor => !dtype.is_float(),
        Op::Threefry => dtype == U64,
        _ => float,
    };
    let gives = |result: &DType| match op {
        Op::Cast => true,
        Op::Bitcast => *result != Bool && result.size() == dtype.size(),
        Op::Less | Op::LessEqual | Op::Equal => *result == Bool,
        _ => *result == dtype,
    };
    DType::ALL.iter().copied().filter(|result| takes && gives(result)).collect()
}

/// The types of the operands of `op` on `dtype`.
pub(crate) fn operands(op: Op, dtype: DType) -> Vec<DType> {
    (0..op.arity()).map(|at| if op == Op::Select && at == 0 { Bool } else { dtype }).collect()
}

/// An expression, and the types of its inputs.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) expression: Expression,
    pub(crate) inputs: Vec<DType>,
}

impl Function {
    /// One operation on inputs.
    pub(crate) fn single(op: Op, dtype: DType, result: DType) -> Self {
        let mut function = Function::default();
        let inputs: Vec<_> =
            operands(op, dtype).into_iter().map(|dtype| function.input(dtype)).collect();
        function.expression.apply(result, op, &inputs);
        function
    }

    /// Up to `most` operations, mostly each on the one before, in a space of `rank` axes.
    pub(crate) fn random(rng: &mut SmallRng, rank: usize, most: usize) -> Self {
        let mut function = Function::default();
        let first = *[F32, F64, *DType::ALL.choose(rng).unwrap()].choose(rng).unwrap();
        function.leaf(rng, first, rank);
        for _ in 0..rng.random_range(0..=most) {
            let (dtype, op) = (function.dtype(), *Op::ALL.choose(rng).unwrap());
            let op = if results(op, dtype).is_empty() {
                *[Op::Cast, Op::Select].choose(rng).unwrap()
            } else {
                op
            };
            let latest = function.expression.terms().len() - 1;
            let mut terms: Vec<_> = operands(op, dtype)
                .into_iter()
                .map(|dtype| function.term(rng, dtype, rank))
                .collect();
            terms[rng.random_range(usize::from(op == Op::Select)..op.arity())] = latest;
            function.expression.apply(*results(op, dtype).choose(rng).unwrap(), op, &terms);
        }
        function
    }

    /// The type of the result.
    pub(crate) fn dtype(&self) -> DType {
        self.expression.terms().last().unwrap().0
    }

    pub(crate) fn input(&mut self, dtype: DType) -> TermId {
        self.inputs.push(dtype);
        self.expression.push(dtype, Term::Input(self.inputs.len() - 1))
    }

    fn term(&mut self, rng: &mut SmallRng, dtype: DType, rank: usize) -> TermId {
        let terms = self.expression.terms();
        let known = (0..terms.len()).filter(|&id| terms[id].0 == dtype).choose(rng);
        known.filter(|_| rng.random()).unwrap_or_else(|| self.leaf(rng, dtype, rank))
    }

    fn leaf(&mut self, rng: &mut SmallRng, dtype: DType, rank: usize) -> TermId {
        match rng.random_range(0..6) {
            0 if rank > 0 => {
                let index = self.expression.push(I64, Term::Index(rng.random_range(0..rank)));
                self.expression.apply(dtype, Op::Cast, &[index])
            }
            2.. if self.inputs.len() < 32 => self.input(dtype),
            _ => self.expression.push(dtype, Term::Constant(element(rng, dtype))),
        }
    }
}

macro_rules! elements {
    ($($Size:ident $T:ident $size:literal),*) => {
        /// An [`Array`] of any type.
        pub(crate) enum Elements {
            $($Size(Array<$T>),)*
        }

        impl Elements {
            /// An input, or with `distinct` an array that can be an output too.
            pub(crate) fn new(
                rng: &mut SmallRng,
                dtype: DType,
                shape: &[usize],
                distinct: bool,
                value: impl Fn(&mut SmallRng) -> u64,
            ) -> Self {
                let broadcast = if distinct { 0.0 } else { 0.2 };
                match dtype.size() {
                    $($size => Elements::$Size(Array::scattered(rng, shape, broadcast, |rng| value(rng) as $T)),)*
                    _ => unreachable!(),
                }
            }

            pub(crate) fn input(&self) -> Input<'_> {
                match self { $(Elements::$Size(array) => array.view().into(),)* }
            }

            pub(crate) fn get(&self, index: &[usize]) -> u64 {
                match self { $(Elements::$Size(array) => array.view().get(index).into(),)* }
            }

            /// [`Array::check`].
            #[track_caller]
            pub(crate) fn check(
                &self,
                name: &str,
                kernel: impl Fn(Isa, Output),
                expected: impl Fn(&[usize]) -> u64,
            ) {
                match self {
                    $(Elements::$Size(array) => {
                        array.check(name, |isa, out| kernel(isa, out.into()), |at| expected(at) as $T)
                    })*
                }
            }
        }
    };
}
elements!(U8 u8 1, U16 u16 2, U32 u32 4, U64 u64 8);

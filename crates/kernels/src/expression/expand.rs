//! Math functions spelt out in basic operations, by running their definitions on a recorder.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Expression, Op, Term, TermId};
use crate::DType;
use crate::math::{self, Bits, Format, Real};
use crate::random::threefry_of;

impl Expression {
    /// The same function, bit for bit, with neither [`Op::Threefry`] nor any operation from
    /// [`Op::Exp`] on. A back end that can print the others thus has all of [`math`].
    ///
    /// Equal terms are joined, and those that the result does not need are left out.
    #[must_use]
    pub fn expanded(&self) -> Expression {
        let (recorder, mut ids) = (Recorder::default(), vec![0; self.terms.len()]);
        for (id, dtype, term) in self.needed() {
            ids[id] = match term.renumbered(&ids) {
                Term::Apply(Op::Threefry, [key, counter, _]) => recorder.threefry(key, counter),
                Term::Apply(op, operands) if dtype == DType::F32 => {
                    recorder.float::<false>(op, operands)
                }
                Term::Apply(op, operands) if dtype == DType::F64 => {
                    recorder.float::<true>(op, operands)
                }
                term => recorder.push(dtype, term),
            };
        }
        let mut recorded = recorder.expression.into_inner();
        recorded.terms.truncate(ids.last().map_or(0, |result| result + 1));

        let (mut expanded, mut ids) = (Expression::default(), vec![0; recorded.terms.len()]);
        for (id, dtype, term) in recorded.needed() {
            ids[id] = expanded.push(dtype, term.renumbered(&ids));
        }
        expanded
    }
}

impl Term {
    fn renumbered(mut self, ids: &[TermId]) -> Self {
        if let Term::Apply(op, operands) = &mut self {
            operands[..op.arity()].iter_mut().for_each(|operand| *operand = ids[*operand]);
        }
        self
    }
}

#[derive(Default)]
struct Recorder {
    expression: RefCell<Expression>,
    known: RefCell<HashMap<(DType, Term), TermId>>,
}

impl Recorder {
    fn push(&self, dtype: DType, term: Term) -> TermId {
        let mut known = self.known.borrow_mut();
        *known
            .entry((dtype, term))
            .or_insert_with(|| self.expression.borrow_mut().push(dtype, term))
    }

    fn float<const WIDE: bool>(&self, op: Op, operands: [TermId; 3]) -> TermId {
        let [a, b, _] = operands.map(|id| Number::<WIDE>(Recorded { recorder: self, id }));
        let Number(result) = match op {
            Op::Exp => math::exp(a),
            Op::Expm1 => math::expm1(a),
            Op::Log => math::log(a),
            Op::Log1p => math::log1p(a),
            Op::Pow => math::pow(a, b),
            Op::Sin => math::sin(a),
            Op::Cos => math::cos(a),
            Op::Tanh => math::tanh(a),
            Op::Sigmoid => math::sigmoid(a),
            Op::Erf => math::erf(a),
            Op::Erfc => math::erfc(a),
            Op::Erfinv => math::erfinv(a),
            Op::Deviate => math::deviate(a),
            Op::Gelu => math::gelu(a),
            Op::GeluSlope => math::gelu_slope(a),
            _ => return self.push(Number::<WIDE>::DTYPE, Term::Apply(op, operands)),
        };
        result.id
    }

    fn threefry(&self, key: TermId, counter: TermId) -> TermId {
        let words = |id| {
            let pair = Recorded { recorder: self, id };
            [pair.shift_right(32), pair].map(|word| word.apply(DType::U32, Op::Cast, &[]))
        };
        let key = words(key);
        let block = threefry_of(key, words(counter), |word| key[0].like(word.into()));
        let [high, low] = block.map(|word| word.apply(DType::U64, Op::Cast, &[]));
        high.shift_left(32).or(low).id
    }
}

/// A term of any type.
#[derive(Clone, Copy)]
struct Recorded<'a> {
    recorder: &'a Recorder,
    id: TermId,
}

impl Recorded<'_> {
    fn term(self) -> (DType, Term) {
        self.recorder.expression.borrow().terms[self.id]
    }

    /// `op` of this and `others`.
    fn apply(self, dtype: DType, op: Op, others: &[Self]) -> Self {
        let other = |at: usize| others.get(at).map_or(0, |other| other.id);
        let term = Term::Apply(op, [self.id, other(0), other(1)]);
        Recorded { id: self.recorder.push(dtype, term), ..self }
    }

    /// [`Recorded::apply`], for a result of this one's type.
    fn with(self, op: Op, others: &[Self]) -> Self {
        self.apply(self.term().0, op, others)
    }

    /// A constant of this one's type.
    fn like(self, bits: u64) -> Self {
        Recorded { id: self.recorder.push(self.term().0, Term::Constant(bits)), ..self }
    }
}

macro_rules! binary {
    ($($method:ident $op:ident),*) => {$(
        fn $method(self, other: Self) -> Self {
            self.with(Op::$op, &[other])
        }
    )*};
}

impl Bits for Recorded<'_> {
    binary!(wrapping_add Add, wrapping_sub Sub, and And, or Or, xor Xor);

    fn shift_left(self, count: u32) -> Self {
        self.with(Op::ShiftLeft, &[self.like(count.into())])
    }

    fn shift_right(self, count: u32) -> Self {
        self.with(Op::ShiftRight, &[self.like(count.into())])
    }
}

/// A term of `f64` if `WIDE`, and else of `f32`.
#[derive(Clone, Copy)]
struct Number<'a, const WIDE: bool>(Recorded<'a>);

impl<const WIDE: bool> Number<'_, WIDE> {
    const DTYPE: DType = if WIDE { DType::F64 } else { DType::F32 };
    const BITS: DType = if WIDE { DType::U64 } else { DType::U32 };
}

macro_rules! operators {
    ($($Trait:ident $method:ident $($other:ident)?),*) => {$(
        impl<const WIDE: bool> $Trait for Number<'_, WIDE> {
            type Output = Self;

            fn $method(self $(, $other: Self)?) -> Self {
                Number(self.0.with(Op::$Trait, &[$($other.0)?]))
            }
        }
    )*};
}
operators!(Neg neg, Add add other, Sub sub other, Mul mul other, Div div other);

impl<'a, const WIDE: bool> Real for Number<'a, WIDE> {
    const FORMAT: Format = if WIDE { Format::F64 } else { Format::F32 };
    type Bits = Recorded<'a>;
    type Mask = Recorded<'a>;

    fn constant(self, value: f64) -> Self {
        Number(self.0.like(if WIDE { value.to_bits() } else { (value as f32).to_bits().into() }))
    }

    fn fma(self, factor: Self, addend: Self) -> Self {
        Number(self.0.with(Op::Fma, &[factor.0, addend.0]))
    }

    fn sqrt(self) -> Self {
        Number(self.0.with(Op::Sqrt, &[]))
    }

    fn round(self) -> Self {
        Number(self.0.with(Op::Round, &[]))
    }

    fn less(self, other: Self) -> Recorded<'a> {
        self.0.apply(DType::Bool, Op::Less, &[other.0])
    }

    fn equal(self, other: Self) -> Recorded<'a> {
        self.0.apply(DType::Bool, Op::Equal, &[other.0])
    }

    fn select(mask: Recorded<'a>, then: Self, otherwise: Self) -> Self {
        Number(mask.apply(Self::DTYPE, Op::Select, &[then.0, otherwise.0]))
    }

    fn to_bits(self) -> Recorded<'a> {
        self.0.apply(Self::BITS, Op::Bitcast, &[])
    }

    fn from_bits(bits: Recorded<'a>) -> Self {
        Number(bits.apply(Self::DTYPE, Op::Bitcast, &[]))
    }
}

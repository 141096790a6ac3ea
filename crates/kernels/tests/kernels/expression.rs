//! Expressions and their reductions equal scalar arithmetic, for every type and layout.

use isoshard_kernels::DType::{self, *};
use isoshard_kernels::expression::{
    Compiled, Input, Op, Term, evaluate, evaluate_reduced, merge_any, reduce_any,
};
use isoshard_kernels::{Isa, ReduceOp, View, ViewMut, tree};
use rand::prelude::*;

use crate::arrays::{cases, shape};
use crate::generate::{Elements, Function, element, results};
use crate::scalar::{reduction, rounded, settled, value};

const REDUCTIONS: [ReduceOp; 4] = [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Max, ReduceOp::Min];

/// A function with arguments.
struct Case<'a> {
    function: &'a Function,
    arrays: Vec<Elements>,
    corner: Vec<usize>,
}

impl<'a> Case<'a> {
    fn new(
        rng: &mut SmallRng,
        function: &'a Function,
        shape: &[usize],
        element: impl Fn(&mut SmallRng, DType) -> u64,
    ) -> Self {
        let array = |&dtype| Elements::new(rng, dtype, shape, false, |rng| element(rng, dtype));
        let arrays = function.inputs.iter().map(array).collect();
        let corner = shape.iter().map(|_| *[0, 7, 1 << 30].choose(rng).unwrap()).collect();
        Case { function, arrays, corner }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        self.arrays.iter().map(Elements::input).collect()
    }

    fn value(&self, index: &[usize]) -> u64 {
        let inputs: Vec<_> = self.arrays.iter().map(|array| array.get(index)).collect();
        let global: Vec<_> = index.iter().zip(&self.corner).map(|(at, start)| at + start).collect();
        value(&self.function.expression, &inputs, &global)
    }
}

/// Checks `program` against the meaning of `function`, often in place.
fn check(rng: &mut SmallRng, function: &Function, program: &Compiled, shape: &[usize]) {
    let (mut case, dtype) = (Case::new(rng, function, shape, element), function.dtype());
    let reused = function.inputs.iter().position(|input| input.size() == dtype.size());
    let reused = reused.filter(|_| rng.random());
    let before = reused.map_or(dtype, |input| function.inputs[input]);
    let out = Elements::new(rng, before, shape, true, |rng| element(rng, before));
    let place = reused.unwrap_or(case.arrays.len());
    case.arrays.splice(place..reused.map_or(place, |input| input + 1), [out]);
    let mut inputs = case.inputs();
    inputs[place] = Input::Output;
    case.arrays[place].check(
        &format!("{function:?}"),
        |isa, out| evaluate(isa, program, &inputs, &case.corner, out),
        |index| case.value(index),
    );
}

fn single_operations() -> impl Iterator<Item = (Op, Function)> {
    let pairs = Op::ALL.iter().flat_map(|&op| DType::ALL.iter().map(move |&dtype| (op, dtype)));
    pairs.flat_map(|(op, dtype)| {
        results(op, dtype).into_iter().map(move |result| (op, Function::single(op, dtype, result)))
    })
}

#[test]
fn every_operation_on_every_type_is_that_of_scalars() {
    let rng = &mut SmallRng::seed_from_u64(0);
    for (_, function) in single_operations() {
        let program = Compiled::new(&function.expression);
        (0..4).for_each(|_| check(rng, &function, &program, &[250]));
    }
}

#[test]
fn every_half_widens_and_comes_back() {
    let all: Vec<u16> = (0..=u16::MAX).collect();
    for (half, wide) in [(F16, F32), (BF16, F32), (F16, F64), (BF16, F64)] {
        let mut function = Function::single(Op::Cast, half, wide);
        function.expression.apply(half, Op::Cast, &[1]);
        let (program, shape) = (Compiled::new(&function.expression), [all.len()]);
        Elements::new(&mut SmallRng::seed_from_u64(0), half, &shape, true, |_| 0).check(
            half.name(),
            |isa, out| evaluate(isa, &program, &[View::new(&all, &shape).into()], &[0], out),
            |index| settled(half, index[0] as u64),
        );
    }
}

#[test]
fn a_chain_gives_the_bits_of_its_steps_in_any_layout() {
    for (count, most, limit) in [(1200, 2, 4000), (500, 12, 1500), (30, 300, 300)] {
        cases(count, |rng| {
            let shape = shape(rng, limit);
            let function = Function::random(rng, shape.len(), most);
            check(rng, &function, &Compiled::new(&function.expression), &shape);
        });
    }
}

#[test]
fn an_expanded_expression_has_the_same_bits_from_basic_operations() {
    let is_basic = |op| op != Op::Threefry && (op as usize) < Op::Exp as usize;
    let check_expanded = |rng: &mut SmallRng, function: &Function, len| {
        let expanded = function.expression.expanded();
        let mut terms = expanded.terms().iter();
        assert!(terms.all(|&(_, term)| !matches!(term, Term::Apply(op, _) if !is_basic(op))));
        check(rng, function, &Compiled::new(&expanded), &[len]);
    };
    for (_, function) in single_operations().filter(|&(op, _)| !is_basic(op)) {
        cases(3, |rng| check_expanded(rng, &function, 1000));
    }
    cases(200, |rng| {
        let function = Function::random(rng, 1, 10);
        check_expanded(rng, &function, 40);
    });
}

/// Elements whose sums and products show the order of operations, and seldom overflow.
fn moderate(rng: &mut SmallRng, dtype: DType) -> u64 {
    match dtype {
        Bool => element(rng, dtype),
        _ if dtype.is_float() => {
            rounded(dtype, rng.random_range(0.5..1.6) * [1.0, -1.0].choose(rng).unwrap())
        }
        _ => element(rng, dtype) | 1,
    }
}

fn reductions(dtype: DType, len: usize) -> impl Iterator<Item = ReduceOp> {
    REDUCTIONS.into_iter().filter(move |op| match op {
        _ if matches!(dtype, F16 | BF16) => false,
        ReduceOp::Sum | ReduceOp::Prod => dtype != Bool,
        ReduceOp::Max | ReduceOp::Min => len > 0,
    })
}

fn check_reduced(rng: &mut SmallRng, function: &Function, kept: &[usize], len: usize) {
    let (shape, dtype) = ([kept, &[len]].concat(), function.dtype());
    let element = if rng.random_ratio(1, 4) { element } else { moderate };
    let (case, program) =
        (Case::new(rng, function, &shape, element), Compiled::new(&function.expression));
    let Some(op) = reductions(dtype, len).chain(reductions(dtype, len).take(1)).choose(rng) else {
        return;
    };
    let (inputs, space) = (case.inputs(), (&case.corner[..], &shape[..]));
    Elements::new(rng, dtype, kept, true, |rng| rng.random()).check(
        &format!("{} of {len} of {function:?}", op.name()),
        |isa, out| evaluate_reduced(isa, &program, op, &inputs, space, out),
        |index| {
            let terms = (0..len).map(|term| case.value(&[index, &[term]].concat()));
            reduction(op, dtype, terms.collect()).unwrap()
        },
    );
}

#[test]
fn a_reduced_expression_follows_the_tree() {
    cases(500, |rng| {
        let longest = *[4, 20, 300, 3000].choose(rng).unwrap();
        let (len, kept) = (rng.random_range(0..=longest), shape(rng, 6000 / longest));
        let function = Function::random(rng, kept.len() + 1, 3);
        check_reduced(rng, &function, &kept, len);
    });
    let sizes = [(1, 40_000), (3, 8193), (17, 1024), (40, 600), (520, 70), (1030, 9), (5000, 3)];
    cases(70, |rng| {
        let (dtype, (kept, len)) = (*[F32, F64].choose(rng).unwrap(), *sizes.choose(rng).unwrap());
        check_reduced(rng, &Function::single(Op::Mul, dtype, dtype), &[kept], len);
    });
}

#[test]
fn any_type_is_reduced_and_merged() {
    cases(400, |rng| {
        let (dtype, len) = (*DType::ALL.choose(rng).unwrap(), rng.random_range(0..70));
        let kept = shape(rng, 60);
        let mut array =
            |shape: &[usize]| Elements::new(rng, dtype, shape, false, |rng| moderate(rng, dtype));
        let x = array(&[&kept[..], &[len]].concat());
        let nodes: Vec<_> = (0..len % 7).map(|_| array(&kept)).collect();
        let out = Elements::new(rng, dtype, &kept, true, |rng| rng.random());
        for op in reductions(dtype, len) {
            let terms =
                |index: &[usize]| (0..len).map(|at| x.get(&[index, &[at]].concat())).collect();
            let expected = |index: &_| reduction(op, dtype, terms(index)).unwrap();
            out.check(op.name(), |isa, out| reduce_any(isa, dtype, op, &x.input(), out), expected);
        }
        let inputs: Vec<_> = nodes.iter().map(Elements::input).collect();
        let merges = tree::merges(&(0..nodes.len()).map(|at| at..at + 1).collect::<Vec<_>>(), 1);
        for op in reductions(dtype, nodes.len()) {
            let terms = |index: &_| nodes.iter().map(|node| node.get(index)).collect();
            let expected = |index: &_| reduction(op, dtype, terms(index)).unwrap();
            out.check(
                op.name(),
                |isa, out| merge_any(isa, dtype, op, &inputs, &merges, out),
                expected,
            );
        }
    });
}

#[test]
#[should_panic(expected = "the types of add from float32 to float32 do not fit")]
fn mixed_types_are_refused() {
    let mut function = Function::default();
    let terms = [function.input(F32), function.expression.push(F64, Term::Constant(0))];
    function.expression.apply(F32, Op::Add, &terms);
    Compiled::new(&function.expression);
}

#[test]
#[should_panic(expected = "input 0 has elements of another size")]
fn a_view_of_another_size_is_refused() {
    let program = Compiled::new(&Function::single(Op::Neg, F32, F32).expression);
    let x = View::new(&[0_u8], &[]);
    evaluate(Isa::best(), &program, &[x.into()], &[], ViewMut::new(&mut [0_u32], &[]).into());
}

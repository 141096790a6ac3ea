//! Measuring the rates. Each has a probe: a small program that spends much of its time on that unit.
//!
//! Probes go the way of any other operation, and are forecast like any other. The rates are those
//! under which each forecast is the time that was measured, so they follow the kernels as those change.
//!
//! Most run on one thread, whose time depends least on what else the machine does. Only those of tasks
//! and of transfers, which go from one thread to another, run on all.

use std::time::{Duration, Instant};

use isoshard_kernels::Isa;
use isoshard_layout::{Mesh, NamedSharding};

use crate::graph::Function;
use crate::lower::forecast::{Rates, Unit};
use crate::{Array, DType, Error, Explanation, Runtime};

/// More threads would take more memory, and tell little more.
const MOST_THREADS: usize = 8;
/// Each probe has a turn in each round, so that a slow spell of the machine spoils only some of its
/// runs. The best run counts.
const ROUNDS: usize = 4;
const RUNS: usize = 3;
/// On a slow or busy machine, no round starts after this.
const PATIENCE: Duration = Duration::from_millis(300);
/// Noise cannot leave a unit less than this share of its own probe's time.
const LEAST_SHARE: f64 = 0.1;

enum Program {
    /// Every operand has a first index `b`, of which each thread gets one.
    Einsum(&'static str),
    /// From the first dimension split to this one split, over so many devices for each thread.
    Reshard {
        dim: usize,
        devices: usize,
    },
    Polynomial,
}

struct Probe {
    unit: Unit,
    program: Program,
    /// Of each operand, without the first dimension.
    shapes: Vec<Vec<usize>>,
}

fn probes(threads: usize) -> Vec<Probe> {
    let probe = |unit, program, shapes: &[&[usize]]| Probe {
        unit,
        program,
        shapes: shapes.iter().map(|shape| shape.to_vec()).collect(),
    };
    let einsum =
        |unit, subscripts, shapes: &[&[usize]]| probe(unit, Program::Einsum(subscripts), shapes);
    let matrices = |unit, [rows, terms, columns]: [usize; 3]| {
        einsum(unit, "bij,bjk->bik", &[&[rows, terms], &[terms, columns]])
    };
    vec![
        probe(Unit::Task, Program::Reshard { dim: 1, devices: 16 / threads }, &[&[16, 64]]),
        probe(
            Unit::CopiedByte,
            Program::Reshard { dim: 1, devices: 2 },
            &[&[2 * threads, (1 << 18) / threads]],
        ),
        probe(Unit::Run, Program::Reshard { dim: 2, devices: 2 }, &[&[1 << 13, 16]]),
        einsum(Unit::StreamedByte, "bij->bj", &[&[512, 2048]]),
        probe(Unit::Operation, Program::Polynomial, &[&[1 << 18]]),
        matrices(Unit::MultiplyAdd, [384, 512, 384]),
        einsum(Unit::Leaf, "bijl,bjlk->bik", &[&[192, 64, 4], &[64, 4, 256]]),
        matrices(Unit::PackedByte, [18, 1024, 1024]),
        einsum(Unit::TurnedByte, "bij,bkj->bik", &[&[18, 1024], &[1024, 1024]]),
        matrices(Unit::StoredByte, [1020, 8, 1024]),
        matrices(Unit::ScatteredResult, [12288, 8, 15]),
        einsum(Unit::Product, "bnij,bnjk->bnik", &[&[1024, 6, 8], &[1024, 8, 16]]),
        einsum(Unit::AlongByte, "bj,bjk->bk", &[&[1024], &[1024, 1024]]),
        einsum(Unit::AcrossByte, "bij,bj->bi", &[&[1024, 1024], &[1024]]),
        matrices(Unit::AlongRow, [6, 1024, 1024]),
        einsum(Unit::AcrossRow, "bij,bkj->bik", &[&[4, 1024], &[1024, 1024]]),
        matrices(Unit::Stream, [4, 16384, 32]),
        einsum(Unit::AliasedByte, "bij,bij->bi", &[&[512, 1024], &[512, 1024]]),
        einsum(Unit::LoneByte, "bj,bj->b", &[&[1 << 19], &[1 << 19]]),
        einsum(Unit::ScalarTerm, "bj,bjk->bk", &[&[1 << 16], &[1 << 16, 3]]),
        einsum(Unit::MissedByte, "bj,bjk->bk", &[&[8192], &[8192, 2048]]),
    ]
}

pub(super) fn measure() -> Result<Rates, Error> {
    let current = Runtime::current();
    let threads = current.threads().min(MOST_THREADS);
    let is_portable = current.instruction_set() == Isa::PORTABLE.name();
    let builder = Runtime::builder().isolated(true).portable(is_portable);
    let (one, all) = (builder.clone().threads(1).build()?, builder.threads(threads).build()?);
    let time = |probe: &Probe| {
        let is_shared = matches!(probe.unit, Unit::Task | Unit::CopiedByte);
        let runtime = if is_shared { &all } else { &one };
        runtime.run(|| probe.time(runtime))
    };
    let (probes, start) = (probes(threads), Instant::now());
    let round = || probes.iter().map(time).collect::<Result<Vec<_>, _>>();
    let mut timings = round()?;
    for _ in (1..ROUNDS).take_while(|_| start.elapsed() < PATIENCE) {
        for (best, timing) in timings.iter_mut().zip(round()?) {
            best.seconds = best.seconds.min(timing.seconds);
        }
    }
    Ok(solve(&timings))
}

struct Timing {
    unit: Unit,
    explanation: Explanation,
    runtime: Runtime,
    seconds: f64,
}

impl Probe {
    fn time(&self, runtime: &Runtime) -> Result<Timing, Error> {
        let threads = runtime.threads();
        let devices = match self.program {
            Program::Reshard { devices, .. } => devices * threads,
            _ => threads,
        };
        let mesh = Mesh::new([("x", devices)])?;
        let split = |dim: usize| NamedSharding::parse(&mesh, &format!("{}x", "None,".repeat(dim)));
        let operand = |shape: &Vec<usize>| {
            let array = Array::ones(&[&[devices], &shape[..]].concat(), DType::F32, &split(0)?)?;
            array.wait().map(|()| array)
        };
        let operands = self.shapes.iter().map(operand).collect::<Result<Vec<_>, _>>()?;
        let body = |x: Vec<Array>| {
            let result = match self.program {
                Program::Einsum(subscripts) => Array::einsum(subscripts, &Vec::from_iter(&x)),
                Program::Reshard { dim, .. } => {
                    x[0].device_put(&split(dim).expect("the mesh has this axis"))
                }
                Program::Polynomial => Ok((0..8).fold(x[0].clone(), |y, _| y * &x[0] + &x[0])),
            };
            vec![result.expect("a probe fits its operands")]
        };
        let mut seconds = f64::INFINITY;
        for _ in 0..RUNS {
            // A function that is called again plays a script, whose tasks cost less.
            let function = Function::trace("a probe", &operands, body);
            function.explain()?;
            let start = Instant::now();
            function.call(operands.clone())[0].wait()?;
            seconds = seconds.min(start.elapsed().as_secs_f64());
        }
        let explanation = Function::trace("a probe", &operands, body).explain()?;
        Ok(Timing { unit: self.unit, explanation, runtime: runtime.clone(), seconds })
    }
}

/// Gives each unit what the others leave of its probe's time, again and again until that settles.
fn solve(timings: &[Timing]) -> Rates {
    let mut rates = Rates::default();
    for _ in 0..32 {
        for Timing { unit, explanation, runtime, seconds } in timings {
            let mut alone = Rates::default();
            (alone[*unit], rates[*unit]) = (1.0, 0.0);
            let [count, others] = [&alone, &rates].map(|r| explanation.times(r, runtime).total());
            rates[*unit] = (seconds - others).max(LEAST_SHARE * seconds) / count;
        }
    }
    rates
}

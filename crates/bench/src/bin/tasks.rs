//! Times flows through the public interface, and prints one JSON object.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use isoshard::flow::{self, Flow, Part, Schedule, Tiled, kernels, read, rw};
use isoshard::{Error, Runtime};
use serde_json::json;

#[allow(dead_code, reason = "an example's `main` is not called")]
#[path = "../examples/cholesky.rs"]
mod cholesky;
#[allow(dead_code, reason = "an example's `main` is not called")]
#[path = "../examples/stencil.rs"]
mod stencil;

/// Empty tasks name the cells of a square with this side, and come in rounds of a Cholesky's number.
const SIDE: usize = 64;
const ROUND: usize = SIDE * (SIDE + 1) * (SIDE + 2) / 6;

#[derive(Debug, Parser)]
struct Arguments {
    work: Work,
    #[arg(long)]
    threads: usize,
    /// Runs after the first, of which the best is reported
    #[arg(long, default_value = "1")]
    repeat: NonZeroUsize,
    /// Use plain work stealing
    #[arg(long)]
    stealing: bool,
    /// Have empty tasks name a tiled buffer and not a borrowed one
    #[arg(long)]
    tiled: bool,
    /// Rounds of 45,760 empty tasks in one flow
    #[arg(long, default_value_t = 1)]
    rounds: usize,
    /// Side of the matrix, and of a tile
    #[arg(long, default_value_t = 4096)]
    size: usize,
    #[arg(long, default_value_t = 512)]
    tile: usize,
    /// Record one more run, and report its time over its lower bound
    #[arg(long)]
    bound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Work {
    /// Empty tasks, each on a cell of its own
    Independent,
    /// Empty tasks, all on one cell
    Chain,
    /// Empty tasks that depend on each other as a Cholesky's do
    Pattern,
    /// The textbook Cholesky of the examples
    Cholesky,
    /// The stencil of the examples
    Stencil,
    /// Batches of 64 small factorisations and one that is as much work as they are
    Uneven,
}

/// One run, with its data, of which neither the making nor the freeing is timed.
type Run<'a> = Box<dyn FnMut() -> Result<(), Error> + 'a>;

impl Arguments {
    fn prepare(&self) -> Result<Run<'_>, Error> {
        let (size, tile) = (self.size, self.tile);
        Ok(match self.work {
            Work::Cholesky => {
                let mut matrix = definite(size);
                Box::new(move || cholesky::factor(&mut matrix, size, tile))
            }
            Work::Stencil => Box::new(|| stencil::simulate(32).map(drop)),
            Work::Uneven => {
                // The large one takes each of five places in turn, since its place decides the time.
                let sides = |large: usize| {
                    (0..=64).map(move |at| if at == 16 * large { 1280 } else { 320 })
                };
                let mut batches: Vec<Vec<_>> =
                    (0..5).map(|large| sides(large).map(definite).collect()).collect();
                Box::new(move || batches.iter_mut().try_for_each(|batch| factor_each(batch)))
            }
            _ if self.tiled => {
                let mut cells = Tiled::from_fn([ROUND.div_ceil(SIDE), SIDE], [1, 1], |_| 0)?;
                Box::new(move || flow::run(|f| self.spawn_empty(f, f.bind_tiled(&mut cells))))
            }
            _ => {
                let mut cells = vec![0; ROUND];
                Box::new(move || {
                    flow::run(|f| self.spawn_empty(f, f.bind(&mut cells, [ROUND / SIDE, SIDE])))
                })
            }
        })
    }

    fn spawn_empty<'f>(&self, f: Flow<'f, '_>, cells: Part<'f, u64>) -> Result<(), Error> {
        let cell = |i: usize, j: usize| cells.slice([i..i + 1, j..j + 1]);
        for _ in 0..self.rounds {
            if self.work != Work::Pattern {
                let cell = |n: usize| {
                    if self.work == Work::Chain { cell(0, 0) } else { cell(n / SIDE, n % SIDE) }
                };
                (0..ROUND).try_for_each(|n| f.spawn(rw(cell(n)), |views| _ = black_box(&views)))?;
                continue;
            }
            for k in 0..SIDE {
                f.spawn(rw(cell(k, k)), |views| _ = black_box(&views))?;
                (k + 1..SIDE).try_for_each(|i| {
                    f.spawn((read(cell(k, k)), rw(cell(i, k))), |views| _ = black_box(&views))
                })?;
                for j in k + 1..SIDE {
                    f.spawn((read(cell(j, k)), rw(cell(j, j))), |views| _ = black_box(&views))?;
                    for i in j + 1..SIDE {
                        f.spawn((read(cell(i, k)), read(cell(j, k)), rw(cell(i, j))), |views| {
                            _ = black_box(&views)
                        })?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn definite(side: usize) -> Vec<f64> {
    let element = |i: usize, j: usize| if i == j { side as f64 } else { 1.0 / (1 + i + j) as f64 };
    (0..side * side).map(|at| element(at / side, at % side)).collect()
}

fn factor_each(matrices: &mut [Vec<f64>]) -> Result<(), Error> {
    flow::run(|f| {
        matrices.iter_mut().try_for_each(|matrix| {
            let side = matrix.len().isqrt();
            f.spawn(rw(f.bind(matrix, [side, side]).lower()), kernels::cholesky)
        })
    })
}

fn main() -> Result<(), Error> {
    let arguments = Arguments::parse();
    let schedule = if arguments.stealing { Schedule::WorkStealing } else { Schedule::Learned };
    let runtime = Runtime::builder().threads(arguments.threads).schedule(schedule).build()?;
    let prepare = || runtime.run(|| arguments.prepare());
    let time = |_| {
        let (mut run, start) = (prepare()?, Instant::now());
        runtime.run(&mut run).map(|()| start.elapsed().as_secs_f64())
    };
    let times = (0..=arguments.repeat.get()).map(time).collect::<Result<Vec<_>, _>>()?;
    let mut report = json!({ "seconds": times[1..].iter().copied().reduce(f64::min), "tasks": arguments.rounds * ROUND });
    if arguments.bound {
        let (result, timeline) = runtime.record(&mut prepare()?);
        report["over_bound"] =
            result.map(|()| timeline.elapsed().div_duration_f64(timeline.lower_bound()))?.into();
    }
    println!("{report}");
    Ok(())
}

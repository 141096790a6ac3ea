//! From a square matrix to its eigenvalues or singular values, in three stages.
//!
//! 1. Panels of reflectors reduce it to a band. This is most of the arithmetic, all in products.
//! 2. Bulges are chased down the band until two diagonals are left. Tasks touch only the band.
//! 3. The QR iteration runs on those, within one task.
//!
//! Vectors come from repeating all three on stripes of another matrix, which are independent.

use std::ops::Range;

use isoshard_kernels::orthogonal::{self, BAND, DIAGONALS, Precision, Problem, STORED, Side};

use super::panel::{Direction, Panel, as_columns, block};
use super::tiles::{Grid, scratch, steps};
use crate::linalg::program::{Block, Edges, Matrix, Program};
use crate::{Error, ErrorKind};

/// The sweeps in one task of the second stage. No result depends on it.
const SWEEPS: usize = 64;

/// Stripes narrower than this are rotated in pairs, since each task repeats the iteration.
const WIDE_STRIPE: usize = 256;

/// A matrix after the first two stages.
pub(super) struct Reduction {
    name: &'static str,
    problem: Problem,
    size: usize,
    diagonals: Block,
    /// By side.
    panels: [Vec<Panel>; 2],
    /// By side, if vectors are wanted.
    logs: Vec<Matrix>,
}

impl Reduction {
    /// Overwrites `a`, which is not empty and has been normalised.
    pub(super) fn new<T: Precision>(
        program: &mut Program,
        name: &'static str,
        problem: Problem,
        a: &Grid,
        with_vectors: bool,
    ) -> Self {
        let size = a.matrix.rows;
        let (band, panels) = to_band::<T>(program, problem, a);
        let sides = match problem {
            _ if !with_vectors => 0,
            Problem::Symmetric => 1,
            Problem::Singular => 2,
        };
        let (rows, dtype) = (Edges::every(SWEEPS, size), program.type_of(0).dtype);
        let logs: Vec<_> = (0..sides).map(|_| program.zeros(dtype, &rows, &a.columns)).collect();
        for sweeps in sweeps(size) {
            let rest = sweeps.start..size;
            let (band, log) = (band.across(&rest), |side: usize| logs[side].at(&sweeps, &rest));
            match sides {
                0 => chase::<T, 1>(program, problem, sweeps.len(), [band]),
                1 => chase::<T, 2>(program, problem, sweeps.len(), [band, log(0)]),
                _ => chase::<T, 3>(program, problem, sweeps.len(), [band, log(0), log(1)]),
            }
        }
        Reduction { name, problem, size, diagonals: band.at(&(0..size), &DIAGONALS), panels, logs }
    }

    /// A column of the values, times `unit` if there is one.
    pub(super) fn values<T: Precision>(
        &self,
        program: &mut Program,
        unit: Option<Matrix>,
    ) -> Block {
        let Reduction { name, problem, .. } = *self;
        let values = scratch(program, &Edges::whole(self.size), 1).whole();
        let task = program.task("iterate", [self.diagonals.clone()], [values.clone()]);
        task.try_run(move |isa, [diagonals], [values]| {
            orthogonal::values::<T>(isa, problem, &diagonals.view(), values.view())
                .map_err(|_| not_converged(name))
        });
        if let Some(unit) = unit {
            program.task("rescale", [unit.whole()], [values.clone()]).run(|_, [unit], [values]| {
                orthogonal::rescale::<T>(&[(unit.view(), 1)], values.view());
            });
        }
        values
    }

    /// Multiplies `c` by the matrix whose rows are the vectors of one `side`.
    pub(super) fn transform<T: Precision>(&self, program: &mut Program, side: Side, c: &Grid) {
        let Reduction { name, problem, size, .. } = *self;
        let stripes: Vec<_> = c.columns.pieces().collect();
        let is_narrow = stripes.iter().all(|stripe| stripe.len() < WIDE_STRIPE);
        for together in stripes.chunks(if is_narrow { 2 } else { 1 }) {
            let stripe = together[0].start..together[together.len() - 1].end;
            for panel in &self.panels[side as usize] {
                panel.apply::<T>(program, Direction::Forward, c.matrix, &stripe);
            }
            for sweeps in sweeps(size) {
                let rest = sweeps.start..size;
                let log = self.logs[side as usize].at(&sweeps, &rest);
                program.task("replay", [log], [c.matrix.at(&rest, &stripe)]).run(
                    |isa, [log], [c]| {
                        orthogonal::replay::<T>(isa, &log.view(), c.view());
                    },
                );
            }
            let task = program.task(
                "rotate",
                [self.diagonals.clone()],
                [c.matrix.at(&(0..size), &stripe)],
            );
            task.try_run(move |isa, [diagonals], [c]| {
                orthogonal::rotate::<T>(isa, problem, side, &diagonals.view(), c.view())
                    .map_err(|_| not_converged(name))
            });
        }
    }

    /// The matrix whose rows are the vectors of one `side`, placed as `a` is.
    pub(super) fn vectors<T: Precision>(
        &self,
        program: &mut Program,
        side: Side,
        a: &Grid,
    ) -> Grid {
        let vectors = a.identity::<T>(program, self.size);
        self.transform::<T>(program, side, &vectors);
        vectors
    }
}

/// The stored band of `a`, and the panels of each side that lead to it.
fn to_band<T: Precision>(
    program: &mut Program,
    problem: Problem,
    a: &Grid,
) -> (Matrix, [Vec<Panel>; 2]) {
    let size = a.matrix.rows;
    let edges = Edges::every(BAND, size);
    let band = scratch(program, &edges, STORED);
    let factors = [(); 2].map(|()| scratch(program, &edges, BAND));
    let factor = |program: &mut Program, side: Side, lines: &Range<usize>, span: Range<usize>| {
        let all = block(side, a.matrix, &span, lines);
        let panel =
            Panel::new(side, (a.matrix, lines, span), (factors[side as usize], lines.start));
        let writes = [all, panel.t.clone(), band.across(lines)];
        program.task("factor panel", [], writes).run(move |isa, [], [all, t, band]| {
            orthogonal::factor_into_band::<T>(
                isa,
                side,
                as_columns(side, all.view()),
                t.view(),
                band.view(),
            );
        });
        panel
    };
    let update = scratch(program, &a.columns, 3 * BAND);
    let [mut left, mut right] = [Vec::new(), Vec::new()];
    for lines in steps(size, BAND) {
        if problem == Problem::Singular {
            let panel = factor(program, Side::Right, &lines, lines.start..size);
            a.rows.from(lines.end).for_each(|rows| panel.update::<T>(program, a.matrix, &rows));
            right.push(panel);
        } else {
            let task =
                program.task("store band", [a.matrix.at(&lines, &lines)], [band.across(&lines)]);
            task.run(|_, [diagonal], [band]| {
                orthogonal::store_band::<T>(&diagonal.view(), 0, band.view())
            });
        }
        if lines.end < size {
            let panel = factor(program, Side::Left, &lines, lines.end..size);
            if problem == Problem::Singular {
                a.columns
                    .from(lines.end)
                    .for_each(|stripe| panel.update::<T>(program, a.matrix, &stripe));
            } else {
                update_both_sides::<T>(program, &panel, a, update);
            }
            left.push(panel);
        }
    }
    (band, [left, right])
}

/// Multiplies what is left of the symmetric `a` by `panel` on both sides. Both triangles are kept,
/// so that each task takes one stripe of columns.
fn update_both_sides<T: Precision>(program: &mut Program, panel: &Panel, a: &Grid, update: Matrix) {
    let Panel { v, t, span, .. } = panel;
    let count = BAND.min(span.len());
    let rows_of = |rows: &Range<usize>| update.at(rows, &(0..3 * count));
    for stripe in a.columns.from(span.start) {
        let (columns, product) =
            (a.matrix.at(span, &stripe), update.at(&stripe, &(count..2 * count)));
        let task = program.task("multiply", [columns.clone(), v.clone()], [product]).near(&columns);
        task.run(|isa, [a, v], [product]| {
            orthogonal::multiply::<T>(isa, &a.view().transposed(), &v.view(), product.view());
        });
    }
    program.task("prepare update", [v.clone(), t.clone()], [rows_of(span)]).run(
        |isa, [v, t], [update]| {
            orthogonal::prepare_symmetric::<T>(isa, &v.view(), &t.view(), update.view());
        },
    );
    for stripe in a.columns.from(span.start) {
        let task =
            program.task("update", [rows_of(span), rows_of(&stripe)], [a.matrix.at(span, &stripe)]);
        task.run(|isa, [rows, columns], [a]| {
            orthogonal::update_symmetric::<T>(isa, &rows.view(), &columns.view(), a.view());
        });
    }
}

/// The sweeps of each task. The last two columns need none.
fn sweeps(size: usize) -> impl Iterator<Item = Range<usize>> {
    steps(size.saturating_sub(2), SWEEPS)
}

/// `writes` are the band, and then the logs.
fn chase<T: Precision, const WRITES: usize>(
    program: &mut Program,
    problem: Problem,
    sweeps: usize,
    writes: [Block; WRITES],
) {
    program.task("chase", [], writes).run(move |isa, [], writes| {
        let mut views = writes.iter_mut().map(|write| write.view::<T>());
        let band = views.next().expect("the band comes first");
        orthogonal::chase(isa, problem, sweeps, band, [views.next(), views.next()]);
    });
}

fn not_converged(name: &str) -> Error {
    Error::new(ErrorKind::NotConverged, format_args!("{name}: the QR iteration did not converge"))
}

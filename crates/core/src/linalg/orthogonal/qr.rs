//! The QR factorisation.
//!
//! Panels of [`PANEL`] columns are factored in turn, and each updates the columns to its right,
//! stripe by stripe. A very tall matrix is first cut into *storeys* of rows. Those are factored
//! independently, and then so is the stack of their triangles.

use std::ops::Range;

use isoshard_kernels::orthogonal::{self, Precision, Side};
use isoshard_kernels::{self as kernels, Isa, View};

use super::Orthogonal;
use super::panel::{Direction, Panel};
use super::tiles::{Grid, scratch, steps};
use crate::linalg::program::{Block, Edges, Program};
use crate::linalg::{check_matrix, finished};
use crate::{Array, Error, ErrorKind};

/// The columns in a panel. This and the next two are part of the result.
const PANEL: usize = 128;
/// A storey has at least so many rows...
const STOREY_ROWS: usize = 4096;
/// ...and so many for each column, which keeps the stack a small part of the work.
const STOREY_SHAPE: usize = 16;

/// The reduced factorisation `a = q r`, as `(q, r)`. For `m` rows, `n` columns and `k = min(m, n)`,
/// `q` is `m` by `k` with orthonormal columns, and `r` is `k` by `n` and upper triangular.
///
/// # Errors
/// If `a` is not a matrix of finite floats, or `r` overflows.
pub fn qr(a: &Array) -> Result<(Array, Array), Error> {
    check_matrix("qr", a)?;
    let [q, r] = Orthogonal::Qr { with_q: true }.call(&[a])?;
    Ok((finished(q)?, finished(r)?))
}

/// The `r` of [`qr`] alone, in about half the time.
///
/// # Errors
/// As [`qr`].
pub fn qr_r(a: &Array) -> Result<Array, Error> {
    check_matrix("qr_r", a)?;
    let [r] = Orthogonal::Qr { with_q: false }.call(&[a])?;
    finished(r)
}

pub(super) fn factor<T: Precision>(program: &mut Program, with_q: bool) -> Vec<Block> {
    let a = Grid::operand(program, 0);
    let (q, r) = Reflectors::factor::<T>(program, a.clone());
    if !with_q {
        return vec![r.matrix.whole()];
    }
    let identity = a.identity::<T>(program, r.matrix.rows);
    vec![q.expand::<T>(program, identity, true).matrix.whole(), r.matrix.whole()]
}

/// The rows of each storey of a matrix. The last one also takes those that are left over.
pub(super) fn storeys(
    rows: usize,
    columns: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + DoubleEndedIterator {
    let height = STOREY_ROWS.max(columns.saturating_mul(STOREY_SHAPE));
    let count = (rows / height).max(1);
    (0..count).map(move |number| {
        number * height..if number + 1 == count { rows } else { (number + 1) * height }
    })
}

/// The `q` of a factorisation, which is never formed unless it is asked for.
pub(super) struct Reflectors {
    /// What they have overwritten.
    a: Grid,
    /// The rows of each storey's triangle.
    rank: usize,
    /// Each storey's first row, and its panels.
    storeys: Vec<(usize, Vec<Panel>)>,
    /// Those of the stack, if there are several storeys.
    stack: Option<Box<Reflectors>>,
}

impl Reflectors {
    /// Overwrites `a` with its reflectors, and also returns `r`.
    pub(super) fn factor<T: Precision>(program: &mut Program, a: Grid) -> (Self, Grid) {
        let (rank, all) =
            (a.matrix.rows.min(a.matrix.columns), storeys(a.matrix.rows, a.matrix.columns));
        let r = a.zeros(program, all.len() * rank);
        let storey = |(number, rows): (usize, Range<usize>)| {
            (rows.start, factor_storey::<T>(program, (&a, rows), (&r, number * rank)))
        };
        let storeys: Vec<_> = all.enumerate().map(storey).collect();
        if storeys.len() == 1 {
            return (Reflectors { a, rank, storeys, stack: None }, r);
        }
        let (stack, r) = Reflectors::factor::<T>(program, r);
        (Reflectors { a, rank, storeys, stack: Some(Box::new(stack)) }, r)
    }

    /// Has the rows of `c` meet the storeys where those lie, if there are several.
    pub(super) fn attract(&self, program: &mut Program, c: &Grid) {
        if self.stack.is_some() {
            program.place_like(c.matrix, self.a.matrix);
        }
    }

    /// `q c`. If `c` is upper triangular, a panel leaves the columns before its own as they are.
    pub(super) fn expand<T: Precision>(
        &self,
        program: &mut Program,
        c: Grid,
        is_triangular: bool,
    ) -> Grid {
        let c = match &self.stack {
            Some(stack) => stack.expand::<T>(program, c, is_triangular),
            None => c,
        };
        let is_in_place = c.matrix.rows == self.a.matrix.rows;
        let product = if is_in_place {
            c.clone()
        } else {
            self.a.with_edges(program, self.a.rows.clone(), c.columns.clone())
        };
        for (number, (first, panels)) in self.storeys.iter().enumerate() {
            if !is_in_place {
                c.copy_rows::<T>(program, [number * self.rank, self.rank], (&product, *first));
            }
            // The last stripes take the longest.
            for stripe in product.columns.pieces().rev() {
                for panel in panels.iter().rev() {
                    let skipped = if is_triangular { panel.span.start - first } else { 0 };
                    let columns = stripe.start.max(skipped)..stripe.end;
                    if !columns.is_empty() {
                        panel.apply::<T>(program, Direction::Back, product.matrix, &columns);
                    }
                }
            }
        }
        product
    }

    /// `qᵀ c`, which overwrites `c` on the way.
    pub(super) fn project<T: Precision>(&self, program: &mut Program, c: Grid) -> Grid {
        let product = c.zeros(program, self.storeys.len() * self.rank);
        for (number, (first, panels)) in self.storeys.iter().enumerate() {
            for stripe in c.columns.pieces() {
                for panel in panels {
                    panel.apply::<T>(program, Direction::Forward, c.matrix, &stripe);
                }
            }
            c.copy_rows::<T>(program, [*first, self.rank], (&product, number * self.rank));
        }
        match &self.stack {
            Some(stack) => stack.project::<T>(program, product),
            None => product,
        }
    }
}

/// Factors `rows` of `a`, and writes their triangle to `r` from row `top` on.
fn factor_storey<T: Precision>(
    program: &mut Program,
    (a, rows): (&Grid, Range<usize>),
    (r, top): (&Grid, usize),
) -> Vec<Panel> {
    let (rank, width) = (rows.len().min(a.matrix.columns), a.matrix.columns);
    let factors = scratch(program, &Edges::every(PANEL, rank), PANEL.min(rank));
    let lines: Vec<_> = steps(rank, PANEL).collect();
    let panel = |lines: &Range<usize>| {
        let span = rows.start + lines.start..rows.end;
        Panel::new(Side::Left, (a.matrix, lines, span), (factors, lines.start))
    };
    let panels: Vec<_> = lines.iter().map(panel).collect();

    // Each task also writes the rows of `r` that it finishes. Whatever is not finite shows there.
    let in_r = |k: usize, columns: &Range<usize>| {
        r.matrix.at(&(top + lines[k].start..top + lines[k].end), columns)
    };
    let factor = |program: &mut Program, k: usize| {
        let writes = [panels[k].v.clone(), in_r(k, &lines[k]), panels[k].t.clone()];
        program.task("factor panel", [], writes).try_run(|isa, [], [v, r, t]| {
            orthogonal::factor_panel::<T>(isa, v.view(), r.view(), t.view());
            check_finite(isa, &r.view::<T>().as_view())
        });
    };
    let update = |program: &mut Program, k: usize, columns: &Range<usize>| {
        let Panel { v, t, span, .. } = &panels[k];
        let writes = [a.matrix.at(span, columns), in_r(k, columns)];
        program.task("reflect", [v.clone(), t.clone()], writes).try_run(|isa, [v, t], [c, r]| {
            let (mut c, t) = (c.view::<T>(), t.view().transposed());
            orthogonal::reflect(isa, &v.view(), &t, c.reborrow());
            let finished = c.as_view().narrow(0, 0..t.shape()[0]);
            kernels::copy(isa, &finished, r.view());
            check_finite(isa, &finished)
        });
    };
    for k in 0..lines.len() {
        if k == 0 {
            factor(program, k);
        }
        // The next panel goes first, so that it is factored while the other columns are updated.
        let next = lines.get(k + 1).cloned().unwrap_or(rank..rank);
        if !next.is_empty() {
            update(program, k, &next);
            factor(program, k + 1);
        }
        a.columns.within(next.end..width).for_each(|stripe| update(program, k, &stripe));
    }
    panels
}

fn check_finite<T: Precision>(isa: Isa, r: &View<T>) -> Result<(), Error> {
    let message = "qr: the matrix holds NaN or infinity, or numbers so large that a step overflows";
    orthogonal::is_finite(isa, r)
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::NotFinite, message))
}

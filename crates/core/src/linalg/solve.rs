//! Substitution in a triangle, and the solves and the inverse that are made of it.

use std::ops::Range;

use isoshard_kernels::factor::{self, Diagonal, Order, Triangle};
use isoshard_kernels::{Float, matrix};

use super::lu::indices;
use super::program::{Block, Edges, Matrix, Program, Update};
use super::routine::Routine;
use super::{check_square, derivative, finished, lu};
use crate::array::size_mismatch;
use crate::error::{or_panic, refuse};
use crate::transform::{custom_jvp, stop_gradient};
use crate::{Array, Error, ErrorKind};

/// Which triangular matrix a square one stands for. Elements outside it are not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Triangular {
    is_lower: bool,
    has_unit_diagonal: bool,
    is_transposed: bool,
}

impl Triangular {
    /// The diagonal and what lies below it.
    pub const LOWER: Self = Triangular { is_lower: true, ..Self::UPPER };
    /// The diagonal and what lies above it.
    pub const UPPER: Self =
        Triangular { is_lower: false, has_unit_diagonal: false, is_transposed: false };

    /// The same with ones on the diagonal, whatever is stored there.
    pub const fn unit_diagonal(self) -> Self {
        Triangular { has_unit_diagonal: true, ..self }
    }

    /// Its transpose: `LOWER.transposed()` reads the lower triangle, and is an upper one.
    pub const fn transposed(self) -> Self {
        Triangular { is_transposed: !self.is_transposed, ..self }
    }
}

/// The `x` with `t x = b`, where `t` is what `part` says of `a`.
///
/// # Errors
/// If the operands do not fit, or a diagonal that is read has a zero.
pub fn solve_triangular(a: &Array, b: &Array, part: Triangular) -> Result<Array, Error> {
    let [a, b] = check_system("solve_triangular", a, b)?;
    finished(substituted(&a, &b, part)?)
}

/// The `x` with `l lᵀ x = b`.
///
/// # Errors
/// As [`solve_triangular`].
pub fn cho_solve(l: &Array, b: &Array) -> Result<Array, Error> {
    let [l, b] = check_system("cho_solve", l, b)?;
    let half = substituted(&l, &b, Triangular::LOWER)?;
    finished(substituted(&l, &half, Triangular::LOWER.transposed())?)
}

/// The `x` with `a x = b`.
///
/// # Errors
/// If the operands do not fit, or a pivot is zero.
pub fn solve(a: &Array, b: &Array) -> Result<Array, Error> {
    let [a, b] = check_system("solve", a, b)?;
    let [factors, permutation] = lu(&a)?;
    let x = lu_solve(&stop_gradient(&factors), &permutation, &stop_gradient(&b))?;
    // The way through the factors' own derivative would take as long as factoring.
    let rule = |_: &[Array], x: &[Array], d: &[Array]| {
        vec![or_panic(derivative::lu_solve(&factors, &permutation, &(&d[1] - d[0].matmul(&x[0]))))]
    };
    Ok(custom_jvp(&[a, b], |_| vec![x], rule).remove(0))
}

/// [`solve`] from the results of [`lu`](fn@lu).
///
/// # Errors
/// As [`solve`].
pub fn lu_solve(factors: &Array, permutation: &Array, b: &Array) -> Result<Array, Error> {
    let [factors, b] = check_system("solve", factors, b)?;
    let [x] = Array::call(Routine::LuSolve, &[&factors, &b, permutation])?;
    finished(x)
}

/// The inverse, with the bits of [`solve`] for the identity.
///
/// # Errors
/// If `a` is not a square matrix of floats, or a pivot is zero.
pub fn inv(a: &Array) -> Result<Array, Error> {
    check_square("inv", a)?;
    let [factors, permutation] = lu(&stop_gradient(a))?;
    let [inverse] = Array::call(Routine::LuInverse, &[&factors, &permutation])?;
    let inverse = finished(inverse)?;
    let rule = |_: &[Array], x: &[Array], da: &[Array]| vec![-x[0].matmul(&da[0]).matmul(&x[0])];
    Ok(custom_jvp(std::slice::from_ref(a), |_| vec![inverse], rule).remove(0))
}

/// Checks that `a` is square and `b` has as many rows, and gives both in one type.
pub(super) fn check_system(name: &str, a: &Array, b: &Array) -> Result<[Array; 2], Error> {
    let side = check_square(name, a)?;
    let dtype = Array::promote(name, [a, b].into_iter())?;
    if !matches!(b.rank(), 1 | 2) {
        refuse!(Shape, "{name}: the right-hand side {b} is not a vector or a matrix");
    } else if b.shape()[0] != side {
        return Err(size_mismatch((a, 0), (b, 0)).about(name));
    }
    Ok([a.convert(dtype), b.convert(dtype)])
}

/// [`solve_triangular`] for operands that fit, without waiting.
pub(super) fn substituted(a: &Array, b: &Array, part: Triangular) -> Result<Array, Error> {
    let a = if part.is_transposed { &a.transpose([1, 0]) } else { a };
    let triangle =
        if part.is_lower == part.is_transposed { Triangle::Upper } else { Triangle::Lower };
    let diagonal = if part.has_unit_diagonal { Diagonal::Unit } else { Diagonal::Stored };
    let [x] = Array::call(Routine::SolveTriangular(triangle, diagonal), &[a, b])?;
    Ok(x)
}

/// A square matrix `t`, and right-hand sides `x` that become the solutions.
struct System {
    t: Matrix,
    x: Matrix,
    rows: Edges,
    columns: Edges,
    /// Whether the tiles of `x` travel to those of `t`, rather than the other way.
    t_stays: bool,
}

pub(super) fn triangular<T: Float>(
    program: &mut Program,
    triangle: Triangle,
    diagonal: Diagonal,
) -> Block {
    let system = System::of_operands(program);
    system.substitute::<T>(program, triangle, diagonal, |_| 0);
    system.x.whole()
}

pub(super) fn with_lu<T: Float>(program: &mut Program) -> Block {
    let given = System::of_operands(program);
    let permutation = program.operand(2, &given.rows, &program.edges_for(1));
    let (b, x) = (given.x, program.zeros_like(given.x));
    let (system, all) = (System { x, ..given }, 0..b.rows);
    for j in system.columns.pieces() {
        let task = program.task("permute", [permutation.whole(), b.at(&all, &j)], [x.at(&all, &j)]);
        task.run(|isa, [order, b], [x]| {
            matrix::take_rows::<T>(isa, &b.view(), &indices(&order.view()), x.view());
        });
    }
    system.substitute::<T>(program, Triangle::Lower, Diagonal::Unit, |_| 0);
    system.substitute::<T>(program, Triangle::Upper, Diagonal::Stored, |_| 0);
    x.whole()
}

/// Solves for the identity and permutes the columns afterwards. That way the first substitution can
/// skip the zeros above the diagonal, whose chains would stay zero.
pub(super) fn inverse<T: Float>(program: &mut Program) -> Block {
    let edges = program.edges(&[(0, 0), (0, 1)]);
    let t = program.operand(0, &edges, &edges);
    let permutation = program.operand(1, &edges, &program.edges_for(1));
    let (x, inverse) = (program.zeros_like(t), program.zeros_like(t));
    for k in edges.pieces() {
        program.task("identity", [], [x.at(&k, &k)]).run(|_, [], [tile]| {
            matrix::keep_triangle::<T>(Triangle::Lower, Diagonal::Unit, tile.view());
        });
    }
    let system = System { t, x, rows: edges.clone(), columns: edges.clone(), t_stays: false };
    system.substitute::<T>(program, Triangle::Lower, Diagonal::Unit, |columns| columns.start);
    system.substitute::<T>(program, Triangle::Upper, Diagonal::Stored, |_| 0);
    for i in edges.pieces() {
        let task =
            program.task("permute", [permutation.whole(), x.across(&i)], [inverse.across(&i)]);
        task.run(|isa, [order, x], [inverse]| {
            let order = indices(&order.view());
            let mut places = order.clone();
            (0..).zip(order).for_each(|(place, row)| places[row as usize] = place);
            let (x, inverse) = (x.view().transposed(), inverse.view().transposed());
            matrix::take_rows::<T>(isa, &x, &places, inverse);
        });
    }
    inverse.whole()
}

impl System {
    fn of_operands(program: &mut Program) -> Self {
        let (rows, columns) = (program.edges(&[(0, 0), (0, 1), (1, 0)]), program.edges(&[(1, 1)]));
        let (t, x) = (program.operand(0, &rows, &rows), program.operand(1, &rows, &columns));
        let t_stays = program.is_spread(t) && x.columns <= t.columns;
        System { t, x, rows, columns, t_stays }
    }

    /// Solves with a triangle of `t`. In each piece of columns, rows before `first_row` are left out.
    fn substitute<T: Float>(
        &self,
        program: &mut Program,
        triangle: Triangle,
        diagonal: Diagonal,
        first_row: fn(&Range<usize>) -> usize,
    ) {
        let System { t, x, .. } = *self;
        if diagonal == Diagonal::Stored {
            self.check_diagonal::<T>(program);
        }
        let mut steps: Vec<_> = self.rows.pieces().collect();
        let order = if triangle == Triangle::Lower { Order::Ascending } else { Order::Descending };
        if order == Order::Descending {
            steps.reverse();
        }
        for (done, k) in steps.iter().enumerate() {
            for j in self.columns.pieces().filter(|j| k.start >= first_row(j)) {
                let task = program.task("solve", [t.at(k, k)], [x.at(k, &j)]);
                task.near(&self.site(k, k, &j)).run(move |isa, [t], [x]| {
                    factor::solve::<T>(isa, &t.view(), triangle, diagonal, x.view());
                });
                for i in &steps[done + 1..] {
                    let task = program.task("eliminate", [t.at(i, k), x.at(k, &j)], [x.at(i, &j)]);
                    task.near(&self.site(i, k, &j)).eliminate::<T>(Update {
                        is_transposed: false,
                        order,
                        only: None,
                    });
                }
            }
        }
    }

    /// Looks for a zero in ascending order, so that the one reported is the same for any tile size.
    /// Each task declares a tile of `x` only so that its error reaches the result.
    fn check_diagonal<T: Float>(&self, program: &mut Program) {
        let Some(j) = self.columns.pieces().next() else { return };
        for k in self.rows.pieces() {
            let task = program.task("check pivots", [self.t.at(&k, &k)], [self.x.at(&k, &j)]);
            task.near(&self.site(&k, &k, &j)).try_run(move |_, [t], _| {
                matrix::first_zero::<T>(&t.view()).map_or(Ok(()), |at| Err(singular(k.start + at)))
            });
        }
    }

    /// Where tile `(i, k)` of `t` meets tile `(i, j)` of `x`.
    fn site(&self, i: &Range<usize>, k: &Range<usize>, j: &Range<usize>) -> Block {
        if self.t_stays { self.t.at(i, k) } else { self.x.at(i, j) }
    }
}

fn singular(pivot: usize) -> Error {
    let message = format_args!(
        "solve: the matrix is singular: pivot {pivot} (counting from 0) is exactly zero"
    );
    Error::new(ErrorKind::Singular, message)
}

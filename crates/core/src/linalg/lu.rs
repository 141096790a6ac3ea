//! The LU factorisation with partial pivoting, and the determinant that follows from it.

use std::ops::Range;

use isoshard_kernels::factor::{self, Diagonal, Order, Triangle};
use isoshard_kernels::matrix::Product;
use isoshard_kernels::{Float, View, ViewMut};

use super::program::{Block, Edges, Matrix, Program, Update};
use super::routine::Routine;
use super::{check_matrix, check_square};
use crate::{Array, DType, Error};

/// `l` below the diagonal and `u` on and above it, and for each row of `l u` the row of `a` that it
/// equals.
///
/// # Errors
/// If `a` is not a matrix of floats.
pub fn lu(a: &Array) -> Result<[Array; 2], Error> {
    check_matrix("lu", a)?;
    Array::call(Routine::Lu, &[a])
}

/// The determinant, its sign, and the logarithm of its magnitude.
///
/// # Errors
/// If `a` is not a square matrix of floats.
pub fn det(a: &Array) -> Result<[Array; 3], Error> {
    check_square("det", a)?;
    let [factors, permutation] = lu(a)?;
    lu_det(&factors, &permutation)
}

/// [`det`] from the results of [`lu`](fn@lu).
///
/// # Errors
/// If the factors are not square.
pub fn lu_det(factors: &Array, permutation: &Array) -> Result<[Array; 3], Error> {
    check_square("det", factors)?;
    let wide = Array::call(Routine::Determinant, &[factors, permutation])?;
    Ok(wide.map(|scalar| scalar.convert(factors.dtype())))
}

/// The work of one factorisation.
struct Elimination {
    a: Matrix,
    /// The row that each step swaps with, counted from the first row of the step's panel.
    pivots: Matrix,
    rows: Edges,
}

pub(super) fn factor<T: Float>(program: &mut Program) -> Vec<Block> {
    let (edges, one) = (program.edges(&[(0, 0), (0, 1)]), program.edges_for(1));
    let a = program.operand(0, &edges, &edges);
    // Which rows are swapped depends on the data, so a device must have all of a column.
    program.place_by_columns(a);
    let [rows, columns, steps] = [a.rows, a.columns, a.rows.min(a.columns)].map(|n| edges.up_to(n));
    let pivots = program.zeros(DType::U64, &steps, &one);
    let permutation = program.zeros(DType::U64, &rows, &one);
    let work = Elimination { a, pivots, rows };

    let mut previous = None;
    for k in steps.pieces() {
        // The panel comes before the rest of the previous step, and so runs beside it.
        previous.iter().for_each(|step| work.update::<T>(program, step, &k));
        work.panel::<T>(program, &k);
        if let Some(step) = previous.replace(k.clone()) {
            columns.from(k.end).for_each(|j| work.update::<T>(program, &step, &j));
        }
    }
    if let Some(last) = previous {
        columns.from(last.end).for_each(|j| work.update::<T>(program, &last, &j));
    }

    // No step reads an earlier panel, so those take all later swaps in one visit.
    for j in steps.pieces().filter(|j| j.end < steps.end()) {
        let (later, steps) = (j.end..steps.end(), steps.clone());
        let task = program.task("swap", [pivots.across(&later)], [a.at(&(j.end..a.rows), &j)]);
        task.run(move |isa, [pivots], [l]| {
            let pivots = from_one_origin(&pivots.view(), steps.within(later));
            factor::swap_rows::<T>(isa, &pivots, l.view());
        });
    }
    let task = program.task("permutation", [pivots.whole()], [permutation.whole()]);
    task.run(move |_, [pivots], [permutation]| {
        let mut order: Vec<_> = (0..a.rows as u64).collect();
        for (row, other) in from_one_origin(&pivots.view(), steps.pieces()).into_iter().enumerate()
        {
            order.swap(row, other as usize);
        }
        store(&order, permutation.view());
    });
    vec![a.whole(), permutation.whole()]
}

impl Elimination {
    fn panel<T: Float>(&self, program: &mut Program, k: &Range<usize>) {
        let (panel, width) = (self.a.at(&(k.start..self.a.rows), k), k.len());
        program.task("lu", [], [panel, self.pivots.across(k)]).run(move |isa, [], [panel, out]| {
            let mut pivots = vec![0; width];
            factor::lu::<T>(isa, panel.view(), &mut pivots);
            store(&pivots, out.view());
        });
    }

    /// Applies the step of panel `k` to the columns `j`.
    fn update<T: Float>(&self, program: &mut Program, k: &Range<usize>, j: &Range<usize>) {
        let (a, height) = (self.a, k.len());
        let (reads, column) = ([self.pivots.across(k), a.at(k, k)], a.at(&(k.start..a.rows), j));
        program.task("swap and solve", reads, [column]).run(move |isa, [pivots, l], [column]| {
            factor::swap_rows::<T>(isa, &indices(&pivots.view()), column.view());
            let top = column.view().narrow(0, 0..height);
            factor::solve::<T>(isa, &l.view(), Triangle::Lower, Diagonal::Unit, top);
        });
        for i in self.rows.from(k.end) {
            let task = program.task("eliminate", [a.at(&i, k), a.at(k, j)], [a.at(&i, j)]);
            task.eliminate::<T>(Update {
                is_transposed: false,
                order: Order::Ascending,
                only: None,
            });
        }
    }
}

/// The pivots of consecutive `steps`, all counted from the first row of the first.
fn from_one_origin(pivots: &View<u64>, steps: impl Iterator<Item = Range<usize>>) -> Vec<u64> {
    let mut all = Vec::new();
    for step in steps {
        let first = all.len();
        all.extend((first..first + step.len()).map(|row| first as u64 + pivots.get(&[row, 0])));
    }
    all
}

/// The numbers in a matrix of one column.
pub(super) fn indices(column: &View<u64>) -> Vec<u64> {
    (0..column.shape()[0]).map(|row| column.get(&[row, 0])).collect()
}

fn store(indices: &[u64], mut column: ViewMut<u64>) {
    indices.iter().enumerate().for_each(|(row, &index)| column.set(&[row, 0], index));
}

/// Multiplies the permutation's sign by each element of the diagonal in turn, in `f64`.
pub(super) fn determinant<T: Float + Into<f64>>(program: &mut Program) -> Vec<Block> {
    let (edges, one) = (program.edges(&[(0, 0), (0, 1)]), program.edges_for(1));
    let (factors, permutation) =
        (program.operand(0, &edges, &edges), program.operand(1, &edges, &one));
    let running = program.zeros(DType::F64, &one, &program.edges_for(2));
    let results = [(); 3].map(|()| program.zeros(DType::F64, &one, &one).whole());
    let load =
        |from: View<f64>| Product { fraction: from.get(&[0, 0]), exponent: from.get(&[0, 1]) };
    let store = |product: Product, mut to: ViewMut<f64>| {
        to.set(&[0, 0], product.fraction);
        to.set(&[0, 1], product.exponent);
    };

    program.task("parity", [permutation.whole()], [running.whole()]).run(
        move |_, [order], [out]| {
            store(
                Product::new(if is_odd(indices(&order.view())) { -1.0 } else { 1.0 }),
                out.view(),
            );
        },
    );
    for k in edges.pieces() {
        let tile = factors.at(&k, &k);
        let task = program.task("diagonal product", [tile.clone()], [running.whole()]).near(&tile);
        task.run(move |_, [tile], [running]| {
            let (tile, running) = (tile.view::<T>(), running.view());
            let diagonal = (0..k.len()).map(|i| tile.get(&[i, i]).into());
            store(diagonal.fold(load(running.as_view()), Product::times), running);
        });
    }
    program.task("determinant", [running.whole()], results.clone()).run(
        move |_, [running], results| {
            let product = load(running.view());
            for (result, value) in
                results.iter_mut().zip([product.value(), product.sign(), product.log()])
            {
                result.view().set(&[0, 0], value);
            }
        },
    );
    results.into()
}

/// Whether it takes an odd number of swaps to sort a permutation.
fn is_odd(mut order: Vec<u64>) -> bool {
    let mut is_odd = false;
    for place in 0..order.len() {
        while order[place] as usize != place {
            let target = order[place] as usize;
            order.swap(place, target);
            is_odd = !is_odd;
        }
    }
    is_odd
}

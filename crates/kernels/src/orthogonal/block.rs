//! Products of reflectors in compact WY form: `Q = I - V T Vᵀ`, with `T` upper triangular.
//!
//! `V` is stored in full, with its ones and zeros, so that applying `Q` takes only plain products.

use super::matrix::{Matrix, multiply};
use super::reflector::{apply, generate, inner};
use super::scale::Precision;
use crate::factor::{Order, eliminate};
use crate::{Float, Isa, View, ViewMut, copy, fill};

/// The most columns that are factored one by one.
const NARROW: usize = 16;

/// Factors the `m` by `n` matrix `a` as `Q R`, with `k = min(m, n)` reflectors. The first `k`
/// columns of `a` become `V`; `r` is `k` by `n`, and `t` is `k` by `k`.
pub fn factor_panel<T: Precision>(isa: Isa, a: ViewMut<T>, r: ViewMut<T>, mut t: ViewMut<T>) {
    let count = t.shape()[0];
    assert_eq!(count, a.shape()[0].min(a.shape()[1]), "there is a reflector for each column");
    let ((mut v, mut rest), (mut r, r_rest)) = (a.split_at(1, count), r.split_at(1, count));
    fill(T::ZERO, r.reborrow());
    fill(T::ZERO, t.reborrow());
    if v.strides()[0] == 1 {
        factor(isa, v.reborrow(), r, t.reborrow());
    } else {
        let mut columns = Matrix::copy_of(isa, &v.as_view().transposed());
        factor(isa, columns.view_mut().transposed(), r, t.reborrow());
        copy(isa, &columns.view().transposed(), v.reborrow());
    }
    if !rest.is_empty() {
        reflect(isa, &v.as_view(), &t.as_view().transposed(), rest.reborrow());
        copy(isa, &rest.as_view(), r_rest);
    }
}

/// Factors the left half, updates the right one and factors that, so that most work is in products.
/// The columns of `a` are contiguous, and no more than its rows.
fn factor<T: Precision>(isa: Isa, a: ViewMut<T>, r: ViewMut<T>, t: ViewMut<T>) {
    let [rows, columns] = [a.shape()[0], a.shape()[1]];
    if columns <= NARROW {
        return factor_narrow(isa, a, r, t);
    }
    let half = columns.next_power_of_two() / 2;
    let ([r_left, mut r_corner, r_right], [mut t_left, mut t_corner, mut t_right]) =
        (upper_quarters(r, half), upper_quarters(t, half));
    let (mut left, mut right) = a.split_at(1, half);
    factor(isa, left.reborrow(), r_left, t_left.reborrow());
    reflect(isa, &left.as_view(), &t_left.as_view().transposed(), right.reborrow());

    let (top, mut right) = right.split_at(0, half);
    copy(isa, &top.as_view(), r_corner.reborrow());
    fill(T::ZERO, top);
    factor(isa, right.reborrow(), r_right, t_right.reborrow());

    let left = left.as_view().narrow(0, half..rows).transposed();
    let overlaps = Matrix::product(isa, &left, &right.as_view());
    let weighted = Matrix::product(isa, &t_left.as_view(), &overlaps.view());
    subtract(isa, &weighted.view(), &t_right.as_view(), t_corner.reborrow());
}

/// The two diagonal blocks of `square`, with the one above the diagonal between them.
fn upper_quarters<T: Float>(square: ViewMut<T>, half: usize) -> [ViewMut<T>; 3] {
    let (left, right) = square.split_at(1, half);
    let (corner, last) = right.split_at(0, half);
    [left.narrow(0, 0..half), corner, last]
}

fn factor_narrow<T: Precision>(isa: Isa, a: ViewMut<T>, mut r: ViewMut<T>, mut t: ViewMut<T>) {
    let mut columns = a.transposed().into_rows();
    isa.enter(
        #[inline(always)]
        || {
            for j in 0..columns.len() {
                let (earlier, rest) = columns.split_at_mut(j);
                let (column, later) = rest.split_first_mut().expect("column j exists");
                let (above, v) = column.split_at_mut(j);
                let (beta, tau) = generate(v);
                for other in later {
                    apply(v, tau, &mut other[j..]);
                }
                let mut overlaps = [T::ZERO; NARROW];
                for (overlap, other) in overlaps.iter_mut().zip(earlier) {
                    *overlap = inner(&other[j..], v);
                }
                for (i, above) in above.iter_mut().enumerate() {
                    r.set(&[i, j], std::mem::replace(above, T::ZERO));
                    let mut sum = T::ZERO;
                    for (k, &overlap) in overlaps[..j].iter().enumerate().skip(i) {
                        sum = t.as_view().get(&[i, k]).fma(overlap, sum);
                    }
                    t.set(&[i, j], -(tau * sum));
                }
                r.set(&[j, j], beta);
                t.set(&[j, j], tau);
            }
        },
    );
}

/// `c = (I - v t vᵀ) c`. For `Qᵀ`, transpose `t`. No column of `c` affects another.
pub fn reflect<T: Float>(isa: Isa, v: &View<T>, t: &View<T>, c: ViewMut<T>) {
    let overlaps = Matrix::product(isa, &v.clone().transposed(), &c.as_view());
    let weights = Matrix::product(isa, t, &overlaps.view());
    subtract(isa, v, &weights.view(), c);
}

/// Prepares `Qᵀ A Q` for a symmetric `A`, which is `A - V Wᵀ - W Vᵀ`.
///
/// `update` has three groups of columns, each as many as `v` has. The middle one holds `A V`. They
/// become `V`, `W` and `V`: what [`update_symmetric`] takes.
pub fn prepare_symmetric<T: Precision>(isa: Isa, v: &View<T>, t: &View<T>, update: ViewMut<T>) {
    let (first, rest) = update.split_at(1, v.shape()[1]);
    let (mut w, mut last) = rest.split_at(1, v.shape()[1]);
    multiply(isa, &w.as_view(), t, last.reborrow());
    copy(isa, &last.as_view(), w.reborrow());
    let overlaps = Matrix::product(isa, &v.clone().transposed(), &w.as_view());
    let mut half = Matrix::product(isa, &t.clone().transposed(), &overlaps.view());
    half.values.iter_mut().for_each(|value| *value = *value * T::from_f64(0.5));
    subtract(isa, v, &half.view(), w);
    copy(isa, v, first);
    copy(isa, v, last);
}

/// Updates a block of `A`, given the rows of `update` that have its rows' and its columns' numbers.
pub fn update_symmetric<T: Float>(isa: Isa, rows: &View<T>, columns: &View<T>, a: ViewMut<T>) {
    let count = rows.shape()[1] / 3;
    let (v_w, w_v) =
        (rows.clone().narrow(1, 0..2 * count), columns.clone().narrow(1, count..3 * count));
    subtract(isa, &v_w, &w_v.transposed(), a);
}

/// `c -= a b`.
fn subtract<T: Float>(isa: Isa, a: &View<T>, b: &View<T>, c: ViewMut<T>) {
    eliminate(isa, a, b, Order::Ascending, None, c);
}

//! The forward derivatives of QR, eigenvalues, the SVD and least squares.
//!
//! Those of vectors need distinct eigenvalues or singular values, and that of QR needs the leading
//! columns to be independent.

use isoshard_kernels::expression::Op;

use super::Orthogonal;
use crate::linalg::Triangular;
use crate::linalg::derivative::{below, corner, diagonal, less, symmetric, transposed};
use crate::linalg::solve::substituted;
use crate::primitive::Tangents;
use crate::{Array, Error};

impl Orthogonal {
    /// The tangents of the results `y`, where the operands `x` move along `dx`.
    pub(in crate::linalg) fn derivative(
        self,
        x: &[Array],
        y: &[Array],
        dx: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let (a, da) = (&x[0], || dx[0].as_ref().expect("the one operand has a tangent"));
        // Where only values were asked for, the vectors are computed after all.
        let tangents = match self {
            Orthogonal::Qr { with_q: true } => of_qr(&y[0], &y[1], da())?.to_vec(),
            Orthogonal::Qr { .. } => {
                let [q, r] = Orthogonal::Qr { with_q: true }.call(&[a])?;
                of_qr(&q, &r, da())?[1..].to_vec()
            }
            Orthogonal::Eigh { with_vectors: true } => of_eigh(&y[0], &y[1], da()).to_vec(),
            Orthogonal::Eigh { .. } => {
                let [values, vectors] = Orthogonal::Eigh { with_vectors: true }.call(&[a])?;
                of_eigh(&values, &vectors, da())[..1].to_vec()
            }
            Orthogonal::Svd { with_vectors: true } => of_svd([&y[0], &y[1], &y[2]], da()).to_vec(),
            Orthogonal::Svd { .. } => of_svd(svd(a)?.each_ref(), da())[1..2].to_vec(),
            Orthogonal::LeastSquares { cutoff } => {
                vec![of_least_squares(x, &y[0], dx, f64::from_bits(cutoff))?]
            }
        };
        Ok(tangents.into_iter().map(Some).collect())
    }
}

fn svd(a: &Array) -> Result<[Array; 3], Error> {
    Orthogonal::Svd { with_vectors: true }.call(&[a])
}

fn of_qr(q: &Array, r: &Array, da: &Array) -> Result<[Array; 2], Error> {
    let (square, leading) = (corner(r, &[r.shape()[0]; 2]), corner(da, q.shape()));
    let over_r = substituted(&square, &transposed(&leading), Triangular::UPPER.transposed())?;
    let inner = transposed(&over_r.matmul(q));
    // How `q` turns within its own span.
    let turn = below(&inner) - transposed(&below(&inner));
    let dq = q.matmul(&(&turn - inner)) + transposed(&over_r);
    let dr = transposed(q).matmul(da) - turn.matmul(r);
    Ok([dq, &dr - below(&dr)])
}

fn of_eigh(values: &Array, vectors: &Array, da: &Array) -> [Array; 2] {
    let inner = transposed(vectors).matmul(&symmetric(da)).matmul(vectors);
    [diagonal(&inner), vectors.matmul(&(&inner * over_gaps(values)))]
}

fn of_svd([u, s, vh]: [&Array; 3], da: &Array) -> [Array; 3] {
    let (v, gaps) = (transposed(vh), over_gaps(&(s * s)));
    let along_v = da.matmul(&v);
    let inner = transposed(u).matmul(&along_v);
    let turn = |scaled: Array| (&scaled + transposed(&scaled)) * &gaps;
    let mut du = u.matmul(&turn(&inner * s));
    let mut dv = v.matmul(&turn(transposed(&inner) * s));
    // The longer vectors can also leave their span.
    if u.shape()[0] > s.len() {
        du += (along_v - u.matmul(&inner)) / s;
    } else if v.shape()[0] > s.len() {
        dv += (transposed(da).matmul(u) - v.matmul(&transposed(&inner))) / s;
    }
    [du, diagonal(&inner), transposed(&dv)]
}

/// It holds while the rank stays the same.
fn of_least_squares(
    system: &[Array],
    x: &Array,
    moved: &[Option<Array>],
    cutoff: f64,
) -> Result<Array, Error> {
    let ([a, b], [da, db]) = (system, moved) else { unreachable!("a system has two sides") };
    if a.is_empty() {
        return Ok(x.zeros_like());
    }
    let [u, s, vh] = svd(a)?;
    let is_kept = Array::elementwise(Op::Less, &[&(s.max(0) * cutoff), &s]);
    let inverse = (transposed(&vh) * reciprocal_where(&is_kept, &s)).matmul(&transposed(&u));
    let direct = inverse.matmul(&less(db.clone(), da.as_ref().map(|da| da.matmul(x))));
    let Some(da) = da.as_ref().map(transposed) else { return Ok(direct) };
    let of_residual = transposed(&inverse).matmul(&da.matmul(&(b - a.matmul(x))));
    let sideways = da.matmul(&transposed(&inverse).matmul(x));
    Ok(direct + inverse.matmul(&(of_residual - a.matmul(&sideways))) + sideways)
}

/// The matrix of `1 / (values[j] - values[i])`, with zeros on the diagonal.
fn over_gaps(values: &Array) -> Array {
    let column = values.spread([Some(0)].into_iter().collect(), &[values.len(), 1]);
    let gaps = values - column.expect("it only gains a dimension");
    let is_diagonal =
        Array::elementwise(Op::Equal, &[&gaps.indices_along(0), &gaps.indices_along(1)]);
    reciprocal_where(&Array::elementwise(Op::Not, &[&is_diagonal]), &gaps)
}

/// `1 / x` where `mask` holds, and else zero, with a finite derivative there.
fn reciprocal_where(mask: &Array, x: &Array) -> Array {
    let or = |x: &Array, other| Array::elementwise(Op::Select, &[mask, x, &x.scalar(other)]);
    or(&(x.scalar(1.0) / or(x, 1.0)), 0.0)
}

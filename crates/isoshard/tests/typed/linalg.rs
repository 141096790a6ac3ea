//! The types that linear algebra gives, and what each device then holds.

use isoshard::linalg::{self, MatrixNorm, RightHandSide, Square, Triangular};
use isoshard::prelude::*;

use crate::support::*;

type Rows = Sharded<Dim, X>;
type Columns = Sharded<Prime<Dim>, Y>;

/// `l lᵀ`, where `l` has the rows `[2, 0]` and `[1, 4]`.
fn matrix() -> Tensor<(Dim, Prime<Dim>), f64> {
    Tensor::from_vec((Dim.of(2), Prime(Dim).of(2)), vec![4.0, 2.0, 2.0, 17.0]).unwrap()
}

fn sharded() -> Tensor<(Rows, Columns), f64> {
    matrix().shard(&mesh(), (Dim.over(X), Prime(Dim).over(Y)))
}

#[test]
fn a_factor_is_sharded_as_its_matrix() {
    strictly(|runtime| {
        let a = sharded();
        let planned = explain(&a, |a| linalg::cholesky(a).unwrap()).unwrap().bytes_moved();
        let (l, copied): (Tensor<(Rows, Columns), f64>, _) =
            copying(runtime, || linalg::cholesky(&a).unwrap());
        assert_eq!(held(&l), [[2.0], [0.0], [1.0], [4.0]]);
        assert_eq!((planned, copied), (16, 16));
    });
}

#[test]
fn a_solution_is_sharded_as_its_right_hand_side() -> Result<(), Error> {
    let a = sharded();
    let b = Tensor::from_vec(Dim.of(2), vec![8.0, 36.0])?.shard(&mesh(), Dim.over(X));
    let (mixed, refinement) = linalg::solve_mixed(&a, &b)?;
    let l = linalg::cholesky(&a)?;
    let half = linalg::solve_triangular(&l, &b, Triangular::LOWER)?;
    let solutions: [Tensor<Rows, f64>; 5] = [
        linalg::solve(&a, &b)?,
        linalg::lu(&a)?.solve(&b)?,
        linalg::cho_solve(&l, &b)?,
        linalg::solve_triangular(&l, &half, Triangular::LOWER.transposed())?,
        mixed,
    ];
    solutions.iter().for_each(|x| assert_eq!(held(x), [[1.0], [1.0], [2.0], [2.0]]));
    assert!(!refinement.fell_back());

    let several = Tensor::from_vec((Dim.of(2), Batch.of(2)), vec![8.0, 4.0, 36.0, 2.0])?;
    let several = several.shard(&mesh(), (Dim.over(X), Batch.over(Y)));
    let x: Tensor<(Rows, Sharded<Batch, Y>), f64> = linalg::solve(&a, &several)?;
    assert_eq!(held(&x), [[1.0], [1.0], [2.0], [0.0]]);
    Ok(())
}

#[test]
fn lu_takes_any_two_axes() -> Result<(), Error> {
    let a = counting().shard(&mesh(), Batch.over(X));
    let lu = linalg::lu(&a)?;
    let permutation: &Tensor<Batch, u64> = lu.permutation();
    assert_eq!(held(permutation), [[3, 0, 2, 1]; 4]);
    let (l, u): (Tensor<(Sharded<Batch, X>, Embed)>, _) = (lu.l()?, lu.u()?);
    assert_eq!((l.size(Batch), values(&u)), (4, vec![6.0, 7.0, 0.0, 1.0]));
    assert_eq!(lu.factors().sharding(), a.sharding());
    Ok(())
}

#[test]
fn numbers_are_tensors_without_axes() -> Result<(), Error> {
    let a = sharded();
    let (sign, log) = linalg::slogdet(&a)?;
    let norm = linalg::matrix_norm(&a, MatrixNorm::One);
    let numbers: [Tensor<(), f64>; 4] = [linalg::det(&a)?, linalg::lu(&a)?.det()?, sign, norm];
    assert_eq!(numbers.map(|number| number.item().unwrap()), [64.0, 64.0, 1.0, 19.0]);
    assert!((log.item()? - 64_f64.ln()).abs() < 1e-15);
    assert_eq!(values(&(linalg::inv(&a)? * 64.0)), [17.0, -2.0, -2.0, 4.0]);
    assert_eq!(linalg::norm(&Tensor::ones((Batch.of(2), Seq.of(4), Dim.of(2)))).item()?, 4.0);
    Ok(())
}

#[test]
fn generic_code_serves_tensors_and_arrays() -> Result<(), Error> {
    fn twice<M: Square, B: RightHandSide<M>>(a: &M, b: &B) -> Result<B, Error> {
        let lu = linalg::lu(a)?;
        lu.solve(&lu.solve(b)?)
    }
    let (a, b) = (matrix(), Tensor::from_vec(Dim.of(2), vec![20.0, 42.0])?);
    assert_eq!(values(&twice(&a, &b)?), [1.0, 0.0]);
    assert_eq!(twice(a.as_array(), b.as_array())?.to_vec::<f64>()?, [1.0, 0.0]);
    Ok(())
}

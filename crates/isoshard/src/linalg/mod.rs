//! Factorisations, solves and norms of sharded matrices, with the same bits on any mesh.
//!
//! Each function takes [`Array`](crate::Array)s or [`Tensor`](crate::Tensor)s of `f32` or `f64`. A
//! square tensor has the axes `(N, Prime<N>)`. A factor or an inverse is sharded as its matrix, and
//! a solution as its right-hand side.
//!
//! ```
//! use isoshard::{linalg, prelude::*};
//! axes!(N);
//! mesh_axes!(X);
//!
//! let mesh = Mesh::new(X.of(2))?;
//! let a = Tensor::from_vec((N.of(2), Prime(N).of(2)), vec![4.0, 2.0, 2.0, 10.0])?;
//! let b = Tensor::from_vec(N.of(2), vec![8.0, 22.0])?;
//! let (a, b) = (a, b).shard(&mesh, N.over(X));
//! let x: Tensor<Sharded<N, X>> = linalg::cho_solve(&linalg::cholesky(&a)?, &b)?;
//! assert_eq!(x.to_vec()?, [1.0, 2.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Errors
//!
//! A function that the data can defeat, such as [`cholesky`] or [`solve`](fn@solve), waits for its result, so
//! that it can return the error. Every function that returns a `Result` also reports there an
//! operand of the wrong shape or type, operands on two meshes, a forbidden gather and a lack of
//! memory. There are no batch dimensions.

mod factor;
mod norm;
mod operands;
mod orthogonal;
mod solve;

pub use isoshard_core::linalg::{MatrixNorm, Refinement, Triangular, VectorNorm};

pub use self::factor::{Lu, cholesky, det, lu, slogdet};
pub use self::norm::{matrix_norm, norm, spectral_norm, vector_norm};
pub use self::operands::{Matrix, Observations, Operand, RightHandSide, Square};
pub use self::orthogonal::{eigh, eigvalsh, lstsq, qr, qr_r, svd, svdvals};
pub use self::solve::{cho_solve, inv, solve, solve_mixed, solve_triangular};

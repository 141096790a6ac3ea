//! QR, eigenvalues, the SVD and least squares: their accuracy, their bits and their refusals.

mod accuracy;
mod bits;
mod dense;
mod refusals;

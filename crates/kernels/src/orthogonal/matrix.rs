//! Small matrices that a kernel keeps to itself, and their products.

use crate::{Float, Isa, View, ViewMut, copy, dot};

/// A row-major matrix.
pub(super) struct Matrix<T> {
    pub(super) values: Vec<T>,
    shape: [usize; 2],
}

impl<T: Float> Matrix<T> {
    pub(super) fn zeros(rows: usize, columns: usize) -> Self {
        Matrix { values: vec![T::ZERO; rows * columns], shape: [rows, columns] }
    }

    pub(super) fn copy_of(isa: Isa, view: &View<T>) -> Self {
        let mut matrix = Matrix::zeros(view.shape()[0], view.shape()[1]);
        copy(isa, view, matrix.view_mut());
        matrix
    }

    pub(super) fn product(isa: Isa, a: &View<T>, b: &View<T>) -> Self {
        let mut matrix = Matrix::zeros(a.shape()[0], b.shape()[1]);
        multiply(isa, a, b, matrix.view_mut());
        matrix
    }

    pub(super) fn view(&self) -> View<'_, T> {
        View::new(&self.values, &self.shape)
    }

    pub(super) fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(&mut self.values, &self.shape)
    }
}

/// `out = a b`, as [`dot`] computes it.
pub fn multiply<T: Float>(isa: Isa, a: &View<T>, b: &View<T>, out: ViewMut<T>) {
    let space = [a.shape()[0], b.shape()[1], a.shape()[1]];
    let (a, b) = (a.spread(&[Some(0), Some(2)], &space), b.spread(&[Some(2), Some(1)], &space));
    dot(isa, &[a], &[b], None, out);
}

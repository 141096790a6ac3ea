//! Panels of Householder reflectors: the tasks that make and apply them.

use std::ops::Range;

use isoshard_kernels::orthogonal::{self, Precision, Side};
use isoshard_kernels::{View, ViewMut};

use crate::linalg::program::{Block, Matrix, Program};

/// The reflectors that have replaced some columns of a matrix, or some rows.
#[derive(Clone)]
pub(super) struct Panel {
    /// From the left they lie in columns, and from the right in rows.
    side: Side,
    pub(super) v: Block,
    pub(super) t: Block,
    /// The indices that they mix.
    pub(super) span: Range<usize>,
}

/// Which of a panel's product and its inverse to multiply by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    /// `Qᵀ`, as the factorisation does.
    Forward,
    /// `Q`.
    Back,
}

impl Panel {
    /// The panel that `lines` of `a` become over `span`: its columns on the left side, and its rows
    /// on the right. Its `t` goes in the rows of `factors` that start at `slot`.
    pub(super) fn new(
        side: Side,
        (a, lines, span): (Matrix, &Range<usize>, Range<usize>),
        (factors, slot): (Matrix, usize),
    ) -> Self {
        let count = lines.len().min(span.len());
        let v = block(side, a, &span, &(lines.start..lines.start + count));
        Panel { side, v, t: factors.at(&(slot..slot + count), &(0..count)), span }
    }

    /// Multiplies these columns of `c` from the left.
    pub(super) fn apply<T: Precision>(
        &self,
        program: &mut Program,
        direction: Direction,
        c: Matrix,
        columns: &Range<usize>,
    ) {
        self.submit::<T>(program, direction, Side::Left, c.at(&self.span, columns));
    }

    /// Does to more `lines` of `a` what the factorisation did to the panel's own.
    pub(super) fn update<T: Precision>(
        &self,
        program: &mut Program,
        a: Matrix,
        lines: &Range<usize>,
    ) {
        self.submit::<T>(
            program,
            Direction::Forward,
            self.side,
            block(self.side, a, &self.span, lines),
        );
    }

    fn submit<T: Precision>(
        &self,
        program: &mut Program,
        direction: Direction,
        from: Side,
        c: Block,
    ) {
        let side = self.side;
        let task = program.task("reflect", [self.v.clone(), self.t.clone()], [c]);
        task.run(move |isa, [v, t], [c]| {
            let t: View<T> = t.view();
            let t = if direction == Direction::Forward { t.transposed() } else { t };
            let v = if side == Side::Left { v.view() } else { v.view().transposed() };
            orthogonal::reflect(isa, &v, &t, as_columns(from, c.view()));
        });
    }
}

/// The block of `a` with `span` of these `lines`.
pub(super) fn block(side: Side, a: Matrix, span: &Range<usize>, lines: &Range<usize>) -> Block {
    match side {
        Side::Left => a.at(span, lines),
        Side::Right => a.at(lines, span),
    }
}

/// The view in which lines are columns.
pub(super) fn as_columns<T: Copy>(side: Side, lines: ViewMut<T>) -> ViewMut<T> {
    if side == Side::Left { lines } else { lines.transposed() }
}

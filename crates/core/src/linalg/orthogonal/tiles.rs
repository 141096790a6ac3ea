//! The steps around the algorithms, tile by tile: copies, identities and scaling.

use std::ops::Range;

use isoshard_kernels::orthogonal::{self, Precision};
use isoshard_kernels::{self as kernels, View};

use super::qr::storeys;
use crate::linalg::program::{Edges, Matrix, Program};
use crate::linalg::structure::mirror_in_place;
use crate::{Error, ErrorKind};

/// A matrix of a program, with its cuts.
#[derive(Clone)]
pub(super) struct Grid {
    pub(super) matrix: Matrix,
    pub(super) rows: Edges,
    pub(super) columns: Edges,
}

/// `0..len` in ranges of `step`, which unlike tiles is a constant of an algorithm.
pub(super) fn steps(len: usize, step: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

pub(super) fn not_finite(name: &str) -> Error {
    Error::new(ErrorKind::NotFinite, format_args!("{name}: an operand holds NaN or infinity"))
}

/// A matrix of zeros for small results of tasks.
pub(super) fn scratch(program: &mut Program, rows: &Edges, columns: usize) -> Matrix {
    program.zeros(program.type_of(0).dtype, rows, &Edges::whole(columns))
}

impl Grid {
    /// An operand. Each of its columns of tiles is on one device, unless it has storeys, which are
    /// worked on where they lie.
    pub(super) fn operand(program: &mut Program, operand: usize) -> Self {
        let [rows, columns] = [0, 1].map(|dim| program.edges(&[(operand, dim)]));
        let matrix = program.operand(operand, &rows, &columns);
        if storeys(matrix.rows, matrix.columns).len() == 1 {
            program.place_by_columns(matrix);
        }
        Grid { matrix, rows, columns }
    }

    /// The symmetric matrix that has the lower triangle of the first operand.
    pub(super) fn symmetric<T: Precision>(program: &mut Program) -> Self {
        let edges = program.edges(&[(0, 0), (0, 1)]);
        let a = program.operand(0, &edges, &edges);
        program.place_by_columns(a);
        mirror_in_place(program, a, &edges, T::ZERO);
        Grid { matrix: a, rows: edges.clone(), columns: edges }
    }

    /// Zeros in so many `rows`, with the same columns on the same devices.
    pub(super) fn zeros(&self, program: &mut Program, rows: usize) -> Self {
        self.with_edges(program, program.edges_for(rows), self.columns.clone())
    }

    /// The first columns of the identity, on the devices of the same columns of this matrix.
    pub(super) fn identity<T: Precision>(&self, program: &mut Program, size: usize) -> Self {
        let edges = self.columns.up_to(size);
        let identity = self.with_edges(program, edges.clone(), edges);
        for k in identity.columns.pieces() {
            program.task("identity", [], [identity.matrix.at(&k, &k)]).run(|_, [], [tile]| {
                let mut tile = tile.view();
                (0..tile.shape()[0]).for_each(|index| tile.set(&[index, index], T::ONE));
            });
        }
        identity
    }

    pub(super) fn transposed<T: Precision>(&self, program: &mut Program) -> Self {
        let other = self.with_edges(program, self.columns.clone(), self.rows.clone());
        for (i, j) in self.tiles() {
            let task =
                program.task("transpose", [self.matrix.at(&i, &j)], [other.matrix.at(&j, &i)]);
            task.run(|isa, [from], [to]| {
                kernels::copy::<T>(isa, &from.view().transposed(), to.view())
            });
        }
        other
    }

    /// Copies `count` rows, which start at row `from` here and at row `to` of `target`.
    pub(super) fn copy_rows<T: Precision>(
        &self,
        program: &mut Program,
        [from, count]: [usize; 2],
        (target, to): (&Grid, usize),
    ) {
        for j in self.columns.pieces() {
            let blocks = [(self, from), (target, to)]
                .map(|(grid, first)| grid.matrix.at(&(first..first + count), &j));
            let [source, target] = blocks;
            let task = program.task("copy", [source], [target]);
            task.run(|isa, [from], [to]| kernels::copy::<T>(isa, &from.view(), to.view()));
        }
    }

    /// A row with the unit of each column: the power of two at its largest magnitude. It is poisoned
    /// if an element is not finite.
    pub(super) fn units<T: Precision>(&self, program: &mut Program, name: &'static str) -> Matrix {
        let units = self.zeros(program, 1).matrix;
        for (i, j) in self.tiles() {
            let tile = self.matrix.at(&i, &j);
            let task = program.task("measure", [tile.clone()], [units.at(&(0..1), &j)]).near(&tile);
            task.try_run(move |isa, [tile], [units]| {
                let tile: View<T> = tile.view();
                orthogonal::raise_units(isa, &tile, units.view()).ok_or_else(|| not_finite(name))
            });
        }
        units
    }

    /// Divides all elements by the largest of their [`units`](Self::units), and returns that.
    pub(super) fn normalise<T: Precision>(
        &self,
        program: &mut Program,
        name: &'static str,
    ) -> Matrix {
        let (units, unit) = (self.units::<T>(program, name), scratch(program, &Edges::whole(1), 1));
        program.task("measure", [units.whole()], [unit.whole()]).run(|isa, [units], [unit]| {
            let units = units.view::<T>().transposed();
            orthogonal::raise_units(isa, &units, unit.view()).expect("units are finite");
        });
        self.rescale::<T, 1>(program, [(unit, -1)]);
        unit
    }

    /// Multiplies each column by its unit in each row of `units`, to the power given with that. A
    /// single unit serves all columns.
    pub(super) fn rescale<T: Precision, const UNITS: usize>(
        &self,
        program: &mut Program,
        units: [(Matrix, i64); UNITS],
    ) {
        for (i, j) in self.tiles() {
            let reads =
                units.map(
                    |(units, _)| {
                        if units.columns == 1 { units.whole() } else { units.at(&(0..1), &j) }
                    },
                );
            program.task("rescale", reads, [self.matrix.at(&i, &j)]).run(
                move |_, reads, [tile]| {
                    let units: [_; UNITS] =
                        std::array::from_fn(|row| (reads[row].view(), units[row].1));
                    orthogonal::rescale::<T>(&units, tile.view());
                },
            );
        }
    }

    /// Zeros with these cuts, each tile on the device of the nearest element here.
    pub(super) fn with_edges(&self, program: &mut Program, rows: Edges, columns: Edges) -> Self {
        let matrix = program.zeros(program.type_of(0).dtype, &rows, &columns);
        program.place_like(matrix, self.matrix);
        Grid { matrix, rows, columns }
    }

    fn tiles(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + use<'_> {
        self.rows.pieces().flat_map(|i| self.columns.pieces().map(move |j| (i.clone(), j)))
    }
}

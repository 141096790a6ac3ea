//! Launching `product.c`: the axes of a tile, and its size.

use isoshard_kernels::ReduceOp;
use isoshard_kernels::factor::{Order, Triangle};
use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Operand, Session};

use super::Launcher;
use super::axes::{Axes, Axis, Words, distance};
use super::dot::Dot;
use crate::element::float_type;
use crate::text::{Source, Template, c_type};

/// The levels of the tree that the kernel's stack has room for: 16384 terms. A driver sets private memory
/// aside for every item that the card could hold, so each level costs some tens of megabytes.
pub(super) const MOST_LEVELS: usize = 8;
/// The side of a tile, for each quad that an item has along it.
const SIDE: usize = 64;

/// The operands of the axes, in order.
const OUT: usize = 0;
const START: usize = 3;

/// How the results of a product fall into tiles.
pub(super) struct Tiling {
    batch: Axes,
    /// The rows and the columns of a tile, each with the factor that moves along it.
    sides: [(Axis, usize); 2],
    quads: usize,
}

impl Tiling {
    /// The tiling for a card of so many `units`, unless a tile would be nearly empty.
    pub(super) fn new(dot: &Dot, out: &Operand, units: usize) -> Option<Self> {
        let start = dot.carry.as_ref().map_or(out, |(sums, _)| sums);
        let [a, b] = &dot.factors;
        let mut batch = Axes::joined(out.shape(), &[out, a, b, start].map(Operand::strides));
        let mut sides = [0, 1].map(|factor| (batch.take_unseen_by(2 - factor, START + 1), factor));
        // Neighbouring items store neighbouring columns.
        sides.sort_by_key(|(axis, _)| std::cmp::Reverse(distance(axis.strides[OUT])));
        let is_filled =
            sides.iter().map(|(axis, _)| axis.len.min(SIDE)).product::<usize>() > 4 * SIDE;
        is_filled.then(|| Tiling::sized(batch, sides, (out.element_size(), units)))
    }

    /// Large tiles are the quicker by half, so they win until they would leave much of the card idle.
    fn sized(
        batch: Axes,
        sides: [(Axis, usize); 2],
        (element_size, units): (usize, usize),
    ) -> Self {
        let large = Tiling { batch, sides, quads: 2 };
        let suits = element_size == 4
            && large.sides.iter().all(|(axis, _)| axis.len > SIDE)
            && 3 * large.groups() >= 2 * units;
        Tiling { quads: if suits { 2 } else { 1 }, ..large }
    }

    pub(super) fn groups(&self) -> usize {
        let tiles = self.sides.iter().map(|(axis, _)| axis.len.div_ceil(SIDE * self.quads));
        tiles.fold(self.batch.count(), usize::saturating_mul)
    }
}

impl Launcher<'_> {
    /// Stores `dot`, which has up to two contracted axes and [`MOST_LEVELS`].
    pub(super) fn product(
        self,
        session: &mut Session,
        dot: &Dot,
        tiling: &Tiling,
        out: &Operand,
    ) -> Result<(), Cause> {
        assert!(
            dot.terms().len() <= 2 && dot.levels().sum::<usize>() <= MOST_LEVELS,
            "the tree is too deep"
        );
        self.tiles(session, (dot, tiling), None, out)
    }

    pub(super) fn eliminate(
        self,
        session: &mut Session,
        [a, b]: [Operand; 2],
        (order, only): (Order, Option<Triangle>),
        c: &Operand,
    ) -> Result<(), Cause> {
        let (&[rows, terms], &[_, columns]) = (a.shape(), b.shape()) else {
            panic!("only matrices eliminate")
        };
        let dtype = float_type(c.element_size());
        assert!(
            c.shape() == [rows, columns]
                && [&a, &b].iter().all(|x| x.element_size() == dtype.size()),
            "the operands do not fit"
        );
        if terms == 0 {
            return Ok(());
        }
        let space = [rows, columns, terms];
        let mut factors =
            [a.spread(&[Some(0), Some(2)], &space), b.spread(&[Some(2), Some(1)], &space)];
        if order == Order::Descending {
            factors = factors.map(|factor| factor.reversed(2));
        }
        let operands = [c, &factors[0], &factors[1], c];
        let side = |axis: usize| {
            (
                Axis {
                    len: space[axis],
                    strides: operands.iter().map(|x| x.strides()[axis]).collect(),
                },
                axis,
            )
        };
        let tiling =
            Tiling::sized(Axes::apart(&[], &[]), [0, 1].map(side), (dtype.size(), self.units()));
        let band = match only {
            Some(Triangle::Lower) => [i32::MIN, 0],
            Some(Triangle::Upper) => [0, i32::MAX],
            None => [i32::MIN, i32::MAX],
        };
        self.tiles(
            session,
            (&Dot { dtypes: [dtype; 2], factors, carry: None, kept: 2 }, &tiling),
            Some(band),
            c,
        )
    }

    /// With a `band`, it eliminates there.
    fn tiles(
        self,
        session: &mut Session,
        (dot, tiling): (&Dot, &Tiling),
        band: Option<[i32; 2]>,
        out: &Operand,
    ) -> Result<(), Cause> {
        let Tiling { batch, sides, quads } = tiling;
        let (space, carried, dtype) =
            ((batch.rank(), batch), dot.carried(), float_type(out.element_size()));
        let (last, outer) = dot.terms().split_last().expect("there is a contracted axis");
        let mut task = Words::default();
        task.shape(batch.rank(), batch);
        task.push([
            outer.iter().product(),
            self.countable(carried + last)?,
            carried,
            dot.levels().next_back().unwrap_or(0),
        ]);
        task.push(band.unwrap_or_default().map(|edge| edge as usize));
        for (axis, side) in sides {
            let (factor, across) = (&dot.factors[*side], axis.strides[1 + side]);
            let (&term, outer) = factor.strides()[dot.kept..].split_last().expect("it has one too");
            let (first, outer) = (
                factor.first().wrapping_sub(term.wrapping_mul(carried)),
                outer.first().copied().unwrap_or(0),
            );
            let is_along_terms = distance(term) < distance(across);
            let (along, other) = if is_along_terms { (term, across) } else { (across, term) };
            let mut others =
                batch.iter().map(|axis| axis.strides[1 + side]).chain([first, other, outer]);
            let is_aligned = along == 1 && others.all(|step| step.is_multiple_of(4));
            task.layout(space, 1 + side, first);
            task.push([
                self.countable(axis.len)?,
                across,
                term,
                outer,
                is_along_terms.into(),
                along,
                is_aligned.into(),
            ]);
        }
        let start = dot.carry.as_ref().map_or(out, |(sums, _)| sums);
        for (operand, matrix) in [(OUT, out), (START, start)] {
            task.layout(space, operand, matrix.first());
            task.push(sides.iter().map(|(axis, _)| axis.strides[operand]));
        }
        let (dtypes, [a, b]) = (
            sides.each_ref().map(|side| dot.dtypes[side.1]),
            sides.each_ref().map(|side| &dot.factors[side.1]),
        );
        let source = (Source::new(Template::Product, batch.rank())
            .multiplying(dtypes)
            .reducing(ReduceOp::Sum, dtype))
        .define("T", c_type(dtype))
        .define("A", c_type(dtypes[0]))
        .define("B", c_type(dtypes[1]))
        .define("QUADS", quads)
        .define("CARRIES", u8::from(carried > 0))
        .define("DEPTH", MOST_LEVELS - 1)
        .define("ELIMINATES", u8::from(band.is_some()));
        self.launch(session, (source, tiling.groups()), &task, [out, a, b, start])
    }
}

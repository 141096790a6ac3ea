//! Taking rows, and scattering them without atomics.

use isoshard_kernels::{DType, Dims, strides};
use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Operand, Session};

use super::Launcher;
use super::axes::{Axes, Words};
use super::map::Values;
use crate::element::{addend_type, bits_type};
use crate::text::{GROUP_SIZE, Source, Template, c_type, formulas};

impl Launcher<'_> {
    pub(super) fn take(
        self,
        session: &mut Session,
        (table, first): (&Operand, usize),
        (indices, clears): (&Operand, bool),
        out: &Operand,
    ) -> Result<(), Cause> {
        let (dtype, rank) = (bits_type(out.element_size()), out.shape().len());
        let values = Values::new(dtype, formulas::TAKE)
            .reading(dtype, table)
            .reading(DType::U64, indices)
            .reading(dtype, out);
        let rows = [self.countable(table.shape()[rank])?, table.strides()[rank], clears.into()];
        self.map(session, &values.given_wide(first as u64).given(rows), out)
    }

    pub(super) fn scatter(
        self,
        session: &mut Session,
        [indices, sources]: [&Operand; 2],
        (axis, first): (usize, usize),
        adds: Option<DType>,
        table: &Operand,
    ) -> Result<(), Cause> {
        let (rank, rows) = (table.shape().len(), self.countable(table.shape()[axis])?);
        let (own, nested) = sources.shape().split_at(rank);
        let dtype = adds.map_or(bits_type(table.element_size()), addend_type);
        let fits = (0..rank).all(|at| own[at] == if at == axis { 1 } else { table.shape()[at] });
        let are_alike = [table, sources].iter().all(|array| array.element_size() == dtype.size());
        assert!(
            fits && are_alike && indices.shape() == sources.shape(),
            "scatter: the operands do not fit"
        );
        let count = self.countable(sources.elements())?;
        if count == 0 {
            return Ok(());
        }

        // All columns of a lane have the same indices, and share their keys.
        let is_column = |at: &usize| indices.strides()[*at] == 0;
        let lanes =
            (0..rank).filter(is_column).fold(indices.clone(), |lanes, at| lanes.narrow(at, 0..1));
        self.with_sorted_keys(session, (&lanes, rank), (first, rows), |session, keys| {
            let slots = keys.shape()[rank];
            let along = (0..=rank).map(|at| (at == rank || !is_column(&at)).then_some(at));
            let shape = [own, &[slots]].concat();
            let keys = keys.spread(&along.collect::<Vec<_>>(), &shape);
            let [of_table, of_sources] =
                [table, sources].map(|array| [&array.strides()[..rank], &[0]].concat());
            let of_slot: Dims = (0..=rank).map(|at| usize::from(at == rank)).collect();
            let axes = Axes::joined(&shape, &[&of_table, &of_sources, keys.strides(), &of_slot]);
            let positions = Axes::apart(nested, &[&sources.strides()[rank..]]);
            let shifts = positions.iter().scan(0, |shift, axis| {
                Some(std::mem::replace(
                    shift,
                    *shift + axis.len.next_power_of_two().ilog2() as usize,
                ))
            });

            let (room, mut task) = (axes.rank().max(positions.rank()), Words::default());
            task.push([count, slots, rows, table.strides()[axis]]);
            task.shape(room, &axes);
            task.shape(room, &positions);
            task.array(room, shifts, 0);
            for (operand, first) in
                [table.first(), sources.first(), keys.first(), 0].into_iter().enumerate()
            {
                task.layout((room, &axes), operand, first);
            }
            task.layout((room, &positions), 0, 0);
            let source = Source::new(Template::Scatter, room)
                .define("T", c_type(dtype))
                .define("ADDS", u8::from(adds.is_some()));
            self.launch(
                session,
                (source, count.div_ceil(GROUP_SIZE)),
                &task,
                [table, sources, &keys],
            )
        })
    }

    /// Calls `body` with a key for each of `indices`, in order along the last axis, which stands for all of theirs
    /// past `rank`. The table has so many rows from `first` on.
    fn with_sorted_keys(
        self,
        session: &mut Session,
        (indices, rank): (&Operand, usize),
        (first, rows): (usize, usize),
        body: impl FnOnce(&mut Session, &Operand) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (lanes, nested) = indices.shape().split_at(rank);
        let len: usize = nested.iter().product();
        let numbering = |shape: &[usize]| {
            std::iter::repeat_n(0, rank).chain(strides::row_major(shape)).collect()
        };
        session.with_scratch((&[&[2], lanes, &[len]].concat(), 8), |session, both| {
            let (mut keys, mut spare) = (both.at(0, 0), both.at(0, 1));
            let values = Values::new(DType::U64, formulas::KEY)
                .reading(DType::U64, indices)
                .counting(numbering(nested));
            self.map(
                session,
                &values.given_wide(first as u64).given([rows]),
                &keys.unflatten(indices.shape()),
            )?;
            for level in 0..len.next_power_of_two().ilog2() {
                let values =
                    Values::new(DType::U64, formulas::MERGE_KEYS).reading(DType::U64, &keys);
                self.map(
                    session,
                    &values.counting(numbering(&[len])).given([len, 1 << level]),
                    &spare,
                )?;
                std::mem::swap(&mut keys, &mut spare);
            }
            body(session, &keys)
        })
    }
}

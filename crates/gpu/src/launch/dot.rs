//! Cutting a dot product along its tree, until a kernel can take each piece and the card is busy.

use isoshard_kernels::tree::{LEAF, left_len};
use isoshard_kernels::{DType, Dims, ReduceOp};
use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Operand, Session};

use super::Launcher;
use super::map::Values;
use super::product::{MOST_LEVELS, Tiling};
use crate::Factor;
use crate::element::float_type;
use crate::text::formulas;

/// The fewest terms for a group of its own.
const LEAST_SHARE: usize = 4 * LEAF;

/// The sums so far of the first leaf, and how many terms they hold.
type Carry = Option<(Operand, usize)>;

/// Two factors with the axes of the result, and then the contracted ones.
#[derive(Clone)]
pub(super) struct Dot {
    pub(super) dtypes: [DType; 2],
    pub(super) factors: [Operand; 2],
    pub(super) carry: Carry,
    /// The number of the result's axes.
    pub(super) kept: usize,
}

impl Dot {
    /// The lengths of the contracted axes.
    pub(super) fn terms(&self) -> &[usize] {
        &self.factors[0].shape()[self.kept..]
    }

    pub(super) fn carried(&self) -> usize {
        self.carry.as_ref().map_or(0, |(_, terms)| *terms)
    }

    /// The levels of the tree that each contracted axis has.
    pub(super) fn levels(&self) -> impl DoubleEndedIterator<Item = usize> {
        let (last, outer) = self.terms().split_last().expect("there is a contracted axis");
        let counts = outer.iter().copied().chain([(self.carried() + last).div_ceil(LEAF)]);
        counts.map(|count| count.next_power_of_two().ilog2() as usize)
    }

    /// Joins contracted axes whose nested trees are the tree of one axis.
    fn flattened(mut self) -> Self {
        for axis in (self.kept..self.factors[0].shape().len() - 1).rev() {
            let shape = self.factors[0].shape();
            let (inner, unit) = (shape[axis + 1], if axis + 2 == shape.len() { LEAF } else { 1 });
            if (shape[axis] == 1 || (inner >= unit && inner.is_power_of_two()))
                && let [Some(a), Some(b)] =
                    self.factors.each_ref().map(|factor| factor.flatten(axis))
            {
                self.factors = [a, b];
            }
        }
        self
    }

    /// The terms in `range` along the outermost contracted axis.
    fn narrowed(&self, range: std::ops::Range<usize>) -> Dot {
        let carry = self.carry.clone().filter(|_| range.start == 0);
        Dot {
            factors: self.factors.each_ref().map(|factor| factor.narrow(self.kept, range.clone())),
            carry,
            ..*self
        }
    }

    /// The products over so many runs of `span` along that axis, as one more axis of the result.
    fn in_runs(&self, runs: usize, span: usize) -> Dot {
        let mut shape = Dims::from_slice(self.factors[0].shape());
        shape[self.kept] = span;
        shape.insert(self.kept, runs);
        let factors = self.narrowed(0..runs * span).factors.map(|factor| factor.unflatten(&shape));
        Dot { factors, carry: None, kept: self.kept + 1, ..*self }
    }
}

impl Launcher<'_> {
    pub(super) fn dot(
        self,
        session: &mut Session,
        [a, b]: [Factor; 2],
        carry: Carry,
        out: &Operand,
    ) -> Result<(), Cause> {
        let (dtypes, kept) = ([a.dtype, b.dtype], out.shape().len());
        let is_wide =
            |dtype: &DType| (*dtype == DType::F64) == (out.element_size() == 8) && dtype.is_float();
        assert!(dtypes.iter().all(is_wide), "the factors do not fit the result's type");
        self.with_whole(session, &a, &mut |session, a| {
            self.with_whole(session, &b, &mut |session, b| {
                assert!(
                    a.shape() == b.shape() && a.shape().starts_with(out.shape()),
                    "the shapes differ"
                );
                let carry = carry.clone().filter(|(_, terms)| *terms > 0);
                let dot = Dot { dtypes, factors: [a.clone(), b.clone()], carry, kept };
                let is_sound = |(sums, terms): &(Operand, usize)| {
                    sums.shape() == out.shape() && *terms < LEAF && dot.terms().len() == 1
                };
                assert!(dot.carry.iter().all(is_sound), "the carry does not fit");
                if dot.terms().contains(&0) {
                    self.fill(session, 0, out)
                } else {
                    self.subtree(session, dot, true, out)
                }
            })
        })
    }

    /// Calls `body` with `factor` in one piece.
    fn with_whole(
        self,
        session: &mut Session,
        Factor { dtype, slabs }: &Factor,
        body: &mut dyn FnMut(&mut Session, &Operand) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        assert!(
            slabs.iter().all(|slab| slab.element_size() == dtype.size()),
            "a factor has another type"
        );
        if let [only] = &slabs[..] {
            return body(session, only);
        }
        // Axes along which it only repeats take no room.
        let (mut shape, last) = (Dims::from_slice(slabs[0].shape()), slabs[0].shape().len() - 1);
        shape[last] = slabs.iter().map(|slab| slab.shape()[last]).sum();
        let moves =
            |axis: usize| axis == last || slabs.iter().any(|slab| slab.strides()[axis] != 0);
        let along: Vec<_> = (0..=last).map(|axis| moves(axis).then_some(axis)).collect();
        let own: Dims = along.iter().map(|axis| axis.map_or(1, |axis| shape[axis])).collect();
        session.with_scratch((&own, dtype.size()), |session, whole| {
            let mut start = 0;
            for slab in slabs {
                let from =
                    (0..last).fold(slab.clone(), |slab, axis| slab.narrow(axis, 0..own[axis]));
                self.copy(session, &from, &whole.narrow(last, start..start + slab.shape()[last]))?;
                start += slab.shape()[last];
            }
            body(session, &whole.spread(&along, &shape))
        })
    }

    /// Stores `dot`, which is a node of the tree. If it `may_share`, several groups may take each tile's terms.
    fn subtree(
        self,
        session: &mut Session,
        dot: Dot,
        may_share: bool,
        out: &Operand,
    ) -> Result<(), Cause> {
        let dot = dot.flattened();
        let (tiling, depth) = (Tiling::new(&dot, out, self.units()), dot.terms().len());
        let (len, inner) = (dot.terms()[0], dot.terms()[1..].iter().product::<usize>());
        let (unit, room) = (
            if depth == 1 { LEAF } else { 1 },
            session.spare() / (out.elements() * out.element_size()),
        );
        // How much of the outermost contracted axis a launch takes for each result.
        let span = match &tiling {
            None if depth == 1 => return self.leaves(session, &dot, out),
            Some(tiling) if depth <= 2 => {
                let inner_levels = dot.levels().skip(1).sum();
                let shares = if may_share && dot.carry.is_none() {
                    self.units() / tiling.groups()
                } else {
                    1
                };
                let shared =
                    len.div_ceil(shares.clamp(1, room.max(1))).max(LEAST_SHARE.div_ceil(inner));
                let most = unit << MOST_LEVELS.saturating_sub(inner_levels);
                if inner_levels <= MOST_LEVELS
                    && dot.carried() + len <= most
                    && shared.next_power_of_two() >= len
                {
                    return self.product(session, &dot, tiling, out);
                }
                shared.next_power_of_two().clamp(unit, most)
            }
            _ => 1,
        };

        let (dtype, runs) = (float_type(out.element_size()), len.div_ceil(span));
        if dot.carry.is_some() || runs > room {
            let middle = left_len(dot.carried() + len, unit) - dot.carried();
            self.subtree(session, dot.narrowed(0..middle), may_share, out)?;
            return session.with_scratch((out.shape(), dtype.size()), |session, right| {
                self.subtree(session, dot.narrowed(middle..len), may_share, &right)?;
                self.add(session, dtype, [out, &right], out)
            });
        }
        let shape: Dims = [runs].iter().chain(out.shape()).copied().collect();
        let last: Vec<_> = [dot.kept].into_iter().chain(0..dot.kept).map(Some).collect();
        session.with_scratch((&shape, dtype.size()), |session, nodes| {
            let (nodes, whole) =
                (nodes.spread(&last, &[out.shape(), &[runs]].concat()), len / span);
            self.subtree(
                session,
                dot.in_runs(whole, span),
                false,
                &nodes.narrow(dot.kept, 0..whole),
            )?;
            if whole < runs {
                self.subtree(
                    session,
                    dot.narrowed(whole * span..len),
                    false,
                    &nodes.at(dot.kept, whole),
                )?;
            }
            self.reduce_array(session, (ReduceOp::Sum, dtype), &nodes, out)
        })
    }

    /// Stores a product that would leave a tile nearly empty, as a sum whose terms are its leaves.
    fn leaves(self, session: &mut Session, dot: &Dot, out: &Operand) -> Result<(), Cause> {
        let (dtype, carried, [a, b]) =
            (float_type(out.element_size()), dot.carried(), &dot.factors);
        let (len, steps) =
            (self.countable(carried + dot.terms()[0])?, [a, b].map(|x| x.strides()[dot.kept]));
        let mut values = (Values::new(dtype, formulas::LEAF).multiplying(dot.dtypes))
            .reading(dot.dtypes[0], a)
            .reading(dot.dtypes[1], b)
            .reading(dtype, dot.carry.as_ref().map_or(out, |(sums, _)| sums))
            .given([carried, len, steps[0], steps[1]]);
        // Terms count from the start of the first leaf, and a step goes from one leaf to the next.
        for ((first, strides), step) in values.leaves.iter_mut().zip([steps[0], steps[1], 0]) {
            *first = first.wrapping_sub(step.wrapping_mul(carried));
            strides.truncate(dot.kept);
            strides.push(step.wrapping_mul(LEAF));
        }
        self.reduce(session, ReduceOp::Sum, (&values, len.div_ceil(LEAF)), out)
    }
}

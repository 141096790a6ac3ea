//! The plans of running sums and sorts. Their space has the lanes first, and then the ordered index.
//!
//! Along a cut index, a running sum hands the nodes of all earlier terms from shard to shard. A sort
//! gives each device whole lanes if there are enough to share out, and otherwise has pairs of devices
//! merge their runs, so that none ever has more than two. For the first few in the order, each device
//! sends only as many candidates.

use std::ops::Range;

use isoshard_kernels::Dims;
use isoshard_kernels::index::sort::{Format, network};
use isoshard_layout::Region;
use smallvec::smallvec;

use super::boxes::{Boxes, Cuts, extended, reboxed};
use super::builder::Builder;
use super::split::Split;
use super::{Cargo, Inputs, Kernel, Origin, Plan, Step, Value, ValueId};
use crate::dtype::Literal;
use crate::primitive::Call;
use crate::primitive::operation::{Indices, dim_along, in_order};
use crate::primitive::order::{Order, Sorting};
use crate::{DType, Error};

/// A step along the ordered index. A device passes over the inputs that it holds nothing of.
#[derive(Clone, Debug)]
pub(crate) struct Ordered {
    pub(crate) task: Along,
    /// The indices that the dimensions of its value run along.
    pub(crate) indices: Indices,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Along {
    /// Of terms, and the nodes of those before them: the running sums.
    Cumsum(Direction),
    /// Of the same: the nodes of both together.
    Advance(Direction),
    /// Of keys and perhaps a payload: the first few in order.
    Sort(Format),
    /// Of runs: the share of their union that the first has a claim to, or else its first few.
    Merge(Format),
}

/// The way in which a running sum goes through `len` terms.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Direction {
    pub(crate) len: usize,
    pub(crate) is_reversed: bool,
}

impl Direction {
    /// The turns in which the terms of `range` come, and the other way round.
    pub(crate) fn turns(self, range: Range<usize>) -> Range<usize> {
        if self.is_reversed { self.len - range.end..self.len - range.start } else { range }
    }
}

/// A call in index form.
struct Lanes {
    space: Dims,
    /// The ordered index, which is the last.
    last: usize,
    /// Those of the operands and the result.
    indices: Indices,
}

impl Plan {
    pub(crate) fn order(order: Order, call: &Call) -> Result<Plan, Error> {
        let (start, keys) = (Builder::new(&call.operands, &call.results[0])?, &call.operands[0]);
        if start.output.shape.contains(&0) {
            return Ok(start.full(Literal::ZERO));
        }
        let lanes = |dim: usize| {
            let (mut space, last) = (keys.shape.clone(), keys.shape.len() - 1);
            space[dim..].rotate_left(1);
            let index = |d: usize| Some(if d == dim { last } else { d - usize::from(d > dim) });
            Lanes { space, last, indices: (0..=last).map(index).collect() }
        };
        let Sorting { dim, is_descending } = match order {
            Order::Cumsum { dim, is_reversed } => {
                return Ok(
                    start.cumsum(&lanes(dim), Direction { len: keys.shape[dim], is_reversed })
                );
            }
            Order::Sort(by) | Order::Argsort(by) | Order::Top(by, _) | Order::Permute(by) => by,
        };
        let position_bits = match order {
            Order::Sort(_) => 0,
            _ => keys.shape[dim].ilog2() + 1,
        };
        let payload_size = call.operands.get(1).map_or(0, |payload| payload.dtype.size());
        let format = Format { keys: keys.dtype, is_descending, position_bits, payload_size };

        let lanes = &lanes(dim);
        let split = start.split(lanes);
        let boxes = split.boxes();
        if Cuts::along(lanes.last, &boxes).ranges.len() == 1 {
            return Ok(start.sort(lanes, &boxes, format));
        } else if matches!(order, Order::Top(..)) {
            return Ok(start.top(lanes, &boxes, format));
        }
        let whole = split.clone().reduce(lanes.last, &split, lanes.last).into_iter();
        let whole: Vec<_> = whole.map(|of| Some(extended(&of?, 0..keys.shape[dim]))).collect();
        let largest = |boxes: &Boxes| boxes.iter().flatten().map(Region::len).max().unwrap_or(0);
        let is_even = largest(&whole) < 2 * largest(&boxes);
        let by_lanes = is_even.then(|| start.fresh().sort(lanes, &whole, format));
        let plans = by_lanes.into_iter().chain([start.merge_runs(lanes, &boxes, format)]);
        Ok(plans.min_by_key(Plan::bytes_moved).expect("there is a plan"))
    }

    pub(crate) fn goes_in_rounds(&self) -> bool {
        let is_ordered = |value: &Value| {
            matches!(value.origin, Origin::Compute(Step { kernel: Kernel::Ordered(_), .. }))
        };
        self.values.iter().any(is_ordered)
    }

    /// For each value, those inside the plan that are let go once it is made. A plan that goes in rounds
    /// keeps only the current one. Others are made on demand, and keep everything to the end.
    pub(crate) fn releases(&self) -> Vec<Dims> {
        let mut last_readers = vec![self.result(); self.values.len()];
        if self.goes_in_rounds() {
            for (id, value) in self.values.iter().enumerate() {
                match &value.origin {
                    Origin::Operand => {}
                    &Origin::Move(from, _) => last_readers[from] = id,
                    Origin::Compute(step) => {
                        step.inputs.iter().for_each(|(input, _)| last_readers[*input] = id)
                    }
                }
            }
        }
        let mut releases = vec![Dims::new(); self.values.len()];
        for id in
            (0..self.result()).filter(|&id| !matches!(self.values[id].origin, Origin::Operand))
        {
            releases[last_readers[id]].push(id);
        }
        releases
    }
}

impl<'a> Builder<'a> {
    /// The space, cut as the last operand is.
    fn split<'s>(&self, lanes: &'s Lanes) -> Split<'s>
    where
        'a: 's,
    {
        let mut split = Split::whole(self.output.mesh(), &lanes.space);
        split.follow((&self.operands[self.operands.len() - 1], &lanes.indices), lanes.space.len());
        split
    }

    /// A step whose value has the dimensions of each box in `boxes` along `indices`.
    fn along(&mut self, task: Along, inputs: Inputs, of: (DType, &Indices), boxes: &Boxes) -> Held {
        let (dtype, indices) = (of.0, of.1.clone());
        let placement = self.needs(boxes, &indices);
        let kernel = Kernel::Ordered(Ordered { task, indices: indices.clone() });
        (self.step(Step { kernel, inputs, formula: None }, dtype, placement), indices)
    }

    /// `held`, with each device given its box in `boxes`.
    fn send(&mut self, (value, indices): &Held, boxes: &Boxes, cargo: Cargo) -> Held {
        let placement = self.needs(boxes, indices);
        (self.fetch(*value, placement, cargo), indices.clone())
    }

    fn end(mut self, task: Along, inputs: Inputs, lanes: &Lanes, boxes: &Boxes) -> Plan {
        let (result, _) = self.along(task, inputs, (self.output.dtype, &lanes.indices), boxes);
        self.finish(result)
    }

    fn operands_in(&mut self, lanes: &Lanes, boxes: &Boxes) -> Inputs {
        let cargo = Cargo::Other("share out what is to be sorted");
        (0..self.operands.len()).map(|n| self.reach((n, &lanes.indices), boxes, cargo)).collect()
    }

    fn cumsum(mut self, lanes: &Lanes, direction: Direction) -> Plan {
        let (boxes, last) = (self.split(lanes).boxes(), lanes.last);
        let mut inputs = self.operands_in(lanes, &boxes);
        let mut shards = Cuts::along(last, &boxes).ranges;
        shards.sort_by_key(|shard| direction.turns(shard.clone()).start);
        for pair in shards.windows(2) {
            let nodes = 0..direction.turns(pair[0].clone()).end.count_ones() as usize;
            let [sender, receiver] = [0, 1].map(|which| {
                reboxed(&boxes, last, |shard| (*shard == pair[which]).then(|| nodes.clone()))
            });
            let known = inputs[..1].iter().chain(inputs[1..].last()).cloned().collect();
            let of = (self.output.dtype, &in_order(last + 1));
            let sent = self.along(Along::Advance(direction), known, of, &sender);
            inputs.push(self.send(&sent, &receiver, Cargo::Other("hand on tree nodes")));
        }
        self.end(Along::Cumsum(direction), inputs, lanes, &boxes)
    }

    /// The plan in which `boxes` have whole lanes.
    fn sort(mut self, lanes: &Lanes, boxes: &Boxes, format: Format) -> Plan {
        let (inputs, kept) = (self.operands_in(lanes, boxes), self.kept(lanes));
        self.end(Along::Sort(format), inputs, lanes, &reboxed(boxes, lanes.last, |_| Some(0..kept)))
    }

    fn top(mut self, lanes: &Lanes, boxes: &Boxes, format: Format) -> Plan {
        let (inputs, kept, last) = (self.operands_in(lanes, boxes), self.kept(lanes), lanes.last);
        let (shards, mut ends) = (Cuts::along(last, boxes), vec![0]);
        for shard in &shards.ranges {
            ends.push(ends[ends.len() - 1] + shard.len().min(kept));
        }
        let numbers = reboxed(boxes, last, |shard| {
            let number = shards.number(shard);
            Some(ends[number]..ends[number + 1])
        });
        let candidates = self.runs(Along::Sort(format), inputs, format, &numbers);
        let all = records(&reboxed(boxes, last, |_| Some(0..ends[ends.len() - 1])), format);
        let inputs = smallvec![self.send(&candidates, &all, Cargo::Other("share the candidates"))];
        self.end(Along::Merge(format), inputs, lanes, &reboxed(boxes, last, |_| Some(0..kept)))
    }

    fn merge_runs(mut self, lanes: &Lanes, boxes: &Boxes, format: Format) -> Plan {
        let (last, len) = (lanes.last, lanes.space[lanes.last]);
        // The network needs runs of one length, which shards over several mesh axes may not have.
        let shards = Cuts::along(last, boxes);
        let each = shards.ranges[0].len();
        let run = |number: usize| (number * each).min(len)..((number + 1) * each).min(len);
        let own = reboxed(boxes, last, |shard| Some(run(shards.number(shard))));
        let (mut task, mut inputs) = (Along::Sort(format), self.operands_in(lanes, &own));
        for round in network(len.div_ceil(each)) {
            let mut partners = vec![None; shards.ranges.len()];
            for (low, high) in round {
                (partners[low], partners[high]) = (Some(run(high)), Some(run(low)));
            }
            let runs = self.runs(task, inputs, format, &own);
            let other = reboxed(boxes, last, |shard| partners[shards.number(shard)].clone());
            let other =
                self.send(&runs, &records(&other, format), Cargo::Other("exchange sorted runs"));
            (task, inputs) = (Along::Merge(format), smallvec![runs, other]);
        }
        self.end(task, inputs, lanes, &own)
    }

    /// A step that gives records.
    fn runs(&mut self, task: Along, inputs: Inputs, format: Format, boxes: &Boxes) -> Held {
        let indices = in_order(self.output.shape.len() + 1);
        self.along(task, inputs, (DType::U32, &indices), &records(boxes, format))
    }

    /// The length of the result along the ordered index.
    fn kept(&self, lanes: &Lanes) -> usize {
        let dim = dim_along(&lanes.indices, lanes.last);
        self.output.shape[dim.expect("a dimension runs along it")]
    }
}

/// A value, and the indices that it runs along.
type Held = (ValueId, Indices);

/// `boxes`, with a last index for the words of records.
fn records(boxes: &Boxes, format: Format) -> Vec<Option<Region>> {
    boxes.iter().map(|region| Some(extended(region.as_ref()?, 0..format.words()))).collect()
}

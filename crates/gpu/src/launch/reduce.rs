//! Trees along an axis, and trees of whole arrays.

use isoshard_kernels::{DType, ReduceOp, for_each_index};
use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Operand, Session};

use super::Launcher;
use super::axes::{Words, distance};
use super::map::Values;
use crate::element::addend_type;
use crate::text::{self, GROUP_SIZE, Template, formulas};

/// The groups that a multiprocessor should have, for the latency of memory to be hidden.
const GROUPS_IN_A_UNIT: usize = 8;

/// The nodes of one tree, and for each the additions that follow it.
type Nodes<'a> = (&'a [Operand], &'a [u8]);

impl Launcher<'_> {
    /// Reduces the last axis of `x`.
    pub(super) fn reduce_array(
        self,
        session: &mut Session,
        (op, dtype): (ReduceOp, DType),
        x: &Operand,
        out: &Operand,
    ) -> Result<(), Cause> {
        let values = Values::new(dtype, formulas::COPY).reading(dtype, x);
        self.reduce(session, op, (&values, x.shape()[out.shape().len()]), out)
    }

    /// Reduces `len` of `values`, which have one more axis than `out`.
    pub(super) fn reduce(
        self,
        session: &mut Session,
        op: ReduceOp,
        (values, len): (&Values, usize),
        out: &Operand,
    ) -> Result<(), Cause> {
        let (rank, fan, results) =
            (out.shape().len(), values.repeats(8), self.countable(out.elements())?);
        assert!(values.has_terms(rank, self.countable(len)?), "the terms differ in number");
        let fans = len.div_ceil(fan).next_power_of_two();
        // Neighbouring items take neighbouring results, if the first leaf that moves has those closer than terms.
        let nearest = |strides: &[usize]| {
            let moving =
                out.shape().iter().zip(strides).filter(|&(&len, &stride)| len > 1 && stride != 0);
            moving.map(|(_, &stride)| distance(stride)).min()
        };
        let is_across = |(_, strides): &(usize, isoshard_kernels::Dims)| {
            Some(nearest(strides)? < distance(strides[rank])).filter(|_| strides[rank] != 0)
        };
        let are_lanes_adjacent = !values.leaves.iter().find_map(is_across).unwrap_or(false);
        let wanted =
            (self.units() * GROUPS_IN_A_UNIT * GROUP_SIZE).div_ceil(results).next_power_of_two();
        let lanes = match are_lanes_adjacent {
            true => fans.min(wanted.max(32)).min(GROUP_SIZE),
            false => fans.min(wanted).min(GROUP_SIZE / results.next_power_of_two().min(32)),
        };
        // A second pass is worth its launch only if the first is long.
        let room = session.spare() / (results * out.element_size());
        let shares = 1 << (wanted / lanes).min(fans / lanes / 4).min(room).max(1).ilog2();
        let run = fans / lanes / shares * fan;
        let parts = len.div_ceil(run * lanes).max(1);

        let pass = |session: &mut Session, out: &Operand, out_step: usize| {
            let (axes, mut task) = (values.axes(out), Words::default());
            task.push([results, len, run, lanes, parts, are_lanes_adjacent.into()]);
            values.describe(&mut task, &axes, out);
            task.push([out_step]);
            task.array(
                values.leaf_count(),
                values.leaves.iter().map(|(_, strides)| strides[rank]),
                0,
            );
            let source = values
                .source(Template::Reduce, &axes)
                .reducing(op, values.dtype)
                .define("FAN", fan);
            values.launch(
                (self, session),
                (source, results.div_ceil(GROUP_SIZE / lanes) * parts),
                task,
                out,
            )
        };
        if parts == 1 {
            return pass(session, out, 0);
        }
        session.with_scratch(
            (&[out.shape(), &[parts]].concat(), out.element_size()),
            |session, nodes| {
                pass(session, &nodes.at(rank, 0), 1)?;
                self.reduce_array(session, (op, values.dtype), &nodes, out)
            },
        )
    }

    pub(super) fn merge(
        self,
        session: &mut Session,
        (op, dtype): (ReduceOp, DType),
        nodes: Nodes,
        out: &Operand,
    ) -> Result<(), Cause> {
        let finish = text::finish(op, dtype);
        let root = format!("FORMULA {{ T a = x0[at.of[0]]; return {finish}; }}");
        match nodes.0 {
            [only] => self.map(session, &Values::new(dtype, &root).reading(dtype, only), out),
            _ => self.tree(session, (&joining(op, dtype, &finish), dtype), nodes, out),
        }
    }

    pub(super) fn add_nodes(
        self,
        session: &mut Session,
        dtype: DType,
        (nodes, merges): (&Operand, &[u8]),
        table: &Operand,
    ) -> Result<(), Cause> {
        let (dtype, mut all) = (addend_type(dtype), Vec::new());
        for_each_index(&nodes.shape()[..nodes.shape().len() - table.shape().len()], |index| {
            all.push(index.iter().fold(nodes.clone(), |node, &at| node.at(0, at)));
        });
        // No root is taken, since -0 stands for a row that has received nothing.
        let add = (&*joining(ReduceOp::Sum, dtype, "a"), dtype);
        self.with_node(session, add, (&all, merges), &mut |session, sum| {
            self.join(session, add, [table, sum], table)
        })
    }

    /// Stores the sum of two nodes of a product, as a root.
    pub(super) fn add(
        self,
        session: &mut Session,
        dtype: DType,
        nodes: [&Operand; 2],
        out: &Operand,
    ) -> Result<(), Cause> {
        let text = joining(ReduceOp::Sum, dtype, &text::finish(ReduceOp::Sum, dtype));
        self.join(session, (&text, dtype), nodes, out)
    }

    fn join(
        self,
        session: &mut Session,
        (text, dtype): (&str, DType),
        [a, b]: [&Operand; 2],
        out: &Operand,
    ) -> Result<(), Cause> {
        self.map(session, &Values::new(dtype, text).reading(dtype, a).reading(dtype, b), out)
    }

    /// Stores the tree over several nodes. The left children pass through `out`.
    fn tree(
        self,
        session: &mut Session,
        join: (&str, DType),
        (nodes, merges): Nodes,
        out: &Operand,
    ) -> Result<(), Cause> {
        assert_eq!(nodes.len(), merges.len(), "each node needs a count of merges");
        // The left child ends where the stack last holds one node. The last count is never looked at.
        let heights = merges[..merges.len() - 1].iter().scan(0, |height, &merges| {
            *height += 1 - isize::from(merges);
            Some(*height)
        });
        let (last, _) = heights
            .enumerate()
            .filter(|&(_, height)| height == 1)
            .last()
            .expect("the counts make one tree");
        let ((left, right), (before, after)) =
            (nodes.split_at(last + 1), merges.split_at(last + 1));
        let left = match left {
            [only] => only,
            _ => self.tree(session, join, (left, before), out).map(|()| out)?,
        };
        self.with_node(session, join, (right, after), &mut |session, right| {
            self.join(session, join, [left, right], out)
        })
    }

    /// Calls `body` with the tree over `nodes`.
    fn with_node(
        self,
        session: &mut Session,
        join: (&str, DType),
        nodes: Nodes,
        body: &mut dyn FnMut(&mut Session, &Operand) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        if let [only] = nodes.0 {
            return body(session, only);
        }
        session.with_scratch((nodes.0[0].shape(), join.1.size()), |session, node| {
            self.tree(session, join, nodes, &node)?;
            body(session, &node)
        })
    }
}

/// The formula that combines two arrays, and gives `finish` of that node.
fn joining(op: ReduceOp, dtype: DType, finish: &str) -> String {
    let node = text::combine(op, dtype);
    format!("FORMULA {{ T a = x0[at.of[0]], b = x1[at.of[1]]; a = {node}; return {finish}; }}")
}

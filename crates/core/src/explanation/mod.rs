//! Plans, as users see them.

mod account;
mod estimate;
mod listing;
mod usage;

use std::sync::Arc;

use isoshard_layout::{Device, Region};
use rustc_hash::FxHashMap;

pub use self::estimate::Estimate;
pub use self::usage::DeviceUse;
use crate::graph::Program;
use crate::linalg::Movement;
use crate::plan::{Plan, Value};
use crate::primitive::{Call, Work};
use crate::{Error, Runtime};

/// What a jitted function would do: its operations after optimisation, each transfer between devices,
/// and what each device computes and holds.
///
/// It prints as a listing. The transfers are those of the plan, which isolated mode makes one for
/// one; devices that share memory may skip the copying.
#[derive(Debug)]
pub struct Explanation {
    program: Program,
    forbids_gathers: bool,
    /// The distinct calls, each with the number of nodes that make it.
    calls: Vec<(Arc<Call>, u64)>,
    /// For each node, the transfers of its tiled program.
    movements: Vec<Vec<Movement>>,
}

/// A box of elements that goes from one device to another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedTransfer {
    /// The device that sends it.
    pub from: Device,
    /// The device that receives it.
    pub to: Device,
    /// The elements. For partial results, the first range numbers them.
    pub region: Region,
    /// Their size.
    pub bytes: u64,
}

impl Explanation {
    pub(crate) fn new(mut program: Program, runtime: &Runtime) -> Result<Self, Error> {
        let (forbids_gathers, mut movements) = (runtime.forbids_gathers(), Vec::new());
        #[expect(clippy::mutable_key_type, reason = "plans take no part in a call's identity")]
        let mut calls = FxHashMap::default();
        for node in &mut program.graph.nodes {
            // The cache of calls keeps only a few on a large mesh, so each layer would be planned anew.
            let (call, uses) = calls
                .entry(Arc::clone(&node.call))
                .or_insert_with_key(|call| (Arc::clone(call), 0));
            (node.call, *uses) = (Arc::clone(call), *uses + 1);
            movements.push(match node.call.work(forbids_gathers)? {
                Work::Routine(routine) => {
                    routine.rehearse(&node.call, &runtime.isolated_if(node.call.has_gpus))?
                }
                _ => Vec::new(),
            });
        }
        Ok(Explanation {
            program,
            forbids_gathers,
            calls: calls.into_values().collect(),
            movements,
        })
    }

    /// The bytes of all transfers.
    pub fn bytes_moved(&self) -> u64 {
        let of_plans = self.plans().map(|(plan, uses)| plan.bytes_moved().saturating_mul(uses));
        of_plans.chain(self.movements.iter().map(|m| bytes_of(m))).fold(0, u64::saturating_add)
    }

    /// Every transfer, in the order of the listing.
    pub fn transfers(&self) -> impl Iterator<Item = PlannedTransfer> {
        self.nodes().flat_map(|(plans, movements)| {
            let moves = plans.iter().flat_map(Plan::moves);
            let tiles = movements.iter().map(|(_, transfer)| transfer.clone());
            moves.flat_map(|(_, from, to)| transfers(from, to)).chain(tiles)
        })
    }

    /// The distinct plans in no order, each with the number of nodes that follow it.
    fn plans(&self) -> impl Iterator<Item = (&Plan, u64)> {
        self.calls
            .iter()
            .flat_map(|(call, uses)| self.plans_of(call).iter().map(|plan| (plan, *uses)))
    }

    /// The plans of each node, or the transfers of its tiled program.
    fn nodes(&self) -> impl Iterator<Item = (&[Plan], &[Movement])> {
        let nodes = self.program.graph.nodes.iter().zip(&self.movements);
        nodes.map(|(node, movements)| (self.plans_of(&node.call), &movements[..]))
    }

    fn plans_of<'a>(&self, call: &'a Call) -> &'a [Plan] {
        match call.work(self.forbids_gathers) {
            Ok(Work::Plans(plans)) => plans,
            _ => &[],
        }
    }
}

fn bytes_of(movements: &[Movement]) -> u64 {
    movements.iter().map(|(_, transfer)| transfer.bytes).fold(0, u64::saturating_add)
}

fn transfers<'a>(from: &'a Value, to: &'a Value) -> impl Iterator<Item = PlannedTransfer> + 'a {
    let remote = from.placement.transfers(&to.placement).filter(|transfer| !transfer.is_local);
    remote.map(|transfer| PlannedTransfer {
        from: from.placement.mesh().devices()[transfer.from],
        to: to.placement.mesh().devices()[transfer.to],
        bytes: transfer.region.len() as u64 * from.dtype.size() as u64,
        region: transfer.region,
    })
}

//! From a plan to tasks.
//!
//! Values are made on demand, from the result backwards. In isolated mode each device makes its own
//! blocks in its own memory, and a transfer is a copy. Otherwise the same plan takes four short
//! cuts, none of which can show in a result: replicas are made once, a transfer lends a view, a
//! block that is only wanted as part of a larger one is computed in place there, and an exchange
//! among many devices goes through one buffer. `across` has what several ranks add to that.
//!
//! A mesh with GPUs is isolated. A task runs on the GPU that owns what it writes, if that has a kernel for
//! it, and the runtime brings the data to wherever it runs.

mod across;
mod argument;
mod bounded;
mod compute;
mod copy;
mod crew;
mod direct;
pub(crate) mod forecast;
mod itinerary;
mod job;
mod moves;
mod order;
mod product;
mod rows;
mod shards;
mod stream;
mod task;
mod tiles;
mod transport;
mod windows;

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Region, Transfer};
use isoshard_runtime::Part;
use isoshard_runtime::ranks::What;
use smallvec::{SmallVec, smallvec};

use self::across::Across;
use self::compute::{Share, streamed_source};
pub(crate) use self::copy::{copy, copy_out, send};
pub(crate) use self::itinerary::Itineraries;
pub(crate) use self::shards::Shards;
pub(crate) use self::tiles::for_each_box;
use crate::Runtime;
use crate::plan::{Origin, Plan, Value, ValueId};
use crate::primitive::Call;

/// A device's block of a value as it arrived: boxes of it, in row-major order.
type Pieces = SmallVec<[(Region, Part); 1]>;

/// Submits the tasks of `plan`, which is one of those of `call`, and returns the result's shards. They take
/// the place of the operand `spent`, which must be [overwritable](Plan::overwritable).
pub(crate) fn lower(
    (call, plan): (&Arc<Call>, &Plan),
    operands: &[&Shards],
    spent: Option<usize>,
    runtime: &Runtime,
) -> Shards {
    let lowering = |made, across| Lowering {
        plan,
        operands,
        spent,
        runtime,
        made,
        pools: Vec::new(),
        across,
        results: Vec::new(),
    };
    let Some(seat) = runtime.seat().filter(|_| call.is_placed()) else {
        let result = &plan.values[plan.result()].placement;
        let maker =
            |position| if runtime.is_isolated() { position } else { result.replicas(position)[0] };
        let holdings = result.blocks().map(|(position, _)| (position, maker(position)));
        return direct::lower(plan, operands, holdings, runtime).unwrap_or_else(|| {
            let positions = |value: &Value| value.placement.mesh().devices().len();
            let mut lowering = lowering(
                plan.values.iter().map(|value| smallvec![None; positions(value)]).collect(),
                None,
            );
            let shards = result.blocks().map(|(position, _)| lowering.shard(position)).collect();
            if runtime.is_isolated() {
                lowering.make_the_rest();
            }
            shards
        });
    };
    let itinerary = &call.itineraries.get(plan, runtime, seat);
    let step = &runtime.step((call, itinerary.devices), What::Other(Arc::clone(call) as _));
    let (across, holdings) = (Across { step, itinerary }, &itinerary.legs[plan.result()].holdings);
    direct::lower(plan, operands, holdings.iter().copied(), runtime).unwrap_or_else(|| {
        let made = itinerary.legs.iter().map(|leg| smallvec![None; leg.holdings.len()]).collect();
        let mut lowering = lowering(made, Some(across));
        lowering.serve_other_ranks(across);
        let shards = holdings.iter().map(|&(position, _)| lowering.shard(position)).collect();
        lowering.take_the_rest(across);
        shards
    })
}

/// One plan on its way to tasks. `compute` makes the blocks of its steps, and `moves` those of its moves.
struct Lowering<'a> {
    plan: &'a Plan,
    operands: &'a [&'a Shards],
    spent: Option<usize>,
    runtime: &'a Runtime,
    /// By value, and by position among those of this process.
    made: SmallVec<[SmallVec<[Option<Pieces>; 1]>; 4]>,
    /// For moves with too many transfers: the move, and all of its source in one buffer.
    pools: Vec<(ValueId, Region, Part)>,
    across: Option<Across<'a>>,
    /// The buffers of the result that were wanted before their turn, by position.
    results: Vec<(usize, Part)>,
}

impl<'a> Lowering<'a> {
    fn shard(&mut self, position: usize) -> (usize, Part) {
        let result = self.plan.result();
        let mut shard = self.block(result, position);
        if self.runtime.is_isolated() {
            assert_eq!(shard.owner(), Some(self.device(result, position)));
            if !shard.is_whole() {
                shard = self.private_copy(result, position, &shard, false);
            }
        }
        (position, shard)
    }

    /// Makes the blocks that the result does not depend on: separate devices would not know that
    /// nobody reads their replica.
    fn make_the_rest(&mut self) {
        let mut id = self.plan.result();
        while id >= self.operands.len().max(1) {
            for (position, _) in self.plan.values[id].placement.blocks() {
                self.pieces(id, position, |_| true);
            }
            // Streamed nodes and their move come just before their merge, which has made them.
            id = streamed_source(self.plan, id, self.runtime).map_or(id, |(source, _)| source) - 1;
        }
    }

    /// The block of value `id` at `position`, in one piece.
    fn block(&mut self, id: ValueId, position: usize) -> Part {
        let position = self.maker(id, position);
        let (value, block): (&'a Value, _) = (&self.plan.values[id], self.region(id, position));
        let part = match (&*self.made(id, position), &value.origin) {
            (Some(pieces), _) => match &pieces[..] {
                [(_, whole)] => return whole.clone(),
                _ => unreachable!("all steps that read a move take it in the same way"),
            },
            (None, Origin::Operand) => {
                let shard = self.operands[id].get(position).expect("the shard is here").clone();
                // It may come from a runtime in which devices share memory.
                let is_foreign = shard.owner() != Some(self.device(id, position));
                if self.runtime.is_isolated()
                    && (is_foreign || self.runtime.is_unwieldy(&shard, &shard))
                {
                    self.private_copy(id, position, &shard, false)
                } else {
                    shard
                }
            }
            (None, Origin::Compute(step)) => {
                let room = self.room_in_result(id, position);
                self.compute(Share { id, step, position, region: block }, room)
            }
            (None, &Origin::Move(from, _)) => self.moved(from, id, position),
        };
        *self.made(id, position) = Some(smallvec![(block.clone(), part.clone())]);
        part
    }

    /// The block of value `id` at `position`: as it arrives, if `suits` says so of its transfers, and
    /// otherwise in one piece.
    fn pieces(
        &mut self,
        id: ValueId,
        position: usize,
        suits: impl Fn(&[Transfer]) -> bool,
    ) -> Pieces {
        let position = self.maker(id, position);
        if self.made(id, position).is_none()
            && let Origin::Move(from, _) = self.plan.values[id].origin
            && let Some(transfers) = self.transfers_or_pool(from, id, position)
            && suits(&transfers)
        {
            let pieces = transfers.iter().map(|t| (t.region.clone(), self.receive(from, id, t)));
            let pieces = pieces.collect();
            *self.made(id, position) = Some(pieces);
        }
        if self.made(id, position).is_none() {
            self.block(id, position);
        }
        self.made(id, position).clone().expect("it was just made")
    }

    /// What has been made of the block of value `id` that `position` has.
    fn made(&mut self, id: ValueId, position: usize) -> &mut Option<Pieces> {
        let maker = self.maker(id, position);
        &mut self.made[id]
            [self.across.map_or(maker, |across| across.itinerary.legs[id].slot(maker))]
    }

    fn private_copy(&self, id: ValueId, position: usize, source: &Part, is_transfer: bool) -> Part {
        let dtype = self.plan.values[id].dtype;
        let target = self.runtime.allocate(&source.shape(), dtype, self.device(id, position));
        copy(self.runtime, dtype, source, &target, is_transfer);
        target
    }

    fn allocate(&self, id: ValueId, position: usize, region: &Region) -> Part {
        let shape: Dims = region.shape().collect();
        self.runtime.allocate(&shape, self.plan.values[id].dtype, self.device(id, position))
    }

    /// The position that makes the block for `position`.
    fn maker(&self, id: ValueId, position: usize) -> usize {
        match self.across.map(|across| &across.itinerary.legs[id]) {
            _ if self.runtime.is_isolated() => position,
            Some(leg) => leg.holdings[leg.slot(position)].1,
            None => self.plan.values[id].placement.replicas(position)[0],
        }
    }

    /// The number of blocks of value `id` that this process makes.
    fn blocks(&self, id: ValueId) -> usize {
        let placement = &self.plan.values[id].placement;
        match self.across {
            Some(across) => across.itinerary.legs[id].makers,
            None if self.runtime.is_isolated() => placement.holding(),
            None => placement.distinct(),
        }
    }

    fn region(&self, id: ValueId, position: usize) -> &'a Region {
        self.plan.values[id].placement.block(position).expect("the plan gives the device a block")
    }

    fn device(&self, id: ValueId, position: usize) -> Device {
        self.plan.values[id].placement.mesh().devices()[position]
    }
}

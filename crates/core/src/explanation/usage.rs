//! What each device would compute, exchange and hold.

use isoshard_layout::{Device, Placement};
use rustc_hash::FxHashMap;

use super::Explanation;
use crate::plan::{Origin, Plan};
use crate::primitive::Work;

/// One device's share of an [`Explanation`], if it had private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceUse {
    /// The device.
    pub device: Device,
    /// Floating-point operations. A multiply-add is two, and a math function one. A factorisation has
    /// its textbook count, shared evenly.
    pub flops: u64,
    /// The bytes that it sends to other devices.
    pub bytes_sent: u64,
    /// The bytes that they send to it.
    pub bytes_received: u64,
    /// The most bytes that it holds at once, with operations run one by one: the arguments, the values
    /// that are still needed, and what the current operation receives and makes. No credit is given for
    /// work in place, and the tiles of a factorisation are not counted.
    pub peak_memory: u64,
}

/// Each device's use so far, and the bytes that it holds now.
#[derive(Default)]
struct Ledger(FxHashMap<Device, (DeviceUse, u128)>);

impl Explanation {
    /// The floating-point operations of all devices.
    pub fn flops(&self) -> u64 {
        let mut ledger = Ledger::default();
        self.count_flops(&mut ledger);
        ledger.uses().map(|usage| usage.flops).fold(0, u64::saturating_add)
    }

    /// The largest [`peak_memory`](DeviceUse::peak_memory) of any device.
    pub fn peak_memory(&self) -> u64 {
        let mut ledger = Ledger::default();
        self.count_memory(&mut ledger);
        ledger.uses().map(|usage| usage.peak_memory).max().unwrap_or(0)
    }

    /// The share of each device that takes part, in ascending order.
    pub fn devices(&self) -> Vec<DeviceUse> {
        let mut ledger = Ledger::default();
        self.count_flops(&mut ledger);
        self.count_transfers(&mut ledger);
        self.count_memory(&mut ledger);
        let mut uses: Vec<_> = ledger.uses().collect();
        uses.sort_unstable_by_key(|usage| usage.device);
        uses
    }

    fn count_flops(&self, ledger: &mut Ledger) {
        for (plan, uses) in self.plans() {
            for value in &plan.values {
                let Origin::Compute(step) = &value.origin else { continue };
                for (position, block) in value.placement.blocks() {
                    let flops = plan.flops(step, block).saturating_mul(uses.into());
                    ledger.compute(value.placement.mesh().devices()[position], flops);
                }
            }
        }
        for node in &self.program.graph.nodes {
            if let Ok(Work::Routine(routine)) = node.call.work(self.forbids_gathers) {
                let devices = node.call.results[0].mesh().devices();
                let share = routine.flops(&node.call.operands) / devices.len() as u128;
                devices.iter().for_each(|&device| ledger.compute(device, share));
            }
        }
    }

    fn count_transfers(&self, ledger: &mut Ledger) {
        self.plans().for_each(|(plan, uses)| ledger.exchange(plan, uses));
        for (_, transfer) in self.movements.iter().flatten() {
            ledger.send(transfer.from, transfer.bytes.into());
            ledger.receive(transfer.to, transfer.bytes.into());
        }
    }

    fn count_memory(&self, ledger: &mut Ledger) {
        let graph = &self.program.graph;
        let (types, mut placements) = (graph.types(), FxHashMap::default());
        for &of in &types {
            placements.entry(of).or_insert_with(|| of.placement());
        }
        graph.inputs.iter().for_each(|of| ledger.hold(&placements[of], of.dtype.size()));
        for (number, (node, results)) in graph.numbered().into_iter().enumerate() {
            for plan in self.plans_of(&node.call) {
                // A plan with nothing to do ends with its operand, which is then its result too.
                let first = node.operands.len().min(plan.result());
                for (value, released) in plan.values.iter().zip(plan.releases()).skip(first) {
                    ledger.hold(&value.placement, value.dtype.size());
                    for value in released.into_iter().map(|id| &plan.values[id]) {
                        ledger.free(&value.placement, value.dtype.size());
                    }
                }
            }
            if let Ok(Work::Routine(_)) = node.call.work(self.forbids_gathers) {
                node.call
                    .results
                    .iter()
                    .for_each(|of| ledger.hold(&placements[of], of.dtype.size()));
            }
            let mut done: Vec<_> = node.operands.iter().copied().chain(results).collect();
            done.retain(|&id| {
                id >= graph.inputs.len()
                    && self.program.last_use[id].is_none_or(|last| last == number)
            });
            done.sort_unstable();
            done.dedup();
            done.iter().for_each(|&id| ledger.free(&placements[types[id]], types[id].dtype.size()));
        }
    }
}

impl Ledger {
    fn of(&mut self, device: Device) -> &mut (DeviceUse, u128) {
        let idle = DeviceUse { device, flops: 0, bytes_sent: 0, bytes_received: 0, peak_memory: 0 };
        self.0.entry(device).or_insert((idle, 0))
    }

    fn hold(&mut self, placement: &Placement, element_size: usize) {
        for (position, block) in placement.blocks() {
            let (usage, held) = self.of(placement.mesh().devices()[position]);
            *held += block.len() as u128 * element_size as u128;
            usage.peak_memory = usage.peak_memory.max(saturated(*held));
        }
    }

    fn free(&mut self, placement: &Placement, element_size: usize) {
        for (position, block) in placement.blocks() {
            self.of(placement.mesh().devices()[position]).1 -=
                block.len() as u128 * element_size as u128;
        }
    }

    fn compute(&mut self, device: Device, flops: u128) {
        let usage = &mut self.of(device).0;
        usage.flops = usage.flops.saturating_add(saturated(flops));
    }

    /// Counts the moves of `plan`, `uses` times.
    fn exchange(&mut self, plan: &Plan, uses: u64) {
        for (_, from, to) in plan.moves() {
            let traffic = from.placement.traffic(&to.placement);
            let size = from.dtype.size() as u128 * u128::from(uses);
            let bytes = |placement: &Placement, elements: Vec<u128>| {
                let all = placement.mesh().devices().iter().zip(elements);
                let busy = all.filter(|&(_, elements)| elements > 0);
                busy.map(|(&device, elements)| (device, elements.saturating_mul(size)))
                    .collect::<Vec<_>>()
            };
            for (device, bytes) in bytes(&from.placement, traffic.sent) {
                self.send(device, bytes);
            }
            for (device, bytes) in bytes(&to.placement, traffic.received) {
                self.receive(device, bytes);
            }
        }
    }

    fn send(&mut self, device: Device, bytes: u128) {
        let sent = &mut self.of(device).0.bytes_sent;
        *sent = sent.saturating_add(saturated(bytes));
    }

    fn receive(&mut self, device: Device, bytes: u128) {
        let received = &mut self.of(device).0.bytes_received;
        *received = received.saturating_add(saturated(bytes));
    }

    fn uses(self) -> impl Iterator<Item = DeviceUse> {
        self.0.into_values().map(|(usage, _)| usage)
    }
}

fn saturated(count: u128) -> u64 {
    count.try_into().unwrap_or(u64::MAX)
}

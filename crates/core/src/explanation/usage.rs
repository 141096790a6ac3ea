//! What each device would compute, exchange and hold.

use std::collections::BTreeMap;

use isoshard_layout::{Device, Placement};

use super::Explanation;
use crate::plan::Origin;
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
struct Ledger(BTreeMap<Device, (DeviceUse, u128)>);

impl Explanation {
    /// The floating-point operations of all devices.
    pub fn flops(&self) -> u64 {
        self.usage(false).iter().map(|usage| usage.flops).fold(0, u64::saturating_add)
    }

    /// The largest [`peak_memory`](DeviceUse::peak_memory) of any device.
    pub fn peak_memory(&self) -> u64 {
        self.usage(false).iter().map(|usage| usage.peak_memory).max().unwrap_or(0)
    }

    /// The share of each device that takes part, in ascending order.
    pub fn devices(&self) -> Vec<DeviceUse> {
        self.usage(true)
    }

    /// Transfers can be as many as the square of the mesh, so they are counted only if wanted.
    fn usage(&self, counts_transfers: bool) -> Vec<DeviceUse> {
        let (graph, mut ledger) = (&self.program.graph, Ledger::default());
        let types = graph.types();
        graph.inputs.iter().for_each(|of| ledger.hold(&of.placement(), of.dtype.size()));
        let nodes = graph.numbered().into_iter().zip(self.nodes()).enumerate();
        for (number, ((node, results), (plans, movements))) in nodes {
            for plan in plans {
                // A plan with nothing to do ends with its operand, which is then its result too.
                let first = node.operands.len().min(plan.result());
                for (value, released) in plan.values.iter().zip(plan.releases()).skip(first) {
                    ledger.hold(&value.placement, value.dtype.size());
                    for value in released.into_iter().map(|id| &plan.values[id]) {
                        ledger.free(&value.placement, value.dtype.size());
                    }
                }
                for value in &plan.values {
                    let Origin::Compute(step) = &value.origin else { continue };
                    for (position, block) in value.placement.blocks() {
                        ledger.compute(
                            value.placement.mesh().devices()[position],
                            plan.flops(step, block),
                        );
                    }
                }
                for (_, from, to) in plan.moves().filter(|_| counts_transfers) {
                    super::transfers(from, to).for_each(|transfer| ledger.transfer(&transfer));
                }
            }
            if let Ok(Work::Routine(routine)) = node.call.work(self.forbids_gathers) {
                let devices = node.call.results[0].mesh().devices();
                let share = routine.flops(&node.call.operands) / devices.len() as u128;
                devices.iter().for_each(|&device| ledger.compute(device, share));
                node.call
                    .results
                    .iter()
                    .for_each(|of| ledger.hold(&of.placement(), of.dtype.size()));
                movements.iter().for_each(|(_, transfer)| ledger.transfer(transfer));
            }
            let mut done: Vec<_> = node.operands.iter().copied().chain(results).collect();
            done.retain(|&id| {
                id >= graph.inputs.len()
                    && self.program.last_use[id].is_none_or(|last| last == number)
            });
            done.sort_unstable();
            done.dedup();
            done.iter().for_each(|&id| ledger.free(&types[id].placement(), types[id].dtype.size()));
        }
        ledger.0.into_values().map(|(usage, _)| usage).collect()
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

    fn transfer(&mut self, transfer: &super::PlannedTransfer) {
        let sent = &mut self.of(transfer.from).0.bytes_sent;
        *sent = sent.saturating_add(transfer.bytes);
        let received = &mut self.of(transfer.to).0.bytes_received;
        *received = received.saturating_add(transfer.bytes);
    }
}

fn saturated(count: u128) -> u64 {
    count.try_into().unwrap_or(u64::MAX)
}

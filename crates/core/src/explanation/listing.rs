//! Explanations as text.

use std::fmt;

use super::{Explanation, PlannedTransfer, bytes_of, transfers};
use crate::byte_size::ByteSize;
use crate::linalg::{self, Movement};
use crate::plan::{Cargo, Kernel, Origin, Plan, Value};
use crate::primitive::{Call, Work};

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = &self.program.graph;
        for (id, of) in graph.inputs.iter().enumerate() {
            writeln!(f, "%{id}: {of}")?;
        }
        for ((node, results), (plans, movements)) in graph.numbered().into_iter().zip(self.nodes())
        {
            let name = |id: usize| format!("%{id}");
            let (results, operands): (Vec<_>, Vec<_>) =
                (results.map(name).collect(), node.operands.iter().copied().map(name).collect());
            let types: Vec<_> = node.call.results.iter().map(ToString::to_string).collect();
            let [results, list, types] =
                [&results, &operands, &types].map(|items| items.join(", "));
            writeln!(f, "{results} = {}({list}): {types}", node.call.name())?;
            if let Some(words) = self.on_the_host(&node.call) {
                writeln!(f, "  {words}")?;
            }
            for plan in plans {
                plan.values.iter().try_for_each(|value| list_value(f, plan, value, &operands))?;
            }
            list_movements(f, movements, &operands)?;
        }
        for usage in self.devices() {
            let [sent, received, peak] =
                [usage.bytes_sent, usage.bytes_received, usage.peak_memory].map(ByteSize);
            let (device, flops) = (usage.device, usage.flops);
            writeln!(
                f,
                "{device}: {flops} flops, sends {sent}, receives {received}, holds at most {peak}"
            )?;
        }
        write!(f, "moved in all: {}", ByteSize(self.bytes_moved()))
    }
}

impl Explanation {
    /// What of `call` the host has to do in place of a GPU.
    fn on_the_host(&self, call: &Call) -> Option<&'static str> {
        let needs_the_host = |value: &Value| match &value.origin {
            Origin::Compute(step) => {
                step.kernel.needs_the_host() && value.placement.mesh().has_gpus()
            }
            _ => false,
        };
        match call.work(self.forbids_gathers).ok().filter(|_| call.has_gpus)? {
            Work::Routine(batched) if batched.routine().eliminates() => {
                Some("runs its updates on the GPUs, and the rest on the host")
            }
            Work::Plans(plans)
                if !plans.iter().flat_map(|plan| &plan.values).any(needs_the_host) =>
            {
                None
            }
            Work::Identity => None,
            _ => Some("runs on the host: it has no GPU kernel"),
        }
    }
}

fn list_value(
    f: &mut fmt::Formatter<'_>,
    plan: &Plan,
    value: &Value,
    operands: &[String],
) -> fmt::Result {
    match &value.origin {
        Origin::Compute(step) => {
            let Kernel::Merge { merges, .. } = &step.kernel else { return Ok(()) };
            writeln!(f, "  finish each tree from {} nodes", merges.len())
        }
        &Origin::Move(from, cargo) if plan.values[from].bytes_to(value) > 0 => {
            let what = match cargo {
                Cargo::Placed(operand) => format!("place {}", operands[operand]),
                Cargo::Gathered(operand) => format!("gather {}", operands[operand]),
                Cargo::LeafTerms(operand) => {
                    format!("complete cut leaves of {}", operands[operand])
                }
                Cargo::LeafSums => "hand on the running sums of cut leaves".to_owned(),
                Cargo::Nodes => "scatter tree nodes".to_owned(),
                Cargo::Other(words) => words.to_owned(),
                Cargo::Result => "distribute the result".to_owned(),
            };
            writeln!(f, "  {what}: {}", ByteSize(plan.values[from].bytes_to(value)))?;
            transfers(&plan.values[from], value)
                .try_for_each(|transfer| list_transfer(f, &transfer))
        }
        _ => Ok(()),
    }
}

fn list_movements(
    f: &mut fmt::Formatter<'_>,
    movements: &[Movement],
    operands: &[String],
) -> fmt::Result {
    for alike in movements.chunk_by(|a, b| a.0 == b.0) {
        let what = match alike[0].0 {
            linalg::Cargo::Placed(operand) => format!("place {}", operands[operand]),
            linalg::Cargo::Gathered(operand) => format!("gather tiles of {}", operands[operand]),
            linalg::Cargo::Tiles => "exchange computed tiles".to_owned(),
            linalg::Cargo::Result => "distribute the result".to_owned(),
        };
        writeln!(f, "  {what}: {}", ByteSize(bytes_of(alike)))?;
        alike.iter().try_for_each(|(_, transfer)| list_transfer(f, transfer))?;
    }
    Ok(())
}

fn list_transfer(f: &mut fmt::Formatter<'_>, transfer: &PlannedTransfer) -> fmt::Result {
    let PlannedTransfer { from, to, region, bytes } = transfer;
    writeln!(f, "    {from} -> {to}  {region}  {bytes} bytes")
}

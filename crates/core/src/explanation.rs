//! Plans, as users see them.

use std::fmt;

use isoshard_layout::{Device, Region};

use crate::graph::Program;
use crate::linalg::{self, Movement};
use crate::plan::{Cargo, Kernel, Origin, Plan, Value};
use crate::primitive::Work;
use crate::{Error, Runtime};

/// What a function would do: its operations, and each transfer between devices with its bytes.
///
/// It prints as a listing. The transfers are those of the plan, which isolated mode makes one for
/// one; devices that share memory may skip the copying.
#[derive(Debug)]
pub struct Explanation {
    program: Program,
    forbids_gathers: bool,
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
    pub(crate) fn new(program: Program, runtime: &Runtime) -> Result<Self, Error> {
        let (forbids_gathers, mut movements) = (runtime.forbids_gathers(), Vec::new());
        for node in &program.graph.nodes {
            movements.push(match node.call.work(forbids_gathers)? {
                Work::Routine(routine) => routine.rehearse(&node.call, runtime)?,
                _ => Vec::new(),
            });
        }
        Ok(Explanation { program, forbids_gathers, movements })
    }

    /// The bytes of all transfers.
    pub fn bytes_moved(&self) -> u64 {
        let of_plans = self.nodes().flat_map(|(plans, _)| plans).map(Plan::bytes_moved);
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

    /// The plans of each node, or the transfers of its tiled program.
    fn nodes(&self) -> impl Iterator<Item = (&[Plan], &[Movement])> {
        self.program.graph.nodes.iter().zip(&self.movements).map(|(node, movements)| {
            match node.call.work(self.forbids_gathers) {
                Ok(Work::Plans(plans)) => (&plans[..], &movements[..]),
                _ => (&[][..], &movements[..]),
            }
        })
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
            for plan in plans {
                plan.values.iter().try_for_each(|value| list_value(f, plan, value, &operands))?;
            }
            list_movements(f, movements, &operands)?;
        }
        write!(f, "moved in all: {}", ByteSize(self.bytes_moved()))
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

/// A number of bytes that prints in binary units: `512 B`, `1.5 MiB`.
#[derive(Clone, Copy, Debug)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog2() / 10;
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let decimals = usize::from(power > 0);
        f.pad(&format!("{:.decimals$} {unit}", self.0 as f64 / (1_u64 << (10 * power)) as f64))
    }
}

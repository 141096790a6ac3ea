//! Plans, as users see them.

use std::fmt;

use isoshard_layout::{Device, Region};

use crate::plan::{Cargo, Kernel, Origin, Plan, Value};
use crate::trace::Node;

/// What a function would do: its operations, and each transfer between devices with its bytes.
///
/// It prints as a listing. The transfers are those of the plan, which isolated mode makes one for
/// one; devices that share memory may skip the copying.
#[derive(Debug)]
pub struct Explanation {
    pub(crate) nodes: Vec<Node>,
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
    /// The bytes of all transfers.
    pub fn bytes_moved(&self) -> u64 {
        self.plans().map(Plan::bytes_moved).fold(0, u64::saturating_add)
    }

    /// Every transfer, in the order of the listing.
    pub fn transfers(&self) -> impl Iterator<Item = PlannedTransfer> {
        self.plans().flat_map(Plan::moves).flat_map(|(_, from, to)| transfers(from, to))
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.nodes.iter().filter_map(|node| match node {
            Node::Input(_) => None,
            Node::Apply(plan, _) => Some(&**plan),
        })
    }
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
        for (id, node) in self.nodes.iter().enumerate() {
            match node {
                Node::Input(of) => writeln!(f, "%{id}: {of}")?,
                Node::Apply(plan, operands) => {
                    let names: Vec<_> = operands.iter().map(|id| format!("%{id}")).collect();
                    let (name, list) = (plan.operation.name(), names.join(", "));
                    writeln!(f, "%{id} = {name}({list}): {}", plan.output)?;
                    plan.values.iter().try_for_each(|value| list_value(f, plan, value, &names))?;
                }
            }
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
                Cargo::Result => "distribute the result".to_owned(),
            };
            writeln!(f, "  {what}: {}", ByteSize(plan.values[from].bytes_to(value)))?;
            transfers(&plan.values[from], value).try_for_each(|transfer| {
                let PlannedTransfer { from, to, region, bytes } = transfer;
                writeln!(f, "    {from} -> {to}  {region}  {bytes} bytes")
            })
        }
        _ => Ok(()),
    }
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

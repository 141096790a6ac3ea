//! Explanations in a few sentences, which do not grow with the mesh.

use isoshard_layout::Region;

use super::Explanation;
use crate::byte_size::ByteSize;
use crate::plan::{Cargo, Kernel, Origin, Plan, Step, Value};
use crate::primitive::operation::Fold;

impl Explanation {
    /// A sentence for each product and reduction, and for each move, in order. Arguments are
    /// counted from 1.
    pub(crate) fn account(&self) -> Vec<String> {
        let (graph, mut sentences) = (&self.program.graph, Vec::new());
        for (node, (plans, _)) in graph.nodes.iter().zip(self.nodes()) {
            let name = |operand: usize| match node.operands[operand] {
                id if id < graph.inputs.len() => format!("operand {}", id + 1),
                _ => "an earlier result".to_owned(),
            };
            for plan in plans {
                sentences.extend(plan.values.iter().filter_map(|value| match &value.origin {
                    &Origin::Move(from, cargo) => of_move(&plan.values[from], value, cargo, name),
                    Origin::Compute(step) => of_step(plan, value, step),
                    Origin::Operand => None,
                }));
            }
        }
        if self.bytes_moved() == 0 {
            sentences.push("Each device holds all that it needs, so nothing moves.".to_owned());
        }
        sentences
    }
}

fn of_move(
    from: &Value,
    to: &Value,
    cargo: Cargo,
    name: impl Fn(usize) -> String,
) -> Option<String> {
    let bytes = ByteSize(Some(from.bytes_to(to)).filter(|&bytes| bytes > 0)?);
    Some(match cargo {
        Cargo::Gathered(operand) | Cargo::Placed(operand) => {
            let (device, held, wanted) = to.placement.blocks().find_map(|(position, wanted)| {
                let device = to.placement.mesh().devices()[position];
                let own = from.placement.mesh().position(device);
                let held = own.and_then(|own| from.placement.block(own));
                held.is_none_or(|held| !held.contains(wanted)).then_some((device, held, wanted))
            })?;
            let held = held.map_or("none".to_owned(), Region::to_string);
            format!(
                "Gathering {} moves {bytes}: {device} needs {wanted} and holds {held}.",
                name(operand)
            )
        }
        Cargo::LeafTerms(operand) => {
            format!(
                "Shards end inside leaves, and finishing those moves {bytes} of {}.",
                name(operand)
            )
        }
        Cargo::LeafSums => format!("Shards end inside leaves, whose running sums move {bytes}."),
        Cargo::Nodes => format!("A summed index is split, so partial results move {bytes}."),
        Cargo::Other(words) => format!("It moves {bytes} to {words}."),
        Cargo::Result => format!("Distributing the result moves {bytes}."),
    })
}

fn of_step(plan: &Plan, value: &Value, step: &Step) -> Option<String> {
    let (Kernel::Fold(fold) | Kernel::Partial { fold, .. }) = step.kernel else { return None };
    let placement = &value.placement;
    let (position, _) = placement.blocks().next()?;
    let shapes = step.inputs.iter().filter_map(|(input, _)| {
        let block = plan.values[*input].placement.block(position)?;
        Some(format!("{:?}", block.shape().collect::<Vec<_>>()))
    });
    let verb = if fold == Fold::Dot { "multiplies" } else { "reduces" };
    let shapes = shapes.collect::<Vec<_>>().join(" by ");
    let (working, all) = (placement.holding(), placement.mesh().devices().len());
    let who = match working {
        1 => "One device".to_owned(),
        _ if working == all => "Each device".to_owned(),
        _ => format!("Each of {working} devices"),
    };
    let repeats = match placement.replicas(position).len() {
        1 => String::new(),
        replicas => format!(", and {replicas} devices do the same work"),
    };
    Some(format!("{who} {verb} {shapes}{repeats}."))
}

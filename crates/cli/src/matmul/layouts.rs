//! The layouts under which a product is compared.

use isoshard::layout::{Mesh, NamedSharding, PartitionSpec};

use crate::{grid, options};

/// How both operands are split.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) name: &'static str,
    pub(super) shardings: [NamedSharding; 2],
}

/// The mesh axes that split one dimension.
type Axes<'a> = &'a [&'a str];

const WHOLE: Axes<'static> = &[];

impl Layout {
    pub(super) fn one_device() -> Self {
        Layout { name: "one device", shardings: [options::one_device(), options::one_device()] }
    }

    /// One CPU device, one GPU if `mesh` has any, then the classic ways to split a product of
    /// operands of these ranks over `mesh`. One that would split nothing, or repeat another, is left out.
    pub(super) fn comparable(mesh: &Mesh, [lhs_rank, rhs_rank]: [usize; 2]) -> Vec<Layout> {
        let mut layouts = vec![Layout::one_device()];
        if let Some(&gpu) = mesh.devices().iter().find(|device| device.is_gpu()) {
            let whole = NamedSharding::replicated(
                &Mesh::with_devices([("x", 1)], [gpu]).expect("one device makes a mesh"),
            );
            layouts.push(Layout { name: "one GPU", shardings: [whole.clone(), whole] });
        }
        let axes = grid::axes(mesh);
        let [x, y] = axes.each_ref().map(Vec::as_slice);
        let [separate, alike] = grid::classic_names(y);
        let candidates = [
            (separate, [x, WHOLE], [WHOLE, y]),
            (alike, [x, y], [x, y]),
            ("contracted axis", [WHOLE, x], [x, WHOLE]),
        ];
        let replicated = NamedSharding::replicated(mesh);
        for (name, lhs, rhs) in candidates {
            // A vector has only the contracted dimension.
            let shardings =
                [sharding(mesh, lhs_rank, lhs, lhs[1]), sharding(mesh, rhs_rank, rhs, rhs[0])];
            if shardings.iter().any(|sharding| *sharding != replicated) {
                layouts.retain(|earlier| earlier.shardings != shardings);
                layouts.push(Layout { name, shardings });
            }
        }
        layouts
    }
}

/// Splits the last two dimensions as `matrix` says, or the only one as `vector` does.
fn sharding(mesh: &Mesh, rank: usize, matrix: [Axes<'_>; 2], vector: Axes<'_>) -> NamedSharding {
    let dims = match rank {
        0 => Vec::new(),
        1 => vec![vector],
        _ => std::iter::repeat_n(WHOLE, rank - 2).chain(matrix).collect(),
    };
    let spec = PartitionSpec::new(dims.into_iter().map(|axes| axes.iter().copied()));
    NamedSharding::new(mesh, spec).expect("the spec uses the mesh's own axes, each once")
}

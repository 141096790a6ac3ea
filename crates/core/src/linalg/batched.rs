//! A routine for each example of a batch, which is what `vmap` makes of it.
//!
//! The devices that hold an example are a mesh of their own, and run the routine there. So nothing
//! moves along the mesh axes that split the batch.

use std::sync::Arc;

use isoshard_kernels::{Dims, for_each_index};
use isoshard_layout::{Mesh, Placement, Region};
use isoshard_runtime::Part;
use rustc_hash::FxHashMap;

use super::{Movement, Routine};
use crate::array_type::{ArrayType, common_mesh};
use crate::lower::{Shards, copy};
use crate::primitive::{Batch, Call, Factor, Primitive, Rules, Tangents, Types, Work};
use crate::transform::{jvp_of_examples, transpose_of_examples};
use crate::{Array, Error, Runtime};

/// All operands and results have the same `depth` leading dimensions, split in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Batched {
    routine: Routine,
    depth: usize,
}

/// The positions of the mesh that hold the same examples.
struct Team {
    examples: Region,
    positions: Vec<usize>,
    /// The call for one example, on the mesh of these positions.
    call: Arc<Call>,
}

impl Batched {
    pub(crate) fn single(routine: Routine) -> Self {
        Batched { routine, depth: 0 }
    }

    pub(crate) fn depth(self) -> usize {
        self.depth
    }

    pub(crate) fn routine(self) -> Routine {
        self.routine
    }

    pub(crate) fn flops(self, operands: &[ArrayType]) -> u128 {
        let examples: u128 = operands[0].shape[..self.depth].iter().map(|&n| n as u128).product();
        let operands: Vec<_> = operands.iter().map(|of| self.example(of, of.mesh())).collect();
        examples * self.routine.flops(&operands)
    }

    /// Submits the tasks of `call`, given each operand's shards, and returns each result's.
    pub(crate) fn lower(
        self,
        call: &Arc<Call>,
        shards: &[&Shards],
        runtime: &Runtime,
    ) -> Result<Vec<(Arc<Placement>, Shards)>, Error> {
        if self.depth == 0 {
            return self.routine.lower(call, shards, runtime);
        }
        let wholes: Vec<_> = call.results.iter().map(|of| allocated(of, runtime)).collect();
        let teams = self.teams(call)?;
        // In the order of the batch, so that the first failure is the same under any split.
        let mut examples = Vec::new();
        for team in &teams {
            for_each_index(&team.examples.shape().collect::<Dims>(), |index| {
                let corner = team.examples.ranges().iter().map(|range| range.start);
                let global: Dims = corner.zip(index).map(|(start, i)| start + i).collect();
                examples.push((global, Dims::from(index), team));
            });
        }
        examples.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (_, index, team) in examples {
            let of_example = |shards: &Shards| -> Shards {
                let at = |part: &Part| index.iter().fold(part.clone(), |part, &i| part.at(i));
                let shard = |(own, &position)| Some((own, at(shards.get(position)?)));
                team.positions.iter().enumerate().filter_map(shard).collect()
            };
            let operands: Vec<_> = shards.iter().map(|shards| of_example(shards)).collect();
            let made =
                self.routine.lower(&team.call, &operands.iter().collect::<Vec<_>>(), runtime)?;
            for (number, (placement, parts)) in made.iter().enumerate() {
                let (dtype, targets) = (call.results[number].dtype, of_example(&wholes[number].1));
                for (position, _) in
                    runtime.holdings(placement).into_iter().filter(|(at, maker)| at == maker)
                {
                    let both = parts.get(position).zip(targets.get(position));
                    both.inspect(|(from, to)| copy(runtime, dtype, from, to, false));
                }
            }
        }
        Ok(wholes)
    }

    /// As [`Routine::rehearse`]. Regions are within an example.
    pub(crate) fn rehearse(
        self,
        call: &Arc<Call>,
        runtime: &Runtime,
    ) -> Result<Vec<Movement>, Error> {
        if self.depth == 0 {
            return self.routine.rehearse(call, runtime);
        }
        let mut movements = Vec::new();
        for Team { examples, call, .. } in self.teams(call)? {
            let each = self.routine.rehearse(&call, runtime)?;
            (0..examples.len()).for_each(|_| movements.extend_from_slice(&each));
        }
        movements.sort_by_key(|(cargo, _)| *cargo);
        Ok(movements)
    }

    fn teams(self, call: &Call) -> Result<Vec<Team>, Error> {
        let (first, mesh) = (&call.operands[0], call.operands[0].mesh());
        let leading = || first.dims().take(self.depth);
        let batch = ArrayType::from_dims(first.dtype, mesh, leading())?.placement();
        let splits = |name: &str| leading().any(|(_, axes)| axes.iter().any(|axis| axis == name));
        let mut numbers = FxHashMap::default();
        let mut groups: Vec<(Region, Vec<usize>)> = Vec::new();
        for (position, examples) in batch.blocks() {
            let number = *numbers.entry(batch.replicas(position)[0]).or_insert(groups.len());
            if number == groups.len() {
                groups.push((examples.clone(), Vec::new()));
            }
            groups[number].1.push(position);
        }
        let team = |(examples, positions): (Region, Vec<usize>)| {
            let axes = mesh.axes().map(|(name, size)| (name, if splits(name) { 1 } else { size }));
            let own = Mesh::with_devices(axes, positions.iter().map(|&at| mesh.devices()[at]))?;
            let operands: Vec<_> = call.operands.iter().map(|of| self.example(of, &own)).collect();
            Ok(Team { examples, positions, call: Call::new(self.routine.into(), operands.iter())? })
        };
        groups.into_iter().map(team).collect()
    }

    /// The type of one example of `of`, on `mesh`.
    fn example(self, of: &ArrayType, mesh: &Mesh) -> ArrayType {
        ArrayType::from_dims(of.dtype, mesh, of.dims().skip(self.depth))
            .expect("the mesh has the same axes")
    }

    /// What it does for each index of the first dimension.
    fn inner(self) -> Primitive {
        match self.depth {
            1 => self.routine.into(),
            depth => Batched { depth: depth - 1, ..self }.into(),
        }
    }
}

/// New shards for an array of the type `of`. Replicas share one, unless devices have private memory.
fn allocated(of: &ArrayType, runtime: &Runtime) -> (Arc<Placement>, Shards) {
    let placement = of.placement();
    let shards = Shards::allocated(runtime, &placement, of.dtype);
    (Arc::new(placement), shards)
}

impl Rules for Batched {
    fn name(&self) -> &'static str {
        self.routine.name()
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        let mesh = common_mesh(self.name(), operands)?;
        let examples: Vec<_> = operands.iter().map(|of| self.example(of, mesh)).collect();
        let batched = |of: &ArrayType| {
            let dims = operands[0].dims().take(self.depth).chain(of.dims());
            ArrayType::from_dims(of.dtype, mesh, dims)
        };
        self.routine.results(&examples)?.iter().map(batched).collect()
    }

    fn plan(&self, _: &Call, _: bool) -> Result<Work, Error> {
        Ok(Work::Routine(*self))
    }

    fn jvp(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        jvp_of_examples(self.inner().rules(), operands, results, tangents)
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        transpose_of_examples(self.inner().rules(), operands, cotangents)
    }

    fn batch(
        &self,
        _: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        let operands = batch.alike(operands, is_mapped, self.depth)?;
        let deeper = Batched { depth: self.depth + 1, ..*self };
        Ok(Array::bind(deeper, &operands.iter().collect::<Vec<_>>())?.into_vec())
    }
}

impl From<&Batched> for &'static str {
    fn from(_: &Batched) -> Self {
        <Batched as strum::VariantNames>::VARIANTS[0]
    }
}

impl strum::VariantNames for Batched {
    const VARIANTS: &[&str] = &["Batched"];
}

//! The one way from a method of [`Array`] to a plan, and from there to tasks or into a trace.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{NamedSharding, Placement};
use smallvec::{SmallVec, smallvec};

use super::{Array, Data};
use crate::error::refuse;
use crate::lower::lower;
use crate::operation::{ArrayType, Map, Operand, Operation, Primitive, in_order};
use crate::plan::{self, Plan};
use crate::trace::{Node, NodeId, Trace};
use crate::{DType, Error, ErrorKind, Runtime};

impl Array {
    /// Applies `primitive` to operands whose dimensions run along the given indices, keeping the
    /// first `rank`. Dimensions of size 1 broadcast, and floats promote. `name` is for messages.
    pub(crate) fn combine(
        name: &str,
        primitive: Primitive,
        operands: &[(&Array, &[usize])],
        rank: usize,
    ) -> Result<Array, Error> {
        let mut space = space_of(operands, rank).map_err(|error| error.about(name))?;
        if matches!(primitive, Primitive::Fold(_)) && space.len() == rank {
            // A sum of one term, which still takes the last step of every sum.
            space.push(1);
        }
        let arrays = operands.iter().map(|(array, _)| *array);
        let dtype = match primitive {
            Primitive::Map(Map::Copy) => operands[0].0.dtype(),
            _ => Array::promote(name, arrays.clone())?,
        };
        let arrays: SmallVec<[Array; 2]> = arrays.map(|array| array.convert(dtype)).collect();
        let operand = |(array, (_, indices)): (&Array, &(_, &[usize]))| {
            let along = |(&index, &len): (&usize, &usize)| (len == space[index]).then_some(index);
            Operand {
                of: array.0.of.clone(),
                indices: indices.iter().zip(array.shape()).map(along).collect(),
            }
        };
        let operands = arrays.iter().zip(operands).map(operand).collect();
        Array::apply(Operation { primitive, operands, space, rank, dtype, sharding: None }, &arrays)
    }

    /// Applies `map` to each element, giving the result the type and sharding asked for.
    pub(super) fn map(
        &self,
        map: Map,
        dtype: DType,
        sharding: Option<&NamedSharding>,
    ) -> Result<Array, Error> {
        let operation = Operation {
            primitive: Primitive::Map(map),
            operands: smallvec![Operand { of: self.0.of.clone(), indices: in_order(self.rank()) }],
            space: self.shape().into(),
            rank: self.rank(),
            dtype,
            sharding: sharding.cloned(),
        };
        Array::apply(operation, std::slice::from_ref(self))
    }

    /// The type in which to compute with `arrays`: the widest of their float types, as in NumPy.
    pub(crate) fn promote<'a>(
        name: &str,
        arrays: impl Iterator<Item = &'a Array>,
    ) -> Result<DType, Error> {
        let mut widest = DType::F32;
        for array in arrays {
            if !array.dtype().is_float() {
                refuse!(
                    DType,
                    "{name}: arithmetic needs float32 or float64, not {}",
                    array.dtype()
                );
            }
            widest = std::cmp::max_by_key(widest, array.dtype(), |dtype| dtype.size());
        }
        Ok(widest)
    }

    /// The array in `dtype`, which is its own or, like its own, a float type.
    pub(crate) fn convert(&self, dtype: DType) -> Array {
        if dtype == self.dtype() {
            return self.clone();
        }
        self.map(Map::Cast, dtype, None).expect("one operand fits itself")
    }

    /// Plans `operation`, then records it if an operand is traced, and otherwise queues its tasks.
    pub(super) fn apply(operation: Operation, operands: &[Array]) -> Result<Array, Error> {
        let runtime = Runtime::current();
        let chosen = operation.sharding.clone();
        let plan = plan::cached(operation, runtime.forbids_gathers())?;
        let trace = operands.iter().find_map(Array::trace);
        let attempt = || {
            plan.check_gathers(runtime.forbids_gathers())?;
            match trace {
                Some(trace) => record(trace, &plan, operands),
                None => run(&plan, operands, &runtime),
            }
        };
        let data = attempt().unwrap_or_else(|error| {
            trace.inspect(|trace| trace.fail(&error));
            Data::Failed(error)
        });
        // The plan may have been made for the same sharding in another spelling.
        let sharding = chosen.unwrap_or_else(|| plan.output.sharding.clone());
        Ok(Array::new(ArrayType { sharding, ..plan.output.clone() }, data))
    }

    /// An array of the same type that records into `trace` what is done with it.
    pub(crate) fn stand_in(&self, trace: &Arc<Trace>) -> Array {
        let id = trace.push(Node::Input(self.0.of.clone()));
        Array::new(self.0.of.clone(), Data::Traced(Arc::clone(trace), id))
    }

    /// The trace that it records into.
    pub(super) fn trace(&self) -> Option<&Arc<Trace>> {
        match &self.0.data {
            Data::Traced(trace, _) => Some(trace),
            _ => None,
        }
    }

    /// Its node in `trace`. An array with values becomes an input there.
    pub(super) fn node_in(&self, trace: &Arc<Trace>) -> Result<NodeId, Error> {
        match &self.0.data {
            Data::Traced(other, id) if Arc::ptr_eq(trace, other) => Ok(*id),
            _ => self.shards().map(|_| trace.push(Node::Input(self.0.of.clone()))),
        }
    }

    /// The array, or the error that it is already known to hold.
    pub(crate) fn known_good(self) -> Result<Array, Error> {
        match &self.0.data {
            Data::Failed(error) => Err(error.clone()),
            _ => Ok(self),
        }
    }

    /// Where the shards lie, and what holds them.
    pub(super) fn shards(&self) -> Result<(&Placement, &[Option<isoshard_runtime::Part>]), Error> {
        match &self.0.data {
            Data::Shards(placement, shards) => Ok((placement, shards)),
            Data::Failed(error) => Err(error.clone()),
            Data::Traced(..) => Err(Error::new(
                ErrorKind::Traced,
                format_args!("{self} has no values: it only stands in for an array in `explain`"),
            )),
        }
    }
}

fn run(plan: &Plan, operands: &[Array], runtime: &Runtime) -> Result<Data, Error> {
    let shards = operands.iter().map(|operand| Ok(operand.shards()?.1));
    let shards = shards.collect::<Result<SmallVec<[_; 2]>, Error>>()?;
    let placement = Arc::clone(&plan.values[plan.result()].placement);
    crate::array::host::check_fits(&plan.output, runtime)?;
    Ok(Data::Shards(placement, lower(plan, &shards, runtime)))
}

fn record(trace: &Arc<Trace>, plan: &Arc<Plan>, operands: &[Array]) -> Result<Data, Error> {
    let operands = operands.iter().map(|array| array.node_in(trace)).collect::<Result<_, _>>()?;
    Ok(Data::Traced(Arc::clone(trace), trace.push(Node::Apply(Arc::clone(plan), operands))))
}

/// The size of each index.
fn space_of(operands: &[(&Array, &[usize])], rank: usize) -> Result<Dims, Error> {
    let indices = operands.iter().flat_map(|(_, indices)| *indices).map(|index| index + 1).max();
    let mut space: Dims = smallvec![1; indices.unwrap_or(0).max(rank)];
    let mut owners: SmallVec<[(usize, usize); 6]> = smallvec![(0, 0); space.len()];
    for (number, (array, indices)) in operands.iter().enumerate() {
        for (dim, (&index, &len)) in indices.iter().zip(array.shape()).enumerate() {
            if space[index] == 1 {
                (space[index], owners[index]) = (len, (number, dim));
            } else if len != 1 && len != space[index] {
                let (other, other_dim) = owners[index];
                return Err(size_mismatch((operands[other].0, other_dim), (array, dim)));
            }
        }
    }
    Ok(space)
}

/// The error for two dimensions that meet and differ in size.
pub(crate) fn size_mismatch((a, a_dim): (&Array, usize), (b, b_dim): (&Array, usize)) -> Error {
    let (a_len, b_len) = (a.shape()[a_dim], b.shape()[b_dim]);
    Error::new(
        ErrorKind::Shape,
        format_args!(
            "dimension {a_dim} of {a} has size {a_len}, but dimension {b_dim} of {b} has size {b_len}"
        ),
    )
}

//! The one way from a method of [`Array`] to a call, and from there into a trace or to tasks.

use std::sync::Arc;

use isoshard_layout::Placement;
use isoshard_runtime::Part;
use smallvec::SmallVec;

use super::blank::check_fits;
use super::{Array, Arrays, Data};
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::graph::{Id, Trace, innermost};
use crate::lower::{Shards, lower};
use crate::primitive::{Call, Primitive, Work};
use crate::{Error, Runtime};

impl Array {
    /// Records `primitive` if an operand is traced, and otherwise queues its tasks.
    ///
    /// # Errors
    /// If the operands do not fit. Any other failure poisons the results.
    pub(crate) fn bind(
        primitive: impl Into<Primitive>,
        operands: &[&Array],
    ) -> Result<Arrays, Error> {
        let call = Call::new(primitive.into(), operands.iter().map(|operand| operand.of()))?;
        Ok(Array::perform(&call, operands, None))
    }

    /// [`Array::bind`] for a primitive with one result.
    pub(crate) fn apply(
        primitive: impl Into<Primitive>,
        operands: &[&Array],
    ) -> Result<Array, Error> {
        Ok(Array::bind(primitive, operands)?.pop().expect("it has a result"))
    }

    /// [`Array::bind`] for a call that fits. With a `trace`, it is recorded whatever the operands.
    pub(crate) fn perform(
        call: &Arc<Call>,
        operands: &[&Array],
        trace: Option<&Arc<Trace>>,
    ) -> Arrays {
        if let Some(trace) = trace.or_else(|| innermost(operands.iter().copied())) {
            return trace.push(call, operands);
        }
        Array::run(call, operands, &Runtime::current(), |_| false)
    }

    /// Queues the tasks of `call`. The result may take over the memory of an operand that `is_spent`:
    /// the caller will not use it again.
    pub(crate) fn run(
        call: &Arc<Call>,
        operands: &[&Array],
        runtime: &Runtime,
        is_spent: impl Fn(usize) -> bool,
    ) -> Arrays {
        let runtime = &*runtime.isolated_if(call.has_gpus);
        let is_free = |number: usize| is_spent(number) && operands[number].owns_its_memory(runtime);
        try_run(call, operands, runtime, &is_free).unwrap_or_else(|error| {
            call.results.iter().map(|of| Array::poisoned(of.clone(), error.clone())).collect()
        })
    }

    /// Whether this is the only handle to its buffers, and they are as `runtime` would allocate them.
    pub(crate) fn owns_its_memory(&self, runtime: &Runtime) -> bool {
        let Data::Shards(placement, shards) = &self.0.data else { return false };
        let owns = |(position, part): (usize, &Part)| {
            let is_plain = part.is_all_in_order() && !part.is_tiled();
            is_plain
                && part.claims() == 1
                && part.owner()
                    == runtime.is_isolated().then(|| placement.mesh().devices()[position])
        };
        Arc::strong_count(&self.0) == 1
            && runtime.memory_budget().is_none()
            && shards.iter().all(owns)
    }

    /// An array of the type `of` that is value `id` of `trace`.
    pub(crate) fn stand_in(of: ArrayType, trace: &Arc<Trace>, id: Id) -> Array {
        Array::new(of, Data::Traced(Arc::clone(trace), id))
    }

    /// The trace that it belongs to, which may have ended, and its place there.
    pub(crate) fn traced(&self) -> Option<(&Arc<Trace>, Id)> {
        match &self.0.data {
            Data::Traced(trace, id) => Some((trace, *id)),
            _ => None,
        }
    }

    /// Whether what is done with it is recorded.
    pub(crate) fn is_traced(&self) -> bool {
        innermost([self]).is_some()
    }

    /// What it shares with its clones, and with no other living array.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The array, or the error that it is already known to hold.
    pub(crate) fn known_good(self) -> Result<Array, Error> {
        match &self.0.data {
            Data::Failed(error) => Err(error.clone()),
            _ => Ok(self),
        }
    }

    /// What holds its shards, if it has any.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.0.data.buffers()
    }

    /// Where the shards lie, and what holds them.
    pub(crate) fn shards(&self) -> Result<(&Placement, &Shards), Error> {
        match &self.0.data {
            Data::Shards(placement, shards) => Ok((placement, shards)),
            Data::Failed(error) => Err(error.clone()),
            Data::Traced(trace, _) => Err(trace.has_no_values(self)),
        }
    }

    /// [`Array::shards`], if they are all that `runtime` has to work on.
    pub(crate) fn shards_for(&self, runtime: &Runtime) -> Result<(&Placement, &Shards), Error> {
        let (placement, shards) = self.shards()?;
        if self.0.seat.is_some_and(|seat| runtime.seat() != Some(seat)) {
            refuse!(
                Ranks,
                "{self} has shards on other ranks, which a task, a call of `locally` or another set of ranks \
                 cannot reach; give every rank its own copy first, with \
                 `device_put(&NamedSharding::unplaced())`"
            );
        }
        Ok((placement, shards))
    }
}

fn try_run(
    call: &Arc<Call>,
    operands: &[&Array],
    runtime: &Runtime,
    is_free: &dyn Fn(usize) -> bool,
) -> Result<Arrays, Error> {
    let shards = || {
        call.results.iter().try_for_each(|of| check_fits(of, runtime))?;
        let shards = operands.iter().map(|operand| Ok(operand.shards_for(runtime)?.1));
        shards.collect::<Result<SmallVec<[_; 4]>, Error>>()
    };
    let array = |of: &ArrayType, (placement, shards)| {
        Array::new(of.clone(), Data::Shards(placement, shards))
    };
    Ok(match call.work(runtime.forbids_gathers())? {
        Work::Identity => operands[..call.results.len()].iter().copied().cloned().collect(),
        Work::Plans(plans) => {
            let shards = shards()?;
            let made = plans.iter().map(|plan| {
                let heir = plan
                    .overwritable()
                    .filter(|_| plans.len() == 1)
                    .find(|&number| is_free(number));
                (
                    Arc::clone(&plan.values[plan.result()].placement),
                    lower((call, plan), &shards, heir, runtime),
                )
            });
            call.results.iter().zip(made).map(|(of, made)| array(of, made)).collect()
        }
        Work::Routine(routine) => {
            let made = routine.lower(call, &shards()?, runtime)?;
            call.results.iter().zip(made).map(|(of, made)| array(of, made)).collect()
        }
    })
}

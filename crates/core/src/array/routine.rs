//! The way from a routine of linear algebra to its tasks, or into a trace.

use std::sync::Arc;

use super::host::check_fits;
use super::{Array, Data};
use crate::linalg::{Call, Routine};
use crate::trace::{Node, Trace};
use crate::{Error, Runtime};

impl Array {
    /// Records `routine` if an operand is traced, and otherwise queues its tasks. It does not wait.
    pub(crate) fn call<const RESULTS: usize>(
        routine: Routine,
        operands: &[&Array],
    ) -> Result<[Array; RESULTS], Error> {
        let runtime = Runtime::current();
        let call = Call::new(routine, operands.iter().map(|array| array.0.of.clone()).collect())?;
        let types = call.results.clone();
        let data = match operands.iter().find_map(|operand| operand.trace()) {
            Some(trace) => {
                record(trace, call, operands, &runtime).inspect_err(|error| trace.fail(error))?
            }
            None => run(&call, operands, &runtime)?,
        };
        let results: Vec<_> =
            types.into_iter().zip(data).map(|(of, data)| Array::new(of, data)).collect();
        Ok(results.try_into().expect("the caller knows the number of results"))
    }

    /// Whether it only stands in for an array.
    pub(crate) fn is_traced(&self) -> bool {
        self.trace().is_some()
    }
}

fn run(call: &Call, operands: &[&Array], runtime: &Runtime) -> Result<Vec<Data>, Error> {
    let shards = operands.iter().map(|operand| Ok(operand.shards()?.1.into()));
    let shards = shards.collect::<Result<_, Error>>()?;
    call.results.iter().try_for_each(|of| check_fits(of, runtime))?;
    if runtime.forbids_gathers() {
        call.rehearse(runtime)?;
    }
    let results = call.lower(shards, runtime).into_iter();
    Ok(results.map(|(placement, shards)| Data::Shards(placement, shards)).collect())
}

fn record(
    trace: &Arc<Trace>,
    call: Call,
    operands: &[&Array],
    runtime: &Runtime,
) -> Result<Vec<Data>, Error> {
    let (movements, types) = (call.rehearse(runtime)?, call.results.clone());
    let operands = operands.iter().map(|array| array.node_in(trace)).collect::<Result<_, _>>()?;
    let id = trace.push(Node::Call { call, operands, movements });
    let ids = match types.len() {
        1 => vec![id],
        _ => (0..)
            .zip(types)
            .map(|(index, of)| trace.push(Node::Result { call: id, index, of }))
            .collect(),
    };
    Ok(ids.into_iter().map(|id| Data::Traced(Arc::clone(trace), id)).collect())
}

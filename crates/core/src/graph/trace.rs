//! Recording the operations of a function instead of running them.
//!
//! A traced array carries its trace, so there is no interpreter state: an operation is recorded exactly
//! when one of its operands is traced. Where traces nest, the youngest records it, and takes the values
//! of the others as it takes arrays that hold data: as captured inputs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Graph, Id, Node};
use crate::array::Arrays;
use crate::array_type::ArrayType;
use crate::primitive::Call;
use crate::{Array, Error, ErrorKind};

/// Until a trace ends, captured arrays are numbered from here.
const CAPTURED: Id = Id::MAX / 2;

/// A graph in the making.
#[derive(Debug)]
pub(crate) struct Trace {
    /// The transform that the user called.
    name: &'static str,
    age: u64,
    is_open: AtomicBool,
    recording: Mutex<Recording>,
}

#[derive(Debug, Default)]
struct Recording {
    nodes: Vec<Node>,
    values: usize,
    captured: Vec<Array>,
    /// The place in `captured` of each array, by its address.
    places: FxHashMap<usize, usize>,
}

/// The trace that records an operation on `operands`.
pub(crate) fn innermost<'a>(
    operands: impl IntoIterator<Item = &'a Array>,
) -> Option<&'a Arc<Trace>> {
    let traces = operands.into_iter().filter_map(|operand| Some(operand.traced()?.0));
    traces.filter(|trace| trace.is_open.load(Relaxed)).max_by_key(|trace| trace.age)
}

impl Trace {
    /// Calls `body` with stand-ins of the given types. The graph's last inputs are the arrays returned
    /// beside it, which `body` captured.
    pub(crate) fn record(
        name: &'static str,
        mut inputs: Vec<ArrayType>,
        body: impl FnOnce(&Arc<Trace>, Vec<Array>) -> Result<Vec<Array>, Error>,
    ) -> Result<(Graph, Vec<Array>), Error> {
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        /// Ends the trace even if `body` panics.
        struct Open(Arc<Trace>);
        impl Drop for Open {
            fn drop(&mut self) {
                self.0.is_open.store(false, Relaxed);
                *self.0.recording.lock() = Recording::default();
            }
        }
        let recording = Mutex::new(Recording { values: inputs.len(), ..Recording::default() });
        let age = BEGUN.fetch_add(1, Relaxed);
        let Open(trace) = &Open(Arc::new(Trace { name, age, is_open: true.into(), recording }));
        let stand_in = |(id, of): (Id, &ArrayType)| Array::stand_in(of.clone(), trace, id);
        let outputs = body(trace, inputs.iter().enumerate().map(stand_in).collect())?;

        let mut recording = std::mem::take(&mut *trace.recording.lock());
        let mut outputs: Vec<_> = outputs.iter().map(|array| recording.id(trace, array)).collect();
        let Recording { mut nodes, captured, .. } = recording;
        for id in nodes.iter_mut().flat_map(|node| &mut node.operands).chain(&mut outputs) {
            if *id >= CAPTURED {
                *id = *id - CAPTURED + inputs.len();
            } else if *id >= inputs.len() {
                *id += captured.len();
            }
        }
        inputs.extend(captured.iter().map(|array| array.of().clone()));
        Ok((Graph { inputs, nodes, outputs }, captured))
    }

    /// [`Trace::record`] for a `body` of the library's own, which captures nothing.
    pub(crate) fn graph(
        name: &'static str,
        inputs: Vec<ArrayType>,
        body: impl FnOnce(&Arc<Trace>, Vec<Array>) -> Result<Vec<Array>, Error>,
    ) -> Result<Graph, Error> {
        let (graph, captured) = Trace::record(name, inputs, body)?;
        assert!(captured.is_empty(), "a rule made {} apart from its operands", captured[0]);
        Ok(graph)
    }

    /// Records `call`, and returns stand-ins for its results.
    pub(crate) fn push(self: &Arc<Self>, call: &Arc<Call>, operands: &[&Array]) -> Arrays {
        let mut recording = self.recording.lock();
        let operands = operands.iter().map(|array| recording.id(self, array)).collect();
        recording.nodes.push(Node { call: Arc::clone(call), operands });
        let first = recording.values;
        recording.values += call.results.len();
        (first..).zip(&call.results).map(|(id, of)| Array::stand_in(of.clone(), self, id)).collect()
    }

    /// The error for one of its stand-ins, which was asked for its values.
    pub(crate) fn has_no_values(&self, array: &Array) -> Error {
        let name = self.name;
        let message = if self.is_open.load(Relaxed) {
            format!(
                "{array} has no values: it only stands in for an array while `{name}` traces a \
                 function; return it, and read it outside"
            )
        } else {
            format!(
                "{array} has no values: it escaped from the function that `{name}` traced, where it \
                 only stood in for an array; return it from that function instead of storing it"
            )
        };
        Error::new(ErrorKind::Traced, message)
    }
}

impl Recording {
    fn id(&mut self, trace: &Arc<Trace>, array: &Array) -> Id {
        if let Some((own, id)) = array.traced()
            && Arc::ptr_eq(own, trace)
        {
            return id;
        }
        let place = self.places.entry(array.address()).or_insert_with(|| {
            self.captured.push(array.clone());
            self.captured.len() - 1
        });
        CAPTURED + *place
    }
}

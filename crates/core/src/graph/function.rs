//! Traced functions, which can be called.

use std::sync::OnceLock;

use super::replay::Replays;
use super::{Graph, Program, Trace, innermost};
use crate::array_type::ArrayType;
use crate::error::or_panic;
use crate::{Array, Error, Explanation, Runtime};

/// A graph with the arrays that it captured. It is optimised when it is first run.
#[derive(Debug)]
pub struct Function {
    pub(crate) graph: Graph,
    /// The graph's last inputs.
    pub(crate) captured: Vec<Array>,
    program: OnceLock<Program>,
    replays: Replays,
}

impl Function {
    pub(crate) fn new(graph: Graph, captured: Vec<Array>) -> Self {
        Function { graph, captured, program: OnceLock::new(), replays: Replays::default() }
    }

    /// Calls `body` with stand-ins for `arguments`. Messages call the transform `name`.
    pub fn trace(
        name: &'static str,
        arguments: &[Array],
        body: impl FnOnce(Vec<Array>) -> Vec<Array>,
    ) -> Self {
        Function::of_types(name, arguments.iter().map(|array| array.of().clone()).collect(), body)
    }

    pub(crate) fn of_types(
        name: &'static str,
        arguments: Vec<ArrayType>,
        body: impl FnOnce(Vec<Array>) -> Vec<Array>,
    ) -> Self {
        let (graph, captured) =
            or_panic(Trace::record(name, arguments, |_, inputs| Ok(body(inputs))));
        Function::new(graph, captured)
    }

    /// Whether it captured a value of an enclosing transform. Then it must not outlive that transform,
    /// and some of its work was recorded there, out of turn.
    pub fn captures_traced(&self) -> bool {
        innermost(&self.captured).is_some()
    }

    /// Whether it was traced for arguments of these types.
    pub(crate) fn takes(&self, arguments: &[Array]) -> bool {
        arguments.iter().chain(&self.captured).map(Array::of).eq(&self.graph.inputs)
    }

    /// Its results. Under another transform it is inlined, unoptimised. Otherwise it takes over the
    /// memory of those arguments that are the last handle to theirs.
    ///
    /// # Panics
    /// If the arguments are not of the types for which it was traced.
    pub fn call(&self, mut arguments: Vec<Array>) -> Vec<Array> {
        assert!(self.takes(&arguments), "the function was traced for other types");
        arguments.extend_from_slice(&self.captured);
        if innermost(&arguments).is_some() {
            return self.graph.inline(arguments);
        }
        let program = self.program();
        let replayed = self.replays.play(program, &arguments);
        replayed.unwrap_or_else(|| program.run(arguments, &Runtime::current()))
    }

    /// What a call would do under the current runtime.
    ///
    /// # Errors
    /// If an operation cannot be planned, or a captured array is known to be poisoned.
    pub fn explain(&self) -> Result<Explanation, Error> {
        for array in self.captured.iter().filter(|array| !array.is_traced()) {
            array.shards()?;
        }
        Explanation::new(self.program().clone(), &Runtime::current())
    }

    /// How many scripts of its tasks it keeps.
    pub fn scripts(&self) -> usize {
        self.replays.scripts()
    }

    fn program(&self) -> &Program {
        self.program.get_or_init(|| Program::new(&self.graph))
    }
}

impl Array {
    /// `body` of `operands`, as one operation: fused if they hold data, and recorded as it is if not.
    #[track_caller]
    pub(crate) fn composed<const N: usize>(
        operands: [&Array; N],
        body: impl FnOnce([&Array; N]) -> Array,
    ) -> Array {
        if innermost(operands).is_some() {
            return body(operands);
        }
        let operands: Vec<_> = operands.into_iter().cloned().collect();
        let body = |x: Vec<Array>| vec![body(std::array::from_fn(|number| &x[number]))];
        Function::trace("an operation", &operands, body).call(operands).remove(0)
    }
}

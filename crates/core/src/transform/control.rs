//! Telling differentiation what to ignore, what to forget, and what to use instead.

use std::cell::Cell;
use std::sync::Arc;

use super::{Body, Function, conform, is_traced};
use crate::Array;
use crate::error::or_panic;
use crate::graph::Trace;
use crate::primitive::Mark;
use crate::primitive::custom::{Custom, Mode};

/// `array`, with a derivative of zero.
pub fn stop_gradient(array: &Array) -> Array {
    if !array.is_traced() {
        return array.clone();
    }
    or_panic(Mark::StopGradient.all(std::slice::from_ref(array))).remove(0)
}

/// The results of `body`. A backward pass computes again whatever else it needs of `body`, which is so
/// not kept in memory. No bit changes.
pub fn recompute(arguments: &[Array], body: impl Body) -> Vec<Array> {
    if !is_traced(arguments) {
        return body(arguments.to_vec());
    }
    // The arguments go along, so that the scope closes in the trace where it opened.
    let entered = or_panic(Mark::Enter.all(arguments));
    let results = body(entered.clone());
    let mut left = or_panic(Mark::Leave.all(&[&results[..], &entered].concat()));
    left.truncate(results.len());
    left
}

/// The results of `body`, whose derivative is `rule(arguments, results, tangents of the arguments)`:
/// the tangents of the results. Reverse mode transposes that.
///
/// # Panics
/// If what the rule returns differs from the results in element types or shapes. It is an error to
/// differentiate with respect to a value that `body` captured.
#[track_caller]
pub fn custom_jvp(
    arguments: &[Array],
    body: impl Body,
    rule: impl FnOnce(&[Array], &[Array], &[Array]) -> Vec<Array>,
) -> Vec<Array> {
    custom("custom_jvp", Mode::Forward, arguments, body, rule)
}

/// The results of `body`, whose derivative is `rule(arguments, results, cotangents of the results)`:
/// the cotangents of the arguments. Forward mode transposes that, if it is linear.
///
/// # Panics
/// If what the rule returns differs from the arguments in element types or shapes. It is an error to
/// differentiate with respect to a value that `body` captured.
#[track_caller]
pub fn custom_vjp(
    arguments: &[Array],
    body: impl Body,
    rule: impl FnOnce(&[Array], &[Array], &[Array]) -> Vec<Array>,
) -> Vec<Array> {
    custom("custom_vjp", Mode::Reverse, arguments, body, rule)
}

#[track_caller]
fn custom(
    name: &'static str,
    mode: Mode,
    x: &[Array],
    body: impl Body,
    rule: impl FnOnce(&[Array], &[Array], &[Array]) -> Vec<Array>,
) -> Vec<Array> {
    let y = body(x.iter().map(stop_gradient).collect());
    if !(is_traced(x) || is_traced(&y)) || y.is_empty() {
        return y;
    }
    let _depth = RuleDepth::enter(name);
    let (seeds, derived) = if mode == Mode::Forward { (x, &y[..]) } else { (&y[..], x) };
    let types = y.iter().chain(x).chain(seeds).map(|array| array.of().clone()).collect();
    let (graph, captured) = or_panic(Trace::record(name, types, |_, inputs| {
        let (outputs, others) = inputs.split_at(y.len());
        let (arguments, seeds) = others.split_at(x.len());
        let what = format!("{name}: what the rule returned");
        conform(&what, &rule(arguments, outputs, seeds), derived.iter().map(Array::of))
    }));
    // The seeds go last, after what the rule captured.
    let operands = [&y[..], x, &captured].concat();
    let Function { graph, .. } =
        Function::trace(name, &[&operands[..], seeds].concat(), |mut inputs| {
            inputs[y.len() + x.len()..].rotate_left(captured.len());
            graph.inline(inputs)
        });
    let custom = Custom { mode, rule: Arc::new(graph), outputs: y.len(), inputs: x.len() };
    or_panic(Array::bind(custom, &operands.iter().collect::<Vec<_>>())).into_vec()
}

/// Counts the rules that this thread is tracing inside one another. A rule is traced with its function,
/// so one that calls that function would otherwise overflow the stack.
struct RuleDepth;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

impl RuleDepth {
    const MOST: usize = 32;

    #[track_caller]
    fn enter(name: &str) -> Self {
        assert!(
            DEPTH.get() < Self::MOST,
            "{name}: rules are nested {} deep; a rule may not call the function that it belongs to, \
             so use the results that it is given, or the plain function",
            Self::MOST
        );
        DEPTH.set(DEPTH.get() + 1);
        RuleDepth
    }
}

impl Drop for RuleDepth {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

//! Small arrays written out, and checks on them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use isoshard_core::transform::Function;
use isoshard_core::{Array, Element, Runtime, internal};

use crate::layouts::sharding;

/// `values`, split over three devices.
pub(crate) fn vector<T: Element>(values: &[T]) -> Array {
    Array::from_slice(&[values.len()], values, &sharding("x=3", "x")).unwrap()
}

/// Checks the type and the bits of the elements.
#[track_caller]
pub(crate) fn assert_same<T: Element>(array: &Array, expected: &[T]) {
    let found = array.to_vec::<T>().unwrap();
    assert!(
        internal::to_bytes(array) == internal::to_bytes(&vector(expected)),
        "{found:?} is not {expected:?}"
    );
}

#[track_caller]
pub(crate) fn assert_panics<T>(operation: impl FnOnce() -> T, expected: &str) {
    let payload = catch_unwind(AssertUnwindSafe(operation)).err().expect("it did not panic");
    let message = payload.downcast_ref::<String>().map(String::as_str);
    let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap();
    assert!(message.contains(expected), "{message}");
}

/// The elements of `operands`' first type that `function` sends between devices, by plan and in fact.
#[track_caller]
pub(crate) fn moved(operands: &[Array], function: impl FnOnce(Vec<Array>) -> Vec<Array>) -> usize {
    let runtime =
        Runtime::builder().threads(1).isolated(true).forbid_gathers(true).build().unwrap();
    runtime.run(|| {
        let function = Function::trace("moved", operands, function);
        let planned = function.explain().unwrap().bytes_moved();
        function.call(operands.to_vec()).iter().for_each(|result| result.wait().unwrap());
        assert_eq!(runtime.bytes_copied(), planned);
        planned as usize / operands[0].dtype().size()
    })
}

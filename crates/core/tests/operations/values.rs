//! Small arrays written out, and checks on them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use isoshard_core::{Array, Element, internal};

use crate::layouts::sharding;

/// `values`, split over three devices.
pub(crate) fn vector<T: Element>(values: &[T]) -> Array {
    Array::from_slice(values, &[values.len()], &sharding("x=3", "x")).unwrap()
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

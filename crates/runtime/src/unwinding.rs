//! Catching the panics of users' code, on threads that must go on.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Cause;

/// What `body` returns, or its panic. This never unwinds.
pub(crate) fn catching<R>(body: impl FnOnce() -> R) -> Result<R, Cause> {
    catch_unwind(AssertUnwindSafe(body)).map_err(into_cause)
}

/// A panic's message. Its `payload` is a user's value, which may panic again as it is dropped.
#[cold]
pub(crate) fn into_cause(payload: Box<dyn Any + Send>) -> Cause {
    let cause = Cause::of_panic(&*payload);
    catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(std::mem::forget);
    cause
}

//! Labels, data and probes that the tests share.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Once;

use isoshard::Runtime;
use isoshard::prelude::*;

axes!(pub(crate) Batch, pub(crate) Seq, pub(crate) Embed);
axes!(pub(crate) Head, pub(crate) Dim, pub(crate) Hidden);
mesh_axes!(pub(crate) X, pub(crate) Y);

pub(crate) fn mesh() -> Mesh<(X, Y)> {
    Mesh::new((X.of(2), Y.of(2))).unwrap()
}

/// The numbers 0 to 7, in four rows of two.
pub(crate) fn counting() -> Tensor<(Batch, Embed)> {
    Tensor::from_fn((Batch.of(4), Embed.of(2)), |[row, column]| (2 * row + column) as f32)
}

pub(crate) fn values<S, T: Element>(tensor: &Tensor<S, T>) -> Vec<T> {
    tensor.to_vec().unwrap()
}

/// The elements on each device.
pub(crate) fn held<S, T: Element>(tensor: &Tensor<S, T>) -> Vec<Vec<T>> {
    tensor.local_shards().unwrap().iter().map(|shard| shard.data().to_vec().unwrap()).collect()
}

/// Runs `test` where every device has private memory and an unrequested gather is an error.
pub(crate) fn strictly(test: impl FnOnce(&Runtime)) {
    let runtime =
        Runtime::builder().threads(2).isolated(true).forbid_gathers(true).build().unwrap();
    runtime.run(|| test(&runtime));
}

/// The result of `f`, and the bytes that went between devices to make it.
pub(crate) fn copying<S, T: Element>(
    runtime: &Runtime,
    f: impl FnOnce() -> Tensor<S, T>,
) -> (Tensor<S, T>, u64) {
    let before = runtime.bytes_copied();
    let result = f();
    result.wait().unwrap();
    (result, runtime.bytes_copied() - before)
}

/// The message that `f` panics with. The panic must point into the calling test's file.
#[track_caller]
pub(crate) fn panic_message<R>(f: impl FnOnce() -> R) -> String {
    thread_local!(static FILE: RefCell<Option<String>> = const { RefCell::new(None) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            FILE.set(info.location().map(|location| location.file().to_owned()));
            report(info);
        }));
    });

    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(f)) else { panic!("no panic") };
    assert_eq!(FILE.take().as_deref(), Some(Location::caller().file()));
    *payload.downcast().unwrap()
}

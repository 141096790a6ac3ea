//! The loop over the slabs of many tensors, on several threads.

use std::sync::Arc;
use std::thread::{Builder, Scope};

use isoshard_layout::Region;
use parking_lot::Mutex;

use super::{CopyOptions, Scratch, Slabs};
use crate::{Error, Result};

/// One thread's memory, which it keeps from slab to slab.
#[derive(Debug, Default)]
pub struct Buffers {
    /// For a slab.
    pub slab: Vec<u8>,
    /// For another form of it.
    pub other: Vec<u8>,
    /// For reading and writing them.
    pub scratch: Scratch,
}

/// The first `len` bytes of `buffer`, which grows to that and never shrinks.
pub(super) fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}

struct Queue<'a, T, P> {
    waiting: std::slice::Iter<'a, T>,
    /// The tensor that is being handed out, and its next slab.
    current: Option<(Arc<P>, Slabs, usize)>,
    turns: u64,
    /// The failure of the earliest turn, so that the message does not depend on timing.
    failure: Option<(u64, Error)>,
}

impl<'a, T, P> Queue<'a, T, P> {
    fn next(
        &mut self,
        prepare: impl Fn(&'a T) -> Result<(P, Slabs)>,
    ) -> Result<Option<(Arc<P>, Region)>> {
        while self.failure.is_none() {
            if let Some((prepared, slabs, next)) = &mut self.current
                && *next < slabs.len()
            {
                *next += 1;
                return Ok(Some((Arc::clone(prepared), slabs.get(*next - 1))));
            }
            let Some(item) = self.waiting.next() else { break };
            let (prepared, slabs) = prepare(item)?;
            self.current = Some((Arc::new(prepared), slabs, 0));
        }
        Ok(None)
    }

    fn has_more(&self) -> bool {
        self.waiting.len() > 0
            || self.current.as_ref().is_some_and(|(_, slabs, next)| *next < slabs.len())
    }
}

/// Has `work` done on each slab of each item. An item is prepared when its turn comes, and dropped after
/// its last slab, so that few are in memory at a time.
///
/// # Errors
/// The earliest in the order of items and slabs. Later slabs are then not started.
pub fn for_each_slab<'a, T: Sync, P: Send + Sync>(
    items: &'a [T],
    options: &CopyOptions,
    prepare: impl Fn(&'a T) -> Result<(P, Slabs)> + Sync,
    work: impl Fn(&P, &Region, &mut Buffers) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new(Queue { waiting: items.iter(), current: None, turns: 0, failure: None });
    let serve = |on_more: &mut dyn FnMut()| {
        let mut buffers = Buffers::default();
        loop {
            let (turn, next, has_more) = {
                let mut queue = queue.lock();
                queue.turns += 1;
                let next = options.check_stop().and_then(|()| queue.next(&prepare));
                (queue.turns, next, queue.has_more())
            };
            let Some(next) = next.transpose() else { return };
            if has_more && next.is_ok() {
                on_more();
            }
            if let Err(error) = next.and_then(|(item, slab)| work(&item, &slab, &mut buffers)) {
                let failure = &mut queue.lock().failure;
                if failure.as_ref().is_none_or(|(earliest, _)| turn < *earliest) {
                    *failure = Some((turn, error));
                }
                return;
            }
        }
    };
    std::thread::scope(|scope| relay(scope, options.threads() - 1, &serve));
    queue.into_inner().failure.map_or(Ok(()), |(_, error)| Err(error))
}

/// Serves on this thread, and starts the first of `more` others once there is a slab for it. A small
/// tensor thus starts none.
fn relay<'a>(
    scope: &'a Scope<'a, '_>,
    mut more: usize,
    serve: &'a (dyn Fn(&mut dyn FnMut()) + Sync),
) {
    serve(&mut || {
        if let Some(more) = std::mem::take(&mut more).checked_sub(1) {
            // A thread that cannot be started only leaves more to the others.
            let _ = Builder::new().spawn_scoped(scope, move || relay(scope, more, serve));
        }
    });
}

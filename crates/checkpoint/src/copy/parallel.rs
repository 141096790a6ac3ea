//! The loop over the slabs of many tensors, on several threads.

use std::sync::Arc;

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
    let serve = || {
        let mut buffers = Buffers::default();
        loop {
            let (turn, next) = {
                let mut queue = queue.lock();
                queue.turns += 1;
                (queue.turns, options.check_stop().and_then(|()| queue.next(&prepare)))
            };
            let Some(next) = next.transpose() else { return };
            if let Err(error) = next.and_then(|(item, slab)| work(&item, &slab, &mut buffers)) {
                let failure = &mut queue.lock().failure;
                if failure.as_ref().is_none_or(|(earliest, _)| turn < *earliest) {
                    *failure = Some((turn, error));
                }
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..options.threads() {
            // A thread that cannot be started only leaves more to the others.
            let _ = std::thread::Builder::new().spawn_scoped(scope, serve);
        }
        serve();
    });
    queue.into_inner().failure.map_or(Ok(()), |(_, error)| Err(error))
}

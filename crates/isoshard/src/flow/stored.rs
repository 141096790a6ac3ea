//! Values that count against the budget.

use std::fmt;
use std::sync::Arc;

use super::{Tiled, Transfer, read, write};
use crate::cluster::locally;
use crate::{Error, Runtime};

/// A value is cut into tiles of at most this part of the budget, so that it may exceed the whole.
const TILES_IN_A_BUDGET: usize = 16;

/// A value that this process keeps between flows, and that spills to disk under a
/// [budget](crate::RuntimeBuilder::memory). Without one it is just shared. Cloning is cheap.
///
/// Nothing here is collective, so a task's body can make and read these.
///
/// ```
/// use isoshard::{Runtime, flow::Stored};
///
/// let runtime = Runtime::builder().memory(64 << 10).build()?;
/// let squares = runtime.run(|| Stored::new((0..50_000_u64).map(|n| n * n).collect::<Vec<_>>()))?;
/// assert!(runtime.memory_use().unwrap().written > 300_000);
/// assert_eq!(squares.get()?[300], 90_000);
/// # Ok::<(), isoshard::Error>(())
/// ```
pub struct Stored<V>(Form<V>);

enum Form<V> {
    Whole(Arc<V>),
    Bytes(Arc<Tiled<u8, 1>>),
}

impl<V: Transfer> Stored<V> {
    /// Keeps `value` under the budget of the [current runtime](Runtime::current).
    ///
    /// # Errors
    /// If it cannot be encoded, or the disk is full.
    pub fn new(value: V) -> Result<Self, Error> {
        Stored::from_arc(Arc::new(value))
    }

    /// [`Stored::new`] for a value that is shared already.
    ///
    /// # Errors
    /// The same.
    pub fn from_arc(value: Arc<V>) -> Result<Self, Error> {
        let Some(budget) = Runtime::current().memory_budget() else {
            return Ok(Stored(Form::Whole(value)));
        };
        let mut bytes = Vec::new();
        value.encode(&mut bytes)?;
        drop(value);
        let tile = bytes.len().min(budget / TILES_IN_A_BUDGET).max(1);
        locally(|| {
            let mut tiled = Tiled::zeros([bytes.len()], [tile])?;
            super::run(|f| {
                let all = f.bind_tiled(&mut tiled);
                bytes.chunks(tile).enumerate().try_for_each(|(number, bytes)| {
                    let part = write(all.tile([tile], [number]));
                    f.with(part, |mut view| view.as_mut_slice().copy_from_slice(bytes))
                })
            })?;
            Ok(Stored(Form::Bytes(Arc::new(tiled))))
        })
    }

    /// The value. If it was stored under a budget, this is a new copy, which the budget does not cover.
    ///
    /// # Errors
    /// If it cannot be fetched or decoded.
    pub fn get(&self) -> Result<Arc<V>, Error> {
        let tiled = match &self.0 {
            Form::Whole(value) => return Ok(Arc::clone(value)),
            Form::Bytes(tiled) => tiled,
        };
        let mut bytes = Vec::with_capacity(tiled.shape()[0]);
        locally(|| {
            super::run(|f| {
                let all = f.bind_tiled_ref(tiled);
                (0..tiled.tile_counts()[0]).try_for_each(|number| {
                    let part = read(all.tile(tiled.tile_shape(), [number]));
                    f.with(part, |view| bytes.extend_from_slice(view.as_slice()))
                })
            })
        })?;
        Ok(Arc::new(V::decode(&mut &bytes[..])?))
    }
}

impl<V> Clone for Stored<V> {
    fn clone(&self) -> Self {
        Stored(match &self.0 {
            Form::Whole(value) => Form::Whole(Arc::clone(value)),
            Form::Bytes(tiled) => Form::Bytes(Arc::clone(tiled)),
        })
    }
}

impl<V> fmt::Debug for Stored<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored").finish_non_exhaustive()
    }
}

//! Taking data into a flow.

use isoshard_core::internal;

use super::tiled::check_type;
use super::{Flow, Held, Mutable, Part, Pod, ReadOnly, Tiled, Transfer};
use crate::layout::{Device, Region};
use crate::{Array, Error, Number};

/// One block of an [`Array`] in a flow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardPart<'f, T, const N: usize = 2, M = Mutable> {
    /// The first device that holds it.
    pub device: Device,
    /// Which elements of the whole array it has.
    pub region: Region,
    /// Those elements, counted from the block's corner.
    pub part: Part<'f, T, N, M>,
}

impl<'f, 'env> Flow<'f, 'env> {
    /// Borrows `data` until the flow ends, as a row-major array of the given shape. On several ranks,
    /// it must be the same on each, and is so again afterwards.
    ///
    /// # Panics
    /// If the shape does not fit the number of elements.
    #[track_caller]
    pub fn bind<T: Pod, const N: usize>(
        self,
        data: &'env mut [T],
        shape: [usize; N],
    ) -> Part<'f, T, N> {
        self.0.bind(data, shape)
    }

    /// [`Flow::bind`] for data that tasks only read.
    ///
    /// # Panics
    /// The same.
    #[track_caller]
    pub fn bind_ref<T: Pod, const N: usize>(
        self,
        data: &'env [T],
        shape: [usize; N],
    ) -> Part<'f, T, N, ReadOnly> {
        self.0.bind_ref(data, shape)
    }

    /// Borrows a value, which tasks then read or update whole.
    pub fn bind_value<V: Transfer>(self, value: &'env mut V) -> Held<'f, V> {
        self.0.bind_value(value)
    }

    /// [`Flow::bind_value`] for a value that cannot leave this process's memory. On several ranks, a task
    /// that updates it runs on each.
    pub fn bind_local<V: Send + 'static>(self, value: &'env mut V) -> Held<'f, V> {
        self.0.bind_local(value)
    }

    /// Borrows a tiled buffer.
    ///
    /// # Panics
    /// If it has tiles on other ranks, and this flow runs on one alone.
    #[track_caller]
    pub fn bind_tiled<T: Pod, const N: usize>(
        self,
        tiled: &'env mut Tiled<T, N>,
    ) -> Part<'f, T, N> {
        self.0.bind_buffer(&tiled.buffer, tiled.homes_or_panic())
    }

    /// [`Flow::bind_tiled`] for a buffer that tasks only read.
    ///
    /// # Panics
    /// The same.
    #[track_caller]
    pub fn bind_tiled_ref<T: Pod, const N: usize>(
        self,
        tiled: &'env Tiled<T, N>,
    ) -> Part<'f, T, N, ReadOnly> {
        self.0.bind_buffer(&tiled.buffer, tiled.homes_or_panic())
    }

    /// Borrows the shards of `array`, one for each distinct block that is not empty, in the order of
    /// its mesh. What tasks write there is in the array afterwards, on every replica.
    ///
    /// Arrays share memory, so each device first copies its shard, and clones of `array` do not change.
    ///
    /// # Errors
    /// If `T` and `N` are not its element type and rank, or it is traced or known to be poisoned.
    pub fn bind_shards<T: Number, const N: usize>(
        self,
        array: &'env mut Array,
    ) -> Result<Vec<ShardPart<'f, T, N>>, Error> {
        let (private, shards) = self.shards(array)?;
        *array = private;
        Ok(shards)
    }

    /// [`Flow::bind_shards`] for an array that tasks only read. It copies too, so that every NaN is
    /// the one NaN, and the copy lasts until the flow ends. Bind an array once, outside any loop.
    ///
    /// # Errors
    /// The same.
    pub fn bind_shards_ref<T: Number, const N: usize>(
        self,
        array: &Array,
    ) -> Result<Vec<ShardPart<'f, T, N, ReadOnly>>, Error> {
        Ok(self.shards(array)?.1)
    }

    fn shards<T: Number, const N: usize, M>(
        self,
        array: &Array,
    ) -> Result<(Array, Vec<ShardPart<'f, T, N, M>>), Error> {
        check_type::<T, N>(array)?;
        let (private, shards) = internal::with_private_shards(array)?;
        let bind = |(device, region, buffer, homes)| ShardPart {
            device,
            region,
            part: self.0.bind_buffer(&buffer, homes),
        };
        Ok((private, shards.into_iter().map(bind).collect()))
    }
}

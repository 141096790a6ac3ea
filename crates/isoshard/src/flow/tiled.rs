//! Buffers that the runtime owns.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;

use isoshard_core::internal::{self, ByteSize};
use isoshard_runtime::ranks::{Homes, Owners, Seat};

use super::{Pod, Tiling, read, write};
use crate::layout::{Device, Mesh, NamedSharding};
use crate::{Array, Error, ErrorKind, Number, Runtime};

const MOST_TILES: usize = 1 << 24;

/// An array of `N` axes that is stored tile by tile, and outlives the flows that work on it.
///
/// A tile takes memory only once a task touches it, and under a [budget](crate::RuntimeBuilder::memory)
/// it spills to disk. Tasks may name any region. One that lies within a tile is used in place, and
/// one that spans tiles is copied together for the task. On several [ranks](crate::cluster), each holds the
/// tiles that its devices [own](Tiling).
///
/// ```
/// use isoshard::flow::{self, Tiled, rw};
///
/// let mut matrix = Tiled::from_fn([4, 4], [2, 2], |[row, _]| row as f32)?;
/// flow::run(|f| f.spawn(rw(f.bind_tiled(&mut matrix).upper()), |mut upper| upper.fill(9.0)))?;
/// assert_eq!(matrix.to_vec()?[8..12], [2.0, 2.0, 9.0, 9.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
pub struct Tiled<T, const N: usize = 2> {
    pub(super) buffer: isoshard_runtime::Part,
    shape: [usize; N],
    tile: [usize; N],
    owners: Owners,
    homes: Homes,
    /// The rank whose tiles it has, if it was made among several.
    seat: Option<Seat>,
    element: PhantomData<T>,
}

impl<T: Pod + Send + Sync, const N: usize> Tiled<T, N> {
    /// Zeros, cut as `tiling` says, under the budget of the [current runtime](Runtime::current).
    ///
    /// # Errors
    /// If a side of the tile or of the grid is zero, there would be over 4096 owners or 2^24 tiles, or the
    /// whole would not fit in memory, or under a budget on disk.
    pub fn zeros(shape: [usize; N], tiling: impl Into<Tiling<N>>) -> Result<Self, Error> {
        let tiling @ Tiling { tile, .. } = tiling.into();
        const { assert!(size_of::<T>() > 0, "an element has at least one byte") };
        let refuse = |kind, why: String| {
            Err(Error::new(kind, format!("{shape:?} in tiles of {tile:?}: {why}")))
        };
        if tile.contains(&0) {
            return refuse(ErrorKind::Argument, "a tile has no elements".to_owned());
        }
        // An empty buffer must be as modest as one that has elements.
        let product = |lens: [usize; N], first| {
            lens.iter().fold(first, |n: usize, &len| n.saturating_mul(len.max(1)))
        };
        if let Some(grid) =
            tiling.grid.filter(|grid| grid.contains(&0) || product(*grid, 1) > Mesh::MAX_DEVICES)
        {
            let why = format!("the grid {grid:?} must have from 1 to {} owners", Mesh::MAX_DEVICES);
            return refuse(ErrorKind::Argument, why);
        }
        let (runtime, bytes) = (Runtime::current(), product(shape, size_of::<T>()));
        let limit = runtime.memory_limit().min(isize::MAX as usize / 4);
        if bytes > limit {
            let (bytes, limit) = (ByteSize(bytes as u64), ByteSize(limit as u64));
            return refuse(
                ErrorKind::OutOfMemory,
                format!("it takes {bytes}, and there is room for {limit}"),
            );
        } else if product(from_fn(|axis| shape[axis].div_ceil(tile[axis])), 1) > MOST_TILES {
            return refuse(ErrorKind::Argument, format!("there may be at most {MOST_TILES} tiles"));
        }
        let budget = internal::engine(&runtime).0.budget();
        let buffer = isoshard_runtime::Part::tiled((&shape, &tile), size_of::<T>(), None, budget);
        let (counts, seat) = (from_fn(|axis| shape[axis].div_ceil(tile[axis])), internal::seat());
        let owners = tiling
            .owners(counts, seat.map_or((1, 1), |seat| (seat.ranks, seat.devices_at_a_time.get())));
        let homes = seat.map_or(Homes::Everywhere, |_| Homes::Tiles(owners.clone()));
        Ok(Tiled { buffer, shape, tile, owners, homes, seat, element: PhantomData })
    }

    /// What `element` returns for each index. Tiles are filled in parallel, each by its owner.
    ///
    /// # Errors
    /// If `element` panics or a tile cannot be stored, and as [`Tiled::zeros`].
    #[track_caller]
    pub fn from_fn(
        shape: [usize; N],
        tiling: impl Into<Tiling<N>>,
        element: impl Fn([usize; N]) -> T + Sync,
    ) -> Result<Self, Error> {
        let (mut tiled, element) = (Tiled::zeros(shape, tiling)?, &element);
        let tile = tiled.tile;
        let (mut indices, site) = (tiled.indices(), std::panic::Location::caller());
        super::run(|f| {
            let all = f.bind_tiled(&mut tiled);
            indices.try_for_each(|place| {
                f.task().name("from_fn").at(site).spawn(
                    write(all.tile(tile, place)),
                    move |mut view| {
                        view.for_each_mut(|index, slot| {
                            *slot = element(from_fn(|axis| place[axis] * tile[axis] + index[axis]))
                        });
                    },
                )
            })
        })?;
        Ok(tiled)
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The shape of a tile. The last along an axis may be shorter.
    pub fn tile_shape(&self) -> [usize; N] {
        self.tile
    }

    /// The number of tiles along each axis.
    pub fn tile_counts(&self) -> [usize; N] {
        from_fn(|axis| self.shape[axis].div_ceil(self.tile[axis]))
    }

    /// The device that owns the tile at `index`.
    ///
    /// # Panics
    /// If there is no such tile.
    #[track_caller]
    pub fn owner(&self, index: [usize; N]) -> Device {
        let counts = self.tile_counts();
        assert!(
            (0..N).all(|axis| index[axis] < counts[axis]),
            "owner: {self:?} has no tile {index:?}"
        );
        self.owners.of((0..N).fold(0, |number, axis| number * counts[axis] + index[axis]))
    }

    /// Waits for all work, then gives the bytes of its tiles that have memory in this process. Those under a
    /// budget are counted by [`Runtime::memory_use`] instead.
    pub fn resident_bytes(&self) -> usize {
        internal::engine(&Runtime::current()).0.drain();
        self.buffer.resident()
    }

    /// Copies the elements out, in row-major order. On several ranks, each gets them all.
    ///
    /// # Errors
    /// If a flow that wrote here failed, or a tile cannot be fetched.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        self.homes()?;
        let (shape, tile) = (self.shape, self.tile);
        let mut values = vec![T::zeroed(); shape.iter().product()];
        super::run(|f| {
            let (from, to) = (f.bind_tiled_ref(self), f.bind(&mut values, shape));
            self.indices().try_for_each(|place| {
                let arguments = (read(from.tile(tile, place)), super::rw(to.tile(tile, place)));
                f.task()
                    .name("to_vec")
                    .on(self.owner(place))
                    .spawn(arguments, |(from, mut to)| to.copy_from(from))
            })
        })?;
        Ok(values)
    }

    /// The place of each tile, in row-major order.
    fn indices(&self) -> impl Iterator<Item = [usize; N]> + use<T, N> {
        let counts = self.tile_counts();
        let stride = move |axis: usize| counts[axis + 1..].iter().product::<usize>();
        (0..counts.iter().product())
            .map(move |number| from_fn(|axis| number / stride(axis) % counts[axis]))
    }
}

impl<T, const N: usize> Tiled<T, N> {
    /// The ranks that hold its tiles, if this thread can reach them.
    fn homes(&self) -> Result<&Homes, Error> {
        if self.seat.is_some_and(|seat| internal::seat() != Some(seat)) {
            let message = format!(
                "{self:?} has tiles on other ranks, which a task, a call of `locally` or another set \
                 of ranks cannot reach"
            );
            return Err(Error::new(ErrorKind::Ranks, message));
        }
        Ok(&self.homes)
    }

    #[track_caller]
    pub(super) fn homes_or_panic(&self) -> Homes {
        internal::or_panic(self.homes()).clone()
    }
}

impl<T: Number, const N: usize> Tiled<T, N> {
    /// A copy of `array`, cut as `tiling` says.
    ///
    /// # Errors
    /// If `T` and `N` are not its element type and rank, it is traced or known to be poisoned, and as
    /// [`Tiled::zeros`].
    pub fn from_array(array: &Array, tiling: impl Into<Tiling<N>>) -> Result<Self, Error> {
        check_type::<T, N>(array)?;
        let tiled = Tiled::zeros(from_fn(|axis| array.shape()[axis]), tiling)?;
        internal::copy_into_buffer(array, (&tiled.buffer, &tiled.tile, &tiled.homes))?;
        Ok(tiled)
    }

    /// A copy as an array with the given sharding, or an unplaced one for `None`.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn to_array<'a>(
        &self,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        internal::from_buffer((&self.buffer, &self.tile, self.homes()?), T::DTYPE, sharding.into())
    }
}

pub(super) fn check_type<T: Number, const N: usize>(array: &Array) -> Result<(), Error> {
    let kind = match (array.dtype() == T::DTYPE, array.rank() == N) {
        (true, true) => return Ok(()),
        (false, _) => ErrorKind::DType,
        (true, false) => ErrorKind::Shape,
    };
    Err(Error::new(kind, format!("cannot take {array} as {} of rank {N}", T::DTYPE)))
}

impl<T, const N: usize> fmt::Debug for Tiled<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tiled").field("shape", &self.shape).field("tile", &self.tile).finish()
    }
}

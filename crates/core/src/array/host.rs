//! Values on their way in and out. Both ways they stream in row-major order through a small chunk,
//! so that nobody needs room for the whole.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use isoshard_kernels::{self as kernels, Dims, ViewMut};
use isoshard_layout::{Device, Placement, Region};
use isoshard_runtime::ranks::What;
use isoshard_runtime::{Access, Part};

use super::Array;
use super::blank::Blank;
use super::reading::Reading;
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::error::{refuse, task_error};
use crate::lower::{self, Shards};
use crate::runtime::Room;
use crate::{Element, Error, Runtime, cluster};

/// The most elements in a chunk.
const CHUNK: usize = 1 << 18;

/// The ranks that are given the values of an array that spans them.
#[derive(Clone, Copy)]
pub(crate) enum Audience {
    All,
    Leader,
}

/// The step of waiting for an array of some type.
struct Wait(ArrayType);

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "waiting for {}", self.0)
    }
}

impl Array {
    /// Waits until the values are computed, helping with the work meanwhile.
    ///
    /// # Errors
    /// If an operation that they depend on failed, or the array is traced.
    pub fn wait(&self) -> Result<(), Error> {
        let runtime = Runtime::current();
        let own = Access::new(self.shards_for(&runtime)?.1.parts().cloned(), []).complete();
        let agreed = match runtime.seat_on(self.sharding().mesh()) {
            Some(_) => {
                let what = What::Other(Arc::new(Wait(self.of().clone())));
                runtime.executor().agree((("wait", self.of()), what), own)
            }
            None => own,
        };
        agreed.map_err(task_error)
    }

    /// Waits for the values and copies them out, in row-major order.
    ///
    /// # Errors
    /// If `T` is not the element type, and as [`Array::wait`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, Error> {
        if T::DTYPE != self.dtype() {
            refuse!(DType, "cannot read {self} as {}; ask for its own type, or cast it", T::DTYPE);
        }
        self.wait()?;
        let mut values = Vec::with_capacity(self.len());
        self.read_chunks::<T::Stored>(Audience::All, |chunk| {
            values.extend_from_slice(bytemuck::checked::cast_slice(chunk));
            Ok(())
        })?;
        Ok(values)
    }

    /// Waits for the only element.
    ///
    /// # Errors
    /// If there is not exactly one, and as [`Array::to_vec`].
    pub fn item<T: Element>(&self) -> Result<T, Error> {
        if self.len() != 1 {
            refuse!(Shape, "item: {self} has {} elements, not one", self.len());
        }
        Ok(self.to_vec()?[0])
    }

    /// Hands `take` the bytes of all elements.
    pub(crate) fn read_bytes(
        &self,
        audience: Audience,
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.wait()?;
        with_type!(any T = self.dtype() => self.read_chunks::<T>(audience, |chunk| take(bytemuck::cast_slice(chunk))))
    }

    fn read_chunks<T: Element + Pod>(
        &self,
        audience: Audience,
        mut take: impl FnMut(&[T]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let runtime = Runtime::current();
        let (seat, own) =
            (runtime.seat_on(self.sharding().mesh()), runtime.seat().map_or(0, |seat| seat.rank));
        let (readers, len) = match (seat, audience) {
            (None, _) => (own..own + 1, chunk_len(runtime.room_for(self.shards()?.1.parts()))),
            (Some(seat), Audience::All) => (0..seat.ranks, CHUNK),
            (Some(_), Audience::Leader) => (0..1, CHUNK),
        };
        let (reading, mut outcome) =
            (Reading::new(self, &runtime, ("reading an array's values", readers.len()))?, Ok(()));
        let most = runtime
            .room_for(self.shards()?.1.parts())
            .map_or(usize::MAX, |room| chunk_len(Some(room)));
        for_each_chunk(self.shape(), len, |region, chunk: &mut [T]| {
            let parts = reading.parts(region, readers.clone());
            let read = || {
                for (within, part) in parts {
                    let whole = ViewMut::new(&mut *chunk, &region.shape().collect::<Dims>());
                    let mut target = narrowed(whole, &within, ViewMut::narrow);
                    // A chunk has the same size on all ranks, whatever their budgets.
                    for piece in boxes(&part.shape(), 0..within.len(), most) {
                        read_part(
                            &runtime,
                            part.slice(&piece),
                            narrowed(target.reborrow(), &piece, ViewMut::narrow),
                        )?;
                    }
                }
                chunk.iter_mut().for_each(|value| *value = value.outward());
                take(chunk)
            };
            if outcome.is_ok() && readers.contains(&own) {
                outcome = read();
            }
            // After a failure here, the other ranks still need their messages.
            if seat.is_some() { Ok(()) } else { outcome.clone() }
        })?;
        drop(reading);
        if seat.is_some() { cluster::agree(outcome) } else { outcome }
    }

    /// This process's first shard of each block, in a form that can be read by rows.
    pub(super) fn readable_shards(&self, runtime: &Runtime) -> Result<(&Placement, Shards), Error> {
        let (placement, shards) = self.shards_for(runtime)?;
        let room = runtime.room_for(shards.parts());
        // Rows that cross the grain of spilled tiles would have each of those read many times.
        let straighten = |(position, shard): (usize, &Part)| {
            shards
                .first_of(placement.replicas(position))
                .filter(|(first, _)| *first == position)?;
            if room.is_none() || !shard.is_transposed() {
                return Some((position, shard.clone()));
            }
            let copy = runtime.allocate(&shard.shape(), self.dtype(), Device::cpu(0));
            lower::copy(runtime, self.dtype(), shard, &copy, false);
            Some((position, copy))
        };
        Ok((placement, shards.iter().filter_map(straighten).collect()))
    }

    /// Makes an array of the values that `fill` puts in one chunk after another.
    pub(crate) fn from_chunks<T: Element>(
        of: ArrayType,
        mut fill: impl FnMut(&Region, &mut [T]) -> Result<(), Error>,
    ) -> Result<Array, Error> {
        let runtime = Runtime::current();
        let blank = Blank::new(of, &runtime)?;
        let is_spread = runtime.seat_on(blank.of.mesh()).is_some();
        for_each_chunk(
            &blank.of.shape,
            chunk_len(runtime.room_for([])),
            |region, chunk: &mut [T]| {
                fill(region, chunk)?;
                let filled = blank.fill::<T::Stored>(&runtime, region, bytemuck::cast_slice(chunk));
                // It has poisoned the shard, and all ranks hear of that when they read.
                if is_spread { Ok(()) } else { filled }
            },
        )?;
        Ok(blank.into_array(&runtime))
    }
}

/// Waits for the elements of `part`, and copies them out.
pub(super) fn read_part<T: Element + Pod>(
    runtime: &Runtime,
    part: Part,
    to: ViewMut<T>,
) -> Result<(), Error> {
    Access::new([part], [])
        .run(|reads, _| kernels::copy(runtime.isa(), &reads[0].view(), to))
        .map_err(task_error)
}

/// The box `region` of a view.
pub(super) fn narrowed<V>(view: V, region: &Region, narrow: fn(V, usize, Range<usize>) -> V) -> V {
    region
        .ranges()
        .iter()
        .enumerate()
        .fold(view, |view, (dim, range)| narrow(view, dim, range.clone()))
}

/// The most elements that enter or leave an array at once.
pub(super) fn chunk_len(room: Option<Room>) -> usize {
    room.map_or(CHUNK, |room| CHUNK.min(8 * room.elements()))
}

/// Calls `visit` with boxes of up to `len` elements that are consecutive in row-major order, and room for their elements.
fn for_each_chunk<T: Element>(
    shape: &[usize],
    len: usize,
    mut visit: impl FnMut(&Region, &mut [T]) -> Result<(), Error>,
) -> Result<(), Error> {
    // A chunk spans whole inner dimensions, part of one more, and one index of the rest.
    let mut left = len;
    let mut steps = Dims::from(shape);
    for step in steps.iter_mut().rev() {
        *step = left.min(*step).max(1);
        left /= *step;
    }
    let mut chunk = vec![T::default(); steps.iter().product()];
    let mut result = Ok(());
    lower::for_each_box(shape, &steps, |region| {
        if result.is_ok() {
            result = visit(&region, &mut chunk[..region.len()]);
        }
    });
    result
}

/// Cuts a run of a row-major array into boxes of at most `most` elements, in order.
pub(super) fn boxes(
    shape: &[usize],
    mut run: Range<usize>,
    most: usize,
) -> impl Iterator<Item = Region> {
    std::iter::from_fn(move || {
        let mut room = run.len().min(most);
        let mut ranges: Vec<_> = shape.iter().map(|_| 0..0).collect();
        let mut rest = run.start;
        for (range, &len) in ranges.iter_mut().zip(shape).rev() {
            let start = rest % len;
            *range = start..len.min(start + room);
            // Only a dimension that is whole lets the box grow along the next.
            room = if range.len() == len { room / len } else { 1 };
            rest /= len;
        }
        let region: Region = ranges.into_iter().collect();
        let is_left = !run.is_empty();
        run.start += region.len();
        is_left.then_some(region)
    })
}

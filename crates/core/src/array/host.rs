//! Values on their way in and out. Both ways they stream in row-major order through a small chunk,
//! so that nobody needs room for the whole.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use isoshard_kernels::{self as kernels, Dims, View, ViewMut};
use isoshard_layout::{Device, Placement, Region};
use isoshard_runtime::{Access, Part};
use smallvec::smallvec;

use super::{Array, Data};
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::error::{refuse, task_error};
use crate::explanation::ByteSize;
use crate::lower::{self, Shards};
use crate::runtime::Room;
use crate::{Element, Error, Runtime};

/// The most elements in a chunk.
const CHUNK: usize = 1 << 18;

impl Array {
    /// Waits until the values are computed, helping with the work meanwhile.
    ///
    /// # Errors
    /// If an operation that they depend on failed, or the array is traced.
    pub fn wait(&self) -> Result<(), Error> {
        let shards = self.shards()?.1.iter().flatten().cloned();
        Access::new(shards, []).wait().map_err(task_error)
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
        self.read_chunks::<T::Stored, _>(|chunk| {
            values.extend_from_slice(bytemuck::checked::cast_slice(chunk));
            Ok::<_, Error>(())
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
    pub(crate) fn read_bytes<E: From<Error>>(
        &self,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.wait()?;
        with_type!(any T = self.dtype() => self.read_chunks::<T, E>(|chunk| take(bytemuck::cast_slice(chunk))))
    }

    fn read_chunks<T: Element + Pod, E: From<Error>>(
        &self,
        mut take: impl FnMut(&[T]) -> Result<(), E>,
    ) -> Result<(), E> {
        let runtime = Runtime::current();
        let room = runtime.room_for(self.shards()?.1.iter().flatten());
        let (placement, shards) = self.readable_shards(&runtime)?;
        for_each_chunk(self.shape(), room, |region, chunk: &mut [T]| {
            for (within, part) in parts_of(region, placement, &shards) {
                let whole = ViewMut::new(&mut *chunk, &region.shape().collect::<Dims>());
                read_part(&runtime, part, narrowed(whole, &within, ViewMut::narrow))?;
            }
            chunk.iter_mut().for_each(|value| *value = value.outward());
            take(chunk)
        })
    }

    /// The shard of the first holder of each block, in a form that can be read by rows.
    pub(super) fn readable_shards(&self, runtime: &Runtime) -> Result<(&Placement, Shards), Error> {
        let (placement, shards) = self.shards()?;
        let room = runtime.room_for(shards.iter().flatten());
        // Rows that cross the grain of spilled tiles would have each of those read many times.
        let straighten = |(position, shard): (usize, &Option<Part>)| {
            let shard = shard.as_ref().filter(|_| placement.replicas(position)[0] == position)?;
            if room.is_none() || !shard.is_transposed() {
                return Some(shard.clone());
            }
            let copy = runtime.allocate(&shard.shape(), self.dtype(), Device::cpu(0));
            lower::copy(runtime, self.dtype(), shard, &copy, false);
            Some(copy)
        };
        Ok((placement, shards.iter().enumerate().map(straighten).collect()))
    }

    /// Makes an array of the values that `fill` puts in one chunk after another.
    pub(crate) fn from_chunks<T: Element>(
        of: ArrayType,
        mut fill: impl FnMut(&Region, &mut [T]) -> Result<(), Error>,
    ) -> Result<Array, Error> {
        let runtime = Runtime::current();
        let blank = Blank::new(of, &runtime)?;
        for_each_chunk(&blank.of.shape, runtime.room_for([]), |region, chunk: &mut [T]| {
            fill(region, chunk)?;
            blank.fill::<T::Stored>(&runtime, region, bytemuck::cast_slice(chunk))
        })?;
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

/// The shards of an array that is being filled from outside. Threads can fill disjoint boxes at once.
pub(super) struct Blank {
    of: ArrayType,
    placement: Placement,
    shards: Shards,
}

impl Blank {
    pub(super) fn new(of: ArrayType, runtime: &Runtime) -> Result<Self, Error> {
        let placement = Placement::of(&of.sharding, &of.shape)?;
        check_fits(&of, runtime)?;
        let devices = placement.mesh().devices();
        let mut shards: Shards = smallvec![None; devices.len()];
        for (position, block) in placement.blocks() {
            let shared =
                shards[placement.replicas(position)[0]].clone().filter(|_| !runtime.is_isolated());
            let new =
                || runtime.allocate(&block.shape().collect::<Dims>(), of.dtype, devices[position]);
            shards[position] = Some(shared.unwrap_or_else(new));
        }
        Ok(Blank { of, placement, shards })
    }

    /// Gives the row-major elements of `region` to the first holder of each.
    pub(super) fn fill<T: Element + Pod>(
        &self,
        runtime: &Runtime,
        region: &Region,
        values: &[T],
    ) -> Result<(), Error> {
        for (within, part) in parts_of(region, &self.placement, &self.shards) {
            let whole = View::new(values, &region.shape().collect::<Dims>());
            let from = narrowed(whole, &within, View::narrow);
            Access::new([], [part])
                .overwriting()
                .run(|_, writes| kernels::copy(runtime.isa(), &from, writes[0].view()))
                .map_err(task_error)?;
        }
        Ok(())
    }

    /// The array, once every element has been filled.
    pub(super) fn into_array(self, runtime: &Runtime) -> Array {
        let Blank { of, placement, shards } = self;
        for (position, _) in placement.blocks().filter(|_| runtime.is_isolated()) {
            let first = placement.replicas(position)[0];
            if let (true, Some(from), Some(to)) =
                (first != position, &shards[first], &shards[position])
            {
                lower::copy(runtime, of.dtype, from, to, false);
            }
        }
        Array::new(of, Data::Shards(Arc::new(placement), shards))
    }
}

/// Refuses an array that is larger than memory by itself, before any work is queued for it.
pub(super) fn check_fits(of: &ArrayType, runtime: &Runtime) -> Result<(), Error> {
    let bytes =
        of.shape.iter().fold(of.dtype.size() as u64, |n, &len| n.saturating_mul(len as u64));
    let limit = runtime.memory_limit() as u64;
    if let Some(budget) = runtime.memory_budget().filter(|&budget| budget < Room::LEAST_BUDGET) {
        let needed = Room::LEAST_BUDGET;
        refuse!(
            OutOfMemory,
            "a task on arrays needs {needed} bytes at once, and the memory budget is {budget} bytes"
        );
    }
    if bytes > limit {
        refuse!(
            OutOfMemory,
            "{of} takes {}, and {} {}",
            ByteSize(bytes),
            if runtime.memory_budget().is_some() {
                "memory and the spill folder hold"
            } else {
                "memory holds"
            },
            ByteSize(limit)
        );
    }
    Ok(())
}

/// The box `region` of a view.
fn narrowed<V>(view: V, region: &Region, narrow: fn(V, usize, Range<usize>) -> V) -> V {
    region
        .ranges()
        .iter()
        .enumerate()
        .fold(view, |view, (dim, range)| narrow(view, dim, range.clone()))
}

/// The boxes that make up `region`, counted from its corner, each with its first holder's part.
pub(super) fn parts_of(
    region: &Region,
    placement: &Placement,
    shards: &[Option<Part>],
) -> Vec<(Region, Part)> {
    let part = |(piece, holders): (Region, &[usize])| {
        let held = placement.block(holders[0]).zip(shards[holders[0]].as_ref());
        let (block, shard) = held.expect("a holder has a shard");
        (piece.within(region), shard.slice(&piece.within(block)))
    };
    placement.sources(region).into_iter().map(part).collect()
}

/// The most elements that enter or leave an array at once.
pub(super) fn chunk_len(room: Option<Room>) -> usize {
    room.map_or(CHUNK, |room| CHUNK.min(8 * room.elements()))
}

/// Calls `visit` with boxes that are consecutive in row-major order, and room for their elements.
fn for_each_chunk<T: Element, E>(
    shape: &[usize],
    room: Option<Room>,
    mut visit: impl FnMut(&Region, &mut [T]) -> Result<(), E>,
) -> Result<(), E> {
    // A chunk spans whole inner dimensions, part of one more, and one index of the rest.
    let mut left = chunk_len(room);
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

//! Arrays to and from checkpoints. Shards are shown to the writers as if they were files, and are
//! filled from the readers a slab at a time, so neither way needs room for a whole array.

use std::sync::Arc;

use bytemuck::Pod;
use isoshard_checkpoint::copy::{Buffers, CopyOptions, Reader, Tally, cast, for_each_slab};
use isoshard_checkpoint::io::{Memory, Storage};
use isoshard_checkpoint::model::{Entry, Format, Layout, Stored, StoredType, View};
use isoshard_checkpoint::{Checkpoint, quoted};
use isoshard_kernels::Dims;
use isoshard_layout::affine::AffineMap;
use isoshard_layout::{NamedSharding, Region};
use isoshard_runtime::Part;
use parking_lot::Mutex;

use super::Array;
use super::host::{Blank, boxes, chunk_len, read_part};
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::error::checkpoint_error;
use crate::{DType, Element, Error, Runtime};

macro_rules! stored_types {
    ($($dtype:ident)*) => {
        /// The type in which files hold `dtype`.
        pub fn stored_type(dtype: DType) -> StoredType {
            match dtype {
                $(DType::$dtype => StoredType::$dtype,)*
                other => unreachable!("{other} has no stored type"),
            }
        }

        /// The type in which arrays hold `stored`, if they can.
        pub fn array_type(stored: StoredType) -> Option<DType> {
            match stored {
                $(StoredType::$dtype => Some(DType::$dtype),)*
                _ => None,
            }
        }
    };
}
stored_types!(Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64);

/// `options`, within the threads and the memory budget of the current runtime.
pub fn within_runtime(options: &CopyOptions) -> CopyOptions {
    let runtime = Runtime::current();
    // The budget is for the arrays, so buffers take no more than a fraction on top of it.
    let spare = runtime.memory_budget().map_or(u64::MAX, |budget| budget as u64 / 4);
    let threads = options.threads.or(Some(runtime.threads()));
    CopyOptions { memory: options.memory.min(spare), threads, ..options.clone() }
}

/// Waits for the arrays, and gives a checkpoint whose files are their shards. The rank of a shard is
/// the first position in its mesh that holds it.
///
/// # Errors
/// As [`Array::wait`], with the name of the array.
pub fn as_checkpoint(arrays: &[(String, Array)]) -> Result<Checkpoint, Error> {
    let (mut storage, runtime) = (Storage::default(), Runtime::current());
    let mut entry = |(name, array): &(String, Array)| {
        array.wait().map_err(|error| error.about(quoted(name)))?;
        let (placement, shards) = array.readable_shards(&runtime)?;
        let (mut blocks, mut views) = (Vec::new(), Vec::new());
        for (position, block) in placement.blocks() {
            let Some(part) = shards.get(position).cloned() else { continue };
            let (shape, len) = (part.shape(), part.size() as u64);
            let shard = ShardBytes { part, dtype: array.dtype(), runtime: runtime.clone() };
            let (_, blob) = storage.add_memory(name, len, Arc::new(shard));
            views.push(Some(View::dense(blob, 0, &shape)));
            blocks.push((position, block.clone()));
        }
        if blocks.is_empty() {
            blocks.push((0, Region::whole(array.shape())));
            views.push(None);
        }
        let shape = Dims::from(array.shape());
        let layout = Layout::new(move || {
            let map = AffineMap::from_regions(&shape, blocks.iter().cloned());
            Ok(Stored { map: map.expect("the blocks tile the array"), views: views.clone() })
        });
        Ok(Entry::new(name.clone(), stored_type(array.dtype()), array.shape(), layout))
    };
    let entries = arrays.iter().map(&mut entry).collect::<Result<_, Error>>()?;
    let devices = arrays.iter().map(|(_, array)| array.sharding().mesh().devices().len());
    let ranks = devices.max().unwrap_or(1);
    Ok(Checkpoint { ranks, ..Checkpoint::new(Format::Isoshard, storage, entries) })
}

/// A shard as row-major bytes, in which every NaN is the one NaN.
struct ShardBytes {
    part: Part,
    dtype: DType,
    runtime: Runtime,
}

impl ShardBytes {
    fn read<T: Element + Pod>(&self, start: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let mut aligned = Vec::new();
        let mut values: &mut [T] = match bytemuck::try_cast_slice_mut(bytes) {
            Ok(values) => values,
            Err(_) => {
                aligned.resize(bytes.len() / size_of::<T>(), T::default());
                &mut aligned
            }
        };
        let most = chunk_len(self.runtime.room_for([&self.part]));
        for region in boxes(&self.part.shape(), start..start + values.len(), most) {
            let chunk = values.split_off_mut(..region.len()).expect("the boxes make up the run");
            let view =
                isoshard_kernels::ViewMut::new(&mut *chunk, &region.shape().collect::<Dims>());
            read_part(&self.runtime, self.part.slice(&region), view)?;
            chunk.iter_mut().for_each(|value| *value = value.outward());
        }
        if !aligned.is_empty() {
            bytes.copy_from_slice(bytemuck::cast_slice(&aligned));
        }
        Ok(())
    }
}

impl Memory for ShardBytes {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> isoshard_checkpoint::Result<()> {
        let start = offset as usize / self.dtype.size();
        with_type!(any T = self.dtype => self.read::<T>(start, bytes))
            .map_err(|error| inner(&error))
    }
}

fn inner(error: &Error) -> isoshard_checkpoint::Error {
    isoshard_checkpoint::Error::new(isoshard_checkpoint::ErrorKind::Io, error)
}

/// An array that is to be read from a checkpoint.
#[derive(Debug)]
pub struct Wanted {
    /// The tensor, in the array's shape.
    pub entry: Entry,
    /// The array's type, which is the entry's unless both are floats.
    pub dtype: DType,
    /// The array's sharding.
    pub sharding: NamedSharding,
}

/// Reads arrays in parallel, and checks the checksums of all that was read.
///
/// Each slab is read once, and each part of it goes straight to the device that holds that part.
///
/// # Errors
/// If a sharding does not fit, an array would not fit in memory, or the files are damaged.
pub fn read_arrays(
    reader: &Reader,
    wanted: &[Wanted],
    options: &CopyOptions,
) -> Result<Vec<Array>, Error> {
    let (runtime, options) = (Runtime::current(), within_runtime(options));
    let blank = |Wanted { entry, dtype, sharding }: &Wanted| {
        ArrayType::new(*dtype, &entry.shape, Some(sharding))
            .and_then(|of| Blank::new(of, &runtime))
            .map_err(|error| error.about(quoted(&entry.name)))
    };
    let blanks = wanted.iter().map(blank).collect::<Result<Vec<_>, _>>()?;

    let tally = Tally::new(&options, wanted.iter().map(|wanted| wanted.entry.bytes()).sum());
    let refusal = Mutex::new(None);
    let jobs: Vec<_> = wanted.iter().zip(&blanks).collect();
    let read = for_each_slab(
        &jobs,
        &options,
        |&(wanted, blank)| {
            let tensor = reader.tensor(&wanted.entry)?;
            let most = options.slab_elements(wanted.entry.dtype.size().max(wanted.dtype.size()));
            let slabs = tensor.slabs(most.min(chunk_len(runtime.room_for([]))));
            Ok(((tensor, wanted, blank), slabs))
        },
        |(tensor, Wanted { entry, dtype, .. }, blank), region, Buffers { slab, other, scratch }| {
            let mut bytes = aligned(slab, region.len() * entry.dtype.size());
            tensor.read(region, bytes, scratch)?;
            tally.add(bytes.len());
            if entry.dtype != stored_type(*dtype) {
                let results = aligned(other, region.len() * dtype.size());
                cast(entry.dtype, bytes, stored_type(*dtype), results);
                bytes = results;
            } else if *dtype == DType::Bool {
                // PyTorch takes any other byte than 0 as true, and the kernels know only 1.
                bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
            }
            with_type!(sized T = dtype => blank.fill::<T>(&runtime, region, bytemuck::cast_slice(bytes)))
                .map_err(|error| inner(refusal.lock().insert(error)))
        },
    );
    if let Err(error) = read.and_then(|()| reader.finish()) {
        return Err(refusal.into_inner().unwrap_or_else(|| checkpoint_error(error)));
    }
    Ok(blanks.into_iter().map(|blank| blank.into_array(&runtime)).collect())
}

/// `len` bytes of `buffer` that are aligned for every element type.
fn aligned(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    const WIDEST: usize = 8;
    buffer.resize(buffer.len().max(len + WIDEST), 0);
    let start = buffer.as_ptr().addr().wrapping_neg() % WIDEST;
    &mut buffer[start..start + len]
}

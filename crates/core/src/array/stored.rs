//! Arrays in the terms of checkpoints, and reading them from there. Shards are filled a slab at a time, so
//! nothing needs room for a whole array, and each rank reads only the blocks that it holds.

use isoshard_checkpoint::copy::{Buffers, CopyOptions, Reader, Tally, cast, for_each_slab};
use isoshard_checkpoint::model::Entry;
use isoshard_checkpoint::quoted;
use isoshard_layout::{NamedSharding, Region};
use parking_lot::Mutex;

use super::Array;
use super::blank::Blank;
use super::host::chunk_len;
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::error::checkpoint_error;
use crate::{DType, Error, Runtime, cluster};

/// `options`, within the threads and the memory budget of the current runtime.
pub fn within_runtime(options: &CopyOptions) -> CopyOptions {
    let runtime = Runtime::current();
    // The budget is for the arrays, so buffers take no more than a fraction on top of it.
    let spare = runtime.memory_budget().map_or(u64::MAX, |budget| budget as u64 / 4);
    let threads = options.threads.or(Some(runtime.threads()));
    CopyOptions { memory: options.memory.min(spare), threads, ..options.clone() }
}

pub(super) fn inner(error: &Error) -> isoshard_checkpoint::Error {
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
/// Each slab is read once, and each part of it goes straight to the device that holds that part. It
/// is collective: each rank reads its own blocks, and all have the same error.
///
/// # Errors
/// If a sharding does not fit, an array would not fit in memory, or the files are damaged.
pub fn read_arrays(
    reader: &Reader,
    wanted: &[Wanted],
    options: &CopyOptions,
) -> Result<Vec<Array>, Error> {
    cluster::agree(read_own(reader, wanted, options))
}

/// This rank's part of [`read_arrays`].
pub(crate) fn read_own(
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

    let jobs = wanted.iter().zip(&blanks).map(|(wanted, blank)| (wanted, blank, blank.held()));
    let jobs: Vec<_> = jobs.filter(|(.., held)| !held.is_empty()).collect();
    let bytes = |(wanted, _, held): &(&Wanted, _, Vec<Region>)| {
        held.iter().map(|part| (part.len() * wanted.entry.dtype.size()) as u64).sum::<u64>()
    };
    let tally = Tally::new(&options, jobs.iter().map(bytes).sum());
    let refusal = Mutex::new(None);
    let read = for_each_slab(
        &jobs,
        &options,
        |&(wanted, blank, ref held)| {
            let tensor = reader.tensor(&wanted.entry)?;
            let most = options.slab_elements(wanted.entry.dtype.size().max(wanted.dtype.size()));
            let slabs = tensor.slabs_in(held, most.min(chunk_len(runtime.room_for([]))));
            Ok(((tensor, wanted, blank), slabs))
        },
        |(tensor, Wanted { entry, dtype, .. }, blank), region, Buffers { slab, other, scratch }| {
            let mut bytes = aligned(slab, region.len() * entry.dtype.size());
            tensor.read(region, bytes, scratch)?;
            tally.add(bytes.len());
            if entry.dtype != (*dtype).into() {
                let results = aligned(other, region.len() * dtype.size());
                cast(entry.dtype, bytes, (*dtype).into(), results);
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

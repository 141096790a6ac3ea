//! Arrays on their way to files. Shards are shown to the writers as if they were files, so nothing needs
//! room for a whole array, and each rank writes blocks that it holds.

use std::sync::Arc;

use bytemuck::Pod;
use isoshard_checkpoint::io::{Memory, Storage, Team};
use isoshard_checkpoint::model::{Entry, Format, Layout, Stored, View};
use isoshard_checkpoint::{Checkpoint, quoted};
use isoshard_kernels::Dims;
use isoshard_layout::Region;
use isoshard_layout::affine::AffineMap;
use isoshard_runtime::Part;
use parking_lot::Mutex;

use super::Array;
use super::host::{boxes, chunk_len, read_part};
use super::stored::inner;
use crate::dtype::with_type;
use crate::error::checkpoint_error;
use crate::{DType, Element, Error, ErrorKind, Runtime, cluster};

/// Waits for the arrays, and gives a checkpoint whose files are their shards. The rank of a shard is
/// the first position in its mesh that holds it.
///
/// It is collective. Each block is the share of one rank, and an unplaced array is the leader's.
///
/// # Errors
/// As [`Array::wait`], with the name of the array.
pub fn as_checkpoint(arrays: &[(String, Array)]) -> Result<Checkpoint, Error> {
    // Only this rank may know that an unplaced array has failed, so it must go on to wait with the others.
    let wait = |(name, array): &(String, Array)| array.wait().map_err(|it| it.about(quoted(name)));
    let waited = arrays.iter().map(wait).fold(Ok(()), Result::and);

    let runtime = Runtime::current();
    let dealt = vec![0; runtime.seat().map_or(1, |seat| seat.ranks)];
    let mut shelf = Shelf { storage: Storage::default(), runtime, dealt };
    let entries = arrays.iter().map(|(name, array)| shelf.entry(name, array));
    let entries = cluster::agree(waited.and_then(|()| entries.collect()))?;
    let devices = arrays.iter().map(|(_, array)| array.sharding().mesh().devices().len());
    let ranks = devices.max().unwrap_or(1);
    Ok(Checkpoint { ranks, ..Checkpoint::new(Format::Isoshard, shelf.storage, entries) })
}

/// Calls `write` with the ranks that this thread works with.
///
/// # Errors
/// That of `write`, or if the ranks run different programs.
pub fn as_team<R>(write: impl FnOnce(&Team) -> isoshard_checkpoint::Result<R>) -> Result<R, Error> {
    let refusal = Mutex::new(None);
    let gather =
        |own| cluster::all_gather(own).map_err(|it| inner(refusal.lock().get_or_insert(it)));
    let seat = Runtime::current().seat();
    let written = write(&seat.map_or_else(Team::default, |seat| Team::new(seat.rank, &gather)));
    written.map_err(|error| refusal.lock().take().unwrap_or_else(|| checkpoint_error(error)))
}

/// The shards of the arrays so far.
struct Shelf {
    storage: Storage,
    runtime: Runtime,
    /// The bytes that each rank is to write.
    dealt: Vec<u64>,
}

impl Shelf {
    fn entry(&mut self, name: &str, array: &Array) -> Result<Entry, Error> {
        let (placement, shards) = array.readable_shards(&self.runtime)?;
        let (seat, dtype) = (self.runtime.seat_on(placement.mesh()), array.dtype());
        let rank_of = |&at: &usize| seat.map_or(0, |it| it.rank_of(placement.mesh().devices()[at]));
        let own = self.runtime.seat().map_or(0, |seat| seat.rank);
        let (mut blocks, mut views, mut share) = (Vec::new(), Vec::new(), Vec::new());
        for (position, block) in placement.blocks() {
            let holders = placement.replicas(position);
            if holders[0] != position {
                continue;
            }
            let len = (block.len() * dtype.size()) as u64;
            let writer = holders.iter().map(rank_of).min_by_key(|&rank| self.dealt[rank]);
            let writer = writer.expect("a block has a holder");
            self.dealt[writer] += len;
            share.extend((writer == own).then(|| block.clone()));

            let part = shards.first_of(holders).map(|(_, part)| part.clone());
            let shard = ShardBytes { part, dtype, runtime: self.runtime.clone() };
            let (_, blob) = self.storage.add_memory(name, len, Arc::new(shard));
            views.push(Some(View::dense(blob, 0, &block.shape().collect::<Dims>())));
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
        Ok(Entry::new(name.into(), dtype.into(), array.shape(), layout.with_share(share)))
    }
}

/// A shard as row-major bytes, in which every NaN is the one NaN.
struct ShardBytes {
    /// Absent if only other ranks hold it.
    part: Option<Part>,
    dtype: DType,
    runtime: Runtime,
}

impl ShardBytes {
    fn read<T: Element + Pod>(&self, start: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let Some(part) = &self.part else {
            let cause = "this format rearranges a tensor whose shards lie on several ranks; save \
                         in the format isoshard, and convert that";
            return Err(Error::new(ErrorKind::Ranks, cause));
        };
        let mut aligned = Vec::new();
        let mut values: &mut [T] = match bytemuck::try_cast_slice_mut(bytes) {
            Ok(values) => values,
            Err(_) => {
                aligned.resize(bytes.len() / size_of::<T>(), T::default());
                &mut aligned
            }
        };
        let most = chunk_len(self.runtime.room_for([part]));
        for region in boxes(&part.shape(), start..start + values.len(), most) {
            let chunk = values.split_off_mut(..region.len()).expect("the boxes make up the run");
            let view =
                isoshard_kernels::ViewMut::new(&mut *chunk, &region.shape().collect::<Dims>());
            read_part(&self.runtime, part.slice(&region), view)?;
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

//! Filling the holes of an output with tensors.

use isoshard_layout::Region;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::elements::{cast, rescale};
use super::parallel::room;
use super::parts::Located;
use super::stack::stacked;
use super::strided::BLOB;
use super::windows::Windows;
use super::{Buffers, CopyOptions, Reader, Scratch, Tally, TensorReader, for_each_slab};
use crate::error::refuse;
use crate::io::{Filling, Output, Placed, Storage};
use crate::model::{Entry, StoredType};
use crate::{Error, Result, quoted};

/// Copies tensors out of one checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Copier<'a> {
    storage: &'a Storage,
    options: &'a CopyOptions,
}

/// A tensor that is being copied, and each place that it goes to.
struct Job<'a> {
    entry: &'a Entry,
    source: TensorReader<'a>,
    targets: Vec<(StoredType, Located)>,
}

impl<'a> Copier<'a> {
    /// A copier of the tensors that lie in `storage`.
    pub fn new(storage: &'a Storage, options: &'a CopyOptions) -> Self {
        Copier { storage, options }
    }

    /// Writes each tensor to its places, and then the checksums of the output's blobs. A tensor with
    /// several places is read once.
    ///
    /// # Errors
    /// If a file cannot be read or written, a checksum differs, or replicas do.
    pub fn copy(&self, output: &mut Output, placed: &[Placed]) -> Result<()> {
        let tensors = by_tensor(placed);
        let Some(filling) = output.fill()? else { return Ok(()) };
        let reader = Reader::new(self.storage, self.options.replicas);
        let total = tensors.iter().map(|places| places[0].entry.bytes()).sum();
        let tally = Tally::new(self.options, total);
        let overflows = Mutex::new(FxHashMap::<(String, StoredType), u64>::default());

        let prepare = |places: &Vec<_>| self.prepare(&reader, &filling, places);
        for_each_slab(&tensors, self.options, prepare, |job, region, buffers| {
            job.copy(&filling, region, buffers, |dtype, count| {
                *overflows.lock().entry((job.entry.name.clone(), dtype)).or_default() += count;
            })?;
            tally.add(region.len() * job.entry.dtype.size());
            Ok(())
        })?;
        reader.finish()?;
        let checksums = filling.finish()?;
        output.seal(checksums)?;

        let note = |((name, dtype), count): ((String, _), _)| {
            format!(
                "{count} values of {} are too large for {dtype}, and became infinite",
                quoted(&name)
            )
        };
        let mut notes: Vec<_> = overflows.into_inner().into_iter().map(note).collect();
        notes.sort();
        output.notes.extend(notes);
        Ok(())
    }

    fn prepare<'b>(
        &self,
        reader: &'b Reader,
        filling: &Filling,
        places: &[&'b Placed],
    ) -> Result<(Job<'b>, super::Slabs)> {
        let entry = places[0].entry;
        let target = |&&Placed { dtype, ref layout, .. }: &&Placed| {
            if dtype != entry.dtype && !(dtype.is_float() && entry.dtype.is_float()) {
                refuse!(Argument, "{} is not cast to {dtype}", entry.dtype);
            }
            let stored = layout.stored()?;
            assert_eq!(stored.map.shape(), &entry.shape[..], "a writer changed a tensor's shape");
            stored.check_within(dtype, |blob| filling.blob_len(blob), |_, error| error)?;
            Ok((dtype, stored))
        };
        let locate = || {
            let mut targets = places.iter().map(target).collect::<Result<Vec<_>>>()?;
            let mut source = reader.checked(entry)?;
            if let [(_, target)] = &mut targets[..]
                && let Some([from, to]) = stacked(&source, target)
            {
                (source, *target) = (from, to);
            }
            let targets = targets.into_iter().map(|(dtype, to)| Ok((dtype, Located::new(to)?)));
            Ok((reader.located(entry, source)?, targets.collect::<Result<_>>()?))
        };
        let (source, targets) =
            locate().map_err(|error: Error| error.about(quoted(&entry.name)))?;
        let widest =
            places.iter().map(|place| place.dtype.size()).fold(entry.dtype.size(), usize::max);
        let slabs = source.slabs(self.options.slab_elements(widest));
        Ok((Job { entry, source, targets }, slabs))
    }
}

/// The places of each tensor, in the order in which the tensors first appear.
fn by_tensor<'a>(placed: &'a [Placed]) -> Vec<Vec<&'a Placed<'a>>> {
    let mut tensors = Vec::<Vec<_>>::new();
    let mut positions = FxHashMap::default();
    for place in placed {
        let position = *positions.entry(std::ptr::from_ref(place.entry)).or_insert(tensors.len());
        tensors.resize_with(tensors.len().max(position + 1), Vec::new);
        tensors[position].push(place);
    }
    tensors
}

impl Job<'_> {
    /// Copies one slab. `overflowed` is told how many finite values a cast made infinite.
    fn copy(
        &self,
        filling: &Filling,
        region: &Region,
        Buffers { slab, other, scratch }: &mut Buffers,
        overflowed: impl Fn(StoredType, u64),
    ) -> Result<()> {
        let slab = room(slab, region.len() * self.entry.dtype.size());
        self.source.read(region, slab, scratch)?;
        for &(dtype, ref target) in &self.targets {
            let values = if dtype == self.entry.dtype {
                &*slab
            } else {
                let values = room(other, region.len() * dtype.size());
                if let count @ 1.. = cast(self.entry.dtype, slab, dtype, values) {
                    overflowed(dtype, count);
                }
                values
            };
            scatter(filling, target, dtype, region, values, scratch)?;
        }
        Ok(())
    }
}

/// Writes the row-major elements of `region` to every shard that holds them.
fn scatter(
    filling: &Filling,
    target: &Located,
    dtype: StoredType,
    region: &Region,
    slab: &[u8],
    scratch: &mut Scratch,
) -> Result<()> {
    let size = dtype.size();
    let windows = Windows { longest: region.len() as u64, gap: 0 };
    target.shares(&target.parts(region)).try_for_each(|share| {
        assert!(!share.view.is_negated, "no writer negates");
        windows.for_each(&share.elements, &mut |span, parts| {
            let offset = span.start * size as u64;
            if let ([part], 1.0) = (parts, share.scale)
                && let Some(run) = part.as_run()
            {
                return filling.write(
                    share.view.blob,
                    offset,
                    &slab[run.start * size..run.end * size],
                );
            }
            let window = room(&mut scratch.window, (span.end - span.start) as usize * size);
            parts.iter().for_each(|part| part.copy::<BLOB>(size, span.start, slab, window));
            if share.scale != 1.0 {
                rescale(dtype, window, share.scale, |x, scale| x * scale);
            }
            filling.write(share.view.blob, offset, window)
        })
    })
}

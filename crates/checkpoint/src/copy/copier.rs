//! Filling the holes of an output with tensors.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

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
use crate::io::{Filling, Output, Storage, Summed, Team};
use crate::model::{Entry, Placed, StoredType};
use crate::{Error, Result, quoted};

/// Copies tensors out of one checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Copier<'a> {
    storage: &'a Storage,
    options: &'a CopyOptions,
    /// If there are other processes.
    team: Option<&'a Team<'a>>,
}

/// How many finite values a cast made infinite, by the names of the tensor and of the type.
type Overflows = Vec<((String, String), u64)>;

/// A tensor that is being copied, and each place that it goes to.
struct Job<'a> {
    entry: &'a Entry,
    source: TensorReader<'a>,
    targets: Vec<(StoredType, Located)>,
}

impl<'a> Copier<'a> {
    /// A copier of the tensors that lie in `storage`.
    pub fn new(storage: &'a Storage, options: &'a CopyOptions) -> Self {
        Copier { storage, options, team: None }
    }

    /// The same, but it copies only this process's [share](crate::model::Layout::with_share).
    #[must_use]
    pub(crate) fn among(self, team: &'a Team<'a>) -> Self {
        Copier { team: Some(team).filter(|team| !team.is_alone()), ..self }
    }

    /// Writes each tensor to its places, and then the checksums of the output's blobs. A tensor with
    /// several places is read once.
    ///
    /// # Errors
    /// If a file cannot be read or written, a checksum differs, or replicas do.
    pub fn copy(&self, output: &mut Output, placed: &[Placed]) -> Result<()> {
        let Some(filling) = output.fill()? else { return Ok(()) };
        if let Some(team) = self.team {
            begin_together(team, output, placed)?;
        }
        let mut overflows = self.copy_share(&filling, placed)?;
        if let Some(team) = self.team {
            let all: Vec<(Vec<Summed>, Overflows)> =
                team.round(Ok((filling.hand_in()?, overflows)))?;
            if team.is_leader() {
                all[1..].iter().for_each(|(sums, _)| filling.take_in(sums));
            }
            overflows = all.into_iter().flat_map(|(_, overflows)| overflows).collect();
        }
        if self.team.is_none_or(Team::is_leader) {
            let checksums = filling.finish()?;
            output.seal(checksums)?;
        }
        output.notes.extend(notes_on(overflows));
        Ok(())
    }

    fn copy_share(&self, filling: &Filling, placed: &[Placed]) -> Result<Overflows> {
        let mut tensors = by_tensor(placed);
        tensors.retain(|places| self.share(places[0].entry).is_none_or(|share| !share.is_empty()));
        let reader = Reader::new(self.storage, self.options.replicas);
        let bytes = |entry: &Entry| match self.share(entry) {
            Some(share) => share.iter().map(|part| (part.len() * entry.dtype.size()) as u64).sum(),
            None => entry.bytes(),
        };
        let total = tensors.iter().map(|places| bytes(places[0].entry)).sum();
        let tally = Tally::new(self.options, total);
        let overflows = Mutex::new(BTreeMap::new());

        let prepare = |places: &Vec<_>| self.prepare(&reader, filling, places);
        for_each_slab(&tensors, self.options, prepare, |job, region, buffers| {
            job.copy(filling, region, buffers, |dtype, count| {
                let key = (job.entry.name.clone(), dtype.to_string());
                *overflows.lock().entry(key).or_default() += count;
            })?;
            tally.add(region.len() * job.entry.dtype.size());
            Ok(())
        })?;
        reader.finish()?;
        Ok(overflows.into_inner().into_iter().collect())
    }

    /// The boxes of `entry` that this process copies, or `None` for all of it.
    fn share<'e>(&self, entry: &'e Entry) -> Option<&'e [Region]> {
        let team = self.team?;
        entry.layout.share().or((!team.is_leader()).then_some(&[]))
    }

    fn prepare<'b>(
        &self,
        reader: &'b Reader,
        filling: &Filling,
        places: &[&'b Placed],
    ) -> Result<(Job<'b>, super::Slabs)> {
        let entry = places[0].entry;
        let share = self.share(entry);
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
                && share.is_none()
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
        let most = self.options.slab_elements(widest);
        let slabs = share.map_or_else(|| source.slabs(most), |share| source.slabs_in(share, most));
        Ok((Job { entry, source, targets }, slabs))
    }
}

/// Waits until the leader has made the files, and checks that all have laid them out alike.
fn begin_together(team: &Team, output: &Output, placed: &[Placed]) -> Result<()> {
    let mut state = DefaultHasher::new();
    output.hash_holes(&mut state);
    for Placed { entry, dtype, .. } in placed {
        (&entry.name, entry.dtype, &entry.shape, dtype).hash(&mut state);
    }
    let all = team.round(output.share().map(|()| state.finish()))?;
    if let Some(rank) = all.iter().position(|other| *other != all[0]) {
        refuse!(
            Argument,
            "ranks 0 and {rank} would write different files; all must save the same names, types, \
             shapes and constants with the same options"
        );
    }
    Ok(())
}

fn notes_on(overflows: Overflows) -> Vec<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    overflows.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count);
    let note = |((name, dtype), count): ((String, String), u64)| {
        format!(
            "{count} values of {} are too large for {dtype}, and became infinite",
            quoted(&name)
        )
    };
    let mut notes: Vec<_> = counts.into_iter().map(note).collect();
    notes.sort();
    notes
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

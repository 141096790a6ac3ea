//! Writing our own format: each rank's file, and the manifest once their checksums are known.

use std::collections::BTreeMap;

use isoshard_layout::Region;
use isoshard_layout::affine::AffineMap;
use rustc_hash::FxHashMap;

use super::file_name;
use super::manifest::{File, Manifest, NUMERICS_VERSION, Tensor, to_hex};
use super::runs::Runs;
use crate::copy::Copier;
use crate::error::{error, refuse};
use crate::formats::WriteOptions;
use crate::formats::marks::MANIFEST;
use crate::formats::safetensors::{Planned, encode};
use crate::io::Output;
use crate::model::{Checkpoint, Entry, Placed, Role, StoredType};
use crate::{Result, quoted};

/// Who reads a part of a file reads up to a block more at each end, to check it.
const SMALLEST_BLOCK: u64 = 64 << 10;
/// Blocks grow so that there are no more than this, which keeps the manifest to a few megabytes.
const MOST_BLOCKS: u64 = 1 << 17;

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let tensors = describe_all(source, options)?;
    let mut by_rank = BTreeMap::<_, Vec<_>>::new();
    for (index, tensor) in tensors.iter().enumerate() {
        for (rank, shape) in tensor.shards.shards() {
            by_rank.entry(rank).or_default().push((index, shape));
        }
    }
    let total = source.entries.iter().map(Entry::bytes).fold(0, u64::saturating_add);
    let block = total.div_ceil(MOST_BLOCKS).next_power_of_two().max(SMALLEST_BLOCK);

    let (mut laid_out, mut starts) = (Vec::new(), vec![Vec::new(); tensors.len()]);
    for (rank, shards) in by_rank {
        let planned = shards.iter().map(|&(index, shape)| {
            let Tensor { name, dtype, .. } = &tensors[index];
            Planned { name, dtype: *dtype, shape }
        });
        let (header, ranges) = encode(&planned.collect::<Vec<_>>(), &BTreeMap::new())?;
        let mut file = output.file(&file_name(rank))?;
        file.write(&header)?;
        // A blob for each shard would be a million of them, for a thousand ranks.
        let blob = file.blob(ranges.iter().map(|range| range[1]).max().unwrap_or(0), Some(block));
        for ((index, _), [start, _]) in shards.into_iter().zip(ranges) {
            starts[index].push((blob, start / tensors[index].dtype.size() as u64));
        }
        laid_out.push((rank, crc32fast::hash(&header), blob));
    }

    let stored = source.entries.iter().zip(&tensors).zip(starts);
    let stored = stored.filter(|((_, tensor), _)| !tensor.shards.is_empty());
    let placed = stored.map(|((entry, tensor), starts)| {
        let layout = tensor.shards.clone().layout(tensor.shape.clone(), starts);
        Placed { entry, dtype: tensor.dtype, layout }
    });
    copier.copy(output, &placed.collect::<Vec<_>>())?;

    let files = laid_out.into_iter().map(|(rank, header, blob)| {
        let data_crc32 = to_hex(output.checksums(blob));
        File { rank, header_crc32: to_hex(&[header]), block, data_crc32 }
    });
    let manifest = Manifest {
        numerics: source.numerics.unwrap_or(NUMERICS_VERSION),
        ranks: options.ranks.unwrap_or(source.ranks),
        tensor_parallel: options.ranks.map_or(source.tensor_parallel, |_| 1),
        metadata: source.metadata.clone(),
        state: source.state.clone(),
        files: files.collect(),
        tensors,
    };
    output.file(MANIFEST)?.write(manifest.to_text()?.as_bytes())
}

fn describe_all(source: &Checkpoint, options: &WriteOptions) -> Result<Vec<Tensor>> {
    if let Some(ranks) = options.ranks.filter(|ranks| !(1..=AffineMap::MAX_RANKS).contains(ranks)) {
        refuse!(Argument, "the ranks must be from 1 to {}, not {ranks}", AffineMap::MAX_RANKS);
    }
    let by_name: FxHashMap<_, _> =
        source.entries.iter().map(|entry| (&entry.name, entry)).collect();
    let describe = |entry: &Entry| {
        let Entry { name, key, role, tied_to, shape, .. } = entry;
        let owner = tied_to.as_ref().and_then(|owner| by_name.get(owner).copied());
        let tensor = Tensor {
            name: name.clone(),
            dtype: options.dtype_of(owner.unwrap_or(entry)),
            shape: shape.to_vec(),
            role: (*role != Role::Weight).then(|| role.clone()),
            key: (key != name).then(|| key.clone()),
            tied_to: owner.map(|owner| owner.name.clone()),
            shards: if owner.is_some() { Runs::default() } else { cut(entry, options.ranks)? },
        };
        tensor.check().map(|()| tensor)
    };
    let named = |entry| describe(entry).map_err(|error| error.about(quoted(&entry.name)));
    source.entries.iter().map(named).collect()
}

/// The shards to store: those of the source, or else rows over `ranks` by the rule of shardings.
fn cut(entry: &Entry, ranks: Option<usize>) -> Result<Runs> {
    if entry.dtype == StoredType::C128 {
        refuse!(Argument, "it is complex128, which safetensors lacks");
    }
    let whole = Region::whole(&entry.shape);
    let map = match (ranks, entry.shape.first()) {
        (None, _) => entry.layout.stored()?.map,
        (Some(ranks), Some(&rows)) if !whole.is_empty() => {
            let each = rows.div_ceil(ranks);
            let block = |first| (first / each, whole.with(0, first..rows.min(first + each)));
            AffineMap::from_regions(&entry.shape, (0..rows).step_by(each).map(block))
                .expect("blocks of rows tile a tensor")
        }
        (Some(_), _) => AffineMap::replicated(&entry.shape, 1),
    };
    Ok(Runs::of(&map.without_replicas().map_err(|cause| error!(Unsupported, "{cause}"))?))
}

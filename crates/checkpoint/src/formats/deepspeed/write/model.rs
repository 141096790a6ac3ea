//! The model files of one slice.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::super::packing::Packing;
use super::super::rank_file::RankFile;
use super::flats::{Flat, Packed};
use super::job::Member;
use super::places::{Places, archive};
use crate::Result;
use crate::io::Output;
use crate::model::{Entry, StoredType, TensorView, Value, View, elements};
use crate::torch::Archive;

/// Writes the one model file of stages 1 and 2, or if `is_sharded` that of each rank.
pub(super) fn write_model_files<'a>(
    places: &mut Places<'a, '_>,
    output: &mut Output,
    tag: &str,
    flats: &[Vec<Flat>],
    (is_sharded, ranks): (bool, usize),
) -> Result<()> {
    let (job, slice) = (places.job, places.slice);
    let common = layout_items(places, flats, ranks)?;
    let mut frozen = if is_sharded { frozen_buffers(places, ranks)? } else { Vec::new() };
    for rank in 0..if is_sharded { ranks } else { 1 } {
        let file = if is_sharded {
            RankFile::ShardedModel { slice, rank }
        } else {
            RankFile::Model { slice }
        };
        let mut archive = archive(output, tag, &file.name(false))?;
        let tensors = module_tensors(places, &mut archive, is_sharded)?;
        let mut module: Vec<_> = (job.module.iter())
            .map(|(entry, _)| (entry.key.as_str().into(), tensors[entry.name.as_str()].clone()))
            .collect();
        let others = job.module_state.map(|state| places.value(&mut archive, state)).transpose()?;
        module.extend(others.iter().filter_map(Value::as_items).flatten().cloned());

        let mut fragments = Vec::new();
        for packed in &mut frozen {
            let (part, mut start) = (packed.add_part(&mut archive)?, 0);
            for (entry, shape) in &packed.entries {
                let len = elements(shape).div_ceil(ranks);
                let view = View::dense(part.view.blob, start as u64, &[len]);
                let fragment = TensorView { dtype: part.dtype, shape: [len][..].into(), view };
                fragments.push((entry.key.as_str(), Value::from(fragment)));
                start += len;
            }
        }
        if !is_sharded {
            let whole =
                |entry: &'a Entry| (entry.key.as_str(), tensors[entry.name.as_str()].clone());
            fragments.extend(frozen_entries(places).map(whole));
        }
        // If this is a dictionary, the loader demands each of the job's frozen parameters in it, and
        // the source may have been saved without them.
        let fragments = (!fragments.is_empty()).then(|| Value::ordered_dict(fragments));

        let mut items = vec![("module", Value::ordered_dict(module))];
        items.extend(common.iter().cloned());
        items.push(("frozen_param_fragments", fragments.into()));
        items.extend(places.items(&mut archive, &job.extras)?);
        archive.finish(&Value::dict(items))?;
    }
    frozen.into_iter().for_each(|packed| packed.finish(places));
    Ok(())
}

fn frozen_entries<'a, 'j>(
    places: &Places<'a, 'j>,
) -> impl Iterator<Item = &'a Entry> + use<'a, 'j> {
    let frozen = places.job.module.iter().filter(|(_, member)| matches!(member, Member::Frozen));
    frozen.map(|(entry, _)| *entry)
}

/// The items that are the same in each rank's file.
fn layout_items(
    places: &Places,
    flats: &[Vec<Flat>],
    ranks: usize,
) -> Result<Vec<(&'static str, Value)>> {
    let (mut buffers, mut aliases) = (Vec::new(), Vec::new());
    for (entry, member) in &places.job.module {
        match member {
            Member::Buffer => buffers.push(entry.key.as_str()),
            Member::Alias(owner) => aliases.push((entry.key.as_str(), owner.key.as_str())),
            _ => {}
        }
    }
    let shapes = |flat: &Flat| {
        let shapes = flat.parameters.iter();
        Value::ordered_dict(shapes.map(|(it, shape)| (it.weight.key.as_str(), Value::size(shape))))
    };
    let frozen =
        frozen_entries(places).map(|it| Ok((it.key.as_str(), Value::size(&places.shape(it)?))));
    let slices = places.split.slices;
    Ok(vec![
        ("buffer_names", Value::list(buffers)),
        ("param_shapes", Value::list(flats.iter().flatten().map(shapes))),
        ("frozen_param_shapes", Value::ordered_dict(frozen.collect::<Result<Vec<_>>>()?)),
        ("shared_params", Value::dict(aliases)),
        ("dp_world_size", ranks.into()),
        ("mp_world_size", slices.into()),
        ("checkpoint_parallel_dimensions", Value::dict([("pp_degree", 1), ("tp_degree", slices)])),
    ])
}

/// Stage 3 cuts frozen parameters as it cuts the others. Those of one type share a storage.
fn frozen_buffers<'a>(places: &Places<'a, '_>, ranks: usize) -> Result<Vec<Packed<'a>>> {
    let mut buffers = Vec::new();
    for &dtype in StoredType::ALL {
        let entries = frozen_entries(places).filter(|it| places.job.options.dtype_of(it) == dtype);
        let entries: Vec<_> =
            entries.map(|it| Ok((it, places.shape(it)?))).collect::<Result<_>>()?;
        if !entries.is_empty() {
            let packing = Packing::even(entries.iter().map(|(_, shape)| elements(shape)), ranks)?;
            buffers.push(Packed::new(places, entries, &Arc::new(packing))?);
        }
    }
    Ok(buffers)
}

/// The tensors of `module`, by the names of their entries. Stage 3 has empty ones for parameters.
fn module_tensors<'a>(
    places: &mut Places<'a, '_>,
    archive: &mut Archive,
    is_sharded: bool,
) -> Result<FxHashMap<&'a str, Value>> {
    let (job, mut tensors) = (places.job, FxHashMap::<_, Value>::default());
    let mut placeholders = FxHashMap::<_, Value>::default();
    for &(entry, member) in &job.module {
        let dtype = match member {
            Member::Alias(_) => continue,
            Member::Trained(compute) => compute,
            Member::Frozen | Member::Buffer => job.options.dtype_of(entry),
        };
        let owner = entry.tied_to.as_deref().and_then(|owner| tensors.get(owner));
        let tensor = match (member, owner) {
            (Member::Buffer, Some(owner))
                if owner.as_view().is_some_and(|it| it.shape == entry.shape) =>
            {
                owner.clone()
            }
            (Member::Trained(_) | Member::Frozen, _) if is_sharded => {
                match placeholders.get(&dtype) {
                    Some(placeholder) => placeholder.clone(),
                    None => placeholders
                        .entry(dtype)
                        .or_insert(archive.tensor(dtype, &[0])?.into())
                        .clone(),
                }
            }
            _ => places.copy(archive, entry, dtype)?.into(),
        };
        tensors.insert(entry.name.as_str(), tensor);
    }
    for (entry, member) in &job.module {
        if let Member::Alias(owner) = member {
            tensors.insert(&entry.name, tensors[owner.name.as_str()].clone());
        }
    }
    Ok(tensors)
}

//! Universal checkpoints: a folder of whole tensors for each trained parameter.
//!
//! DeepSpeed's converter also makes folders for buffers, frozen parameters and aliases, but casts
//! them, and under AutoTP takes one slice for the whole. Those are read from the model files.

use std::collections::BTreeSet;
use std::mem::take;
use std::path::Path;

use isoshard_layout::affine::Sizes;
use rustc_hash::FxHashSet;

use super::super::config::Config;
use super::super::rank_file::RankFile;
use super::super::split::Split;
use super::super::{MASTER, UNIVERSAL_STATE, step_of};
use super::folder::Folder;
use super::model::Model;
use super::optimizer::{SavedGroup, as_state, groups, scaler, states};
use super::slice::Shapes;
use crate::error::refuse;
use crate::formats::listing;
use crate::io::is_inside;
use crate::model::{Checkpoint, Entry, Format, Role, TensorView, Value, View, elements};
use crate::{Error, Result, display_path, quoted, torch};

/// Reads the tag folder of a universal checkpoint, made from any stage.
pub(crate) fn read_universal(path: &Path) -> Result<Checkpoint> {
    let mut folder = Folder::list(path)?;
    let is_sharded = !folder.has(|file| matches!(file, RankFile::Model { .. }))
        && folder.has(|file| matches!(file, RankFile::ShardedModel { .. }));
    let mut model = Model::read(&mut folder, is_sharded)?;
    // We write the model file under the names of both kinds of stage.
    folder.claim(RankFile::ShardedModel { slice: 0, rank: 0 })?;
    let state_path = path.join(UNIVERSAL_STATE);
    let state = torch::load(&mut folder.storage, &state_path)?;
    let in_state = |error: Error| error.in_file(&state_path);

    let listed = model.slices[0].flats.take();
    let saved = SavedGroup::all(&state, listed.as_ref().map(Vec::len)).map_err(in_state)?;
    let is_grouped = listed.is_some() || saved.len() == 1;
    // Slices have other shapes than the files, which then have theirs.
    let are_shapes_full = listed.is_some() && model.slices.len() == 1;
    let flats = listed.map_or_else(|| unlisted(&mut model, path).map(|it| vec![it]), Ok)?;
    let shared_steps = shared_steps(&state, &saved, &folder).map_err(in_state)?;
    let (mut entries, mut steps) = (Vec::new(), Vec::new());
    for (index, shapes) in flats.iter().enumerate() {
        let step = read_flat(&mut folder, shapes, are_shapes_full, &mut entries)?;
        steps.push(step.or(*shared_steps.get(index).unwrap_or(&None)));
    }
    let mut groups =
        if is_grouped { groups(&saved, &flats, &steps, &mut folder) } else { Vec::new() };
    if !is_grouped {
        folder.note(
            "the model file does not say which group has which parameter: groups are left out",
        );
    }

    let fixed: Vec<_> = model.slices.iter_mut().map(|slice| take(&mut slice.fixed)).collect();
    let needs_maps = fixed[0].iter().any(|entry| entry.role == Role::Frozen);
    let split = if needs_maps { model.split()? } else { Split::whole(fixed.len()) };
    entries.extend(model.join(&split, fixed)?);
    if !is_sharded {
        // Only DeepSpeed's converter copies the paddings.
        if Config::of(&model.extras).is_dealt
            && model.ranks > 1
            && state.get("group_paddings").is_some()
        {
            folder.note(
                "ds_to_universal mixes up the parameters of a job with round_robin_gradients, as \
                 this was: convert its native checkpoint instead",
            );
        }
        model.restore_order(&mut groups, false);
    }
    model.add_extras(scaler(&state), &mut folder);
    let mut checkpoint = model.finish(Format::Universal, folder, entries, groups)?;
    checkpoint.tensor_parallel = 1;
    Ok(checkpoint)
}

/// The step of each flat buffer, as stage 3 keeps it.
fn shared_steps(state: &Value, saved: &[SavedGroup], folder: &Folder) -> Result<Vec<Option<u64>>> {
    let states = state.get("optimizer_state_dict").map(|base| states(base, saved)).transpose()?;
    let mut states = states.into_iter().flatten();
    let owners = saved.iter().flat_map(|group| group.ids.iter().map(move |_| group));
    let step = |group: &SavedGroup| {
        let step = states.next().flatten().and_then(|state| state.get("step"));
        step.or(group.step.as_ref()).map(|it| step_of(it, &folder.storage)).transpose()
    };
    owners.map(step).collect()
}

/// The parameters of a checkpoint whose model file does not list them: those that have a folder.
fn unlisted(model: &mut Model, path: &Path) -> Result<Shapes> {
    let root = path.join("zero");
    let mut keys = listing::names(&root)?;
    let fixed: FxHashSet<_> = model.slices[0].fixed.iter().map(|entry| &entry.key).collect();
    keys.retain(|key| {
        root.join(key).is_dir() && !fixed.contains(key) && !model.aliases.contains_key(key)
    });
    let trained: FxHashSet<_> = keys.iter().collect();
    for slice in &mut model.slices {
        let others = take(&mut slice.working).into_iter().filter(|it| !trained.contains(&it.key));
        slice.fixed.extend(others.map(|entry| Entry { role: Role::Frozen, ..entry }));
    }
    Ok(keys.iter().map(|key| (key.clone(), Sizes::new())).collect())
}

/// Reads the folders of parameters that shared a flat buffer, and gives their step.
fn read_flat(
    folder: &mut Folder,
    shapes: &Shapes,
    are_shapes_full: bool,
    entries: &mut Vec<Entry>,
) -> Result<Option<u64>> {
    let root = folder.path.join("zero");
    // They all had the same state, so a file that one has and another lacks is missing.
    let mut fields = BTreeSet::from([MASTER.to_owned()]);
    for (key, _) in shapes {
        if !is_inside(Path::new(key)) {
            refuse!(Format, "{}: the name {} leads out of it", display_path(&root), quoted(key));
        }
        let names = listing::names(&root.join(key))?;
        fields.extend(names.iter().filter_map(|name| name.strip_suffix(".pt")).map(String::from));
    }
    let mut step = None;
    for (key, shape) in shapes {
        let mut shape = Some(shape.clone()).filter(|_| are_shapes_full);
        let others = fields.iter().map(String::as_str).filter(|field| *field != MASTER);
        for field in [MASTER].into_iter().chain(others) {
            let path = root.join(key).join(format!("{field}.pt"));
            let file = torch::load(&mut folder.storage, &path)?;
            let in_file = |error: Error| error.in_file(&path);
            if field == "step" {
                let own = step_of(&file, &folder.storage).map_err(in_file)?;
                let first = *step.get_or_insert(own);
                if own != first {
                    refuse!(
                        Format,
                        "{}: it is {own}, but its group is at {first}",
                        display_path(&path)
                    );
                }
                continue;
            }
            let entry = parameter(&file, field, &mut shape).map_err(in_file)?.entry(key.clone());
            entries.push(if field == MASTER { entry } else { as_state(entry, field) });
        }
    }
    Ok(step)
}

/// The tensor in a parameter's file. It must have `shape`, which it sets if that is not known.
fn parameter(file: &Value, field: &str, shape: &mut Option<Sizes>) -> Result<TensorView> {
    let tensor: &TensorView =
        if file.as_view().is_some() { file.to()? } else { file.field("param")? };
    // The converter cuts the padding off a vocabulary.
    if field == MASTER && file.get("vocab_tensor").is_some() {
        *shape = None;
    }
    let shape = shape.get_or_insert_with(|| tensor.shape.clone());
    if tensor.shape == *shape {
        return Ok(tensor.clone());
    }
    // From stage 3, tensors are flat.
    if tensor.shape[..] != [elements(shape)] || !tensor.is_dense() {
        refuse!(
            Format,
            "its shape is {:?}, but the parameter's is {:?}",
            &tensor.shape[..],
            &shape[..]
        );
    }
    let dense = View::dense(tensor.view.blob, tensor.view.addresses.offset as u64, shape);
    let view = View { is_negated: tensor.view.is_negated, ..dense };
    Ok(TensorView { dtype: tensor.dtype, shape: shape.clone(), view })
}

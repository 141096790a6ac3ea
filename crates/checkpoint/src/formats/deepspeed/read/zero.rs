//! Native checkpoints: ZeRO undone for each slice, and the slices then joined.

use std::mem::take;
use std::path::Path;

use super::super::find;
use super::super::rank_file::RankFile;
use super::folder::Folder;
use super::model::Model;
use super::optimizer::Optimizer;
use crate::error::{error, refuse};
use crate::model::{Checkpoint, Format, Group, Role};
use crate::{Result, display_path};

/// Reads the tag folder of a job of any stage.
pub(crate) fn read_zero(path: &Path) -> Result<Checkpoint> {
    let mut folder = Folder::list(path)?;
    let is_sharded = folder.has(|file| matches!(file, RankFile::ShardedModel { .. }));
    let mut model = Model::read(&mut folder, is_sharded)?;
    if !is_sharded && !folder.has(|file| matches!(file, RankFile::Optimizer { .. })) {
        return read_without_optimizer(folder, model);
    }

    let (mut slices, mut first) = (Vec::new(), None::<Optimizer>);
    for index in 0..model.slices.len() {
        let Some(shapes) = model.slices[index].flats.take() else {
            refuse!(
                Unsupported,
                "{}: it has no param_shapes: it was saved without an optimizer, or by a DeepSpeed \
                 older than 0.6",
                display_path(&model.path)
            );
        };
        let mut optimizer = Optimizer::read(&mut folder, &model, index, &shapes)?;
        let mut entries = take(&mut optimizer.entries);
        entries.append(&mut model.slices[index].fixed);
        slices.push(entries);
        let Some(first) = &first else {
            first = Some(optimizer);
            continue;
        };
        let step = |group: &Group| group.step;
        if first.format != optimizer.format
            || !first.groups.iter().map(step).eq(optimizer.groups.iter().map(step))
        {
            refuse!(
                Format,
                "{}: the optimizer files of mp_rank_{index:02} are of another stage or step than \
                 those of mp_rank_00",
                display_path(path)
            );
        }
    }
    folder.refuse_unread(model.ranks, model.slices.len())?;
    let Optimizer { format, mut groups, extras, is_aligned, obstacle, .. } =
        first.expect("a model has a slice");

    let split = model.split()?;
    let mut entries = model.join(&split, slices)?;
    let scaled = || entries.iter().find_map(|entry| split.refuse_scaled_state(entry).err());
    let obstacle = obstacle.or_else(|| Some(scaled()?.in_file(&model.path)));
    if let Some(obstacle) = &obstacle {
        folder.note(format!("only the weights are read: {obstacle}"));
        entries.retain(|entry| !matches!(entry.role, Role::Optimizer(_)));
        groups.clear();
    }
    if groups.iter().any(|group| group.settings.is_empty()) {
        folder.note("an elastic checkpoint does not store learning rates or other group settings");
    }
    if !is_sharded {
        model.restore_order(&mut groups, is_aligned);
    }
    model.add_extras(extras, &mut folder);
    let mut checkpoint = model.finish(format, folder, entries, groups)?;
    checkpoint.optimizer_obstacle = obstacle;
    Ok(checkpoint)
}

/// Reads the model files alone: those of stage 0, or of a folder that was cleared to save room.
fn read_without_optimizer(mut folder: Folder, mut model: Model) -> Result<Checkpoint> {
    folder.refuse_unread(model.ranks, model.slices.len())?;
    let obstacle = model.slices[0].flats.is_some().then(|| {
        let first = RankFile::Optimizer { slice: 0, rank: 0 }.name(false);
        error!(Format, "all optimizer files are missing, such as {first}").in_file(folder.path)
    });
    if let Some(obstacle) = &obstacle {
        folder.note(format!(
            "the weights are the job's working copies, not its fp32 ones: {obstacle}"
        ));
    } else if find(&model.extras, "optimizer").is_some() {
        folder.note(
            "the job ran without ZeRO: the weights are its working copies, and the optimizer's \
             tensors are numbered, since nothing says which parameters they belong to",
        );
    }
    let slices =
        model.slices.iter_mut().map(|it| [take(&mut it.working), take(&mut it.fixed)].concat());
    let slices = slices.collect();
    let entries = model.join(&model.split()?, slices)?;
    // What is left is `torch.save` files that no rank has a part of.
    let mut checkpoint = model.finish(Format::Torch, folder, entries, Vec::new())?;
    (checkpoint.ranks, checkpoint.optimizer_obstacle) = (1, obstacle);
    Ok(checkpoint)
}

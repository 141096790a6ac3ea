//! Universal checkpoints that jobs of every stage load.

use super::super::split::Split;
use super::super::{MASTER, UNIVERSAL_STATE};
use super::flats::Flat;
use super::job::{Job, Member, TrainedGroup};
use super::model::write_model_files;
use super::places::{Places, step};
use crate::copy::Copier;
use crate::error::{refuse, some_of};
use crate::formats::WriteOptions;
use crate::formats::marks::UNIVERSAL_LATEST;
use crate::io::Output;
use crate::model::{Checkpoint, Value};
use crate::torch::Archive;
use crate::{Result, quoted};

/// Writes a folder for each trained parameter, and the model file under the names of both dialects.
pub(crate) fn write_universal(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let job = Job::new(source, options, &mut output.notes)?;
    note_limits(&job, &mut output.notes);
    let (tag, split) = (format!("{}_universal", job.tag), Split::whole(1));
    let mut places = Places::new(&job, &split);
    for (is_sharded, ranks) in [(false, source.ranks), (true, 1)] {
        let flats = Flat::all(&places, is_sharded, ranks)?;
        write_model_files(&mut places, output, &tag, &flats, (is_sharded, ranks))?;
    }
    for group in &job.groups {
        write_group(&mut places, output, &tag, group)?;
    }

    let mut archive = Archive::new(output.file(&format!("{tag}/{UNIVERSAL_STATE}"))?);
    let groups = places.param_groups(&mut archive, &vec![1; job.groups.len()])?;
    let mut states = Vec::new();
    for (index, group) in job.groups.iter().enumerate() {
        states
            .extend(step(&mut archive, group)?.map(|step| (index, Value::dict([("step", step)]))));
    }
    let base = Value::dict([("state", Value::dict(states)), ("param_groups", groups.clone())]);
    let mut items = places.items(&mut archive, &job.scaler)?;
    items.extend([
        ("ds_version", job.release()),
        ("param_groups", groups),
        ("optimizer_state_dict", base),
    ]);
    archive.finish(&Value::dict(items))?;
    output.file(UNIVERSAL_LATEST)?.write(tag.as_bytes())?;
    copier.copy(output, &places.finish()?)
}

fn write_group<'a>(
    places: &mut Places<'a, '_>,
    output: &mut Output,
    tag: &str,
    group: &TrainedGroup<'a>,
) -> Result<()> {
    if let Some((field, _)) = group.scalars.first() {
        refuse!(
            Argument,
            "a universal checkpoint has no place for the optimizer's {}: write ZeRO",
            quoted(field)
        );
    }
    for parameter in &group.parameters {
        let key = &parameter.weight.key;
        let path = |field: &str| {
            if let Some(name) = [key, field].into_iter().find(|name| name.contains('/')) {
                refuse!(Argument, "{} cannot be the name of a file", quoted(name));
            }
            Ok(format!("{tag}/zero/{key}/{field}.pt"))
        };
        let state = group.fields.iter().copied().zip(parameter.state.iter().copied());
        for (field, entry) in [(MASTER, parameter.weight)].into_iter().chain(state) {
            let mut archive = Archive::new(output.file(&path(field)?)?);
            let tensor = places.copy(&mut archive, entry, places.job.options.dtype_of(entry))?;
            archive.finish(&Value::dict([("param", tensor)]))?;
        }
        if group.step.is_some() {
            let mut archive = Archive::new(output.file(&path("step")?)?);
            let step = step(&mut archive, group)?;
            archive.finish(&step.into())?;
        }
    }
    Ok(())
}

/// Says what DeepSpeed's loader will not restore, although the files have it.
fn note_limits(job: &Job, notes: &mut Vec<String>) {
    let frozen = job.module.iter().filter(|(_, member)| matches!(member, Member::Frozen));
    let frozen: Vec<_> = frozen.map(|(entry, _)| &entry.key).collect();
    if !frozen.is_empty() {
        let frozen = some_of(&frozen);
        notes.push(format!("DeepSpeed does not load frozen parameters from this format: {frozen}"));
    }
    if job.groups.len() > 1 {
        notes.push(
            "from this format, stage 3 gives all groups the first one's settings and counts their \
             steps together; zero3 keeps them apart"
                .into(),
        );
    }
    if job.groups.iter().any(|group| group.fields != ["exp_avg", "exp_avg_sq"]) {
        notes.push(
            "from this format, stage 3 loads only Adam's two moments, and demands them".into(),
        );
    }
}

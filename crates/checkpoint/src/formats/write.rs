//! Writing a checkpoint in any format, whole or not at all.

use std::fs;
use std::path::Path;

use super::WriteOptions;
use super::companions::write_companions;
use super::destination::Destination;
use crate::Result;
use crate::copy::{Copier, CopyOptions};
use crate::error::{refuse, some_of};
use crate::io::{Output, Staging, Team, Written};
use crate::model::{Checkpoint, Format};

/// Writes `source` to `path`. After a failure or a crash at any moment, `path` is as it was, or complete.
///
/// # Errors
/// If the format cannot hold the checkpoint, the source is damaged, the system refuses, or the output
/// would replace an input or anything but a file or a checkpoint of the same format.
pub fn write(
    source: &Checkpoint,
    format: Format,
    path: &Path,
    options: &WriteOptions,
    copying: &CopyOptions,
) -> Result<Written> {
    write_among(&Team::default(), source, format, path, options, copying)
}

/// As [`write`](write()), by all processes of `team` together. Each has the same tensors, and writes its share.
///
/// # Errors
/// The same for all: those of [`write`](write()) in any process, and if they differ or share no file system.
pub fn write_among(
    team: &Team,
    source: &Checkpoint,
    format: Format,
    path: &Path,
    options: &WriteOptions,
    copying: &CopyOptions,
) -> Result<Written> {
    let stage = || {
        let others = source.companions.iter().chain(&options.rules).map(|path| path.as_path());
        let inputs: Vec<_> = source.storage.paths().chain(others).collect();
        let destination = Destination::new(path, format, &inputs)?;
        let folders = (!copying.dry_run).then(|| destination.missing_folders());
        let staging = (!copying.dry_run).then(|| destination.stage()).transpose()?;
        Ok((staging, (destination, folders)))
    };
    let fill = |mut output: Output| {
        let copier = Copier::new(&source.storage, copying).among(team);
        lay_out(source, format, options, &mut output, &copier)?;
        let written = output.finish()?;
        copying.check_stop().map(|()| written)
    };
    team.write(path, stage, fill, |written, staging, (destination, _)| {
        publish(written, format, destination, staging)
    })
}

fn lay_out(
    source: &Checkpoint,
    format: Format,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    match format {
        Format::Zero1 | Format::Zero2 | Format::Zero3 => {
            super::deepspeed::write_zero(source, format, options, output, copier)?
        }
        Format::Universal => super::deepspeed::write_universal(source, options, output, copier)?,
        Format::Isoshard => super::native::write(source, options, output, copier)?,
        Format::Safetensors => super::safetensors::write(source, options, output, copier)?,
        Format::HuggingFace => super::hugging_face::write(source, options, output, copier)?,
        Format::Llama => super::tensor_parallel::llama::write(source, options, output, copier)?,
        Format::Megatron => {
            super::tensor_parallel::megatron::write(source, options, output, copier)?
        }
        Format::TensorParallel => {
            super::tensor_parallel::ruled::write(source, options, output, copier)?
        }
        Format::Torch => super::torch::write(source, options, output, copier)?,
        Format::Dcp => super::dcp::write(source, options, output, copier)?,
        _ => refuse!(Unsupported, "the format {format} is read, but not written"),
    }
    let keeps_metadata =
        matches!(format, Format::Isoshard | Format::Safetensors | Format::HuggingFace);
    if !keeps_metadata && !source.metadata.is_empty() {
        let keys = some_of(&Vec::from_iter(source.metadata.keys()));
        output.notes.push(format!("the source's metadata was left out: {keys}"));
    }
    if format.is_folder() {
        write_companions(source, options.dtype, output)?;
    }
    Ok(())
}

fn publish(
    mut written: Written,
    format: Format,
    destination: &Destination,
    staging: Option<Staging>,
) -> Result<Written> {
    if !format.is_folder() {
        let [(name, _)] = &mut written.files[..] else { panic!("{format} is one file") };
        staging.map_or(Ok(()), |staging| staging.publish_file(name))?;
        *name = destination.path.file_name().unwrap_or_default().into();
        return Ok(written);
    }
    let kept = destination.kept(&written)?;
    let Some(staging) = staging else { return Ok(written) };
    for name in kept {
        let (old, new) = (destination.path.join(name), staging.root().join(name));
        let copy = |_| fs::copy(&old, &new).and_then(|_| fs::File::open(&new)?.sync_all());
        fs::hard_link(&old, &new).or_else(copy)?;
    }
    staging.publish_folder()?;
    Ok(written)
}

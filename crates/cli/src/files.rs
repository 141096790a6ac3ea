//! Reading operands, and making sure of an output's path before there is work to lose.

use std::fs;
use std::path::{self, Path, PathBuf};

use isoshard::layout::NamedSharding;
use isoshard::{Array, Error, cluster};
use isoshard_core::internal::{display_path, link_target, peek_npy};

use crate::failure::{Failure, refuse};
use crate::ranks;

/// Reads each file once, since it may be a pipe, straight into the shards of its sharding.
///
/// Before any ordinary file is read, `check` may refuse them all on their headers. It is given
/// arrays without values.
pub(crate) fn load(
    paths: &[PathBuf],
    shardings: &[NamedSharding],
    check: impl FnOnce(&[Array]) -> Result<(), Failure>,
) -> Result<Vec<Array>, Failure> {
    if let Some(headers) = headers(paths, shardings)? {
        check(&headers).map_err(|failure| failure.about(names(paths)))?;
    }
    read_each(paths, shardings, |path, sharding| Array::load_npy(path, sharding))
}

/// Arrays with the files' types and no values, unless one is a pipe. All ranks get the same.
pub(crate) fn headers(
    paths: &[PathBuf],
    shardings: &[NamedSharding],
) -> Result<Option<Vec<Array>>, Failure> {
    let own = || {
        let are_ordinary = paths
            .iter()
            .map(|path| is_ordinary(path).map_err(|failure| failure.about(display_path(path))));
        let has_pipe = are_ordinary.collect::<Result<Vec<_>, _>>()?.contains(&false);
        (!has_pipe).then(|| read_each(paths, shardings, peek_npy)).transpose()
    };
    let headers = ranks::agree(cluster::locally(own))?;
    for (path, header) in paths.iter().zip(headers.iter().flatten()) {
        let types = cluster::all_gather(format!("{}{:?}", header.dtype(), header.shape()))?;
        if let Some(rank) = types.iter().position(|other| *other != types[0]) {
            refuse!(
                "{} is {} on rank 0, but {} on rank {rank}",
                display_path(path),
                types[0],
                types[rank]
            );
        }
    }
    Ok(headers)
}

fn is_ordinary(path: &Path) -> Result<bool, Failure> {
    let is_ordinary = fs::metadata(path)?.is_file();
    if !is_ordinary && cluster::ranks() > 1 {
        refuse!("it is no ordinary file, so the ranks cannot each read their part of it");
    }
    Ok(is_ordinary)
}

fn read_each(
    paths: &[PathBuf],
    shardings: &[NamedSharding],
    read: fn(&Path, &NamedSharding) -> Result<Array, Error>,
) -> Result<Vec<Array>, Failure> {
    let floats = |(path, sharding): (&PathBuf, _)| check_floats(path, read(path, sharding)?);
    paths.iter().zip(shardings).map(floats).collect()
}

fn check_floats(path: &Path, array: Array) -> Result<Array, Failure> {
    if !matches!(array.dtype(), isoshard::DType::F32 | isoshard::DType::F64) {
        let (name, dtype) = (display_path(path), array.dtype());
        refuse!("{name}: arithmetic needs float32 or float64, not {dtype}");
    }
    Ok(array)
}

/// `paths`, for a message about them all.
pub(crate) fn names(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| display_path(path)).collect::<Vec<_>>().join(", ")
}

/// Checks that each of the `outputs` can be written, and is none of the `inputs` or the others.
pub(crate) fn check_outputs(outputs: &[PathBuf], inputs: &[PathBuf]) -> Result<(), Failure> {
    // They may not exist yet, so they are told apart by their real folder and their name.
    let place = |path: &PathBuf| {
        let target = link_target(path).ok().filter(|_| path.is_file() || !path.exists())?;
        Some(fs::canonicalize(target.parent()?).ok()?.join(target.file_name()?))
    };
    outputs.iter().enumerate().try_for_each(|(number, output)| {
        let check = || {
            if place(output).is_some()
                && outputs[..number].iter().any(|other| place(other) == place(output))
            {
                refuse!("it is named for two outputs");
            }
            check_writable(output, inputs)
        };
        check()
            .map_err(|failure| failure.about(format_args!("cannot write {}", display_path(output))))
    })
}

fn check_writable(output: &Path, inputs: &[PathBuf]) -> Result<(), Failure> {
    let own = identity(output);
    if let Some(input) = inputs.iter().find(|input| own.is_some() && identity(input) == own) {
        refuse!("it is the input {}; choose another name", display_path(input));
    }
    if output.is_dir() || output.to_string_lossy().ends_with(path::is_separator) {
        refuse!("it names a folder, not a file");
    }
    // A pipe or a device is written in place, and needs nothing of its folder.
    if fs::metadata(output).is_ok_and(|existing| !existing.is_file()) {
        return Ok(());
    }
    let target = link_target(output)?;
    let folder = target.parent().unwrap_or(&target);
    if !folder.exists() {
        refuse!("the folder {} does not exist", display_path(folder));
    }
    // Only an attempt accounts for permissions and read-only mounts. This file has no name.
    tempfile::tempfile_in(folder).map(drop).map_err(|error| Failure::new(error.kind()))
}

/// What all names of one file have in common, found without opening it, which could block on a pipe.
#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// This misses hard links, but an output replaces only its own name, so the input survives.
#[cfg(not(unix))]
fn identity(path: &Path) -> Option<PathBuf> {
    fs::canonicalize(path).ok()
}

//! Reading operands from `.npy` files.

use std::fs;
use std::path::{Path, PathBuf};

use isoshard::layout::NamedSharding;
use isoshard::{Array, DType, Error, cluster};
use isoshard_core::internal::{display_path, peek_npy};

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
    if !matches!(array.dtype(), DType::F32 | DType::F64) {
        let (name, dtype) = (display_path(path), array.dtype());
        refuse!("{name}: arithmetic needs float32 or float64, not {dtype}");
    }
    Ok(array)
}

/// `paths`, for a message about them all.
pub(crate) fn names(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| display_path(path)).collect::<Vec<_>>().join(", ")
}

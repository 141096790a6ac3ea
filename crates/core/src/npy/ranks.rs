//! One `.npy` file that all ranks read or write, each its own blocks.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use isoshard_checkpoint::copy::{CopyOptions, Reader, Replicas};
use isoshard_checkpoint::formats::write_plain;
use isoshard_checkpoint::io::{self, Memory, Stamp, Storage};
use isoshard_checkpoint::model::{Entry, Layout, View};
use isoshard_layout::NamedSharding;

use super::header::Header;
use super::{decode, in_stored_order, open};
use crate::array::within_runtime;
use crate::array::{Audience, Wanted, as_checkpoint, as_team, read_own};
use crate::array_type::ArrayType;
use crate::cluster::opening::open_together;
use crate::error::refuse;
use crate::file::display_path;
use crate::{Array, Error, cluster};

/// What messages call the one tensor.
const NAME: &str = "array";

pub(super) fn load(path: &Path, sharding: &NamedSharding) -> Result<Array, Error> {
    // An error is named before it is agreed on, since the ranks may have been given different paths.
    let named = |error: Error| error.about(display_path(path));
    let digest = |(Elements { file, .. }, _): &(Elements, _)| {
        let digest = |len| io::digest(len, |offset, bytes| file.read_exact_at(bytes, offset));
        file.metadata().and_then(|it| digest(it.len())).map_err(|error| named(Error::from(error)))
    };
    let ((elements, of), _) =
        open_together(|| open_regular(path, sharding).map_err(named), digest)?;
    let header = elements.header.clone();
    in_stored_order(&header, of, |of| cluster::agree(read_blocks(elements, of).map_err(named)))
}

/// The file's data, the array's type, and a number that tells the file from others.
fn open_regular(
    path: &Path,
    sharding: &NamedSharding,
) -> Result<((Elements, ArrayType), u64), Error> {
    // Opening a pipe would wait for a writer, and reading it would take another rank's bytes.
    if fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
        refuse!(
            Argument,
            "several ranks cannot read a pipe or a device; write it to a file that they share"
        );
    }
    let (mut file, header, of) = open(path, Some(sharding))?;
    let stamp = Stamp::of(&file.metadata()?);
    let identity = BuildHasherDefault::<DefaultHasher>::new().hash_one((stamp, &header));
    let start = file.stream_position()?;
    Ok(((Elements { file, start, header }, of), identity))
}

fn read_blocks(elements: Elements, of: ArrayType) -> Result<Array, Error> {
    let mut storage = Storage::default();
    let (_, blob) = storage.add_memory(NAME, of.bytes() as u64, Arc::new(elements));
    let ArrayType { dtype, shape, sharding } = of;
    let layout = Layout::whole(&shape, View::dense(blob, 0, &shape));
    let entry = Entry::new(NAME.into(), dtype.into(), &shape, layout);
    let (reader, wanted) =
        (Reader::new(&storage, Replicas::First), Wanted { entry, dtype, sharding });
    Ok(read_own(&reader, &[wanted], &CopyOptions::default())?.remove(0))
}

/// The data of an open file, which stays the same if another takes its path.
struct Elements {
    file: File,
    start: u64,
    header: Header,
}

impl Memory for Elements {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> isoshard_checkpoint::Result<()> {
        self.file.read_exact_at(bytes, self.start + offset)?;
        decode(&self.header, bytes);
        Ok(())
    }
}

pub(super) fn save(array: &Array, header: &[u8], path: &Path) -> Result<(), Error> {
    if cluster::on_leader(|| Ok(fs::metadata(path).is_ok_and(|existing| !existing.is_file())))? {
        return stream(array, header, path)
            .map_err(|error| error.about(format_args!("cannot write {}", display_path(path))));
    }
    let source = as_checkpoint(&[(NAME.into(), array.clone())])?;
    let contents = (header, &source.entries[0], &source.storage);
    as_team(|team| write_plain(team, contents, path, &within_runtime(&CopyOptions::default())))
}

/// Has the leader write to a pipe or a device, which takes bytes only in order.
fn stream(array: &Array, header: &[u8], path: &Path) -> Result<(), Error> {
    let start = || {
        let mut file = File::options().write(true).open(path)?;
        file.write_all(header).map(|()| file)
    };
    let mut file =
        cluster::agree(cluster::is_leader().then(start).transpose().map_err(Error::from))?;
    array.read_bytes(Audience::Leader, |bytes| {
        file.as_mut().expect("only the leader is given any").write_all(bytes).map_err(Error::from)
    })
}

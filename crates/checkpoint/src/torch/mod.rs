//! The containers that `torch.save` writes: a pickle, and the storages that its tensors view.
//!
//! Most formats are made of such files. Reading one gives a [`Value`] in which each tensor is a
//! [`Value::View`] that lies within its blob.

mod archive;
mod legacy;
mod tensors;
mod window;
mod zip;

use std::ops::Range;
use std::path::Path;

pub use archive::Archive;
pub(crate) use window::EmptyStorages;

use self::window::Window;
use crate::error::{error, refuse};
use crate::io::{FileId, Storage};
use crate::model::Value;
use crate::pickle::{self, Graph};
use crate::{ErrorKind, Result, quoted};

/// Whether a file that starts with these 32 bytes or more is of either container.
pub fn is_container(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(&zip::LOCAL_HEADER) || legacy::is_at_start_of(first_bytes)
}

/// Adds the file at `path` to `storage`, and reads the object in it.
///
/// # Errors
/// As [`Storage::add_file`] and [`read`].
pub fn load(storage: &mut Storage, path: &Path) -> Result<Value> {
    let file = storage.add_file(path)?;
    read(storage, file, 0..storage.file_len(file))
}

/// Reads the object that was saved in a range of a file, and adds a blob for each of its storages.
///
/// # Errors
/// If the container is damaged, exceeds a limit, or holds a kind of tensor that is not read. The
/// message names the file.
pub fn read(storage: &mut Storage, file: FileId, range: Range<u64>) -> Result<Value> {
    read_with(storage, file, range, EmptyStorages::Distinct)
}

/// As [`read`], with a choice of how many blobs the empty storages get.
pub(crate) fn read_with(
    storage: &mut Storage,
    file: FileId,
    range: Range<u64>,
    empties: EmptyStorages,
) -> Result<Value> {
    let mut window = Window::new(storage, file, range, empties)?;
    let result = match window.at_most(0, 32) {
        Ok(start) if start.starts_with(&zip::LOCAL_HEADER) => read_zip(&mut window),
        Ok(start) if legacy::is_at_start_of(start) => legacy::read(&mut window),
        Ok(_) => Err(error!(Format, "this is not a file of torch.save")),
        Err(error) => Err(error),
    };
    // The storage names the file when the system refuses to read it.
    result.map_err(|error| match error.kind() {
        ErrorKind::Io => error,
        _ => error.in_file(storage.path(file)),
    })
}

/// The top folder of a zip file, which `torch.save` names after the file that it writes.
pub(crate) fn saved_name(storage: &Storage, file: FileId) -> Result<Option<String>> {
    let start = storage.read(file, 0..storage.file_len(file).min(512))?;
    let name = start
        .get(zip::LOCAL_HEADER_LEN as usize..)
        .filter(|_| start.starts_with(&zip::LOCAL_HEADER));
    let name = name.and_then(|name| name.split(|&byte| byte == b'/').next());
    Ok(name.and_then(|name| String::from_utf8(name.to_vec()).ok()))
}

fn read_zip(window: &mut Window) -> Result<Value> {
    let directory = zip::Directory::read(window)?;
    if directory.get("constants.pkl").is_some() {
        refuse!(Unsupported, "TorchScript archives are not read: save the module's state_dict()");
    }
    let Some(data) = directory.get("data.pkl") else {
        refuse!(Format, "this zip archive has no data.pkl, so it is not a file of torch.save");
    };
    // After `torch.serialization.set_crc32_options(False)`, every checksum is zero.
    let has_checksums = data.checksum != 0;
    pickle::check_length(data.len)?;
    let start = data.start(window)?;
    let bytes = window.exactly(start, data.len)?;
    if has_checksums && crc32fast::hash(bytes) != data.checksum {
        refuse!(Format, "the file is damaged: data.pkl does not have its checksum");
    }
    let graph = Graph::parse(bytes)?;
    if let Some(order) = directory.get("byteorder") {
        let start = order.start(window)?;
        match window.exactly(start, order.len.min(8))? {
            b"little" => {}
            b"big" => refuse!(Unsupported, "big-endian files are not read"),
            _ => refuse!(Format, "the file is damaged: its byte order is unknown"),
        }
    }
    tensors::resolve(&graph, |key, len| {
        let Some(member) = directory.get(&format!("data/{key}")) else {
            refuse!(Format, "the archive lacks the storage {}", quoted(key));
        };
        if member.len != len {
            refuse!(Format, "the storage {} has {} bytes, not {len}", quoted(key), member.len);
        }
        let start = member.start(window)?;
        window.blob(start, len, has_checksums.then_some(member.checksum))
    })
}

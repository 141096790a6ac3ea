//! The names in a folder, and the ranks that they number.

use std::fs;
use std::path::Path;

use crate::error::refuse;
use crate::io::Storage;
use crate::{Error, Result, display_path};

/// The names in `folder`, sorted, without the `._` files that macOS leaves beside others.
pub(crate) fn names(folder: &Path) -> Result<Vec<String>> {
    let unreadable = |error| Error::from(error).in_file(folder);
    let mut names = Vec::new();
    for item in fs::read_dir(folder).map_err(unreadable)? {
        names.extend(item.map_err(unreadable)?.file_name().into_string());
    }
    names.retain(|name| !name.starts_with("._"));
    names.sort_unstable();
    Ok(names)
}

/// The text of a file of at most `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut storage = Storage::default();
    let file = storage.add_file(path)?;
    storage.read_text(file, limit)
}

/// The folder that holds `path`.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The last part of `path`, or nothing if it is not text.
pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The number that `digits` spells, with no sign.
pub(crate) fn number(digits: &str) -> Option<usize> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

/// The number in a `name` that has nothing else between `prefix` and `suffix`.
pub(crate) fn number_between(name: &str, prefix: &str, suffix: &str) -> Option<usize> {
    number(name.strip_prefix(prefix)?.strip_suffix(suffix)?)
}

/// The names in `found`, by number. They must count up from `first`, and be `count` if that is
/// known. `name_of` gives the name of a missing one.
pub(crate) fn consecutive(
    folder: &Path,
    mut found: Vec<(usize, String)>,
    (first, count): (usize, Option<usize>),
    name_of: impl Fn(usize) -> String,
) -> Result<Vec<String>> {
    let path = |name: &str| display_path(&folder.join(name));
    found.sort_unstable();
    if let Some([(_, one), (_, other)]) = found.array_windows().find(|[a, b]| a.0 == b.0) {
        refuse!(Format, "{} and {} have the same number", path(one), path(other));
    }
    let range = first..first.saturating_add(count.unwrap_or(usize::MAX));
    if let Some((_, name)) = found.iter().find(|(number, _)| !range.contains(number)) {
        refuse!(Format, "{}: the checkpoint has no part of this number", path(name));
    }
    let present =
        (first..).zip(&found).take_while(|(wanted, (number, _))| wanted == number).count();
    if present < count.unwrap_or(1).max(found.len()) {
        refuse!(
            Format,
            "{}: this part of the checkpoint is missing",
            path(&name_of(first + present))
        );
    }
    Ok(found.into_iter().map(|(_, name)| name).collect())
}

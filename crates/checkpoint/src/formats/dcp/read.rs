//! Reads the header of each chunk, and puts the state dictionary together again.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::allowance::Allowance;
use super::metadata::{Chunk, Content, Item, Metadata, Place};
use super::{METADATA, nesting};
use crate::error::refuse;
use crate::formats::boxes::{Boxes, Forms};
use crate::formats::companions::companions;
use crate::formats::{listing, torch::adopt};
use crate::io::{FileId, Storage};
use crate::model::{Checkpoint, Entry, Format, Role, StoredType, Value, checked_bytes};
use crate::pickle::Source;
use crate::{Error, Result, display_path, quoted, torch};

pub(crate) fn read(folder: &Path) -> Result<Checkpoint> {
    let names = listing::names(folder)?;
    let index: Arc<Path> = folder.join(METADATA).into();
    if !names.iter().any(|name| name == METADATA) {
        if names.iter().any(|name| listing::number_between(name, "__", METADATA).is_some()) {
            refuse!(
                Unsupported,
                "{}: DCP with metadata for each rank (use_collectives=False) is not read",
                display_path(folder)
            );
        }
        refuse!(
            Format,
            "{}: this hidden file is missing: the save did not finish, or a copy left it out",
            display_path(&index)
        );
    }
    let locate = |error: Error| error.in_file(&index);
    let mut storage = Storage::default();
    let file = storage.add_file(&index)?;
    let read = |offset, bytes: &mut [u8]| storage.read_at(file, offset, bytes);
    let metadata = Metadata::parse(Source::File(storage.file_len(file), &read)).map_err(locate)?;

    let mut files = DataFiles { folder, storage, known: HashMap::new(), forms: Forms::default() };
    let (mut entries, mut items, mut allowance) = (Vec::new(), Vec::new(), Allowance::new());
    metadata.for_each_item(locate, |Item { name, path, content }| {
        let value = match content {
            Content::Tensor { dtype, shape, chunks } => {
                let layout = files.boxes(name, dtype, chunks)?.layout(&shape, Arc::clone(&index));
                entries.push(Entry::new(name.into(), dtype, &shape, layout));
                Value::tensor(name)
            }
            Content::Other(place) => {
                let (file, value) = files.value(&place)?;
                let len = place.range.end - place.range.start;
                (value.take_tensors(name, &Role::Weight, &mut entries))
                    .and_then(|value| allowance.charge(&value, len).map(|()| value))
                    .map_err(|error| error.in_file(files.storage.path(file)))?
            }
        };
        let path = path.filter(|path| nesting::leads_to(path, name));
        items.push((path.map_or_else(|| vec![name.into()], Vec::from), value));
        Ok(())
    })?;

    // A rank with nothing to save leaves an empty file, which the index does not name.
    let idle = names
        .iter()
        .filter(|name| rank_of(name).is_some() && !files.known.contains_key(name.as_str()));
    for path in idle.map(|name| folder.join(name)) {
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
            files.storage.add_file(&path)?;
        }
    }

    let mut checkpoint = Checkpoint::new(Format::Dcp, files.storage, entries);
    checkpoint.ranks =
        names.iter().filter_map(|name| rank_of(name)).collect::<HashSet<_>>().len().max(1);
    checkpoint.companions = companions(folder, &mut checkpoint.storage)?;
    adopt(&mut checkpoint, nesting::unflatten(&items).map_err(locate)?)?;
    Ok(checkpoint)
}

/// The rank in a name such as `__3_0.distcp`.
fn rank_of(name: &str) -> Option<usize> {
    listing::number(name.strip_prefix("__")?.strip_suffix(".distcp")?.split_once('_')?.0)
}

struct DataFiles<'a> {
    folder: &'a Path,
    storage: Storage,
    /// Each file that has been named, and how many of its bytes have been.
    known: HashMap<&'a str, (FileId, u64)>,
    forms: Forms,
}

impl<'a> DataFiles<'a> {
    fn file(&mut self, place: &Place<'a>) -> Result<FileId> {
        let (file, used) = match self.known.get(place.file) {
            Some(&known) => known,
            None => (self.storage.add_file_in(self.folder, place.file)?, 0),
        };
        self.storage.check(file, &place.range)?;
        // Otherwise a small index could have one large item parsed without end.
        let used = used + (place.range.end - place.range.start);
        if used > self.storage.file_len(file) {
            refuse!(Format, "{}: {METADATA} gives it items that overlap", self.storage.name(file));
        }
        self.known.insert(place.file, (file, used));
        Ok(file)
    }

    fn value(&mut self, place: &Place<'a>) -> Result<(FileId, Value)> {
        let file = self.file(place)?;
        Ok((file, torch::read(&mut self.storage, file, place.range.clone())?))
    }

    fn boxes(&mut self, name: &str, dtype: StoredType, chunks: Vec<Chunk<'a>>) -> Result<Boxes> {
        let mut boxes = Boxes::default();
        for Chunk { offsets, shape, place } in chunks {
            if shape.contains(&0) {
                self.file(&place)?;
                continue;
            }
            // The length of bare elements, with no room for an archive around them.
            if checked_bytes(&shape, dtype)
                .is_ok_and(|len| len == place.range.end - place.range.start)
            {
                refuse!(
                    Unsupported,
                    "{}: DCP with serialization_format=SAFETENSORS is not read; HuggingFaceStorageWriter's files are",
                    display_path(self.folder)
                );
            }
            let (file, value) = self.value(&place)?;
            match value.as_view() {
                Some(chunk) if (chunk.dtype, &chunk.shape) == (dtype, &shape) => {
                    boxes.push(boxes.len(), offsets, chunk, &mut self.forms);
                }
                _ => refuse!(
                    Format,
                    "{}: the chunk of {} at {offsets:?} is not the {dtype} tensor of shape {shape:?} \
                     that {METADATA} lists",
                    self.storage.name(file),
                    quoted(name)
                ),
            }
        }
        Ok(boxes)
    }
}

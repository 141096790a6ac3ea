//! The container: the length of a JSON header, the header, then row-major tensors end to end.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use isoshard_layout::affine::Sizes;
use rustc_hash::FxHashSet;
use serde::de::{self, Deserializer, MapAccess};
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{error, refuse};
use crate::io::{BlobId, FileId, Output, Storage};
use crate::model::{StoredType, View, checked_bytes};
use crate::{Result, quoted};

/// The most bytes in a header. The reference reader has the same limit.
const LARGEST_HEADER: u64 = 100_000_000;
const METADATA: &str = "__metadata__";
/// The types whose elements are smaller than a byte.
const PACKED: [&str; 3] = ["F4", "F6_E2M3", "F6_E3M2"];

/// What a file says that it holds.
#[derive(Debug)]
pub(crate) struct Header {
    pub(crate) metadata: BTreeMap<String, String>,
    /// In the order of the header, which need not be that of the data.
    pub(crate) slots: Vec<Slot>,
}

/// A tensor in a file.
#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) name: String,
    pub(crate) dtype: StoredType,
    pub(crate) shape: Sizes,
    /// Its bytes, from the start of the file.
    pub(crate) range: Range<u64>,
}

impl Header {
    /// Reads the header of `file`, whose tensors must fill the rest of it exactly.
    pub(crate) fn read(storage: &Storage, file: FileId) -> Result<Self> {
        let mut prefix = [0; 8];
        storage.read_at(file, 0, &mut prefix)?;
        let len = u64::from_le_bytes(prefix);
        if len > LARGEST_HEADER {
            let name = storage.name(file);
            refuse!(Format, "{name}: the header claims {len} bytes; the limit is {LARGEST_HEADER}");
        }
        let text = storage.read(file, 8..8 + len)?;
        Self::parse(&text, 8 + len..storage.file_len(file))
            .map_err(|error| error.in_file(storage.path(file)))
    }

    fn parse(text: &[u8], data: Range<u64>) -> Result<Self> {
        let Items { metadata, tensors } = serde_json::from_slice(text)
            .map_err(|cause| error!(Format, "the safetensors header is damaged: {cause}"))?;
        let mut names = FxHashSet::default();
        if let Some((name, _)) = tensors.iter().find(|(name, _)| !names.insert(name)) {
            refuse!(Format, "the header lists {} twice", quoted(name));
        }
        let slots = tensors.into_iter().map(|(name, item)| Slot::new(name, &item, data.start));
        let slots = slots.collect::<Result<Vec<_>>>()?;
        check_tiling(&slots, data)?;
        Ok(Header { metadata, slots })
    }
}

fn check_tiling(slots: &[Slot], data: Range<u64>) -> Result<()> {
    let mut sorted: Vec<_> = slots.iter().collect();
    sorted.sort_by_key(|slot| (slot.range.start, slot.range.end));
    let mut end = data.start;
    for Slot { name, range, .. } in sorted {
        if range.start != end {
            let fault = if range.start < end { "overlaps another tensor" } else { "follows a gap" };
            refuse!(Format, "{} {fault}, at byte {}", quoted(name), range.start);
        }
        end = range.end;
    }
    if end > data.end {
        refuse!(Format, "the file is truncated: it has {} of its {end} bytes", data.end);
    }
    if end < data.end {
        refuse!(Format, "{} bytes follow the last tensor", data.end - end);
    }
    Ok(())
}

impl Slot {
    fn new(name: String, item: &Item, data_start: u64) -> Result<Self> {
        let Item { dtype: code, shape, data_offsets: [start, end] } = item;
        let Some(dtype) = StoredType::from_code(code) else {
            let why =
                if PACKED.contains(&&**code) { "is smaller than a byte" } else { "is unknown" };
            refuse!(Unsupported, "{} has the type {}, which {why}", quoted(&name), quoted(code));
        };
        let bytes = checked_bytes(shape, dtype).map_err(|error| error.about(quoted(&name)))?;
        if end.checked_sub(*start) != Some(bytes) || end.checked_add(data_start).is_none() {
            let name = quoted(&name);
            refuse!(Format, "{name} is {dtype} {shape:?}, which does not fit bytes {start}..{end}");
        }
        let range = data_start + start..data_start + end;
        Ok(Slot { name, dtype, shape: shape[..].into(), range })
    }

    /// Adds the tensor's bytes to `storage`, as a blob of their own.
    pub(crate) fn view(&self, storage: &mut Storage, file: FileId) -> Result<View> {
        Ok(View::dense(storage.add_blob(file, self.range.clone(), None)?, 0, &self.shape))
    }
}

/// A tensor that a file is to hold.
#[derive(Debug)]
pub(crate) struct Planned<'a> {
    pub(crate) name: &'a str,
    pub(crate) dtype: StoredType,
    pub(crate) shape: &'a [usize],
}

/// Lays out the file `name`, and gives a blob for each tensor.
pub(crate) fn lay_out(
    output: &mut Output,
    name: &str,
    tensors: &[Planned],
    metadata: &BTreeMap<String, String>,
) -> Result<Vec<BlobId>> {
    let (header, offsets) = encode(tensors, metadata)?;
    let mut file = output.file(name)?;
    file.write(&header)?;
    let mut order: Vec<_> = (0..tensors.len()).collect();
    order.sort_by_key(|&index| offsets[index]);
    let blob = |index: usize| (index, file.blob(offsets[index][1] - offsets[index][0], None));
    let mut blobs: Vec<_> = order.into_iter().map(blob).collect();
    blobs.sort_unstable();
    Ok(blobs.into_iter().map(|(_, blob)| blob).collect())
}

/// All of a file that precedes its data, and where in the data each tensor starts and ends.
///
/// The header keeps the order of `tensors`. The data has the widest types first, so that each tensor
/// is aligned with no padding, which the format forbids.
pub(crate) fn encode(
    tensors: &[Planned],
    metadata: &BTreeMap<String, String>,
) -> Result<(Vec<u8>, Vec<[u64; 2]>)> {
    let mut order: Vec<_> = (0..tensors.len()).collect();
    order.sort_by_key(|&index| Reverse(tensors[index].dtype.size()));
    let (mut offsets, mut end) = (vec![[0; 2]; tensors.len()], 0u64);
    for &index in &order {
        let start = end;
        end = end.saturating_add(checked_bytes(tensors[index].shape, tensors[index].dtype)?);
        offsets[index] = [start, end];
    }
    let mut items = Items { metadata: metadata.clone(), tensors: Vec::new() };
    // transformers refuses a file that has metadata but does not name its framework.
    items.metadata.entry("format".into()).or_insert_with(|| "pt".into());
    for (Planned { name, dtype, shape }, &data_offsets) in tensors.iter().zip(&offsets) {
        if *name == METADATA {
            refuse!(Argument, "safetensors cannot hold a tensor named '{METADATA}'");
        }
        let item = Item { dtype: dtype.code().into(), shape: shape.to_vec(), data_offsets };
        items.tensors.push(((*name).into(), item));
    }
    let mut text = serde_json::to_vec(&items).map_err(|cause| error!(Argument, "{cause}"))?;
    text.resize(text.len().next_multiple_of(8), b' ');
    let len = text.len() as u64;
    if len > LARGEST_HEADER {
        refuse!(
            Argument,
            "a safetensors header of {len} bytes is over the limit, {LARGEST_HEADER}"
        );
    }
    Ok(([&len.to_le_bytes(), &text[..]].concat(), offsets))
}

#[derive(Deserialize, Serialize)]
struct Item {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

/// The header's JSON, with its order and any duplicates, which a map would hide.
#[derive(Default)]
struct Items {
    metadata: BTreeMap<String, String>,
    tensors: Vec<(String, Item)>,
}

impl Serialize for Items {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(METADATA, &self.metadata)?;
        self.tensors.iter().try_for_each(|(name, item)| map.serialize_entry(name, item))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Items::default())
    }
}

impl<'de> de::Visitor<'de> for Items {
    type Value = Items;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("tensors by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Items, A::Error> {
        let mut has_metadata = false;
        while let Some(name) = map.next_key::<String>()? {
            if name != METADATA {
                self.tensors.push((name, map.next_value()?));
            } else if std::mem::replace(&mut has_metadata, true) {
                return Err(de::Error::duplicate_field(METADATA));
            } else {
                self.metadata = map.next_value::<Option<_>>()?.unwrap_or_default();
            }
        }
        Ok(self)
    }
}

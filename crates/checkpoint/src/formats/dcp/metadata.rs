//! Reads the index: which chunks each tensor has, and where each item lies.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use isoshard_layout::affine::Sizes;

use super::tables::{Link, Tables};
use crate::error::{error, refuse};
use crate::model::{StoredType, Value, check_shape};
use crate::pickle::{Graph, Plain, Source};
use crate::{Result, quoted};

/// One key of the flattened state dictionary.
pub(super) struct Item<'a> {
    pub(super) name: &'a str,
    /// The keys that lead to it in the nested dictionary, if the planner recorded them.
    pub(super) path: Option<&'a [Value]>,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    Tensor { dtype: StoredType, shape: Sizes, chunks: Vec<Chunk<'a>> },
    Other(Place<'a>),
}

/// A box of a tensor.
pub(super) struct Chunk<'a> {
    pub(super) offsets: Sizes,
    pub(super) shape: Sizes,
    pub(super) place: Place<'a>,
}

/// A range of a data file.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) file: &'a str,
    pub(super) range: Range<u64>,
}

/// The unpickled index. What it has for each chunk is in the tables.
pub(super) struct Metadata {
    root: Value,
    tables: Tables,
}

/// The places of one item that no chunk has taken yet, by the chunks' offsets.
type Places<'a> = HashMap<&'a [usize], Place<'a>>;

impl Metadata {
    pub(super) fn parse(source: Source) -> Result<Self> {
        let mut tables = Tables::default();
        let root = Graph::digest(source, &mut tables)?.resolve(&mut Plain)?;
        if !tables.link() || !root.field::<&[(Value, Value)]>("storage_data")?.is_empty() {
            refuse!(Format, "an item of 'storage_data' is damaged");
        }
        Ok(Metadata { root, tables })
    }

    /// Calls `visit` with each item, in order. Each stored range must belong to one.
    pub(super) fn for_each_item<'a>(
        &'a self,
        locate: impl Fn(crate::Error) -> crate::Error,
        mut visit: impl FnMut(Item<'a>) -> Result<()>,
    ) -> Result<()> {
        // A planner of the user's own may keep anything here.
        let paths = self.root.get("planner_data").and_then(|paths| paths.named_items().ok());
        let paths = paths.into_iter().flatten().enumerate();
        let paths: HashMap<&str, (usize, &[Value])> =
            paths.map(|(position, (name, path))| (name, (position, path))).collect();
        let items = self.root.field::<&Value>("state_dict_metadata").and_then(Value::named_items);
        let mut items: Vec<(_, &Value)> = items.map_err(&locate)?;
        // The items are listed by the rank that wrote them, and only the paths in the saved order.
        items.sort_by_cached_key(|(name, _)| paths.get(name).map_or(usize::MAX, |path| path.0));
        let mut unlisted = self.tables.links_by_name();
        let mut taken = HashSet::new();
        for (name, described) in items {
            // Otherwise a small index could have many chunks walked for each of many names.
            if described.as_usize().is_some_and(|row| !taken.insert(row)) {
                let name = quoted(name);
                return Err(locate(error!(Format, "{name} has the description of another item")));
            }
            let links = unlisted.remove(name).unwrap_or_default();
            let content = self.content(described, links);
            let content = content.map_err(|error| locate(error.about(quoted(name))))?;
            visit(Item { name, path: paths.get(name).map(|path| path.1), content })?;
        }
        match unlisted.keys().min() {
            Some(name) => Err(locate(error!(Format, "{} is stored but not listed", quoted(name)))),
            None => Ok(()),
        }
    }

    fn content(&self, described: &Value, links: &[Link]) -> Result<Content<'_>> {
        let place = |link| {
            let (offsets, file, range) = self.tables.follow(link);
            (offsets, Place { file, range })
        };
        let mut places: Places = links.iter().map(place).collect();
        let content = if described.class().is_some_and(|it| it.name == "BytesStorageMetadata") {
            let place = places.remove(&[][..]);
            Content::Other(place.ok_or_else(|| error!(Format, "no file holds it"))?)
        } else {
            self.tensor(described, &mut places)?
        };
        match places.keys().min() {
            Some(offsets) => refuse!(Format, "the chunk at {offsets:?} is not listed"),
            None => Ok(content),
        }
    }

    fn tensor<'a>(&'a self, described: &Value, places: &mut Places<'a>) -> Result<Content<'a>> {
        let (properties, shape, mut boxes) = self.tables.tensor(described)?;
        // The state is a tuple, or a dictionary in early releases.
        let first = properties.as_object().and_then(|object| object.state.as_ref()?.get_index(0));
        let dtype = first.map_or_else(|| properties.field("dtype"), Value::to)?;
        check_shape(shape)?;
        // An empty chunk may have the offsets of another, which then has the place.
        boxes.sort_by_key(|[_, lengths]| lengths.contains(&0));
        let mut chunks = Vec::with_capacity(boxes.len());
        for [offsets, lengths] in boxes {
            if [offsets.len(), lengths.len()] != [shape.len(); 2] {
                refuse!(Format, "a chunk does not have the tensor's {} axes", shape.len());
            }
            match places.remove(offsets) {
                Some(place) => {
                    chunks.push(Chunk { offsets: offsets.into(), shape: lengths.into(), place });
                }
                None if lengths.contains(&0) => {}
                None => refuse!(Format, "no file holds the chunk at {offsets:?}"),
            }
        }
        Ok(Content::Tensor { dtype, shape: shape.into(), chunks })
    }
}

/// Checks all that DCP's index shows without its files, for a fuzzer.
///
/// # Errors
/// If it is damaged.
pub fn check_index(bytes: &[u8]) -> Result<()> {
    Metadata::parse(Source::Memory(bytes))?.for_each_item(|error| error, |_| Ok(()))
}

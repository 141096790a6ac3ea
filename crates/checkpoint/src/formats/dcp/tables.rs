//! The index's objects as rows of numbers.
//!
//! Six Python objects describe each chunk, and there is a chunk for each tensor on each rank. They are
//! taken out of the pickle as it is read, and what repeats among them is kept once.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;
use isoshard_layout::affine::Sizes;

use crate::error::{error, refuse};
use crate::model::{Global, Value, check_axes};
use crate::pickle::Digest;
use crate::{Result, quoted};

const TENSOR: &str = "TensorStorageMetadata";
const CHUNK: &str = "ChunkStorageMetadata";
const KEY: &str = "MetadataIndex";
const PLACE: &str = "_StorageInfo";

#[derive(Default)]
pub(super) struct Tables {
    /// The names of items and of files.
    names: IndexSet<Arc<str>>,
    /// Offsets and shapes.
    sizes: IndexSet<Sizes>,
    /// The offsets and the shape of a chunk.
    chunks: IndexSet<[u32; 2]>,
    tensors: Vec<Tensor>,
    /// An item's name, and the offsets of one of its chunks.
    keys: Vec<[u32; 2]>,
    places: Vec<Place>,
    links: Vec<Link>,
}

struct Tensor {
    properties: Value,
    shape: u32,
    chunks: Box<[u32]>,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Place {
    file: u32,
    start: u64,
    len: u64,
}

/// An item of `storage_data`.
pub(super) struct Link {
    key: u32,
    place: u32,
}

impl Digest for Tables {
    fn takes(&self, class: &Global) -> bool {
        [TENSOR, CHUNK, KEY, PLACE].contains(&&*class.name)
    }

    fn object(&mut self, object: &Value) -> Result<u32> {
        match object.class().map_or("", |class| &class.name) {
            TENSOR => {
                let chunk = |&row: &usize| match row < self.chunks.len() {
                    true => Ok(row as u32),
                    false => Err(error!(Format, "a tensor's list of chunks is damaged")),
                };
                let chunks = object.field::<Vec<usize>>("chunks")?;
                let chunks = chunks.iter().map(chunk).collect::<Result<_>>()?;
                let properties = object.field::<&Value>("properties")?.clone();
                let shape = self.sizes(object.field("size")?)?;
                Ok(push(&mut self.tensors, Tensor { properties, shape, chunks }))
            }
            CHUNK => {
                let offsets = self.sizes(object.field("offsets")?)?;
                let shape = self.sizes(object.field("sizes")?)?;
                Ok(intern(&mut self.chunks, [offsets, shape]))
            }
            KEY => {
                let name = self.name(object.field("fqn")?);
                let offsets = self.sizes(object.optional("offset")?.unwrap_or_default())?;
                Ok(push(&mut self.keys, [name, offsets]))
            }
            _ => {
                let transforms: Option<Vec<&str>> = object.optional("transform_descriptors")?;
                if let Some([first, ..]) = transforms.as_deref() {
                    refuse!(Unsupported, "data that is encoded with {} is not read", quoted(first));
                }
                let file = self.name(object.field("relative_path")?);
                let (start, len) = (object.field("offset")?, object.field("length")?);
                Ok(push(&mut self.places, Place { file, start, len }))
            }
        }
    }

    fn item(&mut self, key: u32, place: u32) {
        self.links.push(Link { key, place });
    }
}

impl Tables {
    fn name(&mut self, name: &str) -> u32 {
        let known = self.names.get_index_of(name).map(|row| row as u32);
        known.unwrap_or_else(|| intern(&mut self.names, name.into()))
    }

    fn sizes(&mut self, sizes: Sizes) -> Result<u32> {
        check_axes(sizes.len()).map(|()| intern(&mut self.sizes, sizes))
    }

    /// Brings each item's links together, if all are between a key and a place.
    pub(super) fn link(&mut self) -> bool {
        let Tables { links, keys, places, .. } = self;
        let is_whole = (links.iter())
            .all(|link| (link.key as usize) < keys.len() && (link.place as usize) < places.len());
        if is_whole {
            links.sort_unstable_by_key(|link| (keys[link.key as usize][0], link.key));
        }
        is_whole
    }

    pub(super) fn links_by_name(&self) -> HashMap<&str, &[Link]> {
        let name = |link: &Link| self.keys[link.key as usize][0] as usize;
        let groups = self.links.chunk_by(|a, b| name(a) == name(b));
        groups.map(|links| (&*self.names[name(&links[0])], links)).collect()
    }

    /// The offsets of a chunk, its file, and its range in that.
    pub(super) fn follow(&self, link: &Link) -> (&[usize], &str, Range<u64>) {
        let [_, offsets] = self.keys[link.key as usize];
        let Place { file, start, len } = self.places[link.place as usize];
        let range = start..start.saturating_add(len);
        (&self.sizes[offsets as usize], &self.names[file as usize], range)
    }

    /// The properties and the shape of the tensor that `number` stands for, and the offsets and the shape
    /// of each of its chunks.
    pub(super) fn tensor(&self, number: &Value) -> Result<(&Value, &[usize], Vec<Extent<'_>>)> {
        let Some(tensor) = number.as_usize().and_then(|row| self.tensors.get(row)) else {
            refuse!(Format, "it is listed as {}, and not as a tensor or as bytes", number.kind());
        };
        let sizes = |row: u32| &self.sizes[row as usize][..];
        let chunks = tensor.chunks.iter().map(|&row| self.chunks[row as usize].map(sizes));
        Ok((&tensor.properties, sizes(tensor.shape), chunks.collect()))
    }
}

/// The offsets and the shape of a chunk.
type Extent<'a> = [&'a [usize]; 2];

fn push<T>(table: &mut Vec<T>, row: T) -> u32 {
    table.push(row);
    table.len() as u32 - 1
}

fn intern<T: Hash + Eq>(table: &mut IndexSet<T>, row: T) -> u32 {
    table.insert_full(row).0 as u32
}

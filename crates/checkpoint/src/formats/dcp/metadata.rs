//! Reads the index: which chunks each tensor has, and where each item lies.

use std::collections::HashMap;
use std::ops::Range;

use isoshard_layout::affine::Sizes;

use crate::error::{error, refuse};
use crate::model::{Object, StoredType, Value};
use crate::pickle::{Graph, Interpreter};
use crate::torch::check_shape;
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

/// The unpickled index, in which the objects that there are for each chunk are flat tuples.
pub(super) struct Metadata(Value);

impl Metadata {
    /// Takes the bytes, so as to free them early.
    pub(super) fn parse(bytes: Vec<u8>) -> Result<Self> {
        let graph = Graph::parse(&bytes)?;
        drop(bytes);
        graph.resolve(&mut Flattener).map(Metadata)
    }

    fn places(&self) -> Result<HashMap<(&str, Sizes), Place<'_>>> {
        let mut places = HashMap::new();
        for (index, place) in self.0.field::<&[(Value, Value)]>("storage_data")? {
            let ([name, offsets @ ..], [file, start, len]) =
                (index.to::<&[Value]>()?, place.to::<&[Value]>()?)
            else {
                refuse!(Format, "an item of 'storage_data' is damaged");
            };
            // Both are below 2^63, so their sum fits.
            let range = start.to()?..start.to::<u64>()? + len.to::<u64>()?;
            places.insert((name.to()?, sizes(offsets)?), Place { file: file.to()?, range });
        }
        Ok(places)
    }

    /// Calls `visit` with each item, in order. Each stored range must belong to one.
    pub(super) fn for_each_item<'a>(
        &'a self,
        locate: impl Fn(crate::Error) -> crate::Error,
        mut visit: impl FnMut(Item<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut places = self.places().map_err(&locate)?;
        // A planner of the user's own may keep anything here.
        let paths = self.0.get("planner_data").and_then(|paths| paths.named_items().ok());
        let paths = paths.into_iter().flatten().enumerate();
        let paths: HashMap<&str, (usize, &[Value])> =
            paths.map(|(position, (name, path))| (name, (position, path))).collect();
        let items = self.0.field::<&Value>("state_dict_metadata").and_then(Value::named_items);
        let mut items = items.map_err(&locate)?;
        // The items are listed by the rank that wrote them, and only the paths in the saved order.
        items.sort_by_cached_key(|(name, _)| paths.get(name).map_or(usize::MAX, |path| path.0));
        for (name, described) in items {
            let content = content(name, described, &mut places);
            let content = content.map_err(|error| locate(error.about(quoted(name))))?;
            visit(Item { name, path: paths.get(name).map(|path| path.1), content })?;
        }
        match places.keys().min() {
            Some((name, at)) => {
                Err(locate(error!(Format, "{}: the chunk at {at:?} is not listed", quoted(name))))
            }
            None => Ok(()),
        }
    }
}

fn content<'a>(
    name: &'a str,
    described: &'a Value,
    places: &mut HashMap<(&'a str, Sizes), Place<'a>>,
) -> Result<Content<'a>> {
    let mut take = |offsets: &Sizes| places.remove(&(name, offsets.clone()));
    if described.class().is_some_and(|class| class.name == "BytesStorageMetadata") {
        let place = take(&Sizes::new()).ok_or_else(|| error!(Format, "no file holds it"))?;
        return Ok(Content::Other(place));
    }
    // The state is a tuple, or a dictionary in early releases.
    let properties: &Value = described.field("properties")?;
    let first = properties.as_object().and_then(|object| object.state.as_ref()?.get_index(0));
    let dtype = first.map_or_else(|| properties.field("dtype"), Value::to)?;
    let shape: Sizes = described.field("size")?;
    check_shape(&shape)?;

    let mut boxes = Vec::new();
    for numbers in described.field::<Vec<&[Value]>>("chunks")? {
        if numbers.len() != 2 * shape.len() {
            refuse!(Format, "a chunk does not have the tensor's {} axes", shape.len());
        }
        let (offsets, lengths) = numbers.split_at(shape.len());
        boxes.push((sizes(offsets)?, sizes(lengths)?));
    }
    // An empty chunk may have the offsets of another, which then has the place.
    boxes.sort_by_key(|(_, shape)| shape.contains(&0));
    let mut chunks = Vec::with_capacity(boxes.len());
    for (offsets, shape) in boxes {
        match take(&offsets) {
            Some(place) => chunks.push(Chunk { offsets, shape, place }),
            None if shape.contains(&0) => {}
            None => refuse!(Format, "no file holds the chunk at {offsets:?}"),
        }
    }
    Ok(Content::Tensor { dtype, shape, chunks })
}

fn sizes(numbers: &[Value]) -> Result<Sizes> {
    numbers.iter().map(Value::to::<usize>).collect()
}

/// Six objects describe each chunk, and there may be a million chunks.
struct Flattener;

impl Interpreter for Flattener {
    fn object(&mut self, object: Object) -> Result<Value> {
        let value = Value::from(object);
        let numbers = |key| {
            let numbers: &[Value] = value.optional(key)?.unwrap_or_default();
            crate::torch::check_axes(numbers.len()).map(|()| numbers)
        };
        let field = |key| value.field::<&Value>(key).cloned();
        let fields = match value.class().map_or("", |class| &class.name) {
            "ChunkStorageMetadata" => [numbers("offsets")?, numbers("sizes")?].concat(),
            "MetadataIndex" => [&[field("fqn")?], numbers("offset")?].concat(),
            "_StorageInfo" => {
                let transforms: Option<Vec<&str>> = value.optional("transform_descriptors")?;
                if let Some([first, ..]) = transforms.as_deref() {
                    refuse!(Unsupported, "data that is encoded with {} is not read", quoted(first));
                }
                vec![field("relative_path")?, field("offset")?, field("length")?]
            }
            _ => return Ok(value),
        };
        Ok(Value::tuple(fields))
    }
}

//! Writes a file for each rank, with the rows that FSDP2 would give it, and the index.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use isoshard_layout::affine::Sizes;

use super::{METADATA, MODULE, nesting};
use crate::copy::Copier;
use crate::error::refuse;
use crate::formats::WriteOptions;
use crate::formats::boxes::{Boxes, Forms};
use crate::formats::torch::{Contents, Convention, Storages, Tensor};
use crate::io::{FileWriter, Output};
use crate::model::{Checkpoint, Placed, StoredType, Value, step_type};
use crate::pickle::{self, Pickler};
use crate::torch::Archive;
use crate::{Result, quoted};

/// The most ranks to write files for.
const MOST_RANKS: usize = 1 << 16;

/// One key of the flattened state dictionary.
struct Item<'a> {
    name: String,
    path: Vec<Value>,
    value: &'a Value,
    /// The tensor that it is, with its type and its shape.
    tensor: Option<(Tensor<'a>, StoredType, &'a [usize])>,
    boxes: Boxes,
}

impl Item<'_> {
    /// The corner and the shape of what `rank` holds. The first has all of what has no rows to share.
    fn chunk(&self, rank: usize, ranks: usize) -> Option<(Sizes, Sizes)> {
        let mut shape = Sizes::from(self.tensor.map_or(&[][..], |(_, _, shape)| shape));
        let mut corner = Sizes::from_elem(0, shape.len());
        if shape.is_empty() || shape.contains(&0) {
            return (rank == 0).then_some((corner, shape));
        }
        let rows = shape[0].div_ceil(ranks);
        corner[0] = rank * rows;
        shape[0] = rows.min(shape[0].saturating_sub(corner[0]));
        (shape[0] > 0).then_some((corner, shape))
    }

    fn chunks(&self, ranks: usize) -> impl Iterator<Item = (Sizes, Sizes)> {
        (0..ranks).map_while(move |rank| self.chunk(rank, ranks))
    }
}

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let ranks = options.ranks.unwrap_or(source.ranks);
    if !(1..=MOST_RANKS).contains(&ranks) {
        refuse!(Argument, "DCP is written for 1 to {MOST_RANKS} ranks, not {ranks}");
    }
    let contents = Contents::of(source, Convention::Dcp, &mut output.notes);
    let mut items = items_of(&contents, options, &mut output.notes)?;
    let mut storages = Storages { contents: &contents, options, placed: Vec::new() };
    let (mut forms, mut ranges) = (Forms::default(), Vec::new());
    for rank in 0..ranks {
        let mut file = output.file(&file_name(rank))?;
        for item in &mut items {
            let Some((corner, shape)) = item.chunk(rank, ranks) else { continue };
            let (start, mut archive) = (file.position(), Archive::new(file));
            file = if let Some((Tensor::Entry(_), dtype, _)) = item.tensor {
                let chunk = archive.tensor(dtype, &shape)?;
                item.boxes.push(rank, corner, &chunk, &mut forms);
                archive.finish(&chunk.into())?
            } else {
                storages.save(item.value, archive)?
            };
            ranges.push(start..file.position());
        }
    }
    write_metadata(&items, ranks, ranges, output.file(METADATA)?)?;
    for item in items {
        if let Some((Tensor::Entry(entry), dtype, shape)) = item.tensor {
            let layout = item.boxes.layout(shape, Path::new(METADATA).into());
            storages.placed.push(Placed { entry, dtype, layout });
        }
    }
    copier.copy(output, &storages.placed)
}

fn file_name(rank: usize) -> String {
    format!("__{rank}_0.distcp")
}

fn items_of<'a>(
    contents: &'a Contents,
    options: &WriteOptions,
    notes: &mut Vec<String>,
) -> Result<Vec<Item<'a>>> {
    let mut names = HashSet::new();
    let item = |(path, value): (Vec<Value>, &'a Value)| {
        let name = Value::dotted("", &path);
        if !names.insert(name.clone()) {
            refuse!(Argument, "DCP would have two items named {}", quoted(&name));
        }
        let tensor = value.as_tensor().map(|name| contents.tensor(name)).transpose()?;
        let tensor = tensor.map(|tensor| match tensor {
            Tensor::Entry(entry) => (tensor, options.dtype_of(entry), &entry.shape[..]),
            Tensor::Step(step) => (tensor, step_type(step), &[][..]),
        });
        Ok(Item { name, path, value, tensor, boxes: Boxes::default() })
    };
    nesting::flatten(&contents.nest, notes)?.into_iter().map(item).collect()
}

/// Writes the index an item at a time: as one value it would take twenty times its size.
/// `ranges` has each chunk's place in its file, by rank and then by item.
fn write_metadata(
    items: &[Item],
    ranks: usize,
    ranges: Vec<Range<u64>>,
    mut file: FileWriter,
) -> Result<()> {
    let mut pickler = Pickler::new(&|_| None);
    pickler.instance(&Value::global(MODULE, "Metadata"), |pickler| {
        let mut sink = |bytes: &[u8]| file.write(bytes);
        pickler.value(&"state_dict_metadata".into())?;
        let described = |item: &Item| (item.name.clone().into(), described(item, ranks));
        pickler.dict(items.iter().map(described), &mut sink)?;
        pickler.value(&"planner_data".into())?;
        let path = |item: &Item| (item.name.clone().into(), Value::tuple(item.path.clone()));
        pickler.dict(items.iter().map(path), &mut sink)?;
        pickler.value(&"storage_data".into())?;
        let chunks = (0..ranks).flat_map(|rank| {
            items.iter().filter_map(move |item| Some((item, rank, item.chunk(rank, ranks)?.0)))
        });
        let places = chunks.zip(ranges);
        let places = places.map(|((item, rank, corner), range)| place(item, rank, &corner, range));
        pickler.dict(places, &mut sink)?;
        pickler.value(&"version".into())?;
        pickler.value(&"1.0.0".into())
    })?;
    file.write(&pickler.finish())?;
    pickle::check_length(file.position()).map_err(|error| error.about(METADATA))
}

fn instance<const N: usize>(class: &str, attributes: [(&str, Value); N]) -> Value {
    Value::instance(MODULE, class, Value::dict(attributes))
}

fn described(item: &Item, ranks: usize) -> Value {
    let Some((_, dtype, shape)) = item.tensor else { return instance("BytesStorageMetadata", []) };
    // Later releases add a sixth property, and accept five.
    let properties = Value::tuple([
        Value::dtype(dtype),
        Value::call("torch.serialization", "_get_layout", ["torch.strided".into()]),
        false.into(),
        Value::call(MODULE, "_MEM_FORMAT_ENCODING", [0.into()]),
        false.into(),
    ]);
    let chunks = item.chunks(ranks).map(|(corner, shape)| {
        let attributes = [("offsets", Value::size(&corner)), ("sizes", Value::size(&shape))];
        instance("ChunkStorageMetadata", attributes)
    });
    let attributes = [
        ("properties", Value::instance(MODULE, "TensorProperties", properties)),
        ("size", Value::size(shape)),
        ("chunks", Value::list(chunks)),
    ];
    instance("TensorStorageMetadata", attributes)
}

fn place(item: &Item, rank: usize, corner: &[usize], range: Range<u64>) -> (Value, Value) {
    let index = [
        ("fqn", item.name.clone().into()),
        ("offset", item.tensor.map(|_| Value::size(corner)).into()),
        ("index", item.tensor.map(|_| rank).into()),
    ];
    let place = Value::dict([
        ("relative_path", Value::from(file_name(rank))),
        ("offset", range.start.into()),
        ("length", (range.end - range.start).into()),
    ]);
    let place = Value::instance("torch.distributed.checkpoint.filesystem", "_StorageInfo", place);
    (instance("MetadataIndex", index), place)
}

//! One file of `torch.save`: a state dictionary, or a training state of any nesting.

mod contents;
mod part;
mod roles;

use std::path::Path;

pub(super) use contents::{Contents, Convention, Storages, Tensor};
pub(super) use part::Part;
pub(super) use roles::adopt;

use super::WriteOptions;
use crate::Result;
use crate::copy::Copier;
use crate::io::{Output, Storage};
use crate::model::{Checkpoint, Format, Role, Value};
use crate::torch::{self, Archive};

pub(crate) fn read(path: &Path) -> Result<Checkpoint> {
    let mut checkpoint = Checkpoint::new(Format::Torch, Storage::default(), Vec::new());
    let saved = torch::load(&mut checkpoint.storage, path)?;
    // A job of one rank saves `DTensor`s too.
    let mut unwrap_whole = |_: &[Value], tensor: &Value| {
        let whole = Part::of(tensor)?.filter(|part| part.local.shape == part.shape);
        Ok(Some(whole.map_or_else(|| tensor.clone(), |part| part.local.clone().into())))
    };
    let nest = (saved.map_tensors(&mut unwrap_whole).map(Value::from))
        .and_then(|saved| saved.take_tensors("", &Role::Weight, &mut checkpoint.entries))
        .map_err(|error| error.in_file(path))?;
    adopt(&mut checkpoint, nest)?;
    Ok(checkpoint)
}

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let contents = Contents::of(source, Convention::Torch, &mut output.notes);
    let mut storages = Storages { contents: &contents, options, placed: Vec::new() };
    storages.save(&contents.nest, Archive::new(output.file("state.pt")?))?;
    copier.copy(output, &storages.placed)
}

//! A file for each rank in which it has pickled its own `DTensor`s, as verl and others do.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::boxes::{Boxes, Forms};
use super::companions::companions;
use super::listing;
use super::marks::dtensor_name;
use super::torch::{Part, adopt};
use crate::error::{error, refuse};
use crate::io::Storage;
use crate::model::{Checkpoint, Entry, Format, Role, Value};
use crate::{Result, display_path, quoted, torch};

const MODEL: &str = "model";
const OPTIMIZER: &str = "optim";

fn file_name(stem: &str, ranks: usize, rank: impl std::fmt::Display) -> String {
    format!("{stem}_world_size_{ranks}_rank_{rank}.pt")
}

pub(crate) fn read(folder: &Path) -> Result<Checkpoint> {
    let names = listing::names(folder)?;
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for name in &names {
        if let Some((stem, ranks, rank)) = dtensor_name(name) {
            sets.entry((stem, ranks)).or_default().push((rank, name.clone()));
        }
    }
    let models: Vec<_> =
        sets.keys().filter(|(stem, _)| *stem == MODEL || sets.len() == 1).collect();
    let [&(stem, ranks @ 1..)] = models[..] else {
        let found: Vec<_> =
            sets.keys().map(|&(stem, n)| quoted(&file_name(stem, n, "*"))).collect();
        let (folder, found) = (display_path(folder), found.join(", "));
        refuse!(Format, "{folder}: it is not clear which files hold the model: {found}");
    };
    let mut take = |stem| {
        let name_of = |rank| file_name(stem, ranks, rank);
        let found = sets.remove(&(stem, ranks));
        found
            .map(|found| listing::consecutive(folder, found, (0, Some(ranks)), name_of))
            .transpose()
    };
    let (model_files, optimizer_files) = (take(stem)?.unwrap_or_default(), take(OPTIMIZER)?);

    let mut checkpoint = Checkpoint::new(Format::DTensor, Storage::default(), Vec::new());
    checkpoint.ranks = ranks;
    let first = torch::load(&mut checkpoint.storage, &folder.join(&model_files[0]))?;
    let model = merge(&mut checkpoint, folder, &model_files, first, "")?;
    adopt(&mut checkpoint, model)?;
    // verl keeps the configuration and the tokenizer in a folder of their own, and once did not.
    let beside = Some(folder.join("huggingface")).filter(|inner| inner.is_dir());
    checkpoint.companions =
        companions(beside.as_deref().unwrap_or(folder), &mut checkpoint.storage)?;
    let mut unread: Vec<_> = sets.into_keys().collect();
    if let Some(files) = optimizer_files {
        let first = torch::load(&mut checkpoint.storage, &folder.join(&files[0]))?;
        if ranks == 1 || has_dtensor(&first) {
            add_optimizer(&mut checkpoint, folder, &files, first)?;
        } else {
            // FSDP1 saves plain slices of its flat buffers, and nothing says what they hold.
            unread.push((OPTIMIZER, ranks));
        }
    }
    for (stem, ranks) in unread {
        let files = quoted(&file_name(stem, ranks, "*"));
        checkpoint
            .notes
            .push(format!("the files {files} hold each rank's own state, and are not read"));
    }
    Ok(checkpoint)
}

fn has_dtensor(nest: &Value) -> bool {
    let mut found = false;
    let _never_fails = nest.map_tensors(&mut |_, tensor| {
        found |= tensor.as_object().is_some();
        Ok(Some(tensor.clone()))
    });
    found
}

fn add_optimizer(
    checkpoint: &mut Checkpoint,
    folder: &Path,
    files: &[String],
    first: Value,
) -> Result<()> {
    let (mut entries, state) =
        (std::mem::take(&mut checkpoint.entries), std::mem::take(&mut checkpoint.state));
    let optimizer = merge(checkpoint, folder, files, first, OPTIMIZER)?;
    checkpoint.entries.iter_mut().for_each(|entry| entry.role = Role::Other);
    adopt(checkpoint, Value::dict([(OPTIMIZER, optimizer)]))?;
    entries.append(&mut checkpoint.entries);
    checkpoint.entries = entries;
    checkpoint.state.groups.splice(..0, state.groups);
    checkpoint.state.extras.splice(..0, state.extras);
    // No one object held both.
    checkpoint.state.nest = None;
    Ok(())
}

/// Makes the entries of `checkpoint` from a file for each rank, of which the `first` has been read. Gives
/// the first rank's nest. A plain tensor is the same on every rank.
fn merge(
    checkpoint: &mut Checkpoint,
    folder: &Path,
    files: &[String],
    first: Value,
    prefix: &str,
) -> Result<Value> {
    let Checkpoint { entries, storage, .. } = checkpoint;
    let mut locals = |_: &[Value], tensor: &Value| {
        Ok(Some(tensor.get("_local_tensor").unwrap_or(tensor).clone()))
    };
    let nest = (first.map_tensors(&mut locals).map(Value::from))
        .and_then(|nest| nest.take_tensors(prefix, &Role::Weight, entries))
        .map_err(|error| error.in_file(&folder.join(&files[0])))?;

    let mut tensors = Tensors { entries, prefix, known: Vec::new(), forms: Forms::default() };
    let mut first = Some(first);
    for (rank, file) in files.iter().enumerate() {
        let path = folder.join(file);
        let saved = first.take().map_or_else(|| torch::load(storage, &path), Ok)?;
        tensors.add(rank, &saved).map_err(|error| error.in_file(&path))?;
    }

    // The first rank's views say which tensors may be tied, and all the others must agree.
    let (known, source) = (tensors.known, Arc::<Path>::from(folder));
    let positions: HashMap<_, _> =
        entries.iter().map(|entry| entry.name.clone()).zip(0..).collect();
    let shapes: Vec<_> = entries.iter().map(|entry| entry.shape.clone()).collect();
    for (index, entry) in entries.iter_mut().enumerate() {
        let differs =
            |owner: usize| known[owner].1 != known[index].1 || shapes[owner] != shapes[index];
        entry.tied_to.take_if(|owner| differs(positions[owner]));
    }
    for (entry, (_, boxes)) in entries.iter_mut().zip(known) {
        entry.layout = boxes.layout(&entry.shape, Arc::clone(&source));
    }
    Ok(nest)
}

/// The tensors that every rank lists, in one order.
struct Tensors<'a> {
    entries: &'a mut [Entry],
    prefix: &'a str,
    /// The path to each, and the parts of it so far.
    known: Vec<(String, Boxes)>,
    forms: Forms,
}

impl Tensors<'_> {
    fn add(&mut self, rank: usize, saved: &Value) -> Result<()> {
        let mut count = 0;
        saved.map_tensors(&mut |path, tensor| {
            let name = Value::dotted(self.prefix, path);
            let unlike = || error!(Format, "{} is not as in the first rank's file", quoted(&name));
            let part = Part::of(tensor).map_err(|error| error.about(quoted(&name)))?;
            let (part, entry) = part.zip(self.entries.get_mut(count)).ok_or_else(unlike)?;
            if rank == 0 {
                entry.shape.clone_from(&part.shape);
                self.known.push((name.clone(), Boxes::default()));
            }
            let (first_name, boxes) = &mut self.known[count];
            if *first_name != name || (entry.dtype, &entry.shape) != (part.local.dtype, &part.shape)
            {
                return Err(unlike());
            }
            boxes.push(rank, part.corner, part.local, &mut self.forms);
            count += 1;
            Ok(Some(tensor.clone()))
        })?;
        match self.entries.get(count) {
            Some(entry) => refuse!(Format, "{} is missing", quoted(&entry.name)),
            None => Ok(()),
        }
    }
}

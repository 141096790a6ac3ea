//! Converting a checkpoint: choosing its tensors, checking the request, and telling what changed.

use std::fmt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::{Selection, listed, write_notes};
use crate::copy::CopyOptions;
use crate::error::refuse;
use crate::formats::{self, WriteOptions};
use crate::model::{Entry, Format, Role, StoredType};
use crate::{Checkpoint, Result};

/// What to make of a checkpoint. A setting that the format would ignore is refused.
///
/// Notes and errors name the settings as the command does: `--only` is [`only`](Conversion::only),
/// `--tp` is [`tensor_parallel`](Conversion::tensor_parallel), and `--weights-only` is
/// [`with_optimizer(false)`](Conversion::with_optimizer).
#[derive(Clone, Debug)]
#[must_use]
pub struct Conversion {
    format: Format,
    selection: Selection,
    options: WriteOptions,
    is_dry_run: bool,
}

impl Conversion {
    /// To `format`. The formats in which training resumes keep the optimizer's state: `isoshard`,
    /// DCP, ZeRO and universal. The others get the weights only.
    pub fn to(format: Format) -> Self {
        use Format::*;
        let resumes = matches!(format, Isoshard | Dcp | Zero1 | Zero2 | Zero3 | Universal);
        let selection = Selection::new().weights_only(!resumes);
        Conversion { format, selection, options: WriteOptions::default(), is_dry_run: false }
    }

    /// Keeps or leaves out the optimizer's state, with all other tensors that are not the model's.
    pub fn with_optimizer(self, keeps: bool) -> Self {
        Conversion { selection: self.selection.weights_only(!keeps), ..self }
    }

    /// Keeps only the tensors that match this pattern or an earlier one, as in [`Selection::only`].
    pub fn only(self, pattern: impl Into<String>) -> Self {
        Conversion { selection: self.selection.only(pattern), ..self }
    }

    /// Casts floating-point tensors of 16 bits or more to `dtype`, which must be such a type too.
    /// Step counts keep their type.
    pub fn dtype(mut self, dtype: impl Into<StoredType>) -> Self {
        self.options.dtype = Some(dtype.into());
        self
    }

    /// Shares the data between this many ranks, instead of as many as the source has.
    pub fn ranks(mut self, ranks: usize) -> Self {
        self.options.ranks = Some(ranks);
        self
    }

    /// Splits the model over this many tensor-parallel ranks, instead of as many as the source has.
    pub fn tensor_parallel(mut self, degree: usize) -> Self {
        self.options.tensor_parallel = Some(degree);
        self
    }

    /// Puts at most this many bytes of tensors in a Hugging Face shard. No tensor is split.
    pub fn max_shard_size(mut self, bytes: u64) -> Self {
        self.options.max_shard_size = Some(bytes);
        self
    }

    /// Splits tensor-parallel files by the rules in this file.
    pub fn rules(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.rules = Some(path.into());
        self
    }

    /// Works out the files and their sizes, but reads no tensor and writes nothing.
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Conversion { is_dry_run, ..self }
    }

    fn check(&self, source: &Checkpoint) -> Result<()> {
        use Format::*;
        let WriteOptions { dtype, ranks, tensor_parallel, max_shard_size, rules, .. } =
            &self.options;
        if let Some(dtype) = dtype.filter(|dtype| !dtype.is_float()) {
            refuse!(Argument, "tensors are cast only to floats of 16 bits or more, not to {dtype}");
        }
        if [ranks, tensor_parallel].contains(&&Some(0)) {
            refuse!(Argument, "a checkpoint needs one rank at least");
        }
        // Within its own format, whatever a checkpoint has is asked for without a flag.
        let has_no_room = matches!(self.format, Llama | Megatron) && source.format != self.format;
        let has_optimizer = source.entries.iter().any(|it| matches!(it.role, Role::Optimizer(_)));
        if has_no_room && has_optimizer && !self.selection.is_weights_only {
            refuse!(Argument, "--with-optimizer does not apply to the format {}", self.format);
        }
        if matches!(self.format, Zero1 | Zero2 | Zero3 | Universal)
            && self.selection.is_weights_only
        {
            refuse!(
                Argument,
                "--weights-only does not apply to the format {}, whose files are the optimizer's",
                self.format
            );
        }
        let settings: [(bool, &str, &[Format]); 4] = [
            (ranks.is_some(), "--ranks", &[Dcp, Zero1, Zero2, Zero3, Isoshard]),
            (
                tensor_parallel.is_some(),
                "--tp",
                &[Llama, Megatron, TensorParallel, Zero1, Zero2, Zero3],
            ),
            (max_shard_size.is_some(), "--max-shard-size", &[HuggingFace]),
            (rules.is_some(), "--rules", &[TensorParallel]),
        ];
        for (is_given, flag, formats) in settings {
            if is_given && !formats.contains(&self.format) {
                let names: Vec<_> = formats.iter().map(|format| format.name()).collect();
                let (format, names) = (self.format, names.join(", "));
                refuse!(
                    Argument,
                    "{flag} does not apply to the format {format}; convert to one of {names}"
                );
            }
        }
        Ok(())
    }
}

/// What a conversion wrote, or in a dry run would write.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Converted {
    /// The number of tensors that were selected.
    pub tensors: usize,
    /// Each file, and its size in bytes.
    pub files: Vec<(PathBuf, u64)>,
    /// Whatever was left out, cast or assumed, in reading or in writing.
    pub notes: Vec<String>,
}

impl fmt::Display for Converted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Converted { tensors, files, notes } = self;
        let bytes: u64 = files.iter().map(|(_, bytes)| bytes).sum();
        write!(f, "tensors: {tensors}, files: {}, bytes: {bytes}", files.len())?;
        write_notes(f, notes)
    }
}

/// Writes `source` to `destination`, which appears whole or not at all.
///
/// # Errors
/// If the conversion does not fit the checkpoint, and as [`formats::write`].
pub fn convert(
    mut source: Checkpoint,
    destination: &Path,
    conversion: &Conversion,
    options: &CopyOptions,
) -> Result<Converted> {
    conversion.check(&source)?;
    conversion.selection.check_readable(&source)?;
    source.optimizer_obstacle = None;
    let mut notes = std::mem::take(&mut source.notes);
    notes.extend(select(&mut source, &conversion.selection)?);
    notes.extend(casts(&source.entries, &conversion.options));
    let options = CopyOptions { dry_run: conversion.is_dry_run, ..options.clone() };
    let written =
        formats::write(&source, conversion.format, destination, &conversion.options, &options)?;
    notes.extend(written.notes);
    Ok(Converted { tensors: source.entries.len(), files: written.files, notes })
}

/// Drops the tensors that are not selected, and says which.
fn select(source: &mut Checkpoint, selection: &Selection) -> Result<Vec<String>> {
    let entries: Vec<_> = source.entries.iter().collect();
    let (mut unmatched, mut optimizer, mut other) = (Vec::new(), Vec::new(), Vec::new());
    for (&entry, is_matched) in entries.iter().zip(selection.matches(&entries)?) {
        match entry.role {
            _ if !is_matched => unmatched.push(entry),
            _ if !selection.is_weights_only || entry.is_in_model() => {}
            Role::Optimizer(_) => optimizer.push(entry),
            _ => other.push(entry),
        }
    }
    let left_out = [
        (unmatched, "what --only does not match"),
        (optimizer, "the optimizer's state, which --with-optimizer keeps"),
        (other, "what is not part of the model, which --with-optimizer keeps"),
    ];
    let names = left_out.iter().flat_map(|(entries, _)| entries);
    let names: FxHashSet<_> = names.map(|entry| entry.name.clone()).collect();
    if names.len() == entries.len() && !entries.is_empty() {
        refuse!(Argument, "none of the tensors is a weight; --with-optimizer keeps the others");
    }
    let notes = left_out.iter().filter(|(entries, _)| !entries.is_empty());
    let notes = notes.map(|(entries, what)| format!("left out {what}: {}", listed(entries)));
    let mut notes: Vec<_> = notes.collect();
    source.retain(|entry| !names.contains(&entry.name));
    // Plain SGD has no tensors for its groups to go with.
    if selection.is_weights_only && !source.state.groups.is_empty() {
        notes.push("left out the optimizer's groups, which --with-optimizer keeps".into());
        source.state.drop_groups();
    }
    Ok(notes)
}

/// A line for each type that is cast, and for each that is not although a cast was asked for.
fn casts(entries: &[Entry], options: &WriteOptions) -> Vec<String> {
    let Some(wanted) = options.dtype else { return Vec::new() };
    let mut notes = Vec::new();
    for &dtype in StoredType::ALL.iter().filter(|&&dtype| dtype != wanted) {
        let of_type = entries.iter().filter(|entry| entry.dtype == dtype);
        let (cast, kept): (Vec<_>, Vec<_>) =
            of_type.partition(|entry| options.dtype_of(entry) == wanted);
        if !cast.is_empty() {
            notes.push(format!("cast from {dtype} to {wanted}: {}", listed(&cast)));
        }
        if !kept.is_empty() {
            notes.push(format!("kept as {dtype}: {}", listed(&kept)));
        }
    }
    notes
}

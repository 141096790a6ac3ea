//! Loading a checkpoint of any format into a tree, or a tensor at a time.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use isoshard_checkpoint::copy::Reader;
use isoshard_checkpoint::model::Entry;
use isoshard_checkpoint::{display_path, quoted, some_of};
use isoshard_core::internal::{Wanted, poisoned, read_arrays};

use super::constants::{Restored, Saved};
use super::labels::{self, Labels};
use super::save::full_name;
use super::{Checkpoint, Source};
use crate::layout::NamedSharding;
use crate::shape::Axes;
use crate::shape::info::AxisInfo;
use crate::tree::node::Node;
use crate::{Array, DType, Element, Error, ErrorKind, IntoLayout, Tensor, Tree, cluster};

/// Loads the checkpoint at `path`, in any format that is read, into a tree like `like`.
///
/// Each leaf comes from the tensor that is named by its [path](Tree), and has the element type, the
/// shape and the sharding that it has in `like`. Its values there are not looked at, so `like` may be a
/// [`placeholder`]. Constants that [`save`](super::save) stores are restored, and the others are those
/// of `like`. A [`Loader`] allows other names and casts.
///
/// On several ranks it is collective, as a loader's methods that read are. Each rank reads the blocks that
/// its devices hold, and all of an unplaced leaf.
///
/// # Errors
/// If the checkpoint cannot be opened or is damaged, lacks a leaf, has a tensor that the tree lacks,
/// or has one in another type or shape. What `save` wrote in isoshard's own format is also refused if a
/// tensor has the same axes in another order, an enum has another variant, or an optimizer another rule.
pub fn load<T: Tree>(path: impl AsRef<Path>, like: &T) -> Result<T, Error> {
    Checkpoint::open(path)?.loader().load(like)
}

/// A tree like `tree` that takes no memory: its leaves have types and shardings, but no values.
///
/// Nor has anything that is computed from their values. A model that is built from the placeholder of a key
/// therefore takes no memory for its random weights, and an optimizer none for their moments.
///
/// ```
/// # use isoshard::{Key, checkpoint::placeholder, nn::Linear, prelude::*};
/// # axes!(Embed, Hidden);
/// let like = Linear::new(placeholder(&Key::new(0)), Embed.of(16_384), Hidden.of(16_384));
/// assert_eq!(like.weight.size(Hidden), 16_384);
/// assert!(like.weight.to_vec().is_err());
/// ```
#[must_use]
pub fn placeholder<T: Tree>(tree: &T) -> T {
    tree.map_leaves(|leaf| {
        let cause = Error::new(ErrorKind::Argument, "a placeholder has no values; load into it");
        poisoned(cause, leaf.dtype(), leaf.shape(), leaf.sharding())
            .expect("the leaf has this type")
    })
}

/// Takes tensors from a [`Checkpoint`], and keeps count of those that it has not taken.
///
/// ```
/// # use isoshard::checkpoint::{self, Checkpoint, Source};
/// # use isoshard::{Key, bf16, nn::Linear, prelude::*};
/// # axes!(Embed, Hidden);
/// # mesh_axes!(X);
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model");
/// # let stored = Tensor::ones((Hidden.of(32), Embed.of(8))).cast::<bf16>();
/// # checkpoint::save(&path, &std::collections::BTreeMap::from([("mlp.up.weight", stored)]))?;
/// let checkpoint = Checkpoint::open(&path)?;
/// let mut loader = checkpoint.loader().prefix("mlp.").cast();
///
/// let layout = Mesh::new(X.of(4))?.layout((Embed.of(8), Hidden.over(X).of(32)));
/// let up: Tensor<_> = loader.tensor(Source::new("up.weight").order(&[1, 0]), layout)?;
/// loader.finish()?;
/// assert_eq!(up.to_string(), "[Embed: 8, Hidden@X: 32]");
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Loader<'a> {
    checkpoint: &'a Checkpoint,
    /// It lasts from tensor to tensor, since one checksum may cover a flat buffer of hundreds.
    reader: Reader<'a>,
    entries: HashMap<&'a str, &'a Entry>,
    constants: Saved<'a>,
    labels: Labels<'a>,
    /// Constants by their names, and tensors by those of their owners.
    taken: HashSet<&'a str>,
    prefix: String,
    rename: Box<dyn Fn(&str) -> Source + 'a>,
    is_ignored: Box<dyn Fn(&str) -> bool + 'a>,
    may_cast: bool,
}

impl Checkpoint {
    /// A loader of its tensors onto the devices of the current [`Runtime`](crate::Runtime).
    pub fn loader(&self) -> Loader<'_> {
        Loader {
            checkpoint: self,
            reader: self.reader(),
            entries: self.inner.entries.iter().map(|entry| (&*entry.name, entry)).collect(),
            constants: Saved::new(&self.inner.state),
            labels: Labels::new(&self.inner.state),
            taken: HashSet::new(),
            prefix: String::new(),
            rename: Box::new(|path| Source::new(path)),
            is_ignored: Box::new(|_| false),
            may_cast: false,
        }
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(&self.inner.storage, self.options.replicas)
    }
}

impl<'a> Loader<'a> {
    /// Looks only at the names that start with `prefix`, and leaves it out of all names from here on.
    /// Give it its own dot, as in `"model."`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Loader { prefix: prefix.into(), ..self }
    }

    /// Has [`load`](Loader::load) take each leaf from the name or the [`Source`] that `source_of` gives
    /// for its path.
    pub fn rename<S: Into<Source>>(self, source_of: impl Fn(&str) -> S + 'a) -> Self {
        Loader { rename: Box::new(move |path| source_of(path).into()), ..self }
    }

    /// Allows the stored tensors and constants whose names `is_ignored` accepts to be left untaken.
    pub fn ignore(self, is_ignored: impl Fn(&str) -> bool + 'a) -> Self {
        Loader { is_ignored: Box::new(is_ignored), ..self }
    }

    /// Allows a float to be loaded as another float. It is rounded once, as by [`Array::cast`].
    pub fn cast(self) -> Self {
        Loader { may_cast: true, ..self }
    }

    /// Loads a tree as [`load`] does. All names, types and shapes are checked before anything is read.
    ///
    /// # Errors
    /// As [`load`].
    pub fn load<T: Tree>(self, like: &T) -> Result<T, Error> {
        self.load_node(like.to_node()).map(T::from_node)
    }

    fn load_node(mut self, mut tree: Node) -> Result<Node, Error> {
        let (sources, wanted) = cluster::agree(self.match_up(&mut tree))?;
        let arrays = self.read_all(&wanted)?;
        for (((_, leaf), source), array) in tree.leaves().into_iter().zip(sources).zip(arrays) {
            leaf.array = source.arranged(array);
        }
        Ok(tree)
    }

    /// Restores the constants of `tree`, and finds what to read for each leaf.
    fn match_up(&mut self, tree: &mut Node) -> Result<(Vec<Source>, Vec<Wanted>), Error> {
        let mut missing = Vec::new();
        for (path, constant) in tree.constants() {
            // Who renames the tensors of another program's checkpoint expects no other paths.
            let path = if self.constants.own.is_some() { (self.rename)(&path).name } else { path };
            let name = full_name(&self.prefix, &path);
            match self.constants.restore(&name, constant).map_err(|fault| self.named(&fault))? {
                Restored::From(name) => drop(self.taken.insert(name)),
                Restored::Missing => missing.push(name),
                Restored::Kept => {}
            }
        }
        let name_of = |path: &str| full_name(&self.prefix, &(self.rename)(path).name);
        self.labels.check_kinds(tree, name_of).map_err(|fault| self.named(&fault))?;
        let mut found = Vec::new();
        for (path, leaf) in tree.leaves() {
            let source = (self.rename)(&path);
            match self.find(&source) {
                Ok(entry) => {
                    self.check_axes(&source, entry, leaf.axes.as_deref())?;
                    found.push((source, entry, &leaf.array));
                }
                Err(name) => missing.push(name),
            }
        }
        self.taken.extend(found.iter().map(|&(_, entry, _)| owner(entry)));
        self.settle(&missing, &self.untaken())?;

        let wanted = found.iter().map(|(source, entry, like)| {
            source.wanted(entry, (like.dtype(), like.shape(), like.sharding()), self.may_cast)
        });
        let wanted = wanted.collect::<Result<Vec<_>, _>>().map_err(|fault| self.named(&fault))?;
        Ok((found.into_iter().map(|(source, ..)| source).collect(), wanted))
    }

    /// Loads one tensor in the given layout.
    ///
    /// # Errors
    /// If it is missing or damaged, or has another type or shape.
    pub fn tensor<S: Axes, T: Element>(
        &mut self,
        source: impl Into<Source>,
        layout: impl IntoLayout<Axes = S>,
    ) -> Result<Tensor<S, T>, Error> {
        let (source, layout) = (source.into(), layout.into_layout());
        let entry = self.find_or_refuse(&source)?;
        self.check_axes(&source, entry, Some(S::INFO))?;
        self.read(&source, entry, (T::DTYPE, &layout.sizes, &layout.sharding))
            .map(Tensor::unchecked)
    }

    /// Loads one tensor with its stored type and shape, as an unplaced array for `None`.
    ///
    /// # Errors
    /// If it is missing or damaged, has a type that no array has, or does not fit the sharding.
    pub fn array<'s>(
        &mut self,
        name: &str,
        sharding: impl Into<Option<&'s NamedSharding>>,
    ) -> Result<Array, Error> {
        let source = Source::new(name);
        let entry = self.find_or_refuse(&source)?;
        let Some(dtype) = entry.dtype.to_dtype() else {
            let cause = format!("{} is {}, which no array holds", quoted(&entry.name), entry.dtype);
            return Err(self.named(&Error::new(ErrorKind::DType, cause)));
        };
        let sharding = sharding.into().cloned().unwrap_or_else(NamedSharding::unplaced);
        self.read(&source, entry, (dtype, &entry.shape, &sharding))
    }

    /// The bytes of tensors that have been read since the last error, with those that were read only to
    /// complete a checksum.
    pub fn bytes_read(&self) -> u64 {
        self.reader.bytes_read()
    }

    /// Checks that nothing was forgotten.
    ///
    /// # Errors
    /// If something under the prefix was neither loaded nor ignored. Of tied tensors, one is enough.
    pub fn finish(self) -> Result<(), Error> {
        self.settle(&[], &self.untaken())
    }

    fn read(
        &mut self,
        source: &Source,
        entry: &'a Entry,
        like: (DType, &[usize], &NamedSharding),
    ) -> Result<Array, Error> {
        let wanted =
            source.wanted(entry, like, self.may_cast).map_err(|fault| self.named(&fault))?;
        let array = self.read_all(&[wanted])?.remove(0);
        self.taken.insert(owner(entry));
        Ok(source.arranged(array))
    }

    fn read_all(&mut self, wanted: &[Wanted]) -> Result<Vec<Array>, Error> {
        // Each rank may have opened one of its own, in `locally`.
        self.checkpoint.check_same()?;
        // A reader would not check again the block that failed.
        read_arrays(&self.reader, wanted, &self.checkpoint.options)
            .inspect_err(|_| self.reader = self.checkpoint.reader())
    }

    /// Who says how the stored axes lie is believed.
    fn check_axes(
        &self,
        source: &Source,
        entry: &Entry,
        axes: Option<&[AxisInfo]>,
    ) -> Result<(), Error> {
        if source.order.is_some() {
            return Ok(());
        }
        self.labels
            .check_axes(&entry.name, &labels::names(axes))
            .map_err(|fault| self.named(&fault))
    }

    /// The entry, or else the name that it would have had.
    fn find(&self, source: &Source) -> Result<&'a Entry, String> {
        let name = full_name(&self.prefix, &source.name);
        self.entries.get(&*name).copied().ok_or(name)
    }

    fn find_or_refuse(&self, source: &Source) -> Result<&'a Entry, Error> {
        self.find(source).map_err(|name| self.refusal(&[name], &[]))
    }

    fn untaken(&self) -> Vec<String> {
        let tensors =
            self.checkpoint.inner.entries.iter().map(|entry| (&*entry.name, owner(entry)));
        let constants = self.constants.own.iter().flatten().map(|&name| (name, name));
        let is_wanted = |name: &&str| {
            name.strip_prefix(&self.prefix).is_some_and(|rest| !(self.is_ignored)(rest))
        };
        let left = tensors.chain(constants).filter(|(_, owner)| !self.taken.contains(owner));
        left.map(|(name, _)| name).filter(is_wanted).map(str::to_owned).collect()
    }

    fn settle(&self, missing: &[String], untaken: &[String]) -> Result<(), Error> {
        if missing.is_empty() && untaken.is_empty() {
            Ok(())
        } else {
            Err(self.refusal(missing, untaken))
        }
    }

    /// Both lists are given, since a wrong name shows in both.
    fn refusal(&self, missing: &[String], untaken: &[String]) -> Error {
        let lacks = (!missing.is_empty()).then(|| format!("lacks {}", some_of(missing)));
        let has = (!untaken.is_empty())
            .then(|| format!("has {}, which nothing takes or ignores", some_of(untaken)));
        let start_of = |name: &'_ String| {
            let start = name.strip_suffix(missing.first()?.strip_prefix(&self.prefix)?)?;
            start.ends_with('.').then(|| format!("may need the loader's prefix {}", quoted(start)))
        };
        let faults: Vec<_> =
            lacks.into_iter().chain(has).chain(untaken.iter().find_map(start_of)).collect();
        self.named(&Error::new(
            ErrorKind::Argument,
            format!("the checkpoint {}", faults.join("; it ")),
        ))
    }

    /// The same error, said of the checkpoint's first file.
    fn named(&self, fault: &Error) -> Error {
        let file = self.checkpoint.inner.storage.paths().next().map(display_path);
        fault.clone().about(file.unwrap_or_default())
    }
}

fn owner(entry: &Entry) -> &str {
    entry.tied_to.as_ref().unwrap_or(&entry.name)
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Loader"))
            .field("prefix", &self.prefix)
            .field("may_cast", &self.may_cast)
            .field("untaken", &self.untaken())
            .finish_non_exhaustive()
    }
}

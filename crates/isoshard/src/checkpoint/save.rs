//! Saving a tree.

use std::collections::HashSet;
use std::path::Path;

use isoshard_checkpoint::copy::CopyOptions;
use isoshard_checkpoint::formats::{self, WriteOptions};
use isoshard_checkpoint::quoted;
use isoshard_core::internal::{as_checkpoint, as_team, within_runtime};

use super::{Format, StoredType, constants, labels};
use crate::tree::node::Node;
use crate::{Error, ErrorKind, Tree};

/// Waits for the values of `tree`, and writes them to the folder `path`, in isoshard's own format. A path
/// that ends in `.safetensors`, `.pt` or `.pth` gets a file of that format instead.
///
/// Each leaf is stored under its [path](Tree), as the shards that its devices hold. Numbers, `bool`,
/// `char` and `String` in the tree are stored too. The folder appears whole or not at all, and replaces
/// an earlier checkpoint of this format.
///
/// On several ranks it is collective. Each writes shards that it holds, to a file system that they share.
/// Unplaced leaves and constants are the leader's.
///
/// ```
/// # use isoshard::{checkpoint, prelude::*};
/// # axes!(Embed);
/// # mesh_axes!(X);
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("step-100");
/// let weight = Tensor::ones(Mesh::new(X.of(4))?.layout(Embed.over(X).of(10)));
/// checkpoint::save(&path, &(weight, 100_u64))?;
///
/// let like = Tensor::zeros(Mesh::new(X.of(3))?.layout(Embed.over(X).of(10)));
/// let (weight, step) = checkpoint::load(&path, &(like, 0_u64))?;
/// assert_eq!((weight.sum(Embed).item()?, step), (10.0, 100));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If a leaf is poisoned or traced, two have one path, the system refuses, or `path` holds anything
/// that would be lost other than such a checkpoint.
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<(), Error> {
    SaveOptions::new().save(path, tree).map(drop)
}

/// How a tree is saved, where [`save`] will not do.
///
/// ```
/// # use isoshard::checkpoint::{Format, SaveOptions};
/// # use isoshard::{DType, Key, nn::Linear, prelude::*};
/// # axes!(Embed, Hidden);
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let layer = Linear::new(Key::new(0), Embed.of(8), Hidden.of(32));
/// SaveOptions::new().format(Format::Safetensors).dtype(DType::BF16).save(path, &layer)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SaveOptions {
    format: Option<Format>,
    write: WriteOptions,
    prefix: String,
}

impl Default for SaveOptions {
    fn default() -> Self {
        SaveOptions::new()
    }
}

impl SaveOptions {
    /// What [`save`] does.
    pub fn new() -> Self {
        SaveOptions { format: None, write: WriteOptions::default(), prefix: String::new() }
    }

    /// Writes this format, whatever the path ends in.
    pub fn format(self, format: Format) -> Self {
        SaveOptions { format: Some(format), ..self }
    }

    /// Casts the floating-point leaves to `dtype`, which must be a float too.
    pub fn dtype(mut self, dtype: impl Into<StoredType>) -> Self {
        self.write.dtype = Some(dtype.into());
        self
    }

    /// Puts `prefix` before each name. Give it its own dot, as in `"model."`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        SaveOptions { prefix: prefix.into(), ..self }
    }

    /// Saves `tree`, and gives a note on whatever the format could not hold, and on values that a cast
    /// made infinite.
    ///
    /// # Errors
    /// As [`save`], and if the format cannot be written, or needs more than a tree tells.
    pub fn save(&self, path: impl AsRef<Path>, tree: &impl Tree) -> Result<Vec<String>, Error> {
        self.save_node(path.as_ref(), tree.to_node())
    }

    fn save_node(&self, path: &Path, mut tree: Node) -> Result<Vec<String>, Error> {
        if let Some(dtype) = self.write.dtype.filter(|dtype| !dtype.is_float()) {
            return Err(Error::new(
                ErrorKind::DType,
                format!("save: floats are not cast to {dtype}"),
            ));
        }
        let leaves = tree.leaves().into_iter();
        let arrays: Vec<_> = leaves
            .map(|(path, leaf)| (full_name(&self.prefix, &path), leaf.array.clone()))
            .collect();
        let mut constants = constants::plain(&mut tree);
        constants.iter_mut().for_each(|(path, _)| *path = full_name(&self.prefix, path));

        let mut names = arrays.iter().map(|leaf| &leaf.0).chain(constants.iter().map(|it| &it.0));
        let mut seen = HashSet::new();
        if let Some(name) = names.find(|name| !seen.insert(*name)) {
            let message = format!("save: two parts of the tree have the path {}", quoted(name));
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let mut source = as_checkpoint(&arrays)?;
        let names = arrays.iter().map(|(name, _)| &**name);
        let format = self.format.unwrap_or_else(|| format_of(path));
        source.state = constants::state_of(constants, names, format);
        if format == Format::Isoshard {
            source.state.extras.extend(labels::extras(&mut tree, &self.prefix));
            let roles = source.entries.iter_mut().zip(labels::roles(&mut tree));
            roles.for_each(|(entry, role)| entry.role = role);
        }
        let copying = within_runtime(&CopyOptions::default());
        as_team(|team| formats::write_among(team, &source, format, path, &self.write, &copying))
            .map(|written| written.notes)
    }
}

fn format_of(path: &Path) -> Format {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("safetensors") => Format::Safetensors,
        Some("pt" | "pth") => Format::Torch,
        _ => Format::Isoshard,
    }
}

/// The name in a checkpoint of what is at `path` in a tree. A tree that is one leaf has an empty path.
pub(super) fn full_name(prefix: &str, path: &str) -> String {
    match (prefix, path) {
        ("", "") => "tensor".to_owned(),
        (_, "") => prefix.trim_end_matches('.').to_owned(),
        _ => format!("{prefix}{path}"),
    }
}

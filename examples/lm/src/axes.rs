//! The axes of a language model, and how a mesh splits them.
//!
//! The mesh axes are logical, so one compiled model serves every mesh.

use anyhow::{Result, bail};
use isoshard::prelude::*;
use isoshard::{Layout, layout};

axes!(
    /// The sequences that are worked on together.
    pub Batch,
    /// The tokens that one pass takes of each.
    pub Seq,
    /// The positions that those can attend to.
    pub Past,
    /// All the positions that a model knows.
    pub Context,
    /// The tokens that a model knows.
    pub Vocab,
    /// The features of the residual stream.
    pub Embed,
    /// The units of a feed-forward layer.
    pub Hidden,
    /// The heads of keys and values.
    pub Head,
    /// The query heads that share one of those.
    pub Group,
    /// The features of a head.
    pub Dim,
    /// Queries, keys and values, where one projection makes all three.
    pub Part,
);

mesh_axes!(
    /// Splits the batch.
    pub Data,
    /// Splits the weights while they are not in use.
    pub Store,
    /// Splits the work of each layer.
    pub Model,
);

/// The batch, split for data parallelism.
pub type Rows = Sharded<Batch, Data>;
/// The features of fully sharded weights.
pub type Stored = Sharded<Embed, Store>;
/// The heads, split for tensor parallelism.
pub type Heads = Sharded<Head, Model>;
/// The hidden units, split likewise.
pub type Units = Sharded<Hidden, Model>;
/// The vocabulary, split likewise.
pub type Words = Sharded<Vocab, Model>;

/// Some tokens of each row.
pub type Tokens = Tensor<(Rows, Seq), u32>;
/// The residual stream.
pub type Stream = Tensor<(Rows, Seq, Embed)>;
/// After each token, a score for each that may follow.
pub type Logits = Tensor<(Rows, Seq, Words)>;

/// Views of one mesh, since an axis that stores weights also splits the batch.
#[derive(Clone, Debug)]
pub struct Meshes {
    /// For what is computed.
    pub activations: Mesh<(Data, Model)>,
    /// For what is learned.
    pub weights: Mesh<(Store, Model)>,
}

impl Meshes {
    /// Binds the axes `data`, `fsdp` and `model`. What an absent one would split stays whole.
    ///
    /// # Errors
    /// If the mesh has another axis.
    pub fn new(mesh: &layout::Mesh) -> Result<Self> {
        const NAMES: [&str; 3] = ["data", "fsdp", "model"];
        if let Some((axis, _)) = mesh.axes().find(|(axis, _)| !NAMES.contains(axis)) {
            bail!("the axis {axis:?} is none of {}", NAMES.join(", "));
        }
        let [data, fsdp, model] = NAMES.map(|axis| mesh.axis_size(axis).map(|_| axis));
        let rows = data.into_iter().chain(fsdp);
        Ok(Meshes {
            activations: Mesh::bind(mesh, (Data.bound_to(rows), Model.bound_to(model)))?,
            weights: Mesh::bind(mesh, (Store.bound_to(fsdp), Model.bound_to(model)))?,
        })
    }

    /// The layout of a batch of so many rows.
    pub fn rows(&self, count: usize) -> Layout<Rows> {
        self.activations.layout(Rows::default().of(count))
    }

    /// The first `len` tokens of each row, with zeros after those of a shorter one.
    pub fn tokens(&self, rows: &[impl AsRef<[u32]>], len: usize) -> Tokens {
        let token = |[row, place]: [usize; 2]| *rows[row].as_ref().get(place).unwrap_or(&0);
        Tensor::from_fn(self.rows(rows.len()).join(Seq.of(len)), token)
    }
}

impl std::str::FromStr for Meshes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Meshes::new(&text.parse()?)
    }
}

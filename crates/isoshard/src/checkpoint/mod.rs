//! Checkpoints on disk, in any layout and in the formats of PyTorch, DeepSpeed, Hugging Face, Llama
//! and Megatron.
//!
//! [`save`] writes a [`Tree`](trait@crate::Tree) of tensors, and [`load`] reads one from any format onto
//! any mesh.
//!
//! [`Checkpoint::open`] tells the format from the path, and reads headers only. Tensors are then
//! streamed in bounded memory, to be verified, compared or converted. None of that starts a
//! [`Runtime`](crate::Runtime) in a process that is alone. On several ranks, whatever opens, reads or
//! writes files here is collective, except within [`locally`](crate::cluster::locally).
//!
//! ```
//! use isoshard::checkpoint::{Checkpoint, Conversion, Format, Selection};
//!
//! # let trained = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/checkpoints/ds_zero3_fp32/ckpt");
//! # let folder = tempfile::tempdir().unwrap();
//! # let resumed = folder.path().join("resumed");
//! Checkpoint::open(trained)?.convert(&resumed, &Conversion::to(Format::Zero3).ranks(6))?;
//!
//! let (old, new) = (Checkpoint::open(trained)?, Checkpoint::open(&resumed)?);
//! assert_eq!((old.ranks(), new.ranks()), (4, 6));
//! assert!(old.diff(&new, &Selection::new())?.differences.is_empty());
//! # Ok::<(), isoshard::Error>(())
//! ```

mod constants;
mod labels;
mod listing;
mod load;
mod open;
mod operations;
mod save;
mod source;

pub use isoshard_checkpoint::copy::Replicas;
pub use isoshard_checkpoint::model::{Format, Role, StoredType};
pub use isoshard_checkpoint::operations::{
    Comparison, Conversion, Converted, Difference, Mismatch, OptimizerGroup, Selection, Setting,
    Verified,
};
use isoshard_core::internal::checkpoint_error as public;
pub use listing::StoredTensor;
pub use load::{Loader, load, placeholder};
pub use open::{Checkpoint, OpenOptions};
pub use save::{SaveOptions, save};
pub use source::Source;

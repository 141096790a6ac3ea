//! Checkpoints on disk, in any layout and in the formats of PyTorch, DeepSpeed, Hugging Face, Llama
//! and Megatron.
//!
//! [`Checkpoint::open`] tells the format from the path, and reads headers only. Tensors are then
//! streamed in bounded memory, to be verified, compared or converted. None of that starts a
//! [`Runtime`](crate::Runtime).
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

mod listing;
mod open;
mod operations;

pub use isoshard_checkpoint::copy::Replicas;
pub use isoshard_checkpoint::model::{Format, Role, StoredType};
pub use isoshard_checkpoint::operations::{
    Comparison, Conversion, Converted, Difference, Mismatch, OptimizerGroup, Selection, Setting,
    Verified,
};
pub use listing::StoredTensor;
pub use open::{Checkpoint, OpenOptions};

use crate::{Error, ErrorKind};

/// The error as users see it. Not a `From`, which would make the other type public.
fn public(error: isoshard_checkpoint::Error) -> Error {
    use isoshard_checkpoint::ErrorKind as Inner;
    let kind = match error.kind() {
        Inner::Io => ErrorKind::Io,
        Inner::Format | Inner::Unsupported => ErrorKind::Format,
        Inner::Argument => ErrorKind::Argument,
    };
    isoshard_core::internal::error(kind, error.to_string())
}

//! What every format is reduced to.

mod access;
mod checkpoint;
mod entry;
mod format;
mod json;
mod optimizers;
mod retain;
mod shape;
mod state;
mod stored_type;
mod value;
mod walk;

pub use access::FromValue;
pub use checkpoint::Checkpoint;
pub use entry::{Entry, Layout, Placed, Role, Stored, View};
pub use format::Format;
pub(crate) use shape::{MOST_ELEMENTS, check_axes, check_shape, checked_bytes, elements};
pub use state::{Group, State};
pub(crate) use state::{MODEL_KEYS, MODULE_STATE};
pub use stored_type::StoredType;
pub(crate) use stored_type::step_type;
pub use value::{Global, Object, TensorView, Value};

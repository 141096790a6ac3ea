//! Users' tasks: borrowed data, typed parts, and the views that make their declarations binding.
//!
//! No race is possible, for these reasons.
//!
//! - A [`Part`] is a name without access, and its invariant lifetime ties it to one [`Scope`].
//! - Only a body gets a [`View`] or [`ViewMut`], under a lifetime that ends with the body.
//! - A view holds a pointer, and gives out only elements of its own part.
//! - Two arguments of one task that overlap, one of them written, are refused.
//! - [`scope()`] waits for every task before it returns or unwinds. There is no guard to forget.

mod arguments;
mod binding;
mod declarations;
mod future;
pub mod kernels;
mod kinds;
mod launch;
pub mod offload;
mod pace;
mod part;
mod scope;
mod spread;
mod status;
mod value;
mod view;
mod view_mut;
mod wait;

pub use self::arguments::{
    Arguments, Held, Readable, Reads, Updates, Writable, Writes, read, rw, write,
};
pub use self::future::{Future, Outcome};
pub use self::launch::Options;
pub use self::part::{Mutable, Part, Ranges, ReadOnly};
pub use self::scope::{Conclusion, Enter, Scope, Setting, scope};
pub use self::status::Canceller;
pub use self::value::{Local, Value};
pub use self::view::View;
pub use self::view_mut::ViewMut;
pub use crate::Transfer;

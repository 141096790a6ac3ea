//! Hugging Face's files, and the user's.

mod folder;
mod hub;
mod run;
mod store;
mod text;
mod tokenizer;
pub mod weights;

pub use self::folder::Folder;
pub use self::run::{Run, Settings};
pub use self::text::read_text;
pub use self::tokenizer::{Detokenizer, Tokenizer};

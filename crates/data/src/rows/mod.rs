//! Rows without names, and the ways in which they move. Tables, graphs and loaders are all made of these.

pub(crate) mod arrays;
mod chunk;
pub(crate) mod index;
pub(crate) mod keys;
mod partition;
mod sequence;
pub(crate) mod shuffle;
mod sink;
pub(crate) mod sort;
pub(crate) mod transport;

pub(crate) use self::chunk::Chunk;
pub(crate) use self::partition::{Lazy, Partition, Visitor, even_cuts};
pub(crate) use self::sequence::Partitions;
use self::sink::make_tagged;
pub(crate) use self::sink::{Sink, make};

//! Rows without names, and the ways in which they move. Tables, graphs and loaders are all made of these.

pub(crate) mod arrays;
mod chunk;
pub(crate) mod keys;
mod partition;
pub(crate) mod shuffle;
pub(crate) mod transport;

pub(crate) use self::chunk::Chunk;
pub(crate) use self::partition::{
    Lazy, Partition, Partitions, Sink, Visitor, even_cuts, make, make_tagged,
};

//! Typed tensors at run time. Type annotations in these tests are assertions too.

#![allow(clippy::type_complexity)]

mod constructors;
mod conversions;
mod convolutions;
mod elements;
mod explain;
mod generic;
mod indexing;
mod linalg;
mod meshes;
mod operations;
mod orthogonal;
mod random;
mod rearranging;
mod sharding;
mod support;
mod trees;

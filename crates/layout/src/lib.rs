//! Index arithmetic, without data: which device holds which elements, and what must move to change
//! that.
//!
//! A [`NamedSharding`] is a [`Mesh`] and a [`PartitionSpec`]. With a shape it gives a [`Placement`],
//! and [`Placement::sources`] is the routine from which every transfer of an array comes. The maps of
//! [`affine`] describe stored tensors, and plan with the same search and the same choice of replicas.
//!
//! This crate is internal to isoshard, which re-exports the stable part of it.

#![forbid(unsafe_code)]

pub mod affine;
mod device;
mod draw;
mod error;
mod index;
mod mesh;
mod parse;
mod placement;
pub mod ranges;
mod region;
mod shape;
mod sharding;
mod spec;
mod traffic;

pub use device::{Device, DeviceKind};
pub use draw::Drawing;
pub use error::LayoutError;
pub use index::usual_replica;
pub use mesh::Mesh;
pub use placement::{Placement, Transfer};
pub use region::Region;
pub use shape::MAX_RANK;
pub use sharding::{NamedSharding, cut};
pub use spec::PartitionSpec;
pub use traffic::Traffic;

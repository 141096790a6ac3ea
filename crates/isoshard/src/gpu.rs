//! GPUs as the devices of a mesh, with the CPU's bits.
//!
//! With the cargo feature `cuda` or `opencl`, put a mesh [`on`](crate::layout::Mesh::on) them. Nothing else in
//! a program changes.
//!
//! ```no_run
//! use isoshard::layout::{Mesh, NamedSharding};
//! use isoshard::{Array, DType, Key};
//!
//! let mesh = "x=2".parse::<Mesh>()?.on("cuda")?;
//! let x = Array::normal(Key::new(0), &[512, 512], DType::F32, None)?;
//! let on_gpus = x.device_put(&NamedSharding::parse(&mesh, "x, None")?)?;
//! assert_eq!(on_gpus.matmul(&on_gpus).fingerprint()?, x.matmul(&x).fingerprint()?);
//! # Ok::<(), isoshard::Error>(())
//! ```
//!
//! In a flow, [`dot`](crate::flow::Task::dot), [`eliminate`](crate::flow::Task::eliminate) and tasks with a
//! [`Kernel`] of their own can run on a GPU too.

use isoshard_core::internal::gpu_error;
pub use isoshard_gpu::{GpuInfo, Kernel};
pub use isoshard_runtime::gpu::GpuUse;

use crate::Error;
use crate::layout::DeviceKind;

/// The GPUs of one `kind` that this process can see. There is at least one, and none is opened.
///
/// # Errors
/// If there is none. The message tells whether the build, the driver or the machine lacks it.
pub fn list(kind: DeviceKind) -> Result<Vec<GpuInfo>, Error> {
    isoshard_gpu::list(kind).map_err(gpu_error)
}

//! What a GPU is called, and what its driver says of it.

use std::fmt;

use isoshard_layout::Device;
use isoshard_runtime::Cause;

/// What a driver says of one of its devices.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuInfo {
    /// The device that stands for it in a process that is alone.
    pub device: Device,
    /// Its make and model.
    pub name: String,
    /// Its driver, with the version.
    pub driver: String,
    /// Its memory, in bytes.
    pub memory: usize,
    /// Its multiprocessors, or compute units.
    pub units: usize,
    /// Why it cannot be used, if its driver's own words tell.
    pub flaw: Option<String>,
}

/// A [`GpuInfo`], with the names that the runtime asks for.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) info: GpuInfo,
    pub(crate) name: String,
    pub(crate) model: String,
    /// The bytes to allocate at most, unless the user says.
    pub(crate) budget: usize,
}

impl Identity {
    pub(crate) fn new(info: GpuInfo, budget: usize) -> Self {
        let (name, model) =
            (info.device.to_string(), format!("{}/{}", info.device.kind(), info.name));
        Identity { info, name, model, budget }
    }

    /// The failure of this device, for a `reason`.
    pub(crate) fn fault(&self, reason: impl fmt::Display) -> Cause {
        Cause::Gpu(format!("{} ({}) {reason}", self.name, self.info.name))
    }
}

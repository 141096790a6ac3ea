//! The places that own shards, and their names.

use std::fmt;

/// A place that owns shards. As text it is written `cpu:0` or `cuda:1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device {
    kind: DeviceKind,
    id: u32,
}

/// What a [`Device`] computes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The worker threads.
    Cpu,
    /// A GPU, or any other device, that has an OpenCL driver.
    OpenCl,
    /// A GPU of NVIDIA's.
    Cuda,
    /// The library's stand-in for a GPU, for its own tests.
    #[doc(hidden)]
    Mock,
}

impl Device {
    /// The device of that `kind` with this number. Whether it exists shows only when it is used.
    pub const fn new(kind: DeviceKind, id: u32) -> Self {
        Device { kind, id }
    }

    /// A share of the CPU. Any number is one; all draw on the same worker threads.
    pub const fn cpu(id: u32) -> Self {
        Device::new(DeviceKind::Cpu, id)
    }

    /// A device of OpenCL's.
    pub const fn opencl(id: u32) -> Self {
        Device::new(DeviceKind::OpenCl, id)
    }

    /// A device of CUDA's.
    pub const fn cuda(id: u32) -> Self {
        Device::new(DeviceKind::Cuda, id)
    }

    /// What it computes with.
    pub const fn kind(self) -> DeviceKind {
        self.kind
    }

    /// Its number among the devices of its kind.
    pub const fn id(self) -> u32 {
        self.id
    }

    /// Whether it has memory and kernels of its own, as every kind but the CPU does.
    #[inline]
    pub const fn is_gpu(self) -> bool {
        !matches!(self.kind, DeviceKind::Cpu)
    }
}

impl DeviceKind {
    pub(crate) const ALL: [DeviceKind; 4] =
        [DeviceKind::Cpu, DeviceKind::OpenCl, DeviceKind::Cuda, DeviceKind::Mock];

    /// `cpu`, `opencl` or `cuda`.
    pub const fn name(self) -> &'static str {
        ["cpu", "opencl", "cuda", "mock"][self as usize]
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.id)
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// `devices` with runs folded, and each kind named once for a stretch of them: `cuda:0-3,8,cpu:0`. CPUs
/// alone go by their numbers.
pub(crate) fn list_devices(devices: &[Device]) -> String {
    let numbers = |alike: &[Device]| {
        let runs = alike.chunk_by(|a, b| a.id.checked_add(1) == Some(b.id)).map(|run| match run {
            [first, _, .., last] => format!("{}-{}", first.id, last.id),
            [first, last] => format!("{},{}", first.id, last.id),
            _ => run[0].id.to_string(),
        });
        runs.collect::<Vec<_>>().join(",")
    };
    if !devices.iter().any(|device| device.is_gpu()) {
        return numbers(devices);
    }
    let stretches = devices.chunk_by(|a, b| a.kind == b.kind);
    let named = stretches.map(|alike| format!("{}:{}", alike[0].kind, numbers(alike)));
    named.collect::<Vec<_>>().join(",")
}

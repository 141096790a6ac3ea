//! Devices, and their arrangement along named axes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::device::list_devices;
use crate::{Device, LayoutError, parse};

/// Devices arranged along named axes. Cloning is cheap.
///
/// A *position* is a device's row-major index in the mesh. As text, a mesh is written `x=4,y=2`.
#[derive(Clone)]
pub struct Mesh(Arc<Arrangement>);

#[derive(PartialEq, Eq)]
struct Arrangement {
    axes: Vec<(String, usize)>,
    devices: Vec<Device>,
    positions: FxHashMap<Device, usize>,
    has_gpus: bool,
}

impl Mesh {
    /// The most devices that a mesh can have.
    pub const MAX_DEVICES: usize = 4096;
    /// The most axes that a mesh can have.
    pub const MAX_AXES: usize = 32;

    /// Arranges as many CPU devices as the axes call for, numbered from 0.
    ///
    /// # Errors
    /// If an axis has size 0, its name is taken or has characters other than letters, digits and
    /// `_-.`, or the mesh is too large.
    pub fn new(
        axes: impl IntoIterator<Item = (impl Into<String>, usize)>,
    ) -> Result<Self, LayoutError> {
        let (axes, positions) = check_axes(axes)?;
        Self::with_devices(axes, (0..).map(Device::cpu).take(positions))
    }

    /// Arranges the given devices, in row-major order.
    ///
    /// # Errors
    /// As [`Mesh::new`], and unless there is exactly one distinct device for each position.
    pub fn with_devices(
        axes: impl IntoIterator<Item = (impl Into<String>, usize)>,
        devices: impl IntoIterator<Item = Device>,
    ) -> Result<Self, LayoutError> {
        let (axes, count) = check_axes(axes)?;
        let devices: Vec<_> = devices.into_iter().take(Self::MAX_DEVICES + 1).collect();
        if devices.len() > Self::MAX_DEVICES {
            return Err(LayoutError::MeshTooLarge {});
        } else if devices.len() != count {
            return Err(LayoutError::DeviceCount { positions: count, devices: devices.len() });
        }
        let mut positions = FxHashMap::default();
        for (position, &device) in devices.iter().enumerate() {
            if positions.insert(device, position).is_some() {
                return Err(LayoutError::RepeatedDevice { device });
            }
        }
        let has_gpus = devices.iter().any(|device| device.is_gpu());
        Ok(Mesh(Arc::new(Arrangement { axes, devices, positions, has_gpus })))
    }

    /// The mesh of one device and no axes.
    pub fn single(device: Device) -> Self {
        Mesh::with_devices([("", 0); 0], [device]).expect("no axes have one position")
    }

    /// The same axes on other devices. `devices` is a kind, such as `cuda`; kinds that take turns, such as
    /// `cuda,cpu`; or a device for each position, such as `cuda:2,cuda:3`. Each kind is numbered from 0.
    ///
    /// ```
    /// # use isoshard_layout::{Device, Mesh};
    /// let mesh = "x=3".parse::<Mesh>()?.on("opencl,cpu")?;
    /// assert_eq!(mesh.devices(), [Device::opencl(0), Device::cpu(0), Device::opencl(1)]);
    /// # Ok::<(), isoshard_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the text is none of these, and as [`Mesh::with_devices`].
    pub fn on(&self, devices: &str) -> Result<Self, LayoutError> {
        Mesh::with_devices(self.axes(), parse::devices(devices, self.devices().len())?)
    }

    /// The name and size of each axis.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.0.axes.iter().map(|(name, size)| (name.as_str(), *size))
    }

    /// Whether it has any, as all do but that of a [single](Mesh::single) device.
    pub fn has_axes(&self) -> bool {
        !self.0.axes.is_empty()
    }

    /// The size of the axis called `name`.
    pub fn axis_size(&self, name: &str) -> Option<usize> {
        self.axes().find_map(|(axis, size)| (axis == name).then_some(size))
    }

    /// The device at each position.
    pub fn devices(&self) -> &[Device] {
        &self.0.devices
    }

    /// Whether any of them [is a GPU](Device::is_gpu).
    #[inline]
    pub fn has_gpus(&self) -> bool {
        self.0.has_gpus
    }

    /// The position of `device`.
    pub fn position(&self, device: Device) -> Option<usize> {
        self.0.positions.get(&device).copied()
    }

    /// The coordinate of `position` along the axis called `name`.
    pub fn coordinate(&self, position: usize, name: &str) -> Option<usize> {
        let mut rest = position;
        for (axis, size) in self.0.axes.iter().rev() {
            if axis == name {
                return Some(rest % size);
            }
            rest /= size;
        }
        None
    }
}

/// The axes, and the number of positions that they span.
fn check_axes(
    axes: impl IntoIterator<Item = (impl Into<String>, usize)>,
) -> Result<(Vec<(String, usize)>, usize), LayoutError> {
    let (mut checked, mut positions) = (Vec::<(String, usize)>::new(), 1_usize);
    for (axis, size) in axes {
        let axis: String = axis.into();
        let fault = if axis.is_empty() || !axis.chars().all(is_name_character) {
            Some("needs a name made of letters, digits, '_', '-' and '.'")
        } else if axis == "None" {
            Some("needs another name, since None means \"not split\" in a spec")
        } else if checked.iter().any(|(other, _)| *other == axis) {
            Some("is named twice; give each axis its own name")
        } else {
            (size == 0).then_some("has size 0; an axis needs at least one device")
        };
        if let Some(cause) = fault {
            return Err(LayoutError::MeshAxis { axis, cause });
        }
        positions = positions.saturating_mul(size);
        checked.push((axis, size));
        if positions > Mesh::MAX_DEVICES || checked.len() > Mesh::MAX_AXES {
            return Err(LayoutError::MeshTooLarge {});
        }
    }
    Ok((checked, positions))
}

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

impl PartialEq for Mesh {
    fn eq(&self, other: &Self) -> bool {
        // `Arc` compares addresses first.
        self.0 == other.0
    }
}

impl Eq for Mesh {}

impl Hash for Mesh {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The devices are left out so that hashing does not grow with the mesh.
        self.0.axes.hash(state);
    }
}

/// Shows `x=4,y=2`, followed by the devices unless they are the default ones.
impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.axes.is_empty() {
            return self.0.devices[0].fmt(f);
        }
        let axes: Vec<_> = self.axes().map(|(name, size)| format!("{name}={size}")).collect();
        f.write_str(&axes.join(","))?;
        if self.has_gpus() {
            write!(f, " ({})", list_devices(self.devices()))?;
        } else if self.devices().iter().zip(0..).any(|(device, id)| device.id() != id) {
            write!(f, " (cpu:{})", list_devices(self.devices()))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mesh({self})")
    }
}

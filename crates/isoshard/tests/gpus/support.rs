use isoshard::layout::{Device, DeviceKind, Mesh, NamedSharding};
use isoshard::{Array, DType, Key, Runtime, RuntimeBuilder, gpu};

pub(crate) fn mock(id: u32) -> Device {
    Device::new(DeviceKind::Mock, id)
}

/// Whether there are two OpenCL devices.
pub(crate) fn has_opencl() -> bool {
    crate::needs::has_two(gpu::list(DeviceKind::OpenCl))
}

/// With a budget of its own, a runtime's figures are not mixed with those of other tests.
pub(crate) fn budget(bytes: usize) -> RuntimeBuilder {
    Runtime::builder().threads(2).gpu_memory(bytes)
}

pub(crate) fn mesh(mesh: &str, devices: &str) -> Mesh {
    mesh.parse::<Mesh>().unwrap().on(devices).unwrap()
}

pub(crate) fn sharding(axes: &str, devices: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh(axes, devices), spec).unwrap()
}

pub(crate) fn normal(seed: u64, shape: &[usize], sharding: Option<&NamedSharding>) -> Array {
    Array::normal(Key::new(seed), shape, DType::F32, sharding).unwrap()
}

/// A positive definite matrix.
pub(crate) fn dominant(n: usize, sharding: Option<&NamedSharding>) -> Array {
    let element =
        |at: &[usize]| if at[0] == at[1] { n as f64 } else { 1.0 / (1 + at[0] + at[1]) as f64 };
    Array::from_fn(&[n, n], sharding, element).unwrap()
}

/// The bytes that `work` copies to `device` and from it, and the tasks that it runs there.
pub(crate) fn traffic<R>(device: Device, work: impl FnOnce() -> R) -> (R, [u64; 3]) {
    let figures = || {
        Runtime::current().gpu_use(device).map(|it| [it.uploaded, it.downloaded, it.tasks]).unwrap()
    };
    let (before, result, after) = (figures(), work(), figures());
    (result, [0, 1, 2].map(|figure| after[figure] - before[figure]))
}

#[track_caller]
pub(crate) fn assert_same(found: &Array, expected: &Array) {
    assert_eq!(found.fingerprint().unwrap(), expected.fingerprint().unwrap(), "{found}");
}

//! The devices that OpenCL's drivers offer, and whether each claims all that the contract needs.

use isoshard_layout::Device;
use opencl3::device::{self as cl, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU};
use opencl3::error_codes::{self as codes, ClError};
use opencl3::platform::{Platform, get_platforms};
use parking_lot::Mutex;

use crate::GpuInfo;
use crate::text::GROUP_SIZE;

/// What `product.c` takes of a group's memory.
const SHARED_BYTES: u64 = 34 << 10;

/// The devices of all platforms, GPUs first.
pub(super) fn devices() -> Result<Vec<(Platform, cl::Device)>, String> {
    // Some drivers are not ready for a second thread until the first has had its answer.
    static ASKING: Mutex<()> = Mutex::new(());
    let _asking = ASKING.lock();
    let platforms = get_platforms().map_err(|error| match error.0 {
        codes::DLOPEN_RUNTIME_LOAD_FAILED => {
            "the OpenCL library (libOpenCL) cannot be loaded".to_owned()
        }
        codes::CL_PLATFORM_NOT_FOUND_KHR => "no OpenCL driver is installed".to_owned(),
        _ => format!("the OpenCL library answers {error}"),
    })?;
    let of_platform = |platform: Platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        ids.into_iter().map(move |id| (platform, cl::Device::new(id)))
    };
    let mut all: Vec<_> = platforms.into_iter().flat_map(of_platform).collect();
    all.sort_by_key(|(_, device)| device.dev_type().unwrap_or(0) & CL_DEVICE_TYPE_GPU == 0);
    Ok(all)
}

pub(crate) fn list() -> Result<Vec<GpuInfo>, String> {
    let info = |((platform, device), id): ((Platform, cl::Device), u32)| {
        Ok(GpuInfo {
            device: Device::opencl(id),
            name: device.name()?.trim().to_owned(),
            driver: format!("{} {}", platform.name()?.trim(), device.driver_version()?.trim()),
            memory: device.global_mem_size()?.try_into().unwrap_or(usize::MAX),
            units: device.max_compute_units()? as usize,
            flaw: Claims::of(&device)?.flaw().map(str::to_owned),
        })
    };
    let all = devices()?.into_iter().zip(0..).map(info).collect::<Result<_, ClError>>();
    all.map_err(|error| format!("the OpenCL driver answers {error}"))
}

/// What a device says that it can do.
#[derive(Clone, Copy)]
struct Claims {
    single: u64,
    double: u64,
    group_size: usize,
    shared_bytes: u64,
    has_compiler: bool,
}

impl Claims {
    fn of(device: &cl::Device) -> Result<Self, ClError> {
        Ok(Claims {
            single: device.single_fp_config()?,
            double: device.double_fp_config().unwrap_or(0),
            group_size: device.max_work_group_size()?,
            shared_bytes: device.local_mem_size()?,
            has_compiler: device.compiler_available()? && device.endian_little()?,
        })
    }

    fn flaw(self) -> Option<&'static str> {
        let has = |flags: u64| self.single & flags == flags;
        let demands = [
            (has(cl::CL_FP_DENORM), "it flushes subnormal numbers to zero"),
            (has(cl::CL_FP_FMA), "it has no fused multiply-add"),
            (
                has(cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_INF_NAN),
                "its floats do not follow IEEE 754",
            ),
            (
                has(cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
                "it does not round quotients and roots correctly",
            ),
            (self.double != 0, "it has no float64"),
            (self.group_size >= GROUP_SIZE, "its groups have fewer than 256 items"),
            (self.shared_bytes >= SHARED_BYTES, "its groups have less than 34 KiB of local memory"),
            (self.has_compiler, "it has no compiler, or is big-endian"),
        ];
        demands.into_iter().find(|(is_met, _)| !is_met).map(|(_, flaw)| flaw)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_that_admits_a_flaw_is_told_apart() {
        if !crate::needs::is_met(list()) {
            return;
        }
        let sound = Claims::of(&devices().unwrap()[0].1).unwrap();
        assert_eq!(sound.flaw(), None);
        let without = |flag: u64| Claims { single: sound.single & !flag, ..sound }.flaw().unwrap();
        assert!(without(cl::CL_FP_DENORM).contains("subnormal"));
        assert!(without(cl::CL_FP_FMA).contains("fused"));
        assert!(without(cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT).contains("quotients"));
        assert!(Claims { double: 0, ..sound }.flaw().unwrap().contains("float64"));
    }
}

//! The CUDA back end. It loads the driver and NVRTC when it is first asked for.

mod cache;
pub mod nvrtc;
mod staging;

use std::ffi::{CString, c_void};
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUmemorytype, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use isoshard_layout::Device;
use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Allocation, Driver, Rows};
use parking_lot::Mutex;

use self::staging::{Pinned, Ring};
use crate::GpuInfo;
use crate::identity::Identity;
use crate::machine::{Argument, Grid, Machine, Programs};

/// The oldest driver, as it counts versions. It has every function that is called here.
const OLDEST_DRIVER: i32 = 12_000;

#[derive(Debug)]
pub(crate) struct Cuda {
    identity: Identity,
    /// Such as 90, for `sm_90`.
    architecture: u32,
    programs: Programs<Program>,
    stream: Arc<CudaStream>,
    uploads: Mutex<Ring>,
    downloads: Mutex<Pinned>,
}

/// A kernel of a module that stays loaded.
#[derive(Debug)]
pub(crate) struct Program(sys::CUfunction);

// SAFETY: any thread on which the context is current may launch a function, also at the same time.
unsafe impl Send for Program {}
// SAFETY: the same.
unsafe impl Sync for Program {}

#[derive(Debug)]
struct Block(sys::CUdeviceptr, Arc<CudaStream>);

fn words(error: DriverError) -> String {
    let meaning = error.error_string().map(|text| text.to_string_lossy().into_owned());
    format!("{:?} ({})", error.0, meaning.unwrap_or_default())
}

pub(crate) fn list() -> Result<Vec<GpuInfo>, String> {
    // SAFETY: loading the driver runs only its own initialisers. Without it, every other call would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("NVIDIA's driver (libcuda) cannot be loaded".to_owned());
    }
    let (answer, mut version) = (|error| format!("NVIDIA's driver answers {}", words(error)), 0);
    // SAFETY: it stores one number.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(answer)?;
    let driver = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
    if version < OLDEST_DRIVER {
        return Err(format!("NVIDIA's driver has {driver}, and 12.0 or later is needed"));
    }
    let info = |id: i32| {
        let device = result::device::get(id)?;
        // SAFETY: the driver has just given the device.
        let (memory, units) = unsafe {
            let units = result::device::get_attribute(
                device,
                Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )?;
            (result::device::total_mem(device)?, units as usize)
        };
        let (name, flaw) = (result::device::get_name(device)?, nvrtc::version().err());
        Ok(GpuInfo {
            device: Device::cuda(id as u32),
            name,
            driver: driver.clone(),
            memory,
            units,
            flaw,
        })
    };
    result::init()
        .and_then(|()| (0..result::device::get_count()?).map(info).collect())
        .map_err(answer)
}

impl Cuda {
    /// Opens a device that [`list`] gave.
    pub(crate) fn open(info: GpuInfo) -> Result<Self, String> {
        let open = || {
            let context = CudaContext::new(info.device.id() as usize)?;
            let ((major, minor), (free, _)) =
                (context.compute_capability()?, result::mem_get_info()?);
            Ok(Cuda {
                // The rest is for the kernels' code and private memory.
                identity: Identity::new(info, free - (free / 10).max(1 << 30).min(free / 2)),
                architecture: (10 * major + minor) as u32,
                programs: Programs::default(),
                stream: context.new_stream()?,
                uploads: Mutex::new(Ring::new(&context)?),
                downloads: Mutex::new(Pinned::new(&context)?),
            })
        };
        open().map_err(words)
    }

    fn check<T>(&self, result: Result<T, DriverError>) -> Result<T, Cause> {
        result
            .map_err(|error| self.identity.fault(format_args!("has failed with {}", words(error))))
    }

    /// Makes the context this thread's.
    fn enter(&self) -> Result<(), Cause> {
        self.check(self.stream.context().bind_to_thread())
    }

    /// Queues a copy between `rows` of `memory` and the pinned memory at `host`.
    ///
    /// # Safety
    /// That must have room for them, and be left alone until the copy is done.
    unsafe fn copy(
        &self,
        (memory, rows): (&Allocation, Rows),
        host: *mut u8,
        is_upload: bool,
    ) -> Result<(), Cause> {
        let device = memory.handle_for::<Block>(rows).0 + rows.offset as u64;
        let mut sides = [
            (CUmemorytype::CU_MEMORYTYPE_HOST, rows.width),
            (CUmemorytype::CU_MEMORYTYPE_DEVICE, rows.pitch),
        ];
        sides.rotate_left(usize::from(!is_upload));
        // Of each side's addresses, the driver looks only at the one of its type.
        let copy = sys::CUDA_MEMCPY2D {
            srcMemoryType: sides[0].0,
            srcPitch: sides[0].1,
            dstMemoryType: sides[1].0,
            dstPitch: sides[1].1,
            srcHost: host.cast(),
            dstHost: host.cast(),
            srcDevice: device,
            dstDevice: device,
            srcArray: std::ptr::null_mut(),
            dstArray: std::ptr::null_mut(),
            srcXInBytes: 0,
            srcY: 0,
            dstXInBytes: 0,
            dstY: 0,
            WidthInBytes: rows.width,
            Height: rows.count,
        };
        // SAFETY: the caller's promise, and the rows lie in the block.
        self.check(unsafe { sys::cuMemcpy2DAsync_v2(&copy, self.stream.cu_stream()) }.result())
    }
}

impl Driver for Cuda {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn model(&self) -> &str {
        &self.identity.model
    }

    fn largest_allocation(&self) -> usize {
        self.identity.info.memory
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Cause> {
        self.enter()?;
        // SAFETY: the context is current.
        match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            address => Ok(Some(Allocation::new(
                Block(self.check(address)?, Arc::clone(&self.stream)),
                bytes,
            ))),
        }
    }

    fn write(
        &self,
        to: &Allocation,
        rows: Rows,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        self.enter()?;
        let mut ring = self.uploads.lock();
        let bytes = self.check(ring.take(&self.stream, rows.size()))?;
        fill(bytes)?;
        // SAFETY: the ring gives these bytes out again only when the commands so far are done.
        unsafe { self.copy((to, rows), bytes.as_mut_ptr(), true) }
    }

    fn read(
        &self,
        from: &Allocation,
        rows: Rows,
        take: &mut dyn FnMut(&[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        self.enter()?;
        let mut pinned = self.downloads.lock();
        // SAFETY: it has room for any one copy, and is next used after the wait.
        unsafe { self.copy((from, rows), pinned.pointer(), false) }?;
        self.synchronize()?;
        // SAFETY: the copy is done.
        take(unsafe { pinned.bytes(0..rows.size()) })
    }

    fn synchronize(&self) -> Result<(), Cause> {
        self.check(self.stream.synchronize())
    }
}

impl Machine for Cuda {
    type Program = Program;

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn programs(&self) -> &Programs<Program> {
        &self.programs
    }

    fn compile(&self, text: &str, name: &str) -> Result<Program, String> {
        let cubin = cache::cubin(cache::folder().as_deref(), text, self.architecture)?;
        let name = CString::new(name).map_err(|error| error.to_string())?;
        self.stream.context().bind_to_thread().map_err(words)?;
        // SAFETY: the context is current, and the image is whole and as NVRTC made it.
        let function = unsafe {
            result::module::load_data(cubin.as_ptr().cast())
                .and_then(|module| result::module::get_function(module, name))
        };
        function.map(Program).map_err(words)
    }

    unsafe fn launch(
        &self,
        program: &Program,
        grid: Grid,
        arguments: &[Argument],
    ) -> Result<(), Cause> {
        self.enter()?;
        let address = |argument: &Argument| match argument {
            Argument::Memory(memory) => {
                (&raw const memory.handle::<Block>().0).cast::<c_void>().cast_mut()
            }
            Argument::Value(bytes) => bytes.as_ptr().cast::<c_void>().cast_mut(),
        };
        let mut addresses: Vec<_> = arguments.iter().map(address).collect();
        let [groups, size] = [grid.groups, grid.group_size]
            .map(|count| (count.try_into().unwrap_or(u32::MAX), 1, 1));
        // SAFETY: the caller's promise. The driver copies the values before it returns, and writes none.
        self.check(unsafe {
            result::launch_kernel(
                program.0,
                groups,
                size,
                0,
                self.stream.cu_stream(),
                &mut addresses,
            )
        })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // After a failure the context is lost, and its memory with it.
        if self.1.synchronize().is_ok() {
            // SAFETY: the wait has made the context current, and no command is left that uses the block.
            let _ = unsafe { result::free_sync(self.0) };
        }
    }
}

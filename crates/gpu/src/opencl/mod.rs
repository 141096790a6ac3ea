//! The OpenCL back end. It needs version 1.2, and loads the system's library when it is first asked for.

mod discovery;

use std::collections::VecDeque;
use std::ptr;

use isoshard_runtime::Cause;
use isoshard_runtime::gpu::{Allocation, Driver, Rows};
use opencl3::command_queue::{self as commands, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::{self as codes, ClError};
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use parking_lot::Mutex;

use self::discovery::devices;
pub(crate) use self::discovery::list;
use crate::GpuInfo;
use crate::identity::Identity;
use crate::machine::{Argument, Grid, Machine, Programs};

/// The bytes that may be on their way to the device at once.
const IN_FLIGHT: usize = 64 << 20;

/// The event that ends a copy, and the bytes that it reads until then.
type Upload = (Event, Vec<u8>);

#[derive(Debug)]
pub(crate) struct OpenCl {
    identity: Identity,
    largest_allocation: usize,
    options: String,
    programs: Programs<Mutex<Kernel>>,
    queue: CommandQueue,
    context: Context,
    /// The copies that the device may still be reading, oldest first, and their bytes in all.
    uploads: Mutex<(VecDeque<Upload>, usize)>,
}

impl OpenCl {
    /// Opens a device that [`list`] gave. Only tests give the compiler more `options`.
    pub(crate) fn open(info: GpuInfo, options: &str) -> Result<Self, String> {
        let (_, device) = *devices()?.get(info.device.id() as usize).ok_or("it has gone")?;
        let context = Context::from_device(&device).map_err(String::from)?;
        Ok(OpenCl {
            largest_allocation: device
                .max_mem_alloc_size()
                .map_err(String::from)?
                .try_into()
                .unwrap_or(usize::MAX),
            // OpenCL does not tell how much is free.
            identity: Identity::new(info.clone(), info.memory / 4 * 3),
            options: format!("-w -cl-fp32-correctly-rounded-divide-sqrt {options}"),
            programs: Programs::default(),
            queue: CommandQueue::create_default(&context, 0).map_err(String::from)?,
            context,
            uploads: Mutex::default(),
        })
    }

    fn check<T>(&self, result: Result<T, impl Into<ClError>>) -> Result<T, Cause> {
        result
            .map_err(|error| self.identity.fault(format_args!("has failed with {}", error.into())))
    }
}

/// The origin in the buffer, that on the host, and the extent. It is `None` for a single row, which may begin
/// anywhere, whereas a driver may demand that a rectangle lie within its pitch.
fn rectangle(rows: Rows) -> Option<[[usize; 3]; 3]> {
    let origin = || [rows.offset % rows.pitch, rows.offset / rows.pitch, 0];
    (rows.count > 1).then(|| [origin(), [0; 3], [rows.width, rows.count, 1]])
}

impl Driver for OpenCl {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn model(&self) -> &str {
        &self.identity.model
    }

    fn largest_allocation(&self) -> usize {
        self.largest_allocation
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Cause> {
        // SAFETY: no memory of the host's is named, and the first byte exists.
        let created = unsafe {
            Buffer::<u8>::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()).and_then(
                |mut buffer| {
                    // A driver may find the memory only when a command first needs it.
                    self.queue.enqueue_fill_buffer(&mut buffer, &[0], 0, 1, &[]).map(|_| buffer)
                },
            )
        };
        match created {
            Err(ClError(codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_RESOURCES)) => {
                self.synchronize().map(|()| None)
            }
            created => self.check(created).map(|buffer| Some(Allocation::new(buffer, bytes))),
        }
    }

    fn write(
        &self,
        to: &Allocation,
        rows: Rows,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let buffer = to.handle_for::<Buffer<u8>>(rows).get();
        let mut bytes = vec![0; rows.size()];
        fill(&mut bytes)?;
        let (uploads, in_flight) = &mut *self.uploads.lock();
        while let Some((event, sent)) = uploads.front() {
            if *in_flight > IN_FLIGHT {
                self.check(event.wait())?;
            } else if self.check(event.command_execution_status())?.0 != CL_COMPLETE {
                break;
            }
            *in_flight -= sent.len();
            uploads.pop_front();
        }
        // SAFETY: the rows lie in the buffer, and `bytes` has them all and is kept until the event has come.
        let event = self.check(unsafe {
            let (queue, from) = (self.queue.get(), bytes.as_ptr().cast());
            match rectangle(rows) {
                Some([origin, zero, extent]) => commands::enqueue_write_buffer_rect(
                    queue,
                    buffer,
                    CL_NON_BLOCKING,
                    origin.as_ptr(),
                    zero.as_ptr(),
                    extent.as_ptr(),
                    rows.pitch,
                    0,
                    rows.width,
                    0,
                    from,
                    0,
                    ptr::null(),
                ),
                None => commands::enqueue_write_buffer(
                    queue,
                    buffer,
                    CL_NON_BLOCKING,
                    rows.offset,
                    rows.size(),
                    from,
                    0,
                    ptr::null(),
                ),
            }
        })?;
        *in_flight += bytes.len();
        uploads.push_back((Event::new(event), bytes));
        self.check(self.queue.flush())
    }

    fn read(
        &self,
        from: &Allocation,
        rows: Rows,
        take: &mut dyn FnMut(&[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let buffer = from.handle_for::<Buffer<u8>>(rows).get();
        let mut bytes = vec![0_u8; rows.size()];
        // SAFETY: the rows lie in the buffer, and `bytes` has room for them until the call returns, which it waits to do.
        let event = self.check(unsafe {
            let (queue, to) = (self.queue.get(), bytes.as_mut_ptr().cast());
            match rectangle(rows) {
                Some([origin, zero, extent]) => commands::enqueue_read_buffer_rect(
                    queue,
                    buffer,
                    CL_BLOCKING,
                    origin.as_ptr(),
                    zero.as_ptr(),
                    extent.as_ptr(),
                    rows.pitch,
                    0,
                    rows.width,
                    0,
                    to,
                    0,
                    ptr::null(),
                ),
                None => commands::enqueue_read_buffer(
                    queue,
                    buffer,
                    CL_BLOCKING,
                    rows.offset,
                    rows.size(),
                    to,
                    0,
                    ptr::null(),
                ),
            }
        })?;
        self.check(Event::new(event).wait())?;
        take(&bytes)
    }

    fn synchronize(&self) -> Result<(), Cause> {
        self.check(self.queue.finish())
    }
}

impl Machine for OpenCl {
    /// Its arguments are set one by one, and so under a lock.
    type Program = Mutex<Kernel>;

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn programs(&self) -> &Programs<Self::Program> {
        &self.programs
    }

    fn compile(&self, text: &str, name: &str) -> Result<Self::Program, String> {
        if text.contains('\0') || name.contains('\0') {
            return Err("it has a NUL character".to_owned());
        }
        let program = Program::create_and_build_from_source(&self.context, text, &self.options)?;
        Ok(Mutex::new(Kernel::create(&program, name).map_err(String::from)?))
    }

    unsafe fn launch(
        &self,
        program: &Self::Program,
        grid: Grid,
        arguments: &[Argument],
    ) -> Result<(), Cause> {
        let (kernel, items) = (program.lock(), grid.groups.saturating_mul(grid.group_size));
        // SAFETY: the caller's promise. Values are copied as they are set, and a queued kernel keeps its buffers.
        unsafe {
            for (argument, number) in arguments.iter().zip(0..) {
                match argument {
                    Argument::Memory(memory) => {
                        self.check(kernel.set_arg(number, &memory.handle::<Buffer<u8>>().get()))
                    }
                    Argument::Value(bytes) => self.check(set_kernel_arg(
                        kernel.get(),
                        number,
                        bytes.len(),
                        bytes.as_ptr().cast(),
                    )),
                }?;
            }
            self.check(self.queue.enqueue_nd_range_kernel(
                kernel.get(),
                1,
                ptr::null(),
                &items,
                &grid.group_size,
                &[],
            ))?;
        }
        self.check(self.queue.flush())
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        // Copies may still be reading `uploads`.
        let _ = self.queue.finish();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Card;

    /// Only then are products split along their terms, and reductions made in two passes.
    #[test]
    fn work_that_is_cut_for_an_h100_keeps_its_bits() {
        if !crate::needs::is_met(list()) {
            return;
        }
        let info = GpuInfo { units: 132, ..list().unwrap().remove(0) };
        let card = Card::untested(Arc::new(OpenCl::open(info, "").unwrap()));
        let verdicts = crate::conformance::check_card(&card, |_| ());
        assert!(verdicts.iter().all(|verdict| verdict.failures.is_empty()), "{verdicts:#?}");
    }

    #[test]
    fn a_device_that_hides_a_flaw_fails_the_known_answers() {
        if !crate::needs::is_met(list()) {
            return;
        }
        for options in ["-cl-denorms-are-zero", "-cl-fast-relaxed-math"] {
            let device = OpenCl::open(list().unwrap().remove(0), options).unwrap();
            let Err(Cause::Gpu(reason)) = Card::tested(Arc::new(device)) else {
                panic!("{options} passed")
            };
            assert!(
                reason.starts_with("opencl:0 (")
                    && reason.contains("cannot keep the numerics contract"),
                "{reason}"
            );
        }
    }
}

//! GPUs through the public interface: on the mock, which exposes missing copies, and on OpenCL.

#[path = "../../examples/cholesky.rs"]
#[allow(dead_code, reason = "the example uses the rest")]
mod cholesky;
#[path = "../../examples/train/model.rs"]
#[allow(dead_code, reason = "the example uses the rest")]
mod model;
#[path = "../../../../tests/needs.rs"]
mod needs;
#[path = "../../../../tests/ptx.rs"]
mod ptx;

mod flows;
mod memory;
mod programs;
mod ranks;
mod support;
mod user_kernels;

//! Task flows, through the public interface alone.

#![forbid(unsafe_code)]

mod failures;
mod kernels;
mod nesting;
mod programs;
mod random;
mod scheduling;
mod shards;
mod spilling;
mod support;
mod values;

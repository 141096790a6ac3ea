//! The subcommands on checkpoints. The `safetensors` crate is the judge of what they write.

mod comparisons;
mod damage;
mod fixtures;
mod limits;
mod requests;
mod safety;
mod support;
mod tensor_parallel;
mod writers;

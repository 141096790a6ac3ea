//! The models, on small ones that transformers saved. The ignored tests download real ones:
//! `cargo test -p isoshard-lm -- --ignored`.

mod answers;
mod bits;
mod finetuning;
mod gpus;
mod hub;
#[path = "../../../../tests/mpirun.rs"]
mod mpirun;
#[path = "../../../../tests/needs.rs"]
mod needs;
#[path = "../../../../tests/ptx.rs"]
mod ptx;
mod ranks;
mod refusals;
mod sampling;
mod support;
mod texts;
mod training;
mod weights;

//! The models, on small ones that transformers saved. The ignored tests download real ones:
//! `cargo test -p isoshard-lm -- --ignored`.

mod answers;
mod bits;
mod finetuning;
mod hub;
#[path = "../../../../tests/mpirun.rs"]
mod mpirun;
mod ranks;
mod refusals;
mod sampling;
mod support;
mod texts;
mod training;
mod weights;

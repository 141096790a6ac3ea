//! Every format against checkpoints of the real frameworks, and the copier between them.

mod copier;
mod deepspeed;
mod native;
mod support;

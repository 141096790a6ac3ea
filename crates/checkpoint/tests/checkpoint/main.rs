//! Every format against checkpoints of the real frameworks, and the copier between them.

mod containers;
mod copier;
mod dcp;
mod dtensor;
mod pickles;
mod deepspeed;
mod native;
mod support;
mod torch_save;

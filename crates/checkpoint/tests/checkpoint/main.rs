//! Every format against checkpoints of the real frameworks, and the copier between them.

mod containers;
mod copier;
mod dcp;
mod deepspeed;
mod destinations;
mod detection;
mod dtensor;
mod hugging_face;
mod json;
mod llama;
mod native;
mod pickles;
mod released;
mod rules;
mod safetensors;
mod samples;
mod support;
mod torch_save;

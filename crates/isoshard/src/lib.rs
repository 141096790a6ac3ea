//! Tensors sharded across a mesh of devices, with the same bits on any mesh.

//! Meshes, partition specs and transfer plans (internal to isoshard).

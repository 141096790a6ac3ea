//! Procedural macros (internal to isoshard).

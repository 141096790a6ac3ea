//! Tasks on regions of buffers (internal to isoshard).

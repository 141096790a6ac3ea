//! Sharded arrays and their planner (internal to isoshard).

//! The `isoshard` command.

fn main() {}

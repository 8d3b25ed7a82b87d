//! The `hashfield` command.

fn main() {}

//! Configuration files.

mod json;

pub use json::{parse_json, read_json};

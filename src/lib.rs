//! Neural fields for Rust.

//! The device-independent core of hashfield.

pub mod config;
mod error;

pub use error::{Error, Result};

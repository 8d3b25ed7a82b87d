//! The device-independent core of hashfield.

mod error;

pub use error::{Error, Result};

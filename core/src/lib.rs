//! The device-independent core of hashfield.

pub mod backend;
mod buffer;
pub mod cache;
pub mod config;
mod device;
mod error;
pub mod grid;
pub mod kernel;
pub mod op;

pub use backend::DeviceInfo;
pub use buffer::View;
pub use device::{Counters, Device, Program, Readback};
pub use error::{Error, Result};

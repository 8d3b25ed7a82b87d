//! The device-independent core of hashfield.

mod buffer;
pub mod cache;
mod device;
pub mod disk;
mod error;
pub mod field;
pub mod file;
pub mod graph;
pub mod kernel;
pub mod model;
pub mod optimize;
pub mod rays;

pub use buffer::View;
pub use device::backend::DeviceInfo;
pub use device::blocking::{block_on, cannot_block};
pub use device::{Counters, Device, Prepared, Readback, backend, check, op};
pub use error::{Error, Result};
pub use kernel::grid;
pub use model::{checkpoint, config, spec};

/// A number that this process has not used before.
fn unique() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// What these locks guard stays sound if a user's closure panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn invalid<T>(cause: impl ToString) -> Result<T> {
    Err(Error::invalid(cause))
}

//! Knowing that memory will not suffice before asking for it. Some systems grant any amount, and then end the process.

use std::sync::atomic::Ordering::Relaxed;

use super::Device;
use crate::{Error, Result};

impl Device {
    /// This device, on which what would take its buffers past `bytes` in all is an
    /// [`OutOfMemory`](Error::OutOfMemory) error. Kernels and their intermediate values come on top. The default is
    /// [`DeviceInfo::memory_bytes`](crate::DeviceInfo::memory_bytes).
    #[must_use]
    pub fn with_memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// How much more its buffers may take, if there is a known limit.
    pub fn free_bytes(&self) -> Option<u64> {
        let limit = self.memory_limit.into_iter().chain(self.info().memory_bytes).min()?;
        Some(limit.saturating_sub(self.ledger.bytes.load(Relaxed)))
    }

    /// Fails unless there is room for `bytes` more, which `what` needs. It reserves nothing.
    pub fn check_room(&self, what: &str, bytes: u64) -> Result<()> {
        match self.free_bytes() {
            Some(free) if bytes > free => Err(Error::OutOfMemory { what: what.into(), bytes, free: Some(free) }),
            _ => Ok(()),
        }
    }
}

//! Whether a device has failed.
//!
//! A native driver judges each call at once. A browser does so later, when others have built on it, so there the first
//! failure is final, and a read gives its words only once all that came before it is known to have worked.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use hashfield_core::{Error, Result};

use crate::IS_BROWSER;
use crate::backend::lock;

#[derive(Default)]
pub(crate) struct Health {
    /// Why the device is lost, once it is.
    lost: OnceLock<String>,
    /// In a browser: the first call that failed; how many calls were made, and how many are judged; and who awaits a read.
    failure: OnceLock<Error>,
    calls: AtomicU64,
    judged: AtomicU64,
    wakers: Mutex<Vec<Waker>>,
}

impl Health {
    /// Fails if `op` cannot work any more.
    pub fn check(&self, op: &str) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        self.lost.get().map_or(Ok(()), |cause| Err(Error::device(op, cause)))
    }

    pub fn lose(&self, reason: wgpu::DeviceLostReason, message: &str) {
        self.lost.get_or_init(|| format!("the device is lost ({reason:?}): {message}"));
        self.announce();
    }

    /// Gives the `verdict` on a call, or in a browser keeps it for when it comes.
    pub fn judge(self: &Arc<Self>, verdict: impl Future<Output = Result<()>> + 'static) -> Result<()> {
        cfg_select! {
            target_family = "wasm" => {
                self.calls.fetch_add(1, Relaxed);
                let this = self.clone();
                wasm_bindgen_futures::spawn_local(async move {
                    _ = verdict.await.map_err(|error| this.failure.set(error));
                    this.judged.fetch_add(1, Relaxed);
                    this.announce();
                });
                Ok(())
            }
            _ => hashfield_core::block_on(verdict),
        }
    }

    /// How many calls have been made, to ask [`has_judged`](Self::has_judged) about.
    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    pub fn has_judged(&self, calls: u64) -> bool {
        self.judged.load(Relaxed) >= calls
    }

    /// Wakes those who await a read: theirs may have arrived, or failed.
    pub fn announce(&self) {
        let wakers = std::mem::take(&mut *lock(&self.wakers));
        wakers.into_iter().for_each(Waker::wake);
    }

    /// A task that woke itself would keep a browser's event loop from ever delivering its read.
    pub fn wake_later(&self, waker: &Waker) {
        if IS_BROWSER { lock(&self.wakers).push(waker.clone()) } else { waker.wake_by_ref() }
    }
}

//! Running ops inside a framework that owns the streams and the memory, as PyTorch does.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdeviceptr, CUstream};
use hashfield_core::op::Op;
use hashfield_core::{Device, Result, View};

use crate::direct::Launcher;
use crate::driver::{During, Memory, Queue};

/// A GPU's primary context, in which each call names its stream and brings its own memory.
///
/// A call neither allocates nor waits once its kernels are loaded, so its stream may be under capture. It leaves the
/// thread's current context as it found it.
pub struct ForeignCuda {
    device: Device,
    queue: Arc<Queue>,
    launcher: Arc<Launcher>,
    /// Stands for the framework as the owner of what is borrowed.
    lender: Arc<()>,
}

impl ForeignCuda {
    /// Opens a device, numbered as by the driver.
    ///
    /// # Errors
    /// As [`open`](crate::open).
    pub fn new(ordinal: usize) -> Result<Self> {
        crate::device_count()?;
        let _current = Current::save()?;
        let backend = crate::backend_on(Arc::new(Queue::open(ordinal)?), None)?;
        let (queue, launcher) = (backend.queue.clone(), backend.launcher.clone());
        Ok(Self { device: Device::new(backend), queue, launcher, lender: Arc::default() })
    }

    /// The device that the borrowed views are on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The `words` words at `address`, as a buffer.
    ///
    /// # Safety
    /// They are memory of this GPU, are as aligned as the ops need a view's offset to be, and stay allocated until
    /// the ops that use them have run.
    pub unsafe fn borrow(&self, address: CUdeviceptr, words: u64) -> View {
        self.device.borrow(Memory::borrowed(&self.queue, address, words, self.lender.clone()), words)
    }

    /// Checks `ops` and queues them on `stream`. If they have intermediate values, `scratch` is asked for so many words.
    ///
    /// # Safety
    /// The stream is one of this GPU's primary context, or null for its default one. What `scratch` gives is as
    /// [`borrow`](Self::borrow) demands, and no other work uses it until the ops have run. The ops' kernels stay alive
    /// for as long as a graph that captured them may be replayed.
    pub unsafe fn run(
        &self,
        ops: &[Op],
        stream: CUstream,
        scratch: impl FnOnce(u64) -> Result<CUdeviceptr>,
    ) -> Result<()> {
        self.device.check(ops)?;
        let plan = {
            let _current = Current::save()?;
            self.launcher.plan(ops)?
        };
        let scratch = if plan.scratch_words == 0 { 0 } else { scratch(plan.scratch_words)? };
        let _current = Current::save()?;
        self.queue.enter()?;
        // SAFETY: the context is current, and the rest is the caller's promise.
        unsafe { self.launcher.queue(&plan, stream, scratch) }
    }
}

/// Where `view` starts, if it is this backend's, for a framework to use it in place.
pub fn address(view: &View) -> Option<CUdeviceptr> {
    view.try_storage::<Memory>().map(|memory| memory.address + 4 * u64::from(view.offset()))
}

/// The thread's current context, or its lack of one, which is put back on drop. A framework takes it for its current device.
struct Current(sys::CUcontext);

impl Current {
    fn save() -> Result<Self> {
        current_context().map(Self)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if current_context().is_ok_and(|context| context != self.0) {
            // SAFETY: the context was current a moment ago. Null unbinds the thread.
            _ = unsafe { sys::cuCtxSetCurrent(self.0) };
        }
    }
}

fn current_context() -> Result<sys::CUcontext> {
    let mut context = ptr::null_mut();
    // SAFETY: the driver has been initialised, and writes one handle.
    unsafe { sys::cuCtxGetCurrent(&mut context) }.during("selecting the device").map(|()| context)
}

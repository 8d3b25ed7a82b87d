//! The driver's objects as owned values: a device's stream, its memory, and reads from it.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUevent_flags, CUresult};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError};
use hashfield_core::backend::Pending;
use hashfield_core::{Error, Result};
use hashfield_cuda_kernels::Target;

use crate::unavailable;

/// Turns the driver's answer into an error that names `op`.
pub trait During<T> {
    fn during(self, op: &str) -> Result<T>;
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, op: &str) -> Result<T> {
        self.map_err(|error| Error::device(op, describe(error)))
    }
}

impl During<()> for CUresult {
    fn during(self, op: &str) -> Result<()> {
        self.result().during(op)
    }
}

fn describe(error: DriverError) -> String {
    error.error_string().map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into_owned())
}

/// Of CUDA: major and minor.
pub type Version = (i32, i32);

/// The newest CUDA that the driver supports.
pub fn version() -> Result<Version> {
    let mut version = 0;
    // SAFETY: the driver's initialiser has no preconditions. cudarc panics on a missing library or function, so both
    // the library and its version are checked before anything else is called.
    unsafe {
        if !sys::is_culib_present() {
            return Err(unavailable("no NVIDIA driver is installed"));
        }
        sys::cuDriverGetVersion(&mut version).result().map_err(|error| unavailable(describe(error)))?;
    }
    Ok((version / 1000, version % 1000 / 10))
}

pub fn device_count() -> Result<usize> {
    if let (major @ ..12, _) = version()? {
        return Err(unavailable(format!("the driver supports CUDA {major}, and 12 is needed")));
    }
    CudaContext::device_count().map(|count| count as usize).map_err(|error| unavailable(describe(error)))
}

/// A device, and the stream that orders all work on it.
pub struct Queue {
    pub name: String,
    pub target: Target,
    pub multiprocessors: u32,
    pub stream: Arc<CudaStream>,
    /// Held while a program's launches are queued, because programs share scratch memory.
    launching: Mutex<()>,
}

impl Queue {
    pub fn open(ordinal: usize) -> Result<Self> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(unavailable(format!("there is no device {ordinal}: the driver lists {count}")));
        }
        let stream = CudaContext::new(ordinal).and_then(|context| context.new_stream());
        Self::on(stream.map_err(|error| unavailable(describe(error)))?)
    }

    pub fn on(stream: Arc<CudaStream>) -> Result<Self> {
        let open = || {
            let context = stream.context();
            let (major, minor) = context.compute_capability()?;
            let shared_bytes = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
            Ok(Self {
                name: context.name()?,
                target: Target { capability: (10 * major + minor) as u32, shared_bytes: shared_bytes as u32 },
                multiprocessors: context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
                stream: stream.clone(),
                launching: Mutex::default(),
            })
        };
        open().map_err(|error| unavailable(describe(error)))
    }

    /// Makes the device this thread's own, as every call to the driver needs, and returns the stream.
    pub fn enter(&self) -> Result<sys::CUstream> {
        self.stream.context().bind_to_thread().during("selecting the device")?;
        Ok(self.stream.cu_stream())
    }

    pub fn lock(&self) -> MutexGuard<'_, ()> {
        self.launching.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An event that happens when the work queued so far is done.
    pub fn mark(&self, flags: CUevent_flags) -> Result<CudaEvent> {
        self.stream.record_event(Some(flags)).during("queued work")
    }

    pub fn finish(&self) -> Result<()> {
        self.stream.synchronize().during("queued work")
    }
}

/// Device memory. It is freed in stream order, so it can be dropped while queued work uses it.
pub struct Memory {
    queue: Arc<Queue>,
    pub address: sys::CUdeviceptr,
    pub words: u64,
    /// What frees it, in the same order, if it is the application's.
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Memory {
    /// Its contents are undefined.
    pub fn new(queue: &Arc<Queue>, label: &str, words: u64) -> Result<Self> {
        let (stream, bytes, mut address) = (queue.enter()?, 4 * words.max(1), 0);
        // SAFETY: the device is this thread's, and `address` is written only on success.
        let status = unsafe {
            if queue.stream.context().has_async_alloc() {
                sys::cuMemAllocAsync(&mut address, bytes as usize, stream)
            } else {
                sys::cuMemAlloc_v2(&mut address, bytes as usize)
            }
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(Error::out_of_memory(label, bytes));
        }
        status.during(label)?;
        Ok(Self { queue: queue.clone(), address, words, owner: None })
    }

    /// The `words` words at `address`, which stay allocated for as long as `owner` lives.
    pub fn borrowed(queue: &Arc<Queue>, address: u64, words: u64, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { queue: queue.clone(), address, words, owner: Some(owner) }
    }

    pub fn clear(&self) -> Result<()> {
        // SAFETY: exactly this allocation is written.
        unsafe { sys::cuMemsetD32Async(self.address, 0, self.words as usize, self.queue.enter()?) }
            .during("a new buffer")
    }

    pub fn write(&self, offset: u32, words: &[u32]) -> Result<()> {
        let to = self.range(offset, words.len());
        // SAFETY: `range` checked the destination. The driver has copied pageable memory by the time it returns.
        unsafe { sys::cuMemcpyHtoDAsync_v2(to, words.as_ptr().cast(), size_of_val(words), self.queue.enter()?) }
            .during("a write")
    }

    /// Queues a copy on the device, which later work leaves alone. Pinned host memory would save that copy, but
    /// allocating it stalls the stream.
    pub fn snapshot(&self, offset: u32, words: u32) -> Result<Snapshot> {
        let (from, copy) = (self.range(offset, words as usize), Self::new(&self.queue, "a read", words.into())?);
        // SAFETY: `range` checked the source, and the destination is as long.
        unsafe { sys::cuMemcpyDtoDAsync_v2(copy.address, from, 4 * words as usize, self.queue.enter()?) }
            .during("a read")?;
        Ok(Snapshot { copy, done: self.queue.mark(CUevent_flags::CU_EVENT_DISABLE_TIMING)? })
    }

    fn range(&self, offset: u32, words: usize) -> sys::CUdeviceptr {
        assert!(u64::from(offset) + words as u64 <= self.words, "a view lies inside its buffer");
        self.address + 4 * u64::from(offset)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return;
        }
        let Ok(stream) = self.queue.enter() else { return };
        // SAFETY: the address came from the matching allocator, and is freed only after the work queued so far.
        // If that fails the device is lost, and the next call says so.
        unsafe {
            if self.queue.stream.context().has_async_alloc() {
                _ = sys::cuMemFreeAsync(self.address, stream);
            } else if self.queue.finish().is_ok() {
                _ = sys::cuMemFree_v2(self.address);
            }
        }
    }
}

/// A read in flight.
pub struct Snapshot {
    copy: Memory,
    done: CudaEvent,
}

impl Snapshot {
    fn fetch(&self) -> Result<Vec<u32>> {
        self.done.synchronize().during("queued work")?;
        let mut words = vec![0u32; self.copy.words as usize];
        // SAFETY: both sides have this size, the copy is complete, and the call returns when it has written all.
        unsafe { sys::cuMemcpyDtoH_v2(words.as_mut_ptr().cast(), self.copy.address, 4 * words.len()) }
            .during("a read")?;
        Ok(words)
    }
}

impl Pending for Snapshot {
    fn poll(&mut self) -> Result<Option<Vec<u32>>> {
        self.copy.queue.enter()?;
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.done.cu_event()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(None),
            _ => self.fetch().map(Some),
        }
    }

    fn wait(self: Box<Self>) -> Result<Vec<u32>> {
        self.fetch()
    }
}

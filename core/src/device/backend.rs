//! What a backend implements.
//!
//! A backend is a queue: writes, runs and reads take effect in the order in which they were made. It is reached only
//! through [`Device`](crate::Device), which has checked every view and op against the rules in [`crate::op`]. What no
//! check on the host can see, an index or count that a buffer holds, the backend clamps.

use std::any::Any;
use std::task::Waker;
use std::time::Duration;

use crate::op::Op;
use crate::{Result, View};

/// One device, as its API presents it.
pub trait Backend: Send + Sync {
    /// What the device is and offers.
    fn info(&self) -> &DeviceInfo;

    /// A buffer of `words` zeros, at most [`DeviceInfo::max_allocation_words`]. Zero words are legal. Dropping it
    /// while queued work uses it must be safe.
    fn allocate(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>>;

    /// As [`allocate`](Self::allocate), but it may hold what an earlier buffer of this device did.
    fn allocate_uncleared(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        self.allocate(label, words)
    }

    /// Queues a write of `words`, which are as many as `view` holds and at least one.
    fn write(&self, view: &View, words: &[u32]) -> Result<()>;

    /// Queues a read of `view`, which is not empty, and starts all queued work. Does not wait.
    fn read(&self, view: &View) -> Result<Box<dyn Pending>>;

    /// Turns `ops` into something that can run any number of times. Kernels are compiled here, and only if the
    /// backend's cache lacks them, so preparing the same ops on other views or counts is cheap.
    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>>;

    /// Queues `ops` once, at the least cost to the host. If a kernel cannot be had, nothing is queued.
    fn launch(&self, ops: &[Op]) -> Result<()> {
        self.prepare(ops)?.run()
    }

    /// Waits for all queued work, and reports its failure.
    fn finish(&self) -> Result<()>;

    /// The backend's own resources.
    fn counters(&self) -> BackendCounters;
}

/// A prepared list of ops. It keeps its views alive.
pub trait Executable: Send + Sync {
    /// Queues the ops once. Waits only to keep the queue from growing without bound.
    fn run(&self) -> Result<()>;

    /// Runs the ops once, waits, and says what each launch took on the device.
    fn profile(&self) -> Result<Vec<Timing>>;
}

/// A read in flight.
pub trait Pending: Send + Sync {
    /// The words, once they have arrived. Does not wait, and is not called again after it returned them.
    fn poll(&mut self) -> Result<Option<Vec<u32>>>;

    /// Waits for the words.
    fn wait(self: Box<Self>) -> Result<Vec<u32>>;

    /// Has `waker` woken when it is worth polling again. A native driver reports progress only when asked, so that is at once.
    fn wake_later(&self, waker: &Waker) {
        waker.wake_by_ref();
    }
}

/// A read that was complete when it was made.
impl Pending for Vec<u32> {
    fn poll(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(Some(std::mem::take(self)))
    }

    fn wait(self: Box<Self>) -> Result<Vec<u32>> {
        Ok(*self)
    }
}

/// What one launch took.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The op's label, and the launch's part in it if the op has several.
    pub label: String,
    /// Time on the device.
    pub time: Duration,
}

/// See [`Backend::counters`].
#[derive(Clone, Copy, Debug, Default)]
pub struct BackendCounters {
    /// Kernels compiled, or loaded from disk, so far.
    pub compilations: u64,
    /// Kernels now in the cache.
    pub cached_kernels: u64,
    /// Device memory that the backend holds for intermediate values.
    pub scratch_bytes: u64,
}

/// What a device is and offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// `cuda`, `wgpu` or `cpu`.
    pub backend: &'static str,
    /// The name that its driver gives.
    pub name: String,
    /// The API, and the version of the driver, for a bug report. Empty on the CPU.
    pub driver: String,
    /// The kernels that it gets: a compute capability, a wgpu tier or an instruction set.
    pub tier: String,
    /// Why the self-check kept it from a higher tier, if it did.
    pub stepped_down: Option<String>,
    /// False for the CPU, and for software that imitates a GPU.
    pub is_gpu: bool,
    /// Whether f16 tables and products are worth having here. Every backend can read them.
    pub prefers_half: bool,
    /// The largest buffer that every op can use, in 32-bit words.
    pub max_buffer_words: u32,
    /// The largest that can be made. Between the two, a buffer can be read, written row by row, and hold a model.
    pub max_allocation_words: u32,
    /// How many buffers one kernel can have. A kernel with more is given some of their values packed into one.
    pub max_bindings: u32,
    /// All the memory that it has, if the backend can tell.
    pub memory_bytes: Option<u64>,
    /// How fast it trained a small field when it was first checked, where 1 is about an H100. The tasks' defaults and
    /// the length of launches follow it. The CPU has none, nor has a GPU that was not checked.
    pub speed: Option<f32>,
    /// Whether its sums are the same in every run, unasked.
    pub sums_in_order: bool,
    /// Whether work can go into an application's encoder, which may be dropped: the host cannot know what has run.
    pub records: bool,
}

impl DeviceInfo {
    /// A device that is no GPU and has the largest buffers that a view can describe. Backends correct the rest.
    pub fn new(backend: &'static str, name: String, tier: String) -> Self {
        Self {
            backend,
            name,
            driver: String::new(),
            tier,
            stepped_down: None,
            is_gpu: false,
            prefers_half: false,
            max_buffer_words: i32::MAX as u32,
            max_allocation_words: i32::MAX as u32,
            max_bindings: 64,
            memory_bytes: None,
            speed: None,
            sums_in_order: false,
            records: false,
        }
    }
}

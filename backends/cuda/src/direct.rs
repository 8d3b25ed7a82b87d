//! Launching a plan's kernels one by one: for ops that run once, and on streams that may be captured.

use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUevent_flags, CUstream, CUstream_flags};
use hashfield_core::Result;
use hashfield_core::op::Op;

use crate::driver::{During, Queue};
use crate::launch::{Launch, Plan};
use crate::modules::Modules;

/// With fewer rows, a scatter's passes are over sooner than the host can fork and join streams for them.
const MIN_OVERLAPPED_ROWS: u32 = 1 << 16;

/// The most launches that overlap: the three passes of a scatter.
const MAX_OVERLAPPED: usize = 3;

pub struct Launcher {
    pub modules: Modules,
    multiprocessors: u32,
    branches: Mutex<Branches>,
}

impl Launcher {
    pub fn new(queue: &Arc<Queue>) -> Result<Self> {
        let (modules, branches) = (Modules::new(queue.clone()), Mutex::new(Branches::new(queue)?));
        Ok(Self { modules, multiprocessors: queue.multiprocessors, branches })
    }

    /// The launches of the checked `ops`, whose modules it loads.
    pub fn plan(&self, ops: &[Op]) -> Result<Plan> {
        Ok(Plan::new(self.multiprocessors, ops, &self.modules.of(ops)?))
    }

    /// Queues `plan` on `stream`.
    ///
    /// # Safety
    /// As for [`Launch::queue`].
    pub unsafe fn queue(&self, plan: &Plan, stream: CUstream, scratch: sys::CUdeviceptr) -> Result<()> {
        let overlap =
            |previous: &Launch, launch: &Launch| plan.most_rows >= MIN_OVERLAPPED_ROWS && launch.overlaps(previous);
        // SAFETY: the caller's promise.
        plan.launches.chunk_by(overlap).flat_map(|run| run.chunks(MAX_OVERLAPPED)).try_for_each(|together| unsafe {
            match together {
                [alone] => alone.queue(stream, scratch),
                _ => self.branches.lock().unwrap_or_else(PoisonError::into_inner).queue(together, stream, scratch),
            }
        })
    }
}

/// Streams that branch off from another and join it again. If that one is being captured, so are they.
struct Branches {
    queue: Arc<Queue>,
    streams: [CUstream; MAX_OVERLAPPED - 1],
    /// One event serves every edge, because a wait is for what the event held when the wait was queued.
    event: sys::CUevent,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Branches {}

impl Branches {
    fn new(queue: &Arc<Queue>) -> Result<Self> {
        queue.enter()?;
        let mut branches = Self { queue: queue.clone(), streams: [ptr::null_mut(); _], event: ptr::null_mut() };
        // SAFETY: the device is this thread's, and each handle is written only on success.
        unsafe {
            sys::cuEventCreate(&mut branches.event, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
                .during("a new event")?;
            for stream in &mut branches.streams {
                sys::cuStreamCreate(stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32).during("a new stream")?;
            }
        }
        Ok(branches)
    }

    /// Queues the first launch on `trunk` and each of the others on a branch. Safety is as for [`Launch::queue`].
    unsafe fn queue(&mut self, launches: &[Launch], trunk: CUstream, scratch: sys::CUdeviceptr) -> Result<()> {
        let branches = &self.streams[..launches.len() - 1];
        // SAFETY: the handles are alive, and the trunk's later work waits for the branches, so the caller's promise
        // covers them.
        unsafe {
            sys::cuEventRecord(self.event, trunk).during("forking a stream")?;
            for &branch in branches {
                sys::cuStreamWaitEvent(branch, self.event, 0).during("forking a stream")?;
            }
            launches[0].queue(trunk, scratch)?;
            for (launch, &branch) in launches[1..].iter().zip(branches) {
                launch.queue(branch, scratch)?;
                sys::cuEventRecord(self.event, branch).during("joining a stream")?;
                sys::cuStreamWaitEvent(trunk, self.event, 0).during("joining a stream")?;
            }
        }
        Ok(())
    }
}

impl Drop for Branches {
    fn drop(&mut self) {
        if self.queue.enter().is_ok() && !self.event.is_null() {
            // SAFETY: the handles are this value's own. The driver lets their queued work finish.
            unsafe {
                _ = sys::cuEventDestroy_v2(self.event);
                self.streams
                    .iter()
                    .filter(|stream| !stream.is_null())
                    .for_each(|&stream| _ = sys::cuStreamDestroy_v2(stream));
            }
        }
    }
}

//! A list of launches, as a CUDA graph.

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags::CU_EVENT_DEFAULT};
use hashfield_core::Result;
use hashfield_core::backend::{Executable, Timing};
use hashfield_core::op::Op;

use crate::driver::{During, Memory, Queue};
use crate::launch::Launch;

pub struct Program {
    queue: Arc<Queue>,
    launches: Vec<Launch>,
    /// Null if there is nothing to launch.
    graph: sys::CUgraphExec,
    scratch: Arc<Memory>,
    /// Their views are the memory that the launches point to.
    _ops: Vec<Op>,
}

// SAFETY: a graph may be used from any thread, one at a time, which the queue's lock sees to.
unsafe impl Send for Program {}
// SAFETY: as above.
unsafe impl Sync for Program {}

impl Program {
    pub fn new(queue: Arc<Queue>, launches: Vec<Launch>, ops: Vec<Op>, scratch: Arc<Memory>) -> Result<Self> {
        let mut program = Self { queue, launches, graph: ptr::null_mut(), scratch, _ops: ops };
        if !program.launches.is_empty() {
            program.queue.enter()?;
            let mut template = ptr::null_mut();
            // SAFETY: the template is used only between its creation and its destruction. The graph is a copy of it.
            unsafe {
                sys::cuGraphCreate(&mut template, 0).during("a new graph")?;
                let built = program.fill(template).and_then(|()| {
                    sys::cuGraphInstantiateWithFlags(&mut program.graph, template, 0).during("a new graph")
                });
                _ = sys::cuGraphDestroy(template);
                built?;
            }
        }
        Ok(program)
    }

    /// Adds the launches, in order, to `template`, which must be alive.
    unsafe fn fill(&self, template: sys::CUgraph) -> Result<()> {
        let mut before = Vec::new();
        for together in self.launches.chunk_by(|previous, launch| launch.overlaps(previous)) {
            let after = if before.is_empty() { ptr::null() } else { before.as_ptr() };
            let mut nodes = vec![ptr::null_mut(); together.len()];
            for (launch, node) in together.iter().zip(&mut nodes) {
                // SAFETY: this program keeps the launch's views and scratch alive. The driver copies the parameters.
                launch.with_parameters(self.scratch.address, |call| unsafe {
                    sys::cuGraphAddKernelNode_v2(node, template, after, before.len(), call)
                })?;
            }
            before = nodes;
        }
        Ok(())
    }
}

impl Executable for Program {
    fn run(&self) -> Result<()> {
        let (stream, _alone) = (self.queue.enter()?, self.queue.lock());
        if self.graph.is_null() {
            return Ok(());
        }
        // SAFETY: the graph is alive, and so is all that its launches use.
        unsafe { sys::cuGraphLaunch(self.graph, stream) }.during("a graph")
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        let (stream, _alone) = (self.queue.enter()?, self.queue.lock());
        let mut marks = vec![self.queue.mark(CU_EVENT_DEFAULT)?];
        for launch in &self.launches {
            // SAFETY: this program keeps the launch's views and scratch alive, and holds the lock.
            unsafe { launch.queue(stream, self.scratch.address) }?;
            marks.push(self.queue.mark(CU_EVENT_DEFAULT)?);
        }
        let timing = |(launch, [start, end]): (&Launch, &[cudarc::driver::CudaEvent; 2])| {
            let label = launch.function().pass.entry.clone();
            let milliseconds = start.elapsed_ms(end).during(&label)?;
            Ok(Timing { label, time: Duration::from_secs_f32(milliseconds.max(0.0) / 1e3) })
        };
        self.launches.iter().zip(marks.array_windows()).map(timing).collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if !self.graph.is_null() && self.queue.enter().is_ok() {
            // SAFETY: the graph is this program's own. The driver lets its queued launches finish.
            _ = unsafe { sys::cuGraphExecDestroy(self.graph) };
        }
    }
}

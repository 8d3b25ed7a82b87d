//! A list of launches, as a CUDA graph.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags::CU_EVENT_DEFAULT};
use hashfield_core::Result;
use hashfield_core::backend::{Executable, Timing};
use hashfield_core::op::Op;

use crate::driver::{During, Memory, Queue};
use crate::launch::{Argument, Launch};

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
                // SAFETY: see `with_parameters`. The driver copies the parameters.
                self.with_parameters(launch, |call| unsafe {
                    sys::cuGraphAddKernelNode_v2(node, template, after, before.len(), call)
                })?;
            }
            before = nodes;
        }
        Ok(())
    }

    /// Hands `launch` to the driver through `submit`.
    ///
    /// Such a launch is sound: the plan gave it the arguments that its kernel declares, the op's views were checked
    /// against what the kernel touches, this program keeps them alive, and the kernel clamps every index that it reads.
    fn with_parameters(
        &self,
        launch: &Launch,
        submit: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> sys::CUresult,
    ) -> Result<()> {
        let resolve = |argument: &Argument| match *argument {
            Argument::Bits(bits) => bits,
            Argument::Scratch(word) => self.scratch.address + 4 * word,
        };
        let mut values: Vec<u64> = launch.arguments.iter().map(resolve).collect();
        let mut pointers: Vec<*mut c_void> = values.iter_mut().map(|value| ptr::from_mut(value).cast()).collect();
        let function = launch.function();
        submit(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: function.handle,
            gridDimX: launch.grid[0],
            gridDimY: launch.grid[1],
            gridDimZ: 1,
            blockDimX: function.pass.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: function.pass.shared_bytes,
            kernelParams: pointers.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
        .during(&function.pass.entry)
    }

    fn launch_alone(&self, launch: &Launch, stream: sys::CUstream) -> Result<()> {
        // SAFETY: see `with_parameters`.
        self.with_parameters(launch, |call| unsafe {
            let (shared, arguments) = (call.sharedMemBytes, call.kernelParams);
            sys::cuLaunchKernel(
                call.func,
                call.gridDimX,
                call.gridDimY,
                1,
                call.blockDimX,
                1,
                1,
                shared,
                stream,
                arguments,
                call.extra,
            )
        })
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
            self.launch_alone(launch, stream)?;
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

//! The CUDA backend of hashfield.
//!
//! The driver and NVRTC are loaded when a device is opened, so building needs neither. A program is a CUDA graph of
//! kernel launches, replayed on the device's one stream. Ops that run once are launched directly.

#![allow(unsafe_code, reason = "the driver and NVRTC are C libraries")]

mod direct;
mod driver;
mod foreign;
mod launch;
mod modules;
mod nvrtc;
mod program;
mod shared;
pub mod shipped;

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use hashfield_core::backend::{Backend, BackendCounters, Executable, Pending};
use hashfield_core::check::{self, Record};
use hashfield_core::op::Op;
use hashfield_core::{Device, DeviceInfo, Error, Result, View};
use hashfield_cuda_kernels::{Module, Target};

pub use cudarc;
use direct::Launcher;
use driver::{Memory, Queue};
pub use foreign::{ForeignCuda, address};
use nvrtc::Nvrtc;
pub use shared::{CudaFunction, SharedCuda, SharedSlice};

/// The oldest compute capability whose tensor cores the kernels use.
const OLDEST_CAPABILITY: u32 = 75;

/// How many CUDA devices there are.
///
/// # Errors
/// [`Error::Unavailable`] if there is no driver, or it is too old or does not start.
pub fn device_count() -> Result<usize> {
    driver::device_count()
}

/// Checks for NVRTC. Without it, a device runs only the kernels that are shipped, and refuses to prepare others.
///
/// # Errors
/// [`Error::Unavailable`], with how to get it.
pub fn find_compiler() -> Result<()> {
    Nvrtc::get().map(drop)
}

/// Opens a device, numbered as by the driver, unchecked.
///
/// # Errors
/// [`Error::Unavailable`], with what to do about it, if the driver or the device is missing or too old.
pub fn open(ordinal: usize) -> Result<Device> {
    device_on(Arc::new(Queue::open(ordinal)?), None)
}

/// As [`open`], for a device that has passed the self-check: just now if `anew`, else at any time with this driver.
///
/// # Errors
/// As `open`, and with what it got wrong.
pub fn open_checked(ordinal: usize, anew: bool) -> Result<Device> {
    let queue = Arc::new(Queue::open(ordinal)?);
    let device = device_on(queue.clone(), None)?;
    if !check::is_wanted() {
        return Ok(device);
    }
    let DeviceInfo { name, driver, tier, .. } = device.info();
    let mut record = Record::open(&format!("{name} {driver} {}", queue.multiprocessors));
    // There is no tier to step down to, so a failure, whose cause may have passed, is not held against it.
    if anew {
        record.forget(tier)
    } else {
        record.forgive(tier)
    }
    match record.speed(tier, || hashfield_core::block_on(check::examine(&device))) {
        Ok(speed) => device_on(queue, Some(speed)),
        Err(error @ Error::Unavailable { .. }) => Err(error),
        Err(error) => Err(unavailable(format!("{name} cannot be used: {error}"))),
    }
}

fn device_on(queue: Arc<Queue>, speed: Option<f32>) -> Result<Device> {
    backend_on(queue, speed).map(Device::new)
}

fn backend_on(queue: Arc<Queue>, speed: Option<f32>) -> Result<Cuda> {
    let (name, target) = (queue.name.clone(), queue.target);
    if target.capability < OLDEST_CAPABILITY {
        return Err(unavailable(format!(
            "{name} is sm_{}, and the kernels need sm_{OLDEST_CAPABILITY}",
            target.capability
        )));
    }
    let launcher = Arc::new(Launcher::new(&queue)?);
    let mut info = DeviceInfo::new("cuda", name, format!("sm_{}", target.capability));
    (info.is_gpu, info.prefers_half, info.speed) = (true, true, speed);
    let (major, minor) = driver::version()?;
    let compiler = Nvrtc::get()
        .map_or("no NVRTC".into(), |&Nvrtc { version: (major, minor), .. }| format!("NVRTC {major}.{minor}"));
    info.driver = format!("CUDA {major}.{minor}, {compiler}");
    info.memory_bytes = queue.stream.context().total_mem().ok().map(|bytes| bytes as u64);
    Ok(Cuda { info, queue, launcher, scratch: Mutex::default(), kept_scratch: Mutex::default() })
}

/// Compiles the kernels of `op` for a compute capability, such as 86, without a GPU. A warning is an error.
///
/// # Errors
/// [`Error::Unavailable`] without NVRTC; else the compiler's messages.
pub fn compile_check(op: &Op, capability: u32) -> Result<()> {
    let module = Module::of(op);
    let source = module.assemble(Target::typical(capability));
    let warnings = Nvrtc::get()?.check(module.label(), &source.text, capability)?;
    if warnings.is_empty() { Ok(()) } else { Err(Error::device(module.label(), warnings)) }
}

/// Compiles any source for a compute capability, as an application might. A warning is an error.
///
/// # Errors
/// As [`compile_check`].
pub fn compile_source(label: &str, source: &str, capability: u32) -> Result<Vec<u8>> {
    let compiled = Nvrtc::get()?.compile(label, source, capability)?;
    if compiled.log.is_empty() { Ok(compiled.image) } else { Err(Error::device(label, compiled.log)) }
}

fn unavailable(cause: impl ToString) -> Error {
    Error::unavailable("cuda", cause)
}

struct Cuda {
    info: DeviceInfo,
    queue: Arc<Queue>,
    launcher: Arc<Launcher>,
    /// The programs' memory for intermediate values, smallest first. One stream runs them all, so they can share it.
    scratch: Mutex<Vec<Weak<Memory>>>,
    /// The piece that direct launches use, which have no program to keep it.
    kept_scratch: Mutex<Option<Arc<Memory>>>,
}

impl Cuda {
    fn scratch(&self, words: u64) -> Result<Arc<Memory>> {
        let mut pieces = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        pieces.retain(|piece| piece.strong_count() > 0);
        if let Some(piece) = pieces.iter().filter_map(Weak::upgrade).find(|piece| piece.words >= words) {
            return Ok(piece);
        }
        let piece = Arc::new(Memory::new(&self.queue, "a program's intermediate values", words)?);
        pieces.push(Arc::downgrade(&piece));
        Ok(piece)
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        let memory = Memory::new(&self.queue, label, words.into())?;
        memory.clear()?;
        Ok(Box::new(memory))
    }

    fn allocate_uncleared(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(Memory::new(&self.queue, label, words.into())?))
    }

    fn write(&self, view: &View, words: &[u32]) -> Result<()> {
        view.storage::<Memory>().write(view.offset(), words)
    }

    fn read(&self, view: &View) -> Result<Box<dyn Pending>> {
        Ok(Box::new(view.storage::<Memory>().snapshot(view.offset(), view.words())?))
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        let plan = self.launcher.plan(ops)?;
        let scratch = self.scratch(plan.scratch_words)?;
        Ok(Box::new(program::Program::new(self.queue.clone(), plan.launches, ops.to_vec(), scratch)?))
    }

    fn launch(&self, ops: &[Op]) -> Result<()> {
        let plan = self.launcher.plan(ops)?;
        let mut scratch = self.kept_scratch.lock().unwrap_or_else(PoisonError::into_inner);
        if scratch.as_ref().map_or(0, |piece| piece.words) < plan.scratch_words {
            *scratch = None;
            // With room to spare, lest a slowly growing batch allocate each time.
            *scratch = Some(self.scratch(plan.scratch_words + plan.scratch_words / 4)?);
        }
        let (stream, _alone) = (self.queue.enter()?, self.queue.lock());
        // SAFETY: views and scratch are freed in this stream's order, and the lock keeps others' launches out.
        unsafe { self.launcher.queue(&plan, stream, scratch.as_ref().map_or(0, |piece| piece.address)) }
    }

    fn finish(&self) -> Result<()> {
        self.queue.finish()
    }

    fn counters(&self) -> BackendCounters {
        let pieces = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let scratch_bytes = pieces.iter().filter_map(Weak::upgrade).map(|piece| 4 * piece.words).sum();
        BackendCounters { scratch_bytes, ..self.launcher.modules.counters() }
    }
}

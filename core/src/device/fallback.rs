//! A device that hands its work to another when it turns out to lack a kernel.
//!
//! Without NVRTC, CUDA has only the kernels that ship with it. Which kernels a program needs is known only when it
//! prepares them, and by then it has buffers. So buffers and programs are handles here, and what they stand for can be
//! replaced.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::{Device, Prepared};
use crate::backend::{Backend, BackendCounters, DeviceInfo, Executable, Pending, Timing};
use crate::op::Op;
use crate::{Error, Result, View};

impl Device {
    /// This device until it lacks a kernel, and from then on the one that `other` opens, to which all that it holds is
    /// moved. Its [`info`](Self::info) changes then. `Backend::Auto` treats CUDA so where there is no NVRTC.
    #[must_use]
    pub fn or_else(self, other: impl Fn() -> Device + Send + Sync + 'static) -> Self {
        let first = self.info().clone();
        let home = Home { device: self, buffers: HashMap::new(), programs: HashMap::new(), handles: 0 };
        Self::new(Fallback { first, second: OnceLock::new(), open: Box::new(other), home: Arc::new(Mutex::new(home)) })
    }
}

struct Fallback {
    first: DeviceInfo,
    /// Set by the move.
    second: OnceLock<DeviceInfo>,
    open: Box<dyn Fn() -> Device + Send + Sync>,
    home: Arc<Mutex<Home>>,
}

/// The device in use, and what each handle stands for there.
struct Home {
    device: Device,
    buffers: HashMap<u64, View>,
    /// After the move, each is prepared again when it is next run.
    programs: HashMap<u64, Prepared>,
    handles: u64,
}

struct Handle {
    id: u64,
    home: Arc<Mutex<Home>>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut home = lock(&self.home);
        home.buffers.remove(&self.id);
        home.programs.remove(&self.id);
    }
}

fn lock(home: &Mutex<Home>) -> MutexGuard<'_, Home> {
    home.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Home {
    fn view(&self, view: &View) -> View {
        self.buffers[&view.storage::<Handle>().id].slice(view.offset(), view.words())
    }

    fn ops(&self, ops: &[Op]) -> Vec<Op> {
        let mut ops = ops.to_vec();
        ops.iter_mut().flat_map(Op::views_mut).for_each(|view| *view = self.view(view));
        ops
    }

    fn prepare(&self, ops: &[Op]) -> Result<Prepared> {
        self.device.prepare(&self.ops(ops))
    }

    /// Nothing changes if it fails.
    fn move_to(&mut self, device: Device) -> Result<()> {
        let copy = |(&id, view)| Ok((id, device.upload("a buffer", &self.device.read::<u32>(view)?.wait()?)?));
        self.buffers = self.buffers.iter().map(copy).collect::<Result<_>>()?;
        self.programs.clear();
        self.device = device;
        Ok(())
    }
}

impl Fallback {
    fn handle(&self, home: &mut Home) -> Handle {
        home.handles += 1;
        Handle { id: home.handles, home: self.home.clone() }
    }

    /// Does `work`, and moves if that lacks a kernel. It fails even so, for [`Device`] to fit its ops to the new device.
    fn attempt<T>(&self, home: &mut Home, work: impl FnOnce(&Home) -> Result<T>) -> Result<T> {
        let result = work(home);
        if let (Err(Error::Unavailable { cause, .. }), None) = (&result, self.second.get()) {
            home.move_to((self.open)())?;
            let DeviceInfo { name, backend, .. } = self.second.get_or_init(|| home.device.info().clone());
            log::warn!("{cause}. Going on with {name} ({backend})");
        }
        result
    }
}

impl Backend for Fallback {
    fn info(&self) -> &DeviceInfo {
        self.second.get().unwrap_or(&self.first)
    }

    fn allocate(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        let mut home = lock(&self.home);
        let (view, handle) = (home.device.zeros(label, words.into())?, self.handle(&mut home));
        home.buffers.insert(handle.id, view);
        Ok(Box::new(handle))
    }

    fn write(&self, view: &View, words: &[u32]) -> Result<()> {
        let home = lock(&self.home);
        home.device.backend.write(&home.view(view), words)
    }

    fn read(&self, view: &View) -> Result<Box<dyn Pending>> {
        let home = lock(&self.home);
        home.device.backend.read(&home.view(view))
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        let mut home = lock(&self.home);
        let program = self.attempt(&mut home, |home| home.prepare(ops))?;
        let handle = self.handle(&mut home);
        home.programs.insert(handle.id, program);
        Ok(Box::new(Movable { handle, ops: ops.to_vec() }))
    }

    fn launch(&self, ops: &[Op]) -> Result<()> {
        self.attempt(&mut lock(&self.home), |home| home.device.run(&home.ops(ops)))
    }

    fn finish(&self) -> Result<()> {
        let device = lock(&self.home).device.clone();
        device.finish()
    }

    fn counters(&self) -> BackendCounters {
        lock(&self.home).device.backend.counters()
    }
}

struct Movable {
    handle: Handle,
    ops: Vec<Op>,
}

impl Movable {
    /// Under the lock, so that no move comes between finding the program and queueing it.
    fn with_program<T>(&self, run: impl FnOnce(&Prepared) -> Result<T>) -> Result<T> {
        let (mut home, id) = (lock(&self.handle.home), self.handle.id);
        if !home.programs.contains_key(&id) {
            let program = home.prepare(&self.ops)?;
            home.programs.insert(id, program);
        }
        run(&home.programs[&id])
    }
}

impl Executable for Movable {
    fn run(&self) -> Result<()> {
        self.with_program(Prepared::run)
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        self.with_program(Prepared::profile)
    }
}

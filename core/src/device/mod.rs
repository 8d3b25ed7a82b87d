//! The checked front of a backend.

pub mod backend;
pub(crate) mod blocking;
pub mod check;
mod deterministic;
mod fallback;
pub mod op;
mod packing;
mod room;

use std::any::Any;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytemuck::Pod;

use crate::backend::{Backend, DeviceInfo, Executable, Pending, Timing};
use crate::buffer::Ledger;
use crate::op::Op;
use crate::{Error, Result, View};

/// A GPU or the CPU, with one queue of work. Clones share it.
///
/// It comes from `Backend::open`, from a `DeviceRequest`, or from the application's own device through `embed`.
///
/// ```
/// let device = hashfield::Backend::Cpu.open()?;
/// let array = hashfield::Array::zeros(&device, 1000, 3)?;
/// assert_eq!((device.info().backend, device.counters().bytes), ("cpu", 12_000));
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    backend: Arc<dyn Backend>,
    ledger: Arc<Ledger>,
    memory_limit: Option<u64>,
    orderer: Option<Arc<Mutex<deterministic::Orderer>>>,
}

/// A device's resources. After warm-up, training changes none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Buffers alive.
    pub buffers: u64,
    /// Their size, and that of the backend's intermediate values.
    pub bytes: u64,
    /// Kernels compiled, or loaded from disk, so far.
    pub compilations: u64,
    /// Kernels now in the bounded cache.
    pub cached_kernels: u64,
}

impl Device {
    /// What the device is and offers.
    pub fn info(&self) -> &DeviceInfo {
        self.backend.info()
    }

    /// The resources in use.
    pub fn counters(&self) -> Counters {
        let backend = self.backend.counters();
        Counters {
            buffers: self.ledger.buffers.load(Relaxed),
            bytes: self.ledger.bytes.load(Relaxed) + backend.scratch_bytes,
            compilations: backend.compilations,
            cached_kernels: backend.cached_kernels,
        }
    }

    /// Waits for all queued work, and reports its failure. In a browser, it only starts that work.
    pub fn finish(&self) -> Result<()> {
        self.backend.finish()
    }

    /// As [`finish`](Self::finish), without blocking.
    pub async fn finish_async(&self) -> Result<()> {
        match poll_fn(|context| Poll::Ready(blocking::is_allowed(context))).await {
            true => self.finish(),
            false => self.read::<u32>(&self.zeros("a fence", 1)?)?.await.map(drop),
        }
    }
}

/// Buffers of words and lists of ops: the layer between [graphs](crate::graph) and backends. Its types are in the crate
/// `hashfield-core`, which changes with the backends.
impl Device {
    /// The checked front of `backend`.
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend), ledger: Arc::default(), memory_limit: None, orderer: None }
    }

    /// A buffer of `words` zeros. `label` names it in errors.
    pub fn zeros(&self, label: &str, words: u64) -> Result<View> {
        let words = self.admit(label, words)?;
        Ok(View::whole(self.backend.allocate(label, words)?, words, false, self.ledger.clone()))
    }

    /// A buffer that holds anything, for an op that writes all of it.
    pub(crate) fn uncleared(&self, label: &str, words: u64) -> Result<View> {
        let words = self.admit(label, words)?;
        Ok(View::whole(self.backend.allocate_uncleared(label, words)?, words, false, self.ledger.clone()))
    }

    /// Fails unless the device can have one more buffer of so many `words`.
    fn admit(&self, label: &str, words: u64) -> Result<u32> {
        let limit = u64::from(self.info().max_allocation_words);
        if words > limit {
            return Err(Error::invalid(format!(
                "{label} needs {} bytes, and a buffer of {} holds at most {}",
                words.saturating_mul(4),
                self.info().name,
                4 * limit
            )));
        }
        self.check_room(label, 4 * words).map(|()| words as u32)
    }

    /// The application's own buffer of `words` words, as `storage` of the type that the backend allocates. Views reach
    /// only its first 2³¹ − 1 words.
    pub fn borrow(&self, storage: impl Any + Send + Sync, words: u64) -> View {
        View::whole(Box::new(storage), words.min(i32::MAX as u64) as u32, true, self.ledger.clone())
    }

    /// A buffer that holds `data`, whose elements are made of 32-bit words.
    pub fn upload<T: Pod>(&self, label: &str, data: &[T]) -> Result<View> {
        let view = self.zeros(label, size_of_val(data) as u64 / 4)?;
        self.write(&view, data)?;
        Ok(view)
    }

    /// Queues a write of `data` to the start of `view`.
    pub fn write<T: Pod>(&self, view: &View, data: &[T]) -> Result<()> {
        const { assert!(align_of::<T>() >= 4) };
        self.owns(view, "a write")?;
        let words: &[u32] = bytemuck::cast_slice(data);
        match words.len() {
            0 => Ok(()),
            n if n <= view.words() as usize => self.backend.write(&view.slice(0, n as u32), words),
            n => Err(Error::invalid(format!("cannot write {n} words to a buffer of {}", view.words()))),
        }
    }

    /// Queues a read of `view` as `u32` or `f32`.
    pub fn read<T: Pod>(&self, view: &View) -> Result<Readback<Vec<T>>> {
        const { assert!(size_of::<T>() == 4 && align_of::<T>() == 4) };
        self.read_with(view, |words| Ok(bytemuck::cast_vec(words)))
    }

    /// Queues a read of `view`, whose words `convert` turns into the result.
    pub fn read_with<T>(
        &self,
        view: &View,
        convert: impl FnOnce(Vec<u32>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Readback<T>> {
        self.owns(view, "a read")?;
        let pending = if view.words() == 0 { Box::new(Vec::new()) } else { self.backend.read(view)? };
        Ok(Readback { state: Some((pending, Box::new(convert))) })
    }

    /// Checks `ops` and prepares them to run in order.
    pub fn prepare(&self, ops: &[Op]) -> Result<Prepared> {
        self.check(ops)?;
        let before = self.info().backend;
        let prepared = self.backend.prepare(&self.within_bindings(self.in_order(ops)?)?);
        // See `or_else`.
        if self.info().backend == before { Ok(Prepared(prepared?.into())) } else { self.prepare(ops) }
    }

    /// Checks `ops` and queues them once.
    pub fn run(&self, ops: &[Op]) -> Result<()> {
        self.check(ops)?;
        let before = self.info().backend;
        match self.backend.launch(&self.within_bindings(self.in_order(ops)?)?) {
            // See `or_else`.
            Err(_) if self.info().backend != before => self.run(ops),
            launched => launched,
        }
    }

    /// Fails unless `ops` keep the rules in [`crate::op`], and their views are on this device.
    pub fn check(&self, ops: &[Op]) -> Result<()> {
        ops.iter().try_for_each(|op| op.check(|view| self.owns(view, op.label())))
    }

    /// Fails unless `view` is on this device. `user` names what was given it.
    pub fn owns(&self, view: &View, user: &str) -> Result<()> {
        if view.belongs_to(&self.ledger) {
            Ok(())
        } else {
            Err(Error::invalid(format!("{user} was given a buffer of another device")))
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

/// A list of ops, ready to run on the device that prepared it.
#[derive(Clone)]
pub struct Prepared(Arc<dyn Executable>);

impl Prepared {
    /// Queues the ops once.
    pub fn run(&self) -> Result<()> {
        self.0.run()
    }

    /// Runs the ops once, waits, and says what each launch took.
    pub fn profile(&self) -> Result<Vec<Timing>> {
        self.0.profile()
    }
}

type Convert<T> = Box<dyn FnOnce(Vec<u32>) -> Result<T> + Send + Sync>;

/// A value on its way from the device. Await it, [`wait`](Self::wait) for it, or ask with
/// [`try_take`](Self::try_take) once a frame.
///
/// ```
/// # let device = hashfield::Backend::Cpu.open()?;
/// let mut array = hashfield::Array::new(&device, 1, &[1.0])?;
/// let earlier = array.read()?;
/// array.write(&[2.0])?;
/// assert_eq!(earlier.wait()?, [1.0]);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[must_use]
pub struct Readback<T> {
    state: Option<(Box<dyn Pending>, Convert<T>)>,
}

impl<T> Readback<T> {
    /// Blocks until the value is there. In a browser, it fails unless it is there already.
    pub fn wait(mut self) -> Result<T> {
        let (pending, convert) = self.take_state()?;
        convert(pending.wait()?)
    }

    /// The value, if it has arrived. Never blocks. Once it has given the value, further calls are errors.
    pub fn try_take(&mut self) -> Result<Option<T>> {
        let (mut pending, convert) = self.take_state()?;
        let Some(words) = pending.poll()? else {
            self.state = Some((pending, convert));
            return Ok(None);
        };
        convert(words).map(Some)
    }

    /// The same read, giving what `function` makes of the value.
    pub fn map<U>(self, function: impl FnOnce(T) -> Result<U> + Send + Sync + 'static) -> Readback<U>
    where
        T: 'static,
    {
        let then = |convert: Convert<T>| -> Convert<U> { Box::new(|words| function(convert(words)?)) };
        Readback { state: self.state.map(|(pending, convert)| (pending, then(convert))) }
    }

    fn take_state(&mut self) -> Result<(Box<dyn Pending>, Convert<T>)> {
        self.state.take().ok_or_else(|| Error::invalid("this read-back has given its value already"))
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Readback").field("taken", &self.state.is_none()).finish()
    }
}

impl<T> Future for Readback<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if blocking::is_allowed(context) {
            return Poll::Ready(Self { state: self.state.take() }.wait());
        }
        let value = self.try_take().transpose();
        self.state.iter().for_each(|(pending, _)| pending.wake_later(context.waker()));
        value.map_or(Poll::Pending, Poll::Ready)
    }
}

//! The wgpu device, with its failures as values.

use std::num::NonZeroU64;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashfield_core::{Error, Result, View};
use hashfield_shaders::WINDOW_WORDS;
use wgpu::{BufferUsages, ErrorFilter};

use crate::IS_BROWSER;
use crate::health::Health;

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Whether the application submits to the queue too.
    pub is_shared: bool,
    /// How many there have been of each.
    pub buffers: AtomicU64,
    pub submissions: AtomicU64,
    pub waits: AtomicU64,
    pub health: Arc<Health>,
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let gpu = Self { is_shared: false, ..Self::borrowed(device, queue) };
        let health = gpu.health.clone();
        gpu.device.set_device_lost_callback(move |reason, message| health.lose(reason, &message));
        gpu
    }

    /// An application's device tells the application when it is lost.
    pub fn borrowed(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let [buffers, submissions, waits] = Default::default();
        Self { device, queue, is_shared: true, buffers, submissions, waits, health: Arc::default() }
    }

    /// Makes wgpu calls for `op`. wgpu would panic over an error that no scope catches.
    pub fn attempt<T>(&self, op: &str, calls: impl FnOnce() -> T) -> Result<T> {
        self.scoped(op, None, calls)
    }

    /// The same for calls that may ask for so many `bytes`.
    fn scoped<T>(&self, op: &str, bytes: Option<u64>, calls: impl FnOnce() -> T) -> Result<T> {
        // In a browser, wgpu panics over an internal error that a scope does catch. What that spoils is invalid when used.
        let internal = (!IS_BROWSER).then_some(ErrorFilter::Internal);
        let filters = [Some(ErrorFilter::Validation), internal, Some(ErrorFilter::OutOfMemory)];
        let mut scopes = filters.map(|filter| filter.map(|filter| self.device.push_error_scope(filter)));
        let made = calls();
        // Running out of memory causes validation errors, so it is the one to report.
        scopes.reverse();
        let (errors, label) = (scopes.map(|scope| scope.map(wgpu::ErrorScopeGuard::pop)), op.to_owned());
        self.health.judge(async move {
            for error in errors.into_iter().flatten() {
                match (error.await, bytes) {
                    (Some(wgpu::Error::OutOfMemory { .. }), Some(bytes)) => {
                        return Err(Error::out_of_memory(label, bytes));
                    }
                    (Some(error), _) => return Err(Error::device(label, error)),
                    (None, _) => {}
                }
            }
            Ok(())
        })?;
        self.health.check(op).map(|()| made)
    }

    /// Runs the callbacks of finished work, after waiting as `how` says. A browser does neither.
    pub fn poll(&self, op: &str, how: wgpu::PollType) -> Result<()> {
        self.health.check(op)?;
        self.waits.fetch_add(how.is_wait().into(), Relaxed);
        // wgpu panics if it finds the device lost while polling.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(how)));
        self.health.check(op)?;
        match polled {
            Ok(status) => status.map(drop).map_err(|error| Error::device(op, error)),
            Err(_) => Err(Error::device(op, "the device stopped answering")),
        }
    }

    pub fn wait_for(&self, op: &str, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.poll(op, wgpu::PollType::Wait { submission_index: Some(submission), timeout: None })
    }

    /// A buffer of zeros, which is mapped if it can be for writing.
    pub fn buffer(&self, label: &str, words: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        self.buffers.fetch_add(1, Relaxed);
        let (size, mapped_at_creation) = (4 * words, usage.contains(BufferUsages::MAP_WRITE));
        let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
        self.scoped(label, Some(size), || self.device.create_buffer(&descriptor))
    }

    /// A buffer of zeros that shaders can bind, padded to whole [windows](window).
    pub fn storage(&self, label: &str, words: u64) -> Result<wgpu::Buffer> {
        // A live count is read through a uniform binding.
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.buffer(label, padded(words), usage)
    }
}

/// The length of a [storage](Gpu::storage) buffer for so many `words`.
pub(crate) fn padded(words: u64) -> u64 {
    words.max(1).next_multiple_of(WINDOW_WORDS.into())
}

/// A binding of `words` words of `buffer`, from word `start` on.
pub(crate) fn binding(buffer: &wgpu::Buffer, start: u64, words: u64) -> wgpu::BufferBinding<'_> {
    wgpu::BufferBinding { buffer, offset: 4 * start, size: NonZeroU64::new(4 * words) }
}

/// The aligned binding around a view. An application's buffer may end within a window.
pub(crate) fn window(view: &View) -> wgpu::BufferBinding<'_> {
    let Range { start, end } = hashfield_shaders::window(view);
    let buffer = crate::pool::buffer_of(view);
    binding(buffer, start.into(), u64::from(end).min(buffer.size() / 4) - u64::from(start))
}

/// Fails unless `buffer`, which may be the application's, has the usage that `what` needs.
pub(crate) fn require_usage(buffer: &wgpu::Buffer, usage: BufferUsages, what: &str) -> Result<()> {
    match usage.difference(buffer.usage()).iter_names().next() {
        Some((name, _)) => Err(Error::invalid(format!("{what} needs a buffer with the usage {name}"))),
        None => Ok(()),
    }
}

//! The wgpu device, with its failures as values.

use std::num::NonZeroU64;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use hashfield_core::{Error, Result, View};
use hashfield_shaders::WINDOW_WORDS;
use wgpu::{BufferUsages, ErrorFilter};

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Why the device is lost, once it is.
    lost: Arc<OnceLock<String>>,
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let lost = Arc::new(OnceLock::new());
        let cause = lost.clone();
        device.set_device_lost_callback(move |reason, message| {
            cause.get_or_init(|| format!("the device is lost ({reason:?}): {message}"));
        });
        Self { device, queue, lost }
    }

    /// Makes wgpu calls for `op`. wgpu would panic over an error that no scope catches.
    pub fn attempt<T>(&self, op: &str, calls: impl FnOnce() -> T) -> Result<T> {
        self.scoped(calls, |error| Error::device(op, error)).and_then(|made| self.alive(op).map(|()| made))
    }

    fn scoped<T>(&self, calls: impl FnOnce() -> T, describe: impl FnOnce(wgpu::Error) -> Error) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let made = calls();
        // Running out of memory causes validation errors, so it is the one to report.
        let errors = scopes.into_iter().rev().map(|scope| pollster::block_on(scope.pop()));
        errors.fold(None, Option::or).map_or(Ok(made), |error| Err(describe(error)))
    }

    fn alive(&self, op: &str) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(Error::device(op, cause)))
    }

    /// Runs the callbacks of finished work, after waiting as `how` says.
    pub fn poll(&self, op: &str, how: wgpu::PollType) -> Result<()> {
        self.alive(op)?;
        // wgpu panics if it finds the device lost while polling.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(how)));
        self.alive(op)?;
        match polled {
            Ok(status) => status.map(drop).map_err(|error| Error::device(op, error)),
            Err(_) => Err(Error::device(op, "the device stopped answering")),
        }
    }

    pub fn wait_for(&self, op: &str, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.poll(op, wgpu::PollType::Wait { submission_index: Some(submission), timeout: None })
    }

    /// A buffer of zeros.
    pub fn buffer(&self, label: &str, words: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let size = 4 * words;
        let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false };
        let describe = |error| match error {
            wgpu::Error::OutOfMemory { .. } => Error::out_of_memory(label, size),
            error => Error::device(label, error),
        };
        let buffer = self.scoped(|| self.device.create_buffer(&descriptor), describe)?;
        self.alive(label).map(|()| buffer)
    }

    /// A buffer of zeros that shaders can bind, padded to whole [windows](window).
    pub fn storage(&self, label: &str, words: u64) -> Result<wgpu::Buffer> {
        // A live count is read through a uniform binding.
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.buffer(label, words.max(1).next_multiple_of(WINDOW_WORDS.into()), usage)
    }
}

/// A binding of `words` words of `buffer`, from word `start` on.
pub(crate) fn binding(buffer: &wgpu::Buffer, start: u64, words: u64) -> wgpu::BufferBinding<'_> {
    wgpu::BufferBinding { buffer, offset: 4 * start, size: NonZeroU64::new(4 * words) }
}

/// The aligned binding around a view. A binding cannot be empty, so an empty view gets the buffer's first window.
pub(crate) fn window(view: &View) -> wgpu::BufferBinding<'_> {
    let (start, end) = match view.words() {
        0 => (0, WINDOW_WORDS),
        words => (view.offset() / WINDOW_WORDS * WINDOW_WORDS, (view.offset() + words).next_multiple_of(WINDOW_WORDS)),
    };
    binding(view.storage(), start.into(), (end - start).into())
}

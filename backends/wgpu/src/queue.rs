//! Keeps writes, dispatches and reads in order, and hands them to the GPU in submissions of bounded length and number.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::thread::{self, ThreadId};

use hashfield_core::backend::Pending;
use hashfield_core::{Error, Result, cannot_block};
use hashfield_shaders::Capabilities;
use wgpu::BufferUsages;

use crate::IS_BROWSER;
use crate::gpu::Gpu;
use crate::recording::{Pool, Recording};

/// A submission costs the host as much as tens of dispatches, so it waits for this many.
const BATCH_DISPATCHES: usize = 48;

/// Or for this much [work](hashfield_shaders::Launch::work), or for as much as takes a slow GPU an eighth of a second.
const BATCH_WORK: u64 = 1 << 35;

/// Enough that the GPU never waits for the host.
const MAX_IN_FLIGHT: usize = 3;

/// Uploads are staged in pieces of this many words, so that a large one does not need its size again.
const UPLOAD_WORDS: usize = 4 << 20;

/// A launch with its pipeline and memory. It keeps both alive.
pub(crate) struct Dispatch {
    pub label: String,
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroup,
    pub groups: [u32; 2],
    pub work: u64,
}

impl Dispatch {
    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(self.groups[0], self.groups[1], 1);
    }
}

enum Work {
    Dispatch(Arc<Dispatch>),
    Clear(wgpu::Buffer),
}

pub(crate) struct Queue {
    gpu: Arc<Gpu>,
    /// What is not submitted yet, and its work.
    waiting: Vec<Work>,
    work: u64,
    batch_work: u64,
    /// Words written since the last submission.
    staged: usize,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    /// The threads whose work goes into an application's encoder instead.
    recordings: HashMap<ThreadId, Recording>,
    pool: Arc<Pool>,
}

impl Queue {
    pub fn new(gpu: Arc<Gpu>, capabilities: &Capabilities) -> Self {
        let batch_work = BATCH_WORK.min(capabilities.work_per_second / 8);
        let (in_flight, recordings, pool) = Default::default();
        Self { gpu, waiting: Vec::new(), work: 0, batch_work, staged: 0, in_flight, recordings, pool }
    }

    pub fn begin_recording(&mut self) -> Result<()> {
        if self.recording().is_some() {
            return Err(Error::invalid("this thread is recording already"));
        }
        self.recordings.insert(thread::current().id(), Recording::new(self.gpu.clone(), self.pool.clone()));
        Ok(())
    }

    /// The calling thread's, if it has one.
    pub fn recording(&mut self) -> Option<&mut Recording> {
        self.recordings.get_mut(&thread::current().id())
    }

    pub fn end_recording(&mut self) -> Option<Recording> {
        self.recordings.remove(&thread::current().id())
    }

    pub fn run(&mut self, dispatches: &[Arc<Dispatch>]) -> Result<()> {
        if let Some(recording) = self.recording() {
            recording.run(dispatches);
            return Ok(());
        }
        dispatches.iter().try_for_each(|dispatch| self.dispatch(dispatch))?;
        // Nothing may be left waiting when the application submits work that follows it.
        match dispatches.last() {
            Some(last) if self.gpu.is_shared && !self.waiting.is_empty() => self.flush(&last.label),
            _ => Ok(()),
        }
    }

    fn dispatch(&mut self, dispatch: &Arc<Dispatch>) -> Result<()> {
        self.waiting.push(Work::Dispatch(dispatch.clone()));
        self.work += dispatch.work;
        if self.waiting.len() >= BATCH_DISPATCHES || self.work >= self.batch_work {
            self.flush(&dispatch.label)?;
        }
        Ok(())
    }

    /// Sets `buffer` to zero, after all that is queued. Not while recording.
    pub fn clear(&mut self, buffer: &wgpu::Buffer) -> Result<()> {
        self.waiting.push(Work::Clear(buffer.clone()));
        if self.waiting.len() >= BATCH_DISPATCHES { self.flush("a new buffer") } else { Ok(()) }
    }

    /// Writes `words` from word `start` of `buffer` on, after all that is queued.
    pub fn write(&mut self, buffer: &wgpu::Buffer, start: u64, words: &[u32]) -> Result<()> {
        if let Some(recording) = self.recording() {
            // A new buffer's contents may be a program's constants, which must outlast an encoder that is dropped.
            return match recording.unused.take().as_ref() == Some(buffer) {
                true => self.initialise(buffer, start, words),
                false => recording.write(buffer, start, words),
            };
        }
        // wgpu puts a write before the next submission's commands.
        if !self.waiting.is_empty() {
            self.flush("a write")?;
        }
        for (piece, start) in words.chunks(UPLOAD_WORDS).zip((start..).step_by(UPLOAD_WORDS)) {
            self.initialise(buffer, start, piece)?;
        }
        Ok(())
    }

    /// Writes to a buffer that nothing queued uses.
    pub fn initialise(&mut self, buffer: &wgpu::Buffer, start: u64, words: &[u32]) -> Result<()> {
        let gpu = &self.gpu;
        gpu.attempt("a write", || gpu.queue.write_buffer(buffer, 4 * start, bytemuck::cast_slice(words)))?;
        // Each write has a staging buffer of its own, however small.
        self.staged += words.len().max(UPLOAD_WORDS / 256);
        if self.staged >= UPLOAD_WORDS && self.recording().is_none() {
            self.flush("a write")?;
        }
        Ok(())
    }

    /// Starts all that is queued, and a copy of `words` words of `buffer` to the host. Does not wait.
    pub fn read(&mut self, buffer: &wgpu::Buffer, start: u64, words: u64) -> Result<Read> {
        let gpu = self.gpu.clone();
        let staging = gpu.buffer("a read", words, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let submission = self.submit("a read", |encoder| {
            encoder.copy_buffer_to_buffer(buffer, 4 * start, &staging, 0, 4 * words);
        })?;
        let mapped = Arc::new(OnceLock::new());
        let (outcome, health) = (mapped.clone(), gpu.health.clone());
        gpu.attempt("a read", || {
            staging.map_async(wgpu::MapMode::Read, .., move |result| {
                _ = outcome.set(result);
                health.announce();
            });
        })?;
        Ok(Read { calls: gpu.health.calls(), gpu, staging, submission, mapped })
    }

    /// Submits what is waiting and then what `more` records, as part of `op`.
    pub fn submit(&mut self, op: &str, more: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<wgpu::SubmissionIndex> {
        if self.recording().is_some() {
            return Err(Error::invalid(format!("waiting for {op} is not possible while recording")));
        }
        self.gpu.submissions.fetch_add(1, Relaxed);
        let (gpu, waiting) = (&self.gpu, std::mem::take(&mut self.waiting));
        (self.work, self.staged) = (0, 0);
        let submission = gpu.attempt(op, || {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            let mut pass = None;
            for work in &waiting {
                match work {
                    Work::Dispatch(dispatch) => dispatch.record(
                        pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime()),
                    ),
                    Work::Clear(buffer) => {
                        drop(pass.take());
                        encoder.clear_buffer(buffer, 0, None);
                    }
                }
            }
            drop(pass);
            more(&mut encoder);
            gpu.queue.submit([encoder.finish()])
        })?;
        self.in_flight.push_back(submission.clone());
        // Waiting for a submission covers the earlier ones, so reads, which never wait, need not pile up here.
        self.in_flight.drain(..self.in_flight.len().saturating_sub(MAX_IN_FLIGHT + 1));
        Ok(submission)
    }

    /// Submits what is waiting, and lets the GPU catch up if it is too far behind.
    fn flush(&mut self, op: &str) -> Result<()> {
        self.submit(op, |_| {})?;
        if self.in_flight.len() > MAX_IN_FLIGHT
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.gpu.wait_for(op, oldest)?;
        }
        Ok(())
    }
}

/// A copy on its way to the host.
pub(crate) struct Read {
    gpu: Arc<Gpu>,
    staging: wgpu::Buffer,
    submission: wgpu::SubmissionIndex,
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
    /// Those that came before it. If one has failed, its words mean nothing.
    calls: u64,
}

impl Drop for Read {
    fn drop(&mut self) {
        // A browser would keep it until its next garbage collection.
        if IS_BROWSER {
            self.staging.destroy();
        }
    }
}

impl Read {
    fn take(&self) -> Result<Option<Vec<u32>>> {
        let Some(mapped) = self.mapped.get().filter(|_| self.gpu.health.has_judged(self.calls)) else {
            return Ok(None);
        };
        mapped.as_ref().map_err(|error| Error::device("a read", error))?;
        let bytes = self.staging.get_mapped_range(..).map_err(|error| Error::device("a read", error))?;
        Ok(Some(bytemuck::pod_collect_to_vec(&bytes)))
    }
}

impl Pending for Read {
    fn poll(&mut self) -> Result<Option<Vec<u32>>> {
        self.gpu.poll("a read", wgpu::PollType::Poll)?;
        self.take()
    }

    fn wait(self: Box<Self>) -> Result<Vec<u32>> {
        loop {
            self.gpu.wait_for("a read", self.submission.clone())?;
            if let Some(words) = self.take()? {
                return Ok(words);
            }
            if IS_BROWSER {
                return Err(cannot_block());
            }
            // Another thread's poll has taken the callback, and is about to run it.
            std::thread::yield_now();
        }
    }

    fn wake_later(&self, waker: &Waker) {
        self.gpu.health.wake_later(waker);
    }
}

//! Work that goes into an application's command encoder.
//!
//! A queue's writes all land before the next submission, so two steps in one encoder would see the same value. Recorded
//! writes and reads are therefore copies within the encoder, from and to staging buffers that are used again.

use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use hashfield_core::backend::Pending;
use hashfield_core::{Error, Result, cannot_block};
use web_time::{Duration, Instant};
use wgpu::{BufferAsyncError, BufferUsages, MapMode};

use crate::IS_BROWSER;
use crate::backend::lock;
use crate::gpu::Gpu;
use crate::queue::Dispatch;

const READ: &str = "a recorded read";

/// Staging buffers have a power of two of words, and at least this many.
const SMALLEST_WORDS: u64 = 256;

/// How much idle staging memory is kept: a few frames' worth of full-screen transfers.
const IDLE_BYTES: u64 = 256 << 20;

/// How long another thread's poll may take to deliver a read whose work is done.
const DELIVERY: Duration = Duration::from_secs(1);

/// Staging buffers that no encoder uses. Those for writes are mapped, and those for reads are not.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<wgpu::Buffer>>);

impl Pool {
    fn take(&self, gpu: &Gpu, words: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let rounded = words.max(SMALLEST_WORDS).next_power_of_two();
        let words = if 4 * rounded <= IDLE_BYTES { rounded } else { words };
        let mut idle = lock(&self.0);
        if let Some(index) = idle.iter().position(|buffer| (buffer.size(), buffer.usage()) == (4 * words, usage)) {
            return Ok(idle.swap_remove(index));
        }
        drop(idle);
        gpu.buffer("a staging buffer", words, usage)
    }

    fn give_back(&self, buffer: wgpu::Buffer) {
        let mut idle = lock(&self.0);
        if idle.iter().chain([&buffer]).map(wgpu::Buffer::size).sum::<u64>() <= IDLE_BYTES {
            idle.push(buffer);
        }
    }
}

/// `bytes` bytes of a buffer, from byte `start` on.
struct Span {
    buffer: wgpu::Buffer,
    start: u64,
    bytes: u64,
}

enum Command {
    Dispatches(Vec<Arc<Dispatch>>),
    Write(wgpu::Buffer, Span),
    Read(Span, Arc<Delivery>),
}

/// What one thread has asked for since it began to record.
pub(crate) struct Recording {
    gpu: Arc<Gpu>,
    pool: Arc<Pool>,
    commands: Vec<Command>,
    /// The buffer that was allocated last, unless a command has followed.
    pub unused: Option<wgpu::Buffer>,
}

impl Recording {
    pub fn new(gpu: Arc<Gpu>, pool: Arc<Pool>) -> Self {
        Self { gpu, pool, commands: Vec::new(), unused: None }
    }

    pub fn run(&mut self, dispatches: &[Arc<Dispatch>]) {
        self.unused = None;
        match self.commands.last_mut() {
            Some(Command::Dispatches(pass)) => pass.extend_from_slice(dispatches),
            _ if dispatches.is_empty() => {}
            _ => self.commands.push(Command::Dispatches(dispatches.to_vec())),
        }
    }

    pub fn write(&mut self, buffer: &wgpu::Buffer, start: u64, words: &[u32]) -> Result<()> {
        let staging =
            self.pool.take(&self.gpu, words.len() as u64, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)?;
        let bytes = size_of_val(words) as u64;
        let mapped = staging.get_mapped_range_mut(..bytes);
        mapped.map_err(|error| Error::device("a recorded write", error))?.copy_from_slice(bytemuck::cast_slice(words));
        staging.unmap();
        self.commands.push(Command::Write(staging, Span { buffer: buffer.clone(), start: 4 * start, bytes }));
        Ok(())
    }

    pub fn read(&mut self, buffer: &wgpu::Buffer, start: u64, words: u64) -> Result<RecordedRead> {
        let staging = self.pool.take(&self.gpu, words, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        self.unused = None;
        let delivery = Arc::new(Delivery { staging, mapped: OnceLock::new(), pool: self.pool.clone() });
        let span = Span { buffer: buffer.clone(), start: 4 * start, bytes: 4 * words };
        self.commands.push(Command::Read(span, delivery.clone()));
        Ok(RecordedRead { gpu: self.gpu.clone(), delivery, bytes: 4 * words })
    }

    /// Appends the commands to `encoder`, whose submission maps the staging buffers.
    pub fn encode(self, encoder: &mut wgpu::CommandEncoder) {
        for command in self.commands {
            match command {
                Command::Dispatches(dispatches) => {
                    let descriptor = wgpu::ComputePassDescriptor { label: Some("hashfield"), timestamp_writes: None };
                    let mut pass = encoder.begin_compute_pass(&descriptor);
                    dispatches.iter().for_each(|dispatch| dispatch.record(&mut pass));
                }
                Command::Write(staging, to) => {
                    encoder.copy_buffer_to_buffer(&staging, 0, &to.buffer, to.start, to.bytes);
                    let pool = self.pool.clone();
                    encoder.map_buffer_on_submit(&staging.clone(), MapMode::Write, .., move |mapped| {
                        if mapped.is_ok() {
                            pool.give_back(staging);
                        }
                    });
                }
                Command::Read(from, delivery) => {
                    let (staging, health) = (delivery.staging.clone(), self.gpu.health.clone());
                    encoder.copy_buffer_to_buffer(&from.buffer, from.start, &staging, 0, from.bytes);
                    encoder.map_buffer_on_submit(&staging, MapMode::Read, .., move |mapped| {
                        _ = delivery.mapped.set(mapped);
                        health.announce();
                    });
                }
            }
        }
    }
}

/// A read's staging buffer. It returns to the pool once both the reader and the encoder are done with it.
struct Delivery {
    staging: wgpu::Buffer,
    mapped: OnceLock<Result<(), BufferAsyncError>>,
    pool: Arc<Pool>,
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some(Ok(())) = self.mapped.get() {
            self.staging.unmap();
            self.pool.give_back(self.staging.clone());
        }
    }
}

/// A copy to the host that starts when the application submits its encoder.
pub(crate) struct RecordedRead {
    gpu: Arc<Gpu>,
    delivery: Arc<Delivery>,
    bytes: u64,
}

impl RecordedRead {
    fn take(&mut self) -> Result<Option<Vec<u32>>> {
        let is_last_word = Arc::get_mut(&mut self.delivery).is_some();
        match self.delivery.mapped.get() {
            None if is_last_word => Err(Error::invalid("the encoder of this read was dropped, not submitted")),
            None => Ok(None),
            Some(Err(error)) => Err(Error::device(READ, error)),
            Some(Ok(())) => {
                let bytes = self.delivery.staging.get_mapped_range(..self.bytes);
                Ok(Some(bytemuck::pod_collect_to_vec(&bytes.map_err(|error| Error::device(READ, error))?)))
            }
        }
    }
}

impl Pending for RecordedRead {
    fn poll(&mut self) -> Result<Option<Vec<u32>>> {
        self.gpu.poll(READ, wgpu::PollType::Poll)?;
        self.take()
    }

    fn wait(mut self: Box<Self>) -> Result<Vec<u32>> {
        if IS_BROWSER {
            return self.poll()?.ok_or_else(cannot_block);
        }
        self.gpu.poll(READ, wgpu::PollType::wait_indefinitely())?;
        let done = Instant::now();
        while done.elapsed() < DELIVERY {
            if let Some(words) = self.poll()? {
                return Ok(words);
            }
            std::thread::sleep(DELIVERY / 1000);
        }
        Err(Error::invalid("a recorded read cannot be waited for until its encoder is submitted"))
    }

    fn wake_later(&self, waker: &Waker) {
        self.gpu.health.wake_later(waker);
    }
}

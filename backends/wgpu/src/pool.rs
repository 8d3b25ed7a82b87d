//! Buffers and bind groups that are kept for the next call.
//!
//! Eager calls make their results anew each time. wgpu takes milliseconds over a large buffer, and tens of microseconds
//! over a bind group, where the work itself may take less. One queue runs everything in order, so a buffer can be handed
//! out again while the work of its last owner is still waiting.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use hashfield_core::View;

use crate::backend::{ScratchBuffers, lock};
use crate::queue::Dispatch;

/// The most that is kept: enough for the arrays of a step.
const MAX_BUFFERS: usize = 64;
const MAX_DISPATCHES: usize = 128;
const MAX_BYTES: u64 = 512 << 20;

/// And no more than one part in so many of the device's memory.
const MEMORY_SHARE: u64 = 16;

/// What a [`View`] is a part of.
pub(crate) struct Storage {
    buffer: wgpu::Buffer,
    pool: Weak<Mutex<Pool>>,
}

impl Storage {
    pub fn pooled(buffer: wgpu::Buffer, pool: &Arc<Mutex<Pool>>) -> Self {
        Self { buffer, pool: Arc::downgrade(pool) }
    }

    pub fn unpooled(buffer: wgpu::Buffer) -> Self {
        Self { buffer, pool: Weak::new() }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.pool.upgrade().into_iter().for_each(|pool| lock(&pool).put(self.buffer.clone()));
    }
}

pub(crate) fn buffer_of(view: &View) -> &wgpu::Buffer {
    &view.storage::<Storage>().buffer
}

/// All that a [`Dispatch`] is made from.
#[derive(PartialEq)]
pub(crate) struct Recipe {
    pub pipeline: wgpu::ComputePipeline,
    pub groups: [u32; 2],
    pub parameters: Vec<u32>,
    /// Each binding's buffer, offset and size.
    pub bindings: Vec<(wgpu::Buffer, u64, Option<wgpu::BufferSize>)>,
}

/// Both lists have the most recently used at the end.
pub(crate) struct Pool {
    buffers: VecDeque<wgpu::Buffer>,
    dispatches: VecDeque<(Recipe, Arc<Dispatch>, ScratchBuffers)>,
    max_bytes: u64,
}

impl Pool {
    pub fn new(memory_bytes: Option<u64>) -> Self {
        let max_bytes = memory_bytes.map_or(MAX_BYTES / 4, |bytes| MAX_BYTES.min(bytes / MEMORY_SHARE));
        Self { buffers: VecDeque::new(), dispatches: VecDeque::new(), max_bytes }
    }

    /// A buffer of this size, which holds anything.
    pub fn take(&mut self, bytes: u64) -> Option<wgpu::Buffer> {
        self.buffers.remove(self.buffers.iter().position(|buffer| buffer.size() == bytes)?)
    }

    pub fn dispatch(&mut self, recipe: &Recipe) -> Option<Arc<Dispatch>> {
        let entry = self.dispatches.remove(self.dispatches.iter().rposition(|entry| entry.0 == *recipe)?)?;
        Some(self.dispatches.push_back_mut(entry).1.clone())
    }

    pub fn remember(&mut self, recipe: Recipe, dispatch: Arc<Dispatch>, scratch: ScratchBuffers) {
        self.dispatches.drain(..usize::from(self.dispatches.len() == MAX_DISPATCHES));
        self.dispatches.push_back((recipe, dispatch, scratch));
    }

    /// Frees all. Says whether there was anything.
    pub fn empty(&mut self) -> bool {
        self.dispatches.clear();
        !std::mem::take(&mut self.buffers).is_empty()
    }

    fn put(&mut self, buffer: wgpu::Buffer) {
        match buffer.size() > self.max_bytes / 2 {
            true => self.forget(&buffer),
            false => self.buffers.push_back(buffer),
        }
        while self.buffers.len() > MAX_BUFFERS
            || self.buffers.iter().map(wgpu::Buffer::size).sum::<u64>() > self.max_bytes
        {
            self.buffers.pop_front().iter().for_each(|oldest| self.forget(oldest));
        }
    }

    /// A bind group would keep `buffer` alive.
    fn forget(&mut self, buffer: &wgpu::Buffer) {
        self.dispatches.retain(|(recipe, ..)| recipe.bindings.iter().all(|binding| binding.0 != *buffer));
    }
}

//! The backend trait on a wgpu device.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashfield_core::backend::{Backend, BackendCounters, Executable, Pending};
use hashfield_core::op::Op;
use hashfield_core::{DeviceInfo, Error, Result, View};
use hashfield_shaders::{Capabilities, Launch, Memory, Scratch, WINDOW_WORDS};
use wgpu::BufferUsages;

use crate::gpu::{Gpu, binding, padded, require_usage, window};
use crate::pipeline::{Pipeline, Pipelines};
use crate::pool::{Pool, Recipe, Storage, buffer_of};
use crate::program::Program;
use crate::queue::{Dispatch, Queue};

/// A scratch buffer, counted for as long as the backend or a program holds it.
pub(crate) struct ScratchBuffer {
    buffer: wgpu::Buffer,
    bytes_held: Arc<AtomicU64>,
}

impl Drop for ScratchBuffer {
    fn drop(&mut self) {
        self.bytes_held.fetch_sub(self.buffer.size(), Relaxed);
    }
}

pub(crate) type ScratchBuffers = HashMap<Scratch, Arc<ScratchBuffer>>;

pub(crate) struct WgpuBackend {
    gpu: Arc<Gpu>,
    capabilities: Capabilities,
    info: DeviceInfo,
    queue: Arc<Mutex<Queue>>,
    pipelines: Mutex<Pipelines>,
    /// The largest of each kind so far. Programs run one after another, so they share them.
    scratch: Mutex<ScratchBuffers>,
    scratch_bytes: Arc<AtomicU64>,
    /// An application's device has none: its encoders may be submitted in any order, or never.
    pool: Option<Arc<Mutex<Pool>>>,
}

/// No update under these locks is left half done by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WgpuBackend {
    pub fn new(
        gpu: Arc<Gpu>,
        queue: Arc<Mutex<Queue>>,
        pipelines: Pipelines,
        capabilities: Capabilities,
        info: DeviceInfo,
    ) -> Self {
        Self {
            pool: (!gpu.is_shared).then(|| Arc::new(Mutex::new(Pool::new(info.memory_bytes)))),
            queue,
            gpu,
            capabilities,
            info,
            pipelines: Mutex::new(pipelines),
            scratch: Mutex::default(),
            scratch_bytes: Arc::default(),
        }
    }

    /// A buffer from the pool, which `renew` gets first, or else a new one.
    fn provide(
        &self,
        label: &str,
        words: u32,
        renew: impl FnMut(&wgpu::Buffer) -> Result<()>,
    ) -> Result<Box<dyn Any + Send + Sync>> {
        let Some(pool) = &self.pool else {
            let buffer = self.gpu.storage(label, words.into())?;
            lock(&self.queue).recording().into_iter().for_each(|recording| recording.unused = Some(buffer.clone()));
            return Ok(Box::new(Storage::unpooled(buffer)));
        };
        let used = lock(pool).take(4 * padded(words.into()));
        used.iter().try_for_each(renew)?;
        Ok(Box::new(Storage::pooled(used.map_or_else(|| self.storage(label, words.into()), Ok)?, pool)))
    }

    /// A new buffer, for which the pool gives way.
    fn storage(&self, label: &str, words: u64) -> Result<wgpu::Buffer> {
        match self.gpu.storage(label, words) {
            Err(Error::OutOfMemory { .. }) if self.pool.as_ref().is_some_and(|pool| lock(pool).empty()) => {
                self.finish().and_then(|()| self.gpu.storage(label, words))
            }
            made => made,
        }
    }

    /// The launches of `ops` that have work, with their pipelines, and the scratch buffers that they share.
    fn plan(&self, ops: &[Op]) -> Result<(Vec<(Launch, Pipeline)>, ScratchBuffers)> {
        let mut launches = Vec::new();
        for op in ops {
            launches.extend(hashfield_shaders::plan(op, &self.capabilities)?);
        }
        launches.iter().try_for_each(refuse_aliases)?;
        let pipelines = lock(&self.pipelines).get(&self.gpu, &self.capabilities, &launches)?;
        let scratch = self.scratch_for(&launches)?;
        Ok((launches.into_iter().zip(pipelines).filter(|(launch, _)| !launch.groups.contains(&0)).collect(), scratch))
    }

    /// Binds `launches`, with their parameters in one new buffer.
    fn dispatches(&self, launches: Vec<(Launch, Pipeline)>, scratch: &ScratchBuffers) -> Result<Vec<Arc<Dispatch>>> {
        let blocks: Vec<_> = launches.iter().map(|(launch, _)| launch.parameters()).collect();
        let (words, usage) = (blocks.concat(), BufferUsages::UNIFORM | BufferUsages::COPY_DST);
        let parameters = self.gpu.buffer("a program's parameters", words.len() as u64, usage)?;
        lock(&self.queue).initialise(&parameters, 0, &words)?;
        let (mut start, mut dispatches) = (0, Vec::new());
        for ((launch, pipeline), block) in launches.into_iter().zip(blocks) {
            let own = binding(&parameters, start, block.len() as u64);
            dispatches.push(Arc::new(self.bind(&launch, pipeline, own, scratch)?));
            start += block.len() as u64;
        }
        Ok(dispatches)
    }

    /// The scratch buffers that `launches` use, each large enough for them all.
    fn scratch_for(&self, launches: &[Launch]) -> Result<ScratchBuffers> {
        let mut needs = HashMap::new();
        for launch in launches {
            for memory in &launch.memory {
                if let &Memory::Scratch(kind, words) = memory {
                    let need = needs.entry(kind).or_insert((words, &launch.label));
                    *need = (words, &launch.label).max(*need);
                }
            }
        }
        let mut held = lock(&self.scratch);
        let provide = |(kind, (words, label)): (Scratch, (u64, &String))| {
            if held.get(&kind).is_none_or(|scratch| scratch.buffer.size() < 4 * words) {
                // In steps of an eighth or so, lest a slowly growing batch reallocate each time.
                let step = (words.next_power_of_two() / 8).max(1);
                let words = words.next_multiple_of(step).min(self.capabilities.binding_words.into());
                let buffer = self.storage(label, words)?;
                self.scratch_bytes.fetch_add(buffer.size(), Relaxed);
                held.insert(kind, Arc::new(ScratchBuffer { buffer, bytes_held: self.scratch_bytes.clone() }));
            }
            Ok((kind, held[&kind].clone()))
        };
        needs.into_iter().map(provide).collect()
    }

    fn bind(
        &self,
        launch: &Launch,
        pipeline: Pipeline,
        parameters: wgpu::BufferBinding<'_>,
        scratch: &ScratchBuffers,
    ) -> Result<Dispatch> {
        let live = match &launch.live {
            Some(view) => window(view),
            None => binding(parameters.buffer, parameters.offset / 4, WINDOW_WORDS.into()),
        };
        let entry =
            |(buffer, binding)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) };
        let entries: Vec<_> =
            [parameters, live].into_iter().chain(storage(launch, scratch)).zip(0..).map(entry).collect();
        let Launch { label, groups, work, .. } = launch;
        let descriptor = wgpu::BindGroupDescriptor { label: Some(label), layout: &pipeline.layout, entries: &entries };
        let bindings = self.gpu.attempt(label, || self.gpu.device.create_bind_group(&descriptor))?;
        Ok(Dispatch { label: label.clone(), pipeline: pipeline.compute, bindings, groups: *groups, work: *work })
    }
}

/// The storage bindings of `launch`.
fn storage<'a>(launch: &'a Launch, scratch: &'a ScratchBuffers) -> impl Iterator<Item = wgpu::BufferBinding<'a>> {
    launch.memory.iter().map(|memory| match memory {
        Memory::View(view) => window(view),
        Memory::Scratch(kind, words) => binding(&scratch[kind].buffer, 0, words.max(&1).next_multiple_of(4)),
    })
}

/// An application's buffer may have been borrowed twice, which the checks of ops take for two buffers.
fn refuse_aliases(launch: &Launch) -> Result<()> {
    let views = launch.memory.iter().zip(launch.shader.writes()).filter_map(|(memory, written)| match memory {
        Memory::View(view) => Some((view, written)),
        Memory::Scratch(..) => None,
    });
    let views: Vec<_> = views.collect();
    let alias = |a: &View, b: &View| a.buffer_id() != b.buffer_id() && buffer_of(a) == buffer_of(b);
    if views.iter().any(|&(view, written)| written && views.iter().any(|(other, _)| alias(view, other))) {
        return Err(Error::invalid(format!("{}: two arrays share a buffer that is written", launch.label)));
    }
    Ok(())
}

impl Backend for WgpuBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        self.provide(label, words, |used| lock(&self.queue).clear(used))
    }

    fn allocate_uncleared(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        self.provide(label, words, |_| Ok(()))
    }

    fn write(&self, view: &View, words: &[u32]) -> Result<()> {
        require_usage(buffer_of(view), BufferUsages::COPY_DST, "a write")?;
        lock(&self.queue).write(buffer_of(view), view.offset().into(), words)
    }

    fn read(&self, view: &View) -> Result<Box<dyn Pending>> {
        require_usage(buffer_of(view), BufferUsages::COPY_SRC, "a read")?;
        let (mut queue, start, words) = (lock(&self.queue), view.offset().into(), view.words().into());
        Ok(match queue.recording() {
            Some(recording) => Box::new(recording.read(buffer_of(view), start, words)?),
            None => Box::new(queue.read(buffer_of(view), start, words)?),
        })
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        let (launches, scratch) = self.plan(ops)?;
        let (gpu, queue, dispatches) = (self.gpu.clone(), self.queue.clone(), self.dispatches(launches, &scratch)?);
        Ok(Box::new(Program { gpu, queue, dispatches, _memory: (ops.to_vec(), scratch) }))
    }

    fn launch(&self, ops: &[Op]) -> Result<()> {
        let Some(pool) = &self.pool else { return self.prepare(ops)?.run() };
        let ((launches, scratch), mut dispatches) = (self.plan(ops)?, Vec::new());
        for (launch, pipeline) in launches {
            let bindings = launch.live.iter().map(window).chain(storage(&launch, &scratch));
            let bindings = bindings.map(|it| (it.buffer.clone(), it.offset, it.size)).collect();
            let (groups, parameters) = (launch.groups, launch.parameters());
            let recipe = Recipe { pipeline: pipeline.compute.clone(), groups, parameters, bindings };
            let known = lock(pool).dispatch(&recipe);
            if let Some(dispatch) = known {
                dispatches.push(dispatch);
            } else {
                dispatches.extend(self.dispatches(vec![(launch, pipeline)], &scratch)?);
                lock(pool).remember(recipe, dispatches[dispatches.len() - 1].clone(), scratch.clone());
            }
        }
        lock(&self.queue).run(&dispatches)
    }

    fn finish(&self) -> Result<()> {
        let submission = lock(&self.queue).submit("the queued work", |_| {})?;
        self.gpu.wait_for("the queued work", submission)
    }

    fn counters(&self) -> BackendCounters {
        let cache = &lock(&self.pipelines).cache;
        BackendCounters {
            compilations: cache.misses(),
            cached_kernels: cache.held(),
            scratch_bytes: self.scratch_bytes.load(Relaxed),
        }
    }
}

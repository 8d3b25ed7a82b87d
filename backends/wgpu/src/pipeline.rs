//! Compiling shaders, and keeping the pipelines.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use hashfield_core::Result;
use hashfield_core::cache::Cache;
use hashfield_core::disk::{self, DiskCache};
use hashfield_shaders::{Capabilities, Launch, Shader};
use web_time::Instant;
use wgpu::BufferBindingType::{Storage, Uniform};

use crate::IS_BROWSER;
use crate::adapter::{Adapter, Edit};
use crate::gpu::Gpu;

/// How many pipelines are kept. A NeRF needs about thirty.
const CAPACITY: usize = 256;

/// Drivers compile on the calling thread, and recurse over long shaders.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

pub(crate) struct Pipelines {
    pub cache: Cache<Shader, Pipeline>,
    compiler: Compiler,
}

struct Compiler {
    /// Where machine code is kept, and for which GPU and driver. Only Vulkan hands it out.
    disk: Option<(DiskCache, String)>,
    edit: Option<Edit>,
}

impl Pipelines {
    pub fn new(adapter: &Adapter) -> Self {
        let driver = wgpu::util::pipeline_cache_key(&adapter.info).map(|gpu| gpu + &adapter.driver());
        let compiler = Compiler { disk: DiskCache::of_user("vulkan").zip(driver), edit: adapter.edit };
        Self { cache: Cache::new(CAPACITY), compiler }
    }

    /// A pipeline for each launch. The missing ones are compiled side by side.
    pub fn get(&mut self, gpu: &Gpu, capabilities: &Capabilities, launches: &[Launch]) -> Result<Vec<Pipeline>> {
        let mut seen = HashSet::new();
        let is_missing = |launch: &&Launch| !self.cache.contains(&launch.shader) && seen.insert(launch.shader.clone());
        let missing: Vec<_> = launches.iter().filter(is_missing).collect();
        let compile = |launch: &Launch| self.compiler.compile(gpu, capabilities, launch);
        let mut compiled = compile_all(&missing, compile);
        let get = |launch: &Launch| {
            let make = || compiled.remove(&launch.shader).unwrap_or_else(|| compile(launch));
            self.cache.get_or_make(&launch.shader, make)
        };
        launches.iter().map(get).collect()
    }
}

/// Whatever this leaves out, for want of threads, the caller compiles itself.
fn compile_all<'a>(
    launches: &[&'a Launch],
    compile: impl Fn(&Launch) -> Result<Pipeline> + Sync,
) -> HashMap<&'a Shader, Result<Pipeline>> {
    if launches.is_empty() || IS_BROWSER {
        return HashMap::new();
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let taken = std::iter::from_fn(|| launches.get(next.fetch_add(1, Relaxed)));
        taken.map(|&launch| (&launch.shader, compile(launch))).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(launches.len());
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let workers: Vec<_> = (0..threads).filter_map(spawn).collect();
        let join = |worker: thread::ScopedJoinHandle<'_, _>| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        workers.into_iter().flat_map(join).collect()
    })
}

impl Compiler {
    fn compile(&self, gpu: &Gpu, capabilities: &Capabilities, launch: &Launch) -> Result<Pipeline> {
        let (started, source) = (Instant::now(), launch.source(capabilities));
        disk::dump(&source.label, &source.wgsl, "wgsl", source.wgsl.as_bytes())?;
        let edited = self.edit.map(|edit| edit(source.for_naga()));
        let wgsl = edited.as_deref().unwrap_or(source.for_naga());
        let pipeline =
            match self.disk.as_ref().filter(|_| gpu.device.features().contains(wgpu::Features::PIPELINE_CACHE)) {
                Some((disk, driver)) => {
                    let key = disk::digest(&[driver, &wgsl]);
                    let kept = disk.get(key);
                    let descriptor =
                        wgpu::PipelineCacheDescriptor { label: None, data: kept.as_deref(), fallback: true };
                    // SAFETY: the data came from `get_data` on this GPU and driver, and whole: the disk cache checks its digest.
                    #[expect(unsafe_code)]
                    let cache =
                        gpu.attempt(&launch.label, || unsafe { gpu.device.create_pipeline_cache(&descriptor) })?;
                    let pipeline = create(gpu, launch, wgsl, Some(&cache))?;
                    if kept.is_none() {
                        cache.get_data().inspect(|data| disk.put(key, data));
                    }
                    pipeline
                }
                None => create(gpu, launch, wgsl, None)?,
            };
        log::debug!("compiled {} in {:.0?}", launch.label, started.elapsed());
        Ok(pipeline)
    }
}

fn create(gpu: &Gpu, launch: &Launch, wgsl: &str, cache: Option<&wgpu::PipelineCache>) -> Result<Pipeline> {
    let (device, label) = (&gpu.device, Some(launch.label.as_str()));
    let storage = launch.shader.writes().map(|written| Storage { read_only: !written });
    let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let entries: Vec<_> = [Uniform, Uniform].into_iter().chain(storage).zip(0..).map(entry).collect();
    gpu.attempt(&launch.label, || {
        let source = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(wgsl.into()) };
        // SAFETY: the source is our own. `Device` has checked each view against the op's capacity, the plan sizes each
        // scratch binding, and the shaders clamp every index and count that they read from a buffer. Each loop is
        // bounded by such a count, or ends when it wins an atomic exchange, as some thread always does. Divisors are
        // unsigned, and either constants, checked sizes or at least one.
        #[expect(unsafe_code)]
        let module = unsafe { device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked()) };
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some("main"),
            // The shaders write workgroup memory before they use what they read from it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache,
        });
        Pipeline { compute, layout }
    })
}

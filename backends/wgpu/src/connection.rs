//! An open wgpu device, and the backends that can be made of it.

use std::sync::{Arc, Mutex};

use hashfield_core::{Device, DeviceInfo, Error, Result, block_on};
use hashfield_shaders::WINDOW_WORDS;
use wgpu::Features;

use crate::IS_BROWSER;
use crate::adapter::{Adapter, MATRIX_FEATURES, NATIVE_FEATURES, Tier, adapters_async};
use crate::backend::WgpuBackend;
use crate::gpu::Gpu;
use crate::memory;
use crate::pipeline::Pipelines;
use crate::queue::Queue;

/// Creating a wgpu device takes longer than checking it, so one serves every tier up to its own.
#[derive(Clone)]
pub(crate) struct Connection {
    pub adapter: Adapter,
    pub gpu: Arc<Gpu>,
    pub tier: Tier,
}

/// A tier, and what the self-check found.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    pub tier: Tier,
    pub speed: Option<f32>,
    pub stepped_down: Option<String>,
}

impl Choice {
    pub fn unchecked(tier: Tier) -> Self {
        Self { tier, speed: None, stepped_down: None }
    }
}

impl Adapter {
    /// A device on `tier`, unchecked. It is created with no more than that uses, bar timestamps and a pipeline cache.
    ///
    /// # Errors
    /// If `tier` is above the adapter's own, or the driver refuses.
    pub fn open(&self, tier: Tier) -> Result<Device> {
        Ok(block_on(Connection::open(self, tier))?.device(Choice::unchecked(tier)).0)
    }
}

impl Connection {
    pub async fn open(adapter: &Adapter, tier: Tier) -> Result<Self> {
        let name = adapter.name();
        if tier > adapter.tier() {
            let cause = format!("{name} has the {} tier, not the {tier} tier", adapter.tier());
            return Err(Error::unavailable("wgpu", cause));
        }
        let mut descriptor = wgpu::DeviceDescriptor {
            label: Some("hashfield"),
            required_features: Features::TIMESTAMP_QUERY | Features::PIPELINE_CACHE,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        if tier >= Tier::Native {
            descriptor.required_features |= NATIVE_FEATURES;
            descriptor.required_limits = adapter.adapter.limits();
        }
        if tier == Tier::Matrix {
            descriptor.required_features |= MATRIX_FEATURES;
            // SAFETY: the only experimental feature requested is cooperative matrices, which the shaders use with the
            // shape and types that the adapter lists, from whole subgroups, on aligned addresses within their arrays.
            #[expect(unsafe_code)]
            let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
            descriptor.experimental_features = experimental;
        }
        descriptor.required_features &= adapter.adapter.features();
        // A browser's adapter is spent once it has given a device.
        let fresh = if IS_BROWSER { adapters_async().await.pop() } else { None };
        let opened = fresh.as_ref().unwrap_or(adapter).adapter.request_device(&descriptor).await;
        let (device, queue) = opened.map_err(|error| Error::unavailable("wgpu", format!("{name}: {error}")))?;
        Ok(Self { adapter: adapter.clone(), gpu: Arc::new(Gpu::new(device, queue)), tier })
    }

    pub fn borrow(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let adapter = Adapter::new(adapter.clone());
        if let Some(lack) = adapter.lack(&device.limits()) {
            return Err(Error::unavailable("wgpu", format!("the device on {} {lack}", adapter.name())));
        }
        let tier = adapter.tier_of(device.features(), &device.limits());
        Ok(Self { adapter, gpu: Arc::new(Gpu::borrowed(device.clone(), queue.clone())), tier })
    }

    /// A device on a tier that this one has, and its queue.
    pub fn device(&self, Choice { tier, speed, stepped_down }: Choice) -> (Device, Arc<Mutex<Queue>>) {
        let Self { adapter, gpu, .. } = self;
        let capabilities = adapter.capabilities(&gpu.device, tier);
        let capabilities = speed.map_or(capabilities, |speed| capabilities.at_speed(speed));
        let mut info = DeviceInfo::new("wgpu", adapter.name(), tier.to_string());
        info.is_gpu = adapter.is_hardware();
        // Every tier moves half as many bytes for f16 tables and weights.
        info.prefers_half = true;
        info.max_buffer_words = capabilities.binding_words;
        let largest = (gpu.device.limits().max_buffer_size / 4).min(i32::MAX as u64) as u32;
        info.max_allocation_words = largest / WINDOW_WORDS * WINDOW_WORDS;
        info.max_bindings = Adapter::bindings(&gpu.device, tier);
        (info.memory_bytes, info.speed, info.records) = (memory::installed(adapter), speed, gpu.is_shared);
        (info.driver, info.stepped_down) = (adapter.driver(), stepped_down);
        let queue = Arc::new(Mutex::new(Queue::new(gpu.clone(), &capabilities)));
        let backend = WgpuBackend::new(gpu.clone(), queue.clone(), Pipelines::new(adapter), capabilities, info);
        (Device::new(backend), queue)
    }
}

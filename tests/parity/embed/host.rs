//! An application with a wgpu device of its own.

use hashfield::embed::{SharedWgpu, wgpu};
use wgpu::BufferUsages;
use wgpu::util::DeviceExt;

use crate::support::{Outcome, Target, equal};

pub struct Host {
    pub adapter: wgpu::Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub shared: SharedWgpu,
}

impl Host {
    /// With what it takes to reach the target's tier, and no more: for the baseline, WebGPU's defaults.
    pub fn new(target: Target) -> Outcome<Self> {
        let info = target.device()?.info();
        let mut instance = wgpu::InstanceDescriptor::new_without_display_handle();
        instance.flags = wgpu::InstanceFlags::empty();
        let adapters = pollster::block_on(wgpu::Instance::new(instance).enumerate_adapters(wgpu::Backends::all()));
        let adapter = adapters.into_iter().find(|adapter| adapter.get_info().name == info.name).ok_or("no adapter")?;

        let mut descriptor = wgpu::DeviceDescriptor::default();
        if target != Target::WgpuBaseline {
            descriptor.required_features = SharedWgpu::helpful_features(&adapter);
            descriptor.required_limits = SharedWgpu::helpful_limits(&adapter, descriptor.required_limits);
        }
        if target == Target::WgpuMatrix {
            descriptor.required_features |= SharedWgpu::matrix_features(&adapter);
            // SAFETY: only the library's shaders use the feature.
            #[expect(unsafe_code)]
            let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
            descriptor.experimental_features = experimental;
        }
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
        let shared = SharedWgpu::new(&adapter, &device, &queue)?;
        equal("the tier", &[&shared.device().info().tier], &[&info.tier])?;
        Ok(Self { adapter, device, queue, shared })
    }

    /// A storage buffer that has `more` usages, and no padding.
    pub fn buffer<T: bytemuck::Pod>(&self, values: &[T], more: BufferUsages) -> wgpu::Buffer {
        let (contents, usage) = (bytemuck::cast_slice(values), BufferUsages::STORAGE | more);
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub fn wait_for(&self, submission: wgpu::SubmissionIndex) -> Outcome {
        self.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None })?;
        Ok(())
    }
}

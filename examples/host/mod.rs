//! What stands in for a windowed application: a wgpu device, and a texture that is saved instead of shown.

use std::cell::Cell;
use std::error::Error;
use std::path::Path;

use hashfield::Picture;
use hashfield::embed::{SharedWgpu, wgpu};
use wgpu::{BufferUsages, TextureUsages};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// The screen's format. Shaders write linear light to it.
pub const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;

pub struct Host {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub shared: SharedWgpu,
    pub screen: wgpu::TextureView,
    last_frame: Cell<Option<wgpu::SubmissionIndex>>,
}

impl Host {
    /// With a screen whose width is a multiple of 64, as a copy to the host needs.
    pub fn new([width, height]: [u32; 2]) -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: SharedWgpu::helpful_features(&adapter),
            required_limits: SharedWgpu::helpful_limits(&adapter, wgpu::Limits::default()),
            ..Default::default()
        }))?;
        let screen = device.create_texture(&wgpu::TextureDescriptor {
            label: Some("screen"),
            size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: TextureUsages::RENDER_ATTACHMENT | TextureUsages::COPY_SRC,
            view_formats: &[],
        });
        let (shared, screen) = (SharedWgpu::new(&adapter, &device, &queue)?, screen.create_view(&Default::default()));
        Ok(Self { device, queue, shared, screen, last_frame: Cell::new(None) })
    }

    pub fn buffer(&self, words: usize, usage: BufferUsages) -> wgpu::Buffer {
        let size = 4 * words as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Submits a frame. Like a swapchain, it then waits for the one before.
    pub fn present(&self, encoder: wgpu::CommandEncoder) -> Result {
        if let Some(previous) = self.last_frame.replace(Some(self.queue.submit([encoder.finish()]))) {
            self.device.poll(wgpu::PollType::Wait { submission_index: Some(previous), timeout: None })?;
        }
        Ok(())
    }

    /// Waits for what has been submitted, and saves the screen.
    pub fn screenshot(&self, path: &Path) -> Result {
        let (texture, mut encoder) = (self.screen.texture(), self.encoder());
        let size @ [width, height] = [texture.width(), texture.height()];
        let buffer = &self.buffer((width * height) as usize, BufferUsages::COPY_DST | BufferUsages::MAP_READ);
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * width), ..Default::default() };
        let destination = wgpu::TexelCopyBufferInfo { buffer, layout };
        encoder.copy_texture_to_buffer(texture.as_image_copy(), destination, texture.size());
        encoder.map_buffer_on_submit(buffer, wgpu::MapMode::Read, .., drop);
        self.queue.submit([encoder.finish()]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Picture::new(size, buffer.get_mapped_range(..)?.as_chunks().0.to_vec())?.save(path)?;
        println!("wrote {}", path.display());
        Ok(())
    }
}

//! Drawing an array into an application's texture.

use hashfield_core::graph::Array;
use hashfield_core::{Error, Result};

use crate::SharedWgpu;
use crate::gpu::window;

const LABEL: &str = "paint";

/// Draws the pixels in one array into textures of one format. Made by [`SharedWgpu::painter`].
#[derive(Clone, Debug)]
pub struct Painter {
    pipeline: wgpu::RenderPipeline,
    bindings: wgpu::BindGroup,
    /// A view, so that the array is written in place from now on.
    _pixels: Array,
}

impl SharedWgpu {
    /// A painter for `pixels`, whose rows are those of a picture of `size`, from the top left: grey, grey and alpha, RGB
    /// or RGBA. It compiles a shader, so keep it.
    ///
    /// The values are a fragment shader's output, so a format whose name ends in `Srgb` takes them for linear. For sRGB
    /// values, such as those of the tasks, use a format or a view without that suffix.
    ///
    /// # Errors
    /// If the array has another shape or is on another device, or `format` is not one that floats can be rendered to.
    pub fn painter(&self, pixels: &Array, size: [u32; 2], format: wgpu::TextureFormat) -> Result<Painter> {
        let ([width, height], rows, columns) = (size, pixels.rows(), pixels.columns());
        if rows == 0 || rows as u64 != u64::from(width) * u64::from(height) || columns > 4 {
            let cause = format!("{rows} × {columns} values are not {width} × {height} pixels of 1 to 4 channels");
            return Err(Error::invalid(cause));
        }
        self.device().owns(pixels.view(), "a painter")?;
        let (device, label) = (&self.gpu.device, Some(LABEL));
        let source = wgpu::ShaderSource::Wgsl(hashfield_shaders::paint(pixels, size).into());
        let pipeline = self.gpu.attempt(LABEL, || {
            let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
            let (entry_point, targets) = (None, &[Some(format.into())]);
            device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
                label,
                layout: None,
                vertex: wgpu::VertexState {
                    module,
                    entry_point,
                    compilation_options: Default::default(),
                    buffers: &[],
                },
                primitive: Default::default(),
                depth_stencil: None,
                multisample: Default::default(),
                fragment: Some(wgpu::FragmentState {
                    module,
                    entry_point,
                    compilation_options: Default::default(),
                    targets,
                }),
                multiview_mask: None,
                cache: None,
            })
        })?;
        let entries =
            &[wgpu::BindGroupEntry { binding: 0, resource: wgpu::BindingResource::Buffer(window(pixels.view())) }];
        let bindings = self.gpu.attempt(LABEL, || {
            let layout = &pipeline.get_bind_group_layout(0);
            device.create_bind_group(&wgpu::BindGroupDescriptor { label, layout, entries })
        })?;
        Ok(Painter { pipeline, bindings, _pixels: pixels.slice_rows(0..rows)? })
    }
}

impl Painter {
    /// Appends a render pass that fills `target` with the array's values at that point, stretched without filtering.
    ///
    /// The target has the painter's format, one sample and the usage `RENDER_ATTACHMENT`, or wgpu rejects the encoder.
    pub fn paint(&self, encoder: &mut wgpu::CommandEncoder, target: &wgpu::TextureView) {
        let attachment = wgpu::RenderPassColorAttachment {
            view: target,
            depth_slice: None,
            resolve_target: None,
            ops: Default::default(),
        };
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            label: Some(LABEL),
            color_attachments: &[Some(attachment)],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.draw(0..3, 0..1);
    }
}

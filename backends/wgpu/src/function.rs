//! A field for an application's own shaders.

use hashfield_core::field::Field;
use hashfield_core::{Result, View};

use crate::SharedWgpu;
use crate::gpu::window;

/// A field as WGSL source, and the one buffer that it reads. Made by [`SharedWgpu::function`].
#[derive(Clone, Debug)]
pub struct WgslFunction {
    source: String,
    binding: u32,
    parameters: View,
}

impl SharedWgpu {
    /// `field` as `fn NAME(inputs: array<f32, I>) -> array<f32, O>`, whose parameters are at `@group(group)
    /// @binding(binding)`. Any stage can call it from any branch: it has no barrier or derivative, and needs no feature.
    ///
    /// It computes in f32, on the parameters that [`Field::infer`] would use at that point in the queue, so it follows
    /// training. Make it again after the field has gone into a new trainer, or its
    /// [limit on levels](Field::set_active_levels) has been introduced or lifted.
    ///
    /// # Errors
    /// If `name` is not an identifier, or the field is on another device.
    pub fn function(&self, field: &Field, name: &str, group: u32, binding: u32) -> Result<WgslFunction> {
        let function = field.function(self.device(), name)?;
        let source = hashfield_shaders::function(&function, group, binding)?;
        Ok(WgslFunction { source, binding, parameters: function.parameters })
    }
}

impl WgslFunction {
    /// The text to put before or after a shader's own. All that it declares is called `NAME` or begins with `NAME_`.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The parameters' entry in the layout of their bind group: a read-only storage buffer.
    pub fn layout_entry(&self, visibility: wgpu::ShaderStages) -> wgpu::BindGroupLayoutEntry {
        let ty = wgpu::BufferBindingType::Storage { read_only: true };
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        wgpu::BindGroupLayoutEntry { binding: self.binding, visibility, ty, count: None }
    }

    /// Their entry in the bind group.
    pub fn entry(&self) -> wgpu::BindGroupEntry<'_> {
        wgpu::BindGroupEntry {
            binding: self.binding,
            resource: wgpu::BindingResource::Buffer(window(&self.parameters)),
        }
    }
}

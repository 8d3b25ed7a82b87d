//! What ends in an application's texture: a painted array, and a field that a fragment shader calls.

use hashfield::embed::{SharedWgpu, wgpu};
use hashfield::spec::Network;
use hashfield::{Array, Field, FieldSpec};
use hashfield_shaders::{Capabilities, Source};
use wgpu::{BufferUsages, TextureFormat, TextureUsages};

use super::host::Host;
use super::{ROWS, check_function, embedded, small_grid};
use crate::compile::wgsl::portable;
use crate::support::{Outcome, Rng, Suite, Target, identical, refused};

const FORMAT: TextureFormat = TextureFormat::Rgba32Float;

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::WgpuBaseline], "embed/painter", |target| painter(&Host::new(target)?));
    suite.on_targets(&[Target::WgpuBaseline], "embed/function-names", |target| names(&Host::new(target)?.shared));
    suite.add("naga/embed/sources", sources);
    for (name, spec) in embedded() {
        let case = move |target| function(&Host::new(target)?, &spec);
        suite.on_targets(&[Target::WgpuBaseline], &format!("embed/function-{name}"), case);
    }
}

/// The texels of a new texture, a multiple of 16 wide, after `draw`.
fn drawn(
    host: &Host,
    [width, height]: [u32; 2],
    draw: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::TextureView),
) -> Outcome<Vec<f32>> {
    let (size, texels) = (wgpu::Extent3d { width, height, depth_or_array_layers: 1 }, (width * height) as usize);
    let texture = host.device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size,
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: FORMAT,
        usage: TextureUsages::RENDER_ATTACHMENT | TextureUsages::COPY_SRC,
        view_formats: &[],
    });
    let buffer = &host.buffer(&vec![[0f32; 4]; texels], BufferUsages::COPY_DST | BufferUsages::COPY_SRC);
    let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(16 * width), ..Default::default() };
    let mut encoder = host.encoder();
    draw(&mut encoder, &texture.create_view(&Default::default()));
    encoder.copy_texture_to_buffer(texture.as_image_copy(), wgpu::TexelCopyBufferInfo { buffer, layout }, size);
    host.queue.submit([encoder.finish()]);
    Ok(host.shared.array(buffer, 0, texels, 4)?.to_vec()?)
}

/// A picture of 8 × 3 within a wider and longer array, stretched to twice its size.
fn painter(host: &Host) -> Outcome {
    let mut array = Array::zeros(host.shared.device(), 50, 5)?;
    for channels in 1..=4 {
        let painter =
            host.shared.painter(&array.slice_rows(20..44)?.slice_columns(1..1 + channels)?, [8, 3], FORMAT)?;
        let values = Rng::new(channels as u64).uniforms(250, 0.0, 1.0);
        array.write(&values)?;
        let texel = |index: usize| match values[5 * (20 + index / 32 * 8 + index % 16 / 2) + 1..][..channels] {
            [grey] => [grey, grey, grey, 1.0],
            [grey, alpha] => [grey, grey, grey, alpha],
            [red, green, blue] => [red, green, blue, 1.0],
            ref all => [0, 1, 2, 3].map(|channel| all[channel]),
        };
        let texels = drawn(host, [16, 6], |encoder, target| painter.paint(encoder, target))?;
        identical("the texels", &texels, &(0..96).flat_map(texel).collect::<Vec<_>>())?;
    }
    refused(host.shared.painter(&array, [10, 5], FORMAT), "1 to 4 channels")?;
    refused(host.shared.painter(&array.slice_columns(0..4)?, [10, 6], FORMAT), "10 × 6 pixels")?;
    refused(host.shared.painter(&array.slice_columns(0..4)?, [10, 5], TextureFormat::Rgba8Uint), "paint")
}

fn names(shared: &SharedWgpu) -> Outcome {
    let (_, spec) = embedded().remove(0);
    let field = Field::new(shared.device(), &spec)?;
    refused(shared.function(&field, "two words", 0, 0), "a letter, then")?;
    refused(shared.function(&field, "", 0, 0), "a letter, then")?;
    refused(shared.function(&field, "loop", 0, 0), "cannot be called loop")?;
    refused(shared.function(&Field::new(Target::Cpu.device()?, &spec)?, "field", 0, 0), "another device")
}

fn sources() -> Outcome {
    let (cpu, spec) = (Target::Cpu.device()?, FieldSpec::new(2, small_grid()).network(Network::new(16, 1), 3));
    let tile = hashfield_shaders::function(&Field::new(cpu, &spec)?.function(cpu, "tile")?, 0, 0)?;
    let wgsl = tile + include_str!("../../../examples/neural_texture/scene.wgsl");
    portable(&Source { label: "neural_texture".into(), wgsl })?;
    let wgsl = hashfield_shaders::paint(&Array::zeros(cpu, 1, 4)?, [1, 1]);
    portable(&Source { label: "paint".into(), wgsl })?;
    // It has a constant that only a pipeline gives, without which it cannot be translated.
    let wgsl = include_str!("../../../examples/radiance_cache/trace.wgsl").into();
    Ok(Source { label: "radiance_cache".into(), wgsl }.validate(&Capabilities::BASELINE).map(drop)?)
}

fn function(host: &Host, spec: &FieldSpec) -> Outcome {
    check_function(host.shared.device(), spec, |field| {
        // The second is never called. It is there to clash with the first.
        let (function, other) =
            (host.shared.function(field, "field", 0, 5)?, host.shared.function(field, "other", 1, 0)?);
        let source =
            wgpu::ShaderSource::Wgsl([function.source(), other.source(), include_str!("call.wgsl")].concat().into());
        let module = &host.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let own = function.layout_entry(wgpu::ShaderStages::FRAGMENT);
        let entries = &[wgpu::BindGroupLayoutEntry { binding: 0, ..own }, own];
        let layout = host.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
        let (entry_point, targets) = (None, &[Some(FORMAT.into())]);
        let pipeline = host.device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: Some(&host.device.create_pipeline_layout(&layouts)),
            vertex: wgpu::VertexState { module, entry_point, compilation_options: Default::default(), buffers: &[] },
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
        });
        Ok(move |inputs: &[f32]| {
            let inputs = host.buffer(inputs, BufferUsages::empty());
            let entries =
                &[wgpu::BindGroupEntry { binding: 0, resource: inputs.as_entire_binding() }, function.entry()];
            let bindings =
                host.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries });
            drawn(host, [ROWS as u32, 1], |encoder, view| {
                let target = wgpu::RenderPassColorAttachment {
                    view,
                    depth_slice: None,
                    resolve_target: None,
                    ops: Default::default(),
                };
                let descriptor =
                    wgpu::RenderPassDescriptor { color_attachments: &[Some(target)], ..Default::default() };
                let mut pass = encoder.begin_render_pass(&descriptor);
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &bindings, &[]);
                pass.draw(0..3, 0..1);
            })
        })
    })
}

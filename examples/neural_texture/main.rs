//! A fragment shader samples a field as a texture while the field is being trained. It writes two frames of the same
//! pipeline: `neural_texture_early.png` and `neural_texture.png`.

#[path = "../host/mod.rs"]
mod host;

use std::f32::consts::TAU;

use hashfield::embed::wgpu;
use hashfield::spec::{Adam, Boundary, GridSpec, Loss, Network};
use hashfield::{Array, Field, FieldSpec, Trainer};
use host::{FORMAT, Host};

const BATCH: usize = 4096;

/// A glazed tile with an eight-pointed rosette, in linear light.
fn tile([u, v]: [f32; 2]) -> [f32; 3] {
    let (x, y) = (u - 0.5, v - 0.5);
    let radius = x.hypot(y) * (1.0 + 0.18 * (8.0 * y.atan2(x)).cos());
    let glaze = 0.9 + 0.1 * (3.0 * TAU * u).sin() * (2.0 * TAU * v).cos();
    let color = match radius {
        _ if x.abs().max(y.abs()) > 0.48 => [0.12, 0.1, 0.08],
        ..0.08 => [0.9, 0.55, 0.05],
        ..0.2 | 0.26..0.34 => [0.02, 0.12, 0.5],
        0.55.. => [0.03, 0.4, 0.35],
        _ => [0.9, 0.87, 0.78],
    };
    color.map(|channel| channel * glaze)
}

/// Point `index` of a sequence that covers the unit square evenly (Roberts 2018).
fn point(index: usize) -> [f32; 2] {
    [0.754_877_666_246_692_7, 0.569_840_290_998_053_2].map(|step: f64| (index as f64 * step).fract() as f32)
}

fn main() -> host::Result {
    let host = Host::new([640, 400])?;
    let (shared, device) = (&host.shared, &host.device);

    // A grid that wraps, so that the texture repeats without a seam.
    let grid = GridSpec::hash().levels(8).log2_hashmap_size(12).base_resolution(4).per_level_scale(1.7);
    let spec = FieldSpec::new(2, grid.boundary(Boundary::Wrap)).network(Network::new(16, 1), 3);
    let mut trainer = Trainer::new(Field::new(shared.device(), &spec)?, Loss::L2, Adam::new(1e-2))?;

    let function = shared.function(trainer.field(), "tile", 0, 0)?;
    let source = wgpu::ShaderSource::Wgsl([function.source(), include_str!("scene.wgsl")].concat().into());
    let pipeline = pipeline(device, &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }));
    let (layout, entries) = (&pipeline.get_bind_group_layout(0), &[function.entry()]);
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });

    let (mut inputs, mut targets) =
        (Array::zeros(shared.device(), BATCH, 2)?, Array::zeros(shared.device(), BATCH, 3)?);
    for (steps, name) in [(0..15, "neural_texture_early.png"), (15..300, "neural_texture.png")] {
        let mut encoder = host.encoder();
        shared.record(&mut encoder, || {
            for step in steps {
                let points: Vec<_> = (step * BATCH..(step + 1) * BATCH).map(point).collect();
                inputs.write(points.as_flattened())?;
                targets.write(&points.into_iter().flat_map(tile).collect::<Vec<_>>())?;
                trainer.step(&inputs, &targets)?;
            }
            Ok(())
        })?;
        draw(&mut encoder, &host.screen, &pipeline, &bindings);
        host.present(encoder)?;
        host.screenshot(&std::env::temp_dir().join(name))?;
    }
    Ok(())
}

fn pipeline(device: &wgpu::Device, module: &wgpu::ShaderModule) -> wgpu::RenderPipeline {
    let (entry_point, targets) = (None, &[Some(FORMAT.into())]);
    device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: wgpu::VertexState { module, entry_point, compilation_options: Default::default(), buffers: &[] },
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        fragment: Some(wgpu::FragmentState { module, entry_point, compilation_options: Default::default(), targets }),
        multiview_mask: None,
        cache: None,
    })
}

fn draw(
    encoder: &mut wgpu::CommandEncoder,
    view: &wgpu::TextureView,
    pipeline: &wgpu::RenderPipeline,
    bindings: &wgpu::BindGroup,
) {
    let screen =
        wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops: Default::default() };
    let descriptor = wgpu::RenderPassDescriptor { color_attachments: &[Some(screen)], ..Default::default() };
    let mut pass = encoder.begin_render_pass(&descriptor);
    pass.set_pipeline(pipeline);
    pass.set_bind_group(0, bindings, &[]);
    pass.draw(0..3, 0..1);
}

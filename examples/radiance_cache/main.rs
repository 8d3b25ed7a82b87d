//! A path tracer that trains a neural radiance cache (Müller et al. 2021) in every frame, on its own device, buffers and
//! command encoder. It writes `radiance_cache.png`: one path per pixel on the left, and the cache on the right.

#[path = "../host/mod.rs"]
mod host;

use std::collections::VecDeque;

use hashfield::embed::wgpu::{self, BufferUsages};
use hashfield::spec::{Adam, Encoding, GridSpec, Loss, Network, Optimizer};
use hashfield::{Batch, Field, FieldSpec, Trainer};
use host::{FORMAT, Host};

const SIDE: u32 = 256;
const PIXELS: usize = (SIDE * SIDE) as usize;
const FRAMES: u32 = 120;

/// A frame takes this many steps, each on up to so many of its paths.
const STEPS: usize = 2;
const BATCH: usize = 4096;

/// The floats in the shader's `Vertex`, and where its members are.
const VERTEX: usize = 9;
const PLACE: std::ops::Range<usize> = 0..6;
const LIGHT: std::ops::Range<usize> = 6..9;

fn main() -> host::Result {
    let host = Host::new([2 * SIDE, SIDE])?;
    let shared = &host.shared;

    // From a position and a normal to the light that arrives there.
    let grid = GridSpec::hash().levels(6).log2_hashmap_size(13).base_resolution(4).per_level_scale(1.6);
    let encoding = Encoding::concatenate([grid.on(3), Encoding::IDENTITY.on(3)]);
    let field = Field::new(shared.device(), &FieldSpec::new(6, encoding).network(Network::new(32, 2), 3))?;
    let mut trainer = Trainer::new(field, Loss::RelativeL2, Optimizer::from(Adam::new(1e-2)).ema(0.95))?;

    // The shader's buffers, in the order of their bindings, and what the library sees of them.
    let storage = |words| host.buffer(words, BufferUsages::STORAGE | BufferUsages::COPY_DST);
    let buffers @ [frame, samples, queries, picture] =
        &[2, STEPS * BATCH * VERTEX, PIXELS * VERTEX, 2 * PIXELS * 4].map(storage);
    let samples = shared.array(samples, 0, STEPS * BATCH, VERTEX)?.counted(&shared.count(frame, 4)?);
    let queries = shared.array(queries, 0, PIXELS, VERTEX)?;
    let painter = shared.painter(&shared.array(picture, 0, 2 * PIXELS, 4)?, [2 * SIDE, SIDE], FORMAT)?;
    let tracer = Tracer::new(&host.device, buffers);

    let mut statuses = VecDeque::new();
    for number in 0..FRAMES {
        host.queue.write_buffer(frame, 0, bytemuck::cast_slice(&[number, 0]));
        let mut encoder = host.encoder();
        tracer.dispatch(&mut encoder, &tracer.trace);
        statuses.push_back(shared.record(&mut encoder, || {
            for step in 0..STEPS {
                let paths = samples.slice_rows(step * BATCH..(step + 1) * BATCH)?;
                let (places, light) = (paths.slice_columns(PLACE)?, paths.slice_columns(LIGHT)?);
                trainer.step_on(Batch::new(&places).targets(&light).drop_non_finite())?;
            }
            trainer.field().infer_into(&queries.slice_columns(PLACE)?, &mut queries.slice_columns(LIGHT)?)?;
            trainer.read_status()
        })?);
        tracer.dispatch(&mut encoder, &tracer.compose);
        painter.paint(&mut encoder, &host.screen);
        host.present(encoder)?;

        while let Some(oldest) = statuses.front_mut()
            && let Some(status) = oldest.try_take()?
        {
            if status.steps % 40 == 0 {
                println!("frame {number}: after {} steps, the loss was {:.3}", status.steps, status.loss);
            }
            statuses.pop_front();
        }
    }
    host.screenshot(&std::env::temp_dir().join("radiance_cache.png"))
}

/// The two passes of `trace.wgsl`.
struct Tracer {
    trace: wgpu::ComputePipeline,
    compose: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl Tracer {
    fn new(device: &wgpu::Device, buffers: &[wgpu::Buffer; 4]) -> Self {
        let ty = wgpu::BufferBindingType::Storage { read_only: false };
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        let visibility = wgpu::ShaderStages::COMPUTE;
        let entries = &[0, 1, 2, 3].map(|binding| wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None });
        let layout = &device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let entries = &[0, 1, 2, 3]
            .map(|binding| wgpu::BindGroupEntry { binding, resource: buffers[binding as usize].as_entire_binding() });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });

        let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(layout)], ..Default::default() };
        let module = &device.create_shader_module(wgpu::include_wgsl!("trace.wgsl"));
        let [trace, compose] = ["trace", "compose"].map(|entry| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(entry),
                layout: Some(&device.create_pipeline_layout(&layouts)),
                module,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[("SIDE", SIDE.into())],
                    ..Default::default()
                },
                cache: None,
            })
        });
        Self { trace, compose, bindings }
    }

    fn dispatch(&self, encoder: &mut wgpu::CommandEncoder, pipeline: &wgpu::ComputePipeline) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(SIDE / 8, SIDE / 8, 1);
    }
}

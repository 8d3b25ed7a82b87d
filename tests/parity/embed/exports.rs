//! Exported shaders, which read packed weights, against the CPU's answers for the same compact file.

use std::path::Path;

use hashfield::export::{Compact, Language, Shader};
use hashfield::fit::{Budget, Fit};
use hashfield::sdf::Sdf;
use hashfield::{Array, Checkpoint, ColorSpace, Field, FieldSpec, FloatPicture, Material, Mesh, Volume};

use super::{exported, near, random_field};
use crate::support::{Outcome, Rng, Suite, Target};

/// A model's shader, rows of its inputs, and what it must give for them.
struct Case {
    shader: Shader,
    inputs: Vec<f32>,
    expected: Vec<f32>,
}

/// Each case has so many rows.
const ROWS: usize = 64;

type Make = Box<dyn Fn(&Path, Language) -> Outcome<Case> + Send + Sync>;

fn cases() -> Vec<(&'static str, Make)> {
    let fields = exported().into_iter().zip([5, 8, 1, 16]);
    let fields = fields
        .map(|((name, spec), bits)| -> (_, Make) { (name, Box::new(move |path, it| field(&spec, bits, path, it))) });
    fields
        .chain([
            ("image", Box::new(image) as Make),
            ("volume", Box::new(volume)),
            ("material", Box::new(material)),
            ("sdf", Box::new(sdf)),
        ])
        .collect()
}

pub fn add(suite: &mut Suite) {
    let in_file = |make: &Make, language| make(&tempfile::tempdir()?.path().join("model"), language);
    #[cfg(feature = "wgpu")]
    for (name, make) in cases() {
        suite.on_targets(&[Target::WgpuBaseline], &format!("export/{name}"), move |target| {
            for language in [Language::Hlsl, Language::Glsl, Language::Metal] {
                in_file(&make, language)?;
            }
            wgsl(target, &in_file(&make, Language::Wgsl)?)
        });
    }
    #[cfg(feature = "cuda")]
    for ((name, make), (_, again)) in cases().into_iter().zip(cases()) {
        suite.add(&format!("nvrtc-sm_75/export/{name}"), move || {
            compile(&in_file(&make, Language::Cuda)?, 75).map(drop)
        });
        suite.on_targets(&[Target::Cuda], &format!("export/{name}"), move |target| {
            target.device()?;
            cuda(&in_file(&again, Language::Cuda)?)
        });
    }
}

/// Replaces the model at `path` by its compact file, and gives that file's shader.
fn compacted(path: &Path, bits: u32, language: Language) -> Outcome<Shader> {
    Compact::new(Checkpoint::read(path)?, Some(bits))?.save(path)?;
    Ok(Compact::open(path)?.shader(language, "field")?)
}

fn field(spec: &FieldSpec, bits: u32, path: &Path, language: Language) -> Outcome<Case> {
    let (cpu, inputs) = (Target::Cpu.device()?, Rng::new(2).uniforms(4 * ROWS, 0.0, 1.0));
    let mut field = random_field(cpu, spec)?;
    field.set_active_levels(Some(2.5))?;
    field.save(path)?;
    let shader = compacted(path, bits, language)?;
    Ok(Case { shader, expected: Field::load(cpu, path)?.infer(&Array::new(cpu, 4, &inputs)?)?.to_vec()?, inputs })
}

/// The centres of the cells of a box with `side` of them along each axis, x fastest.
fn centres(side: usize, low: &[f32], high: &[f32]) -> Vec<f32> {
    let share = |row: usize, axis: usize| ((row / side.pow(axis as u32) % side) as f32 + 0.5) / side as f32;
    (0..ROWS)
        .flat_map(|row| (0..low.len()).map(move |axis| low[axis] + (high[axis] - low[axis]) * share(row, axis)))
        .collect()
}

/// Linear light, brighter than white.
fn image(path: &Path, language: Language) -> Outcome<Case> {
    let (cpu, values) = (Target::Cpu.device()?, Rng::new(3).uniforms(3 * ROWS, 0.0, 4.0));
    Fit::train(cpu, &FloatPicture::new([8, 8], 3, ColorSpace::Linear, values)?, Budget::Steps(30))?.save(path)?;
    let (shader, inputs) = (compacted(path, 6, language)?, centres(8, &[0.0; 2], &[1.0; 2]));
    Ok(Case { shader, inputs, expected: Fit::<FloatPicture>::load(cpu, path)?.render([8, 8])?.values().into() })
}

fn volume(path: &Path, language: Language) -> Outcome<Case> {
    let (cpu, [low, high]) = (Target::Cpu.device()?, [[-3.0, 0.0, 5.0], [1.0, 2.0, 6.0]]);
    let volume = Volume::new([4; 3], 2, Rng::new(4).uniforms(2 * ROWS, -500.0, 900.0))?.with_bounds([low, high])?;
    Fit::train(cpu, &volume, Budget::Steps(30))?.save(path)?;
    let (shader, inputs) = (compacted(path, 3, language)?, centres(4, &low, &high));
    Ok(Case { shader, inputs, expected: Fit::<Volume>::load(cpu, path)?.render([4; 3])?.values().into() })
}

/// It is asked for a tile other than the first.
fn material(path: &Path, language: Language) -> Outcome<Case> {
    let map = |seed| FloatPicture::new([8, 4], 1, ColorSpace::Data, Rng::new(seed).uniforms(32, -2.0, 3.0));
    let material = Material::new("a", map(5)?, 1.0)?.with_map("b", map(6)?, 4.0)?.wrapping().with_mip_levels(2)?;
    let cpu = Target::Cpu.device()?;
    Fit::train(cpu, &material, Budget::Steps(30))?.save(path)?;
    let shader = compacted(path, 4, language)?;
    let inputs = (0..ROWS)
        .flat_map(|row| [(row % 8) as f32 / 8.0 + 2.0625, (row / 8 % 4) as f32 / 4.0 - 0.875, (row / 32) as f32]);
    let rendered = Fit::<Material>::load(cpu, path)?.render([8, 4, 2])?;
    let expected =
        (0..ROWS).flat_map(|row| rendered.maps().map(move |(_, levels)| levels[row / 32].values()[row % 32]));
    Ok(Case { shader, inputs: inputs.collect(), expected: expected.collect() })
}

fn sdf(path: &Path, language: Language) -> Outcome<Case> {
    let (cpu, corners) =
        (Target::Cpu.device()?, vec![[10.0, 0.0, 0.0], [30.0, 0.0, 0.0], [10.0, 20.0, 0.0], [10.0, 0.0, 20.0]]);
    Sdf::train(cpu, &Mesh::new(corners, vec![[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])?, Budget::Steps(10))?
        .save(path)?;
    let (shader, inputs) = (compacted(path, 8, language)?, centres(4, &[10.0, 0.0, 0.0], &[30.0, 20.0, 20.0]));
    let points: Vec<_> = inputs.as_chunks::<3>().0.iter().map(|point| point.map(f64::from)).collect();
    let expected = Sdf::load(cpu, path)?.query(&points)?.iter().map(|nearest| nearest.distance as f32).collect();
    Ok(Case { shader, inputs, expected })
}

#[cfg(feature = "wgpu")]
fn wgsl(target: Target, Case { shader, inputs, expected }: &Case) -> Outcome {
    use hashfield::embed::wgpu::{self, BufferUsages};

    let (host, [width, results]) = (super::host::Host::new(target)?, [inputs, expected].map(|it| it.len() / ROWS));
    let source = format!(
        "{}
        @group(0) @binding(1) var<storage, read> inputs: array<array<f32, {width}>>;
        @group(0) @binding(2) var<storage, read_write> outputs: array<array<f32, {results}>>;
        @compute @workgroup_size({ROWS})
        fn main(@builtin(local_invocation_index) row: u32) {{ outputs[row] = field(inputs[row]); }}",
        shader.source
    );
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let pipeline = host.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &host.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let contents = [&shader.weights[..], bytemuck::cast_slice(inputs), &vec![0; 4 * expected.len()]];
    let buffers = contents.map(|bytes| host.buffer(bytes, BufferUsages::COPY_SRC | BufferUsages::COPY_DST));
    let entries = &[0, 1, 2]
        .map(|binding| wgpu::BindGroupEntry { binding, resource: buffers[binding as usize].as_entire_binding() });
    let layout = &pipeline.get_bind_group_layout(0);
    let mut encoder = host.encoder();
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(
        0,
        &host.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
        &[],
    );
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    host.wait_for(host.queue.submit([encoder.finish()]))?;
    near("the outputs", &host.shared.array(&buffers[2], 0, ROWS, results)?.to_vec()?, expected)
}

#[cfg(feature = "cuda")]
fn compile(Case { shader, inputs, expected }: &Case, capability: u32) -> Outcome<Vec<u8>> {
    let [width, results] = [inputs, expected].map(|it| it.len() / ROWS);
    let source = format!(
        r#"{}
        extern "C" __global__ void call(const unsigned *weights, const float (*inputs)[{width}], float (*outputs)[{results}]) {{
            field(weights, inputs[threadIdx.x], outputs[threadIdx.x]);
        }}"#,
        shader.source
    );
    crate::support::available(
        &[crate::support::Need::Nvrtc],
        hashfield_cuda::compile_source("call", &source, capability),
    )
}

#[cfg(feature = "cuda")]
fn cuda(case: &Case) -> Outcome {
    use hashfield::embed::cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
    use hashfield::embed::cudarc::nvrtc::Ptx;

    let stream = CudaContext::new(0)?.new_stream()?;
    let (major, minor) = stream.context().compute_capability()?;
    let image = compile(case, (10 * major + minor) as u32)?;
    let kernel = stream.context().load_module(Ptx::from_binary(image))?.load_function("call")?;
    let (weights, inputs) = (stream.clone_htod(&case.shader.weights)?, stream.clone_htod(&case.inputs)?);
    let (mut outputs, mut launch) = (stream.alloc_zeros::<f32>(case.expected.len())?, stream.launch_builder(&kernel));
    launch.arg(&weights).arg(&inputs).arg(&mut outputs);
    // SAFETY: these are the kernel's arguments, with a row for each thread.
    #[expect(unsafe_code)]
    unsafe {
        launch.launch(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (ROWS as u32, 1, 1), shared_mem_bytes: 0 })
    }?;
    near("the outputs", &stream.clone_dtoh(&outputs)?, &case.expected)
}

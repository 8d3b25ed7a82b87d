//! An application's own CUDA stream, slices and kernels.

use std::sync::Arc;

use hashfield::embed::SharedCuda;
use hashfield::embed::cudarc::driver::{CudaContext, CudaStream, LaunchConfig, PushKernelArg};
use hashfield::embed::cudarc::nvrtc::Ptx;
use hashfield::{Array, Field, FieldSpec};

use super::{ROWS, check_function, embedded, near, small_trainer};
use crate::support::{Need, Outcome, Rng, Suite, Target, available, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::Cuda], "embed/slices", |_| slices());
    for (name, spec) in embedded() {
        let compiled = spec.clone();
        suite.add(&format!("nvrtc-sm_75/embed/function-{name}"), move || compiles(&compiled));
        suite.on_targets(&[Target::Cuda], &format!("embed/function-{name}"), move |_| function(&spec));
    }
}

fn host() -> Outcome<(Arc<CudaStream>, SharedCuda)> {
    Target::Cuda.device()?;
    let stream = CudaContext::new(0)?.new_stream()?;
    Ok((stream.clone(), SharedCuda::new(&stream)?))
}

/// Each row is a position, its target and its prediction. The count comes first, in the same slice.
fn slices() -> Outcome {
    let ((stream, shared), cpu) = (host()?, Target::Cpu.device()?);
    let (mut trainer, mut twin) = (small_trainer(shared.device())?, small_trainer(cpu)?);
    let slice = shared.share(stream.alloc_zeros::<f32>(1 + 500)?)?;
    let rows = slice.array(4, 100, 5)?.counted(&slice.count(0)?);
    let (positions, targets) = (rows.slice_columns(0..3)?, rows.slice_columns(3..4)?);
    let (mut counters, mut expected) = (Vec::new(), Vec::new());
    for live in [100, 0, 7, 50] {
        let mut values = Rng::new(live.into()).uniforms(1 + 500, 0.0, 1.0);
        values[0] = f32::from_bits(live);
        slice.with(|view| stream.memcpy_htod(&values, view))?;
        trainer.step(&positions, &targets)?;
        trainer.field().infer_into(&positions, &mut rows.slice_columns(4..5)?)?;
        counters.push(shared.device().counters());

        let copy = Array::new(cpu, 5, &values[1..])?;
        let part = copy.slice_rows(0..live as usize)?;
        twin.step(&part.slice_columns(0..3)?, &part.slice_columns(3..4)?)?;
        twin.field().infer_into(&part.slice_columns(0..3)?, &mut part.slice_columns(4..5)?)?;
        expected = copy.to_vec()?;
        near("the slice", &slice.with(|view| stream.clone_dtoh(view))?[1..], &expected)?;
    }
    equal("the resources", &counters[1..], &counters[..3])?;
    refused(slice.array(8, 100, 5), "do not fit")?;
    refused(shared.share(stream.context().new_stream()?.alloc_zeros::<f32>(1)?), "the device's stream")?;

    // Were the memory freed with the slice, the next allocation would take it.
    drop(slice);
    let _next = stream.alloc_zeros::<f32>(1 + 500)?;
    near("the array that outlives its slice", &rows.to_vec()?, &expected)
}

fn compile(functions: &[&str], capability: u32) -> Outcome<Vec<u8>> {
    let source = functions.concat() + include_str!("call.cu");
    available(&[Need::Nvrtc], hashfield_cuda::compile_source("call", &source, capability))
}

/// The second function is never called. It is there to clash with the first.
fn compiles(spec: &FieldSpec) -> Outcome {
    let mut field = Field::new(Target::Cpu.device()?, spec)?;
    field.set_active_levels(Some(2.5))?;
    let source =
        |name| field.function(field.device(), name).and_then(|function| hashfield_cuda_kernels::function(&function));
    compile(&[&source("field")?, &source("other")?], 75).map(drop)
}

fn function(spec: &FieldSpec) -> Outcome {
    let (stream, shared) = host()?;
    check_function(shared.device(), spec, |field| {
        let (function, (major, minor)) = (shared.function(field, "field")?, stream.context().compute_capability()?);
        let image = compile(&[function.source()], (10 * major + minor) as u32)?;
        let kernel = stream.context().load_module(Ptx::from_binary(image))?.load_function("call")?;
        let stream = stream.clone();
        Ok(move |inputs: &[f32]| {
            let (inputs, mut outputs) = (stream.clone_htod(inputs)?, stream.alloc_zeros::<f32>(4 * ROWS)?);
            let (parameters, mut launch) = (function.parameters(), stream.launch_builder(&kernel));
            launch.arg(&parameters).arg(&inputs).arg(&mut outputs);
            // SAFETY: these are the kernel's arguments, with a row for each thread.
            #[expect(unsafe_code)]
            unsafe {
                launch.launch(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (ROWS as u32, 1, 1), shared_mem_bytes: 0 })
            }?;
            Ok(stream.clone_dtoh(&outputs)?)
        })
    })
}

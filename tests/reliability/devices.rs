//! A GPU that fails. wgpu lets a test bring that about, on a device of its own.

#![cfg(feature = "wgpu")]

use hashfield::embed::{SharedWgpu, wgpu};
use hashfield::spec::*;
use hashfield::{Array, Error, Field, Result, Trainer};

use crate::support::{Outcome, Suite, Target, ensure, equal};

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::WgpuNative], "failing/a_lost_device", lost_device);
    suite.on_targets(&[Target::WgpuNative], "failing/a_refused_pipeline", refused_pipeline);
}

/// A new device with `limits`, on the adapter of `target`.
fn open(target: Target, required_limits: wgpu::Limits) -> Outcome<(wgpu::Device, SharedWgpu)> {
    let name = &target.device()?.info().name;
    let mut instance = wgpu::InstanceDescriptor::new_without_display_handle();
    instance.flags = wgpu::InstanceFlags::empty();
    let adapters = pollster::block_on(wgpu::Instance::new(instance).enumerate_adapters(wgpu::Backends::all()));
    let adapter = adapters.into_iter().find(|adapter| adapter.get_info().name == *name).ok_or("no adapter")?;
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
    let shared = SharedWgpu::new(&adapter, &device, &queue)?;
    Ok((device, shared))
}

fn spec() -> FieldSpec {
    FieldSpec::new(1, GridSpec::dense().levels(1).features(1).base_resolution(8)).precision(Precision::F32)
}

/// The op that a failure of the device names.
fn failed_op<T>(what: &str, result: Result<T>) -> Outcome<String> {
    match result {
        Err(Error::Device { op, .. }) => Ok(op),
        other => Err(format!("{what} gave {:?}", other.map(drop)).into()),
    }
}

/// It goes with steps and a read in flight. Nothing passes for a result then, and the last save is as it was.
fn lost_device(target: Target) -> Outcome {
    let ((gpu, shared), file) = (open(target, Default::default())?, tempfile::NamedTempFile::new()?);
    let mut trainer = Trainer::new(Field::new(shared.device(), &spec())?, Loss::L2, Sgd::new(0.1))?;
    let points = Array::new(shared.device(), 1, &[0.25, 0.5])?;
    trainer.step(&points, &points)?;
    trainer.save(&file)?;
    (0..3).try_for_each(|_| trainer.step(&points, &points))?;
    let in_flight = trainer.read_status()?;
    gpu.destroy();

    // It may have arrived first.
    match in_flight.wait() {
        Ok(status) => equal("the steps that were read", &[status.steps], &[4])?,
        failure => drop(failed_op("the read in flight", failure)?),
    }
    failed_op("more steps", (0..100).try_for_each(|_| trainer.step(&points, &points)).and(trainer.status()))?;
    failed_op("a new kernel", trainer.field().infer(&points).and_then(|outputs| outputs.to_vec()))?;
    failed_op("waiting", shared.device().finish())?;
    failed_op("saving", trainer.save(&file))?;
    drop(trainer);
    equal("the saved steps", &[Trainer::load(Target::Cpu.device()?, &file)?.status()?.steps], &[1])
}

/// Every shader has two uniform buffers.
fn refused_pipeline(target: Target) -> Outcome {
    let (_gpu, shared) = open(target, wgpu::Limits { max_uniform_buffers_per_shader_stage: 1, ..Default::default() })?;
    let points = Array::new(shared.device(), 1, &[0.25, 0.5])?;
    let op = failed_op("a new field", Field::new(shared.device(), &spec()))?;
    ensure(op.starts_with("initial"), || format!("the op is named {op}"))?;
    equal("an array afterwards", &points.to_vec()?, &[0.25, 0.5])
}

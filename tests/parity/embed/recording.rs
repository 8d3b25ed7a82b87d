//! The order of recorded work, and what a shared wgpu device refuses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashfield::embed::{SharedWgpu, wgpu};
use hashfield::{Array, Readback, RowCount, Trainer};
use wgpu::BufferUsages;

use super::host::Host;
use super::{near, small_trainer};
use crate::support::{Outcome, Rng, Suite, Target, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    type Case = fn(&Host) -> Outcome;
    let cases: [(_, Case); _] = [
        ("order", order),
        ("dropped-encoder", dropped_encoder),
        ("threads", threads),
        ("buffers", buffers),
        ("waiting", waiting),
        ("refilled-before-backward", refilled),
        ("devices", devices),
    ];
    for (name, case) in cases {
        suite.on_targets(&[Target::WgpuBaseline], &format!("embed/{name}"), move |target| case(&Host::new(target)?));
    }
}

/// Steps that differ in their data, size and rate, with the outputs after each.
fn script(trainer: &mut Trainer, rows: &mut Array) -> hashfield::Result<Vec<Readback<Vec<f32>>>> {
    let rng = &mut Rng::new(1);
    let step = |(size, rate): (usize, f32)| {
        rows.write(&rng.uniforms(4 * 100, 0.0, 1.0))?;
        trainer.set_learning_rate_factor(rate)?;
        let batch = rows.slice_rows(0..size)?;
        trainer.step(&batch.slice_columns(0..3)?, &batch.slice_columns(3..4)?)?;
        trainer.field().infer(&rows.slice_columns(0..3)?)?.read()
    };
    [(100, 1.0), (7, 3.0), (50, 0.5)].into_iter().map(step).collect()
}

/// The application overwrites its buffer, and the count in it, where the library cannot see.
fn refilled(host: &Host) -> Outcome {
    let words = |x: f32, count: u32| [[x.to_bits(); 6].as_slice(), &[count]].concat();
    let buffer = host.buffer(&words(0.1, 2), BufferUsages::COPY_DST);
    let inputs = host.shared.array(&buffer, 0, 2, 3)?.counted(&host.shared.count(&buffer, 24)?);
    let (trainer, d_outputs) = (small_trainer(host.shared.device())?, Array::new(host.shared.device(), 1, &[1.0; 2])?);
    let (field, forward) = (trainer.field(), trainer.field().forward(&inputs)?);
    let gradients = || field.backward(&forward).outputs(&d_outputs).overwrite().run().and_then(|_| field.gradients());
    let expected = gradients()?;
    host.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&words(0.9, 1)));
    near("the gradients", &gradients()?, &expected)
}

fn order(host: &Host) -> Outcome {
    let cpu = Target::Cpu.device()?;
    let expected = script(&mut small_trainer(cpu)?, &mut Array::zeros(cpu, 100, 4)?)?;

    // The rows start off a binding's alignment, after words that are not theirs.
    let buffer = host.buffer(&[7f32; 68 + 400], BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let (mut trainer, mut encoder) = (small_trainer(host.shared.device())?, host.encoder());
    let before = host.shared.activity();
    let results =
        host.shared.record(&mut encoder, || script(&mut trainer, &mut host.shared.array(&buffer, 272, 100, 4)?))?;
    let after = host.shared.activity();
    equal("submissions and waits", &[after.submissions, after.waits], &[before.submissions, before.waits])?;
    host.queue.submit([encoder.finish()]);
    for (result, expected) in results.into_iter().zip(expected) {
        near("the outputs", &result.wait()?, &expected.wait()?)?;
    }
    equal("the words before", &host.shared.array(&buffer, 0, 68, 1)?.to_vec()?, &[7.0; 68])
}

/// The frame that prepares the steps is never submitted, as when a window's surface is lost.
fn dropped_encoder(host: &Host) -> Outcome {
    let values = Rng::new(1).uniforms(4 * 100, 0.0, 1.0);
    let steps_on = |device| -> Outcome<_> {
        let rows = Array::new(device, 4, &values)?;
        let batches = [rows.clone(), rows.counted(&RowCount::new(device, 30)?), rows];
        Ok(move |trainer: &mut Trainer| {
            batches.iter().try_for_each(|rows| trainer.step(&rows.slice_columns(0..3)?, &rows.slice_columns(3..4)?))
        })
    };
    let (device, cpu) = (host.shared.device(), Target::Cpu.device()?);
    let (mut trainer, mut twin, steps) = (small_trainer(device)?, small_trainer(cpu)?, steps_on(device)?);
    host.shared.record(&mut host.encoder(), || steps(&mut trainer))?;
    steps(&mut trainer)?;
    steps_on(cpu)?(&mut twin)?;
    near("the parameters", &trainer.field().parameters()?, &twin.field().parameters()?)
}

/// A recording takes only its own thread's work, and ends with its closure however that ends.
fn threads(host: &Host) -> Outcome {
    let (shared, mut encoder) = (&host.shared, host.encoder());
    let mut array = Array::new(shared.device(), 1, &[1.0])?;
    let seen = shared.record(&mut encoder, || {
        array.write(&[2.0])?;
        std::thread::scope(|scope| scope.spawn(|| array.to_vec()).join().expect("it does not panic"))
    })?;
    equal("before the submission", &seen, &[1.0])?;
    let unwind = || -> hashfield::Result<()> { std::panic::resume_unwind(Box::new(())) };
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| shared.record(&mut encoder, unwind)));
    ensure(unwound.is_err(), || "the panic was lost".into())?;
    host.queue.submit([encoder.finish()]);
    equal("after it", &array.to_vec()?, &[2.0])
}

fn buffers(host: &Host) -> Outcome {
    let (shared, buffer) = (&host.shared, host.buffer(&[0f32; 40], BufferUsages::empty()));
    refused(shared.array(&buffer, 16, 10, 4), "do not fit in 160 bytes")?;
    refused(shared.array(&buffer, u64::MAX - 3, usize::MAX, 4), "do not fit")?;
    refused(shared.array(&buffer, 2, 1, 1), "multiple of 4 bytes")?;
    refused(shared.array(&buffer, 8, 1, 4), "multiple of 16 bytes")?;
    refused(shared.array(&buffer, 0, 1, 0), "at least one column")?;
    refused(shared.count(&buffer, 160), "does not fit")?;
    refused(shared.array(&buffer, 0, 1, 1)?.write(&[0.0]), "COPY_DST")?;
    refused(shared.array(&buffer, 0, 1, 1)?.to_vec(), "COPY_SRC")?;
    let create = |size, usage| {
        host.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    };
    refused(shared.count(&create(4, BufferUsages::UNIFORM), 0), "STORAGE")?;
    refused(shared.array(&create(129 << 20, BufferUsages::STORAGE), 4, 32 << 20, 1), "the limit is 134217728")?;

    let (inputs, mut outputs) = (shared.array(&buffer, 0, 5, 3)?, shared.array(&buffer, 80, 5, 1)?);
    refused(small_trainer(shared.device())?.field().infer_into(&inputs, &mut outputs), "share a buffer")
}

/// What could never end is an error.
fn waiting(host: &Host) -> Outcome {
    let (shared, mut encoder) = (&host.shared, host.encoder());
    let array = Array::new(shared.device(), 1, &[1.0])?;
    refused(shared.record(&mut encoder, || shared.device().finish()), "while recording")?;
    refused(shared.record(&mut encoder, || array.to_vec()), "until its encoder is submitted")?;
    refused(shared.record(&mut encoder, || shared.record(&mut host.encoder(), || Ok(()))), "recording already")?;
    let mut read = shared.record(&mut encoder, || array.read())?;
    ensure(read.try_take()?.is_none(), || "a read arrived before it was submitted".into())?;
    drop(encoder);
    refused(read.try_take(), "dropped")?;
    equal("the array", &array.to_vec()?, &[1.0])
}

fn devices(host: &Host) -> Outcome {
    let request = |required_limits| {
        pollster::block_on(
            host.adapter.request_device(&wgpu::DeviceDescriptor { required_limits, ..Default::default() }),
        )
    };
    let (device, queue) = request(wgpu::Limits { max_storage_buffers_per_shader_stage: 4, ..Default::default() })?;
    refused(SharedWgpu::new(&host.adapter, &device, &queue), "max_storage_buffers_per_shader_stage of 4, and needs 8")?;

    let ((device, queue), told) = (request(Default::default())?, Arc::new(AtomicBool::new(false)));
    let tell = told.clone();
    device.set_device_lost_callback(move |_, _| tell.store(true, Relaxed));
    let other = SharedWgpu::new(&host.adapter, &device, &queue)?;
    let array = Array::zeros(other.device(), 1, 1)?;
    refused(host.shared.painter(&array, [1, 1], wgpu::TextureFormat::Rgba8Unorm), "another device")?;
    device.destroy();
    _ = device.poll(wgpu::PollType::wait_indefinitely());
    ensure(told.load(Relaxed), || "the application was not told that its device is lost".into())?;
    refused(array.to_vec(), "device")
}

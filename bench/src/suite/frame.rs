//! A radiance cache's frame, recorded into the encoder of an application that owns the wgpu device.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hashfield::embed::{SharedWgpu, wgpu};
use hashfield::{Array, DeviceInfo, Error, Result, Tier, Trainer};

use super::Sheet;
use crate::field::{median, sample};
use crate::peers;
use crate::row::{Row, Unit};

const STEPS: usize = 4;
const TARGET_MILLISECONDS: f64 = 2.5;
const RUNS: usize = 3;

/// How far the host may run ahead, as a swapchain would limit it.
const IN_FLIGHT: usize = 3;

/// The rows of a step, the picture's size and the frames of a run.
type Size = (usize, [usize; 2], u32);
const ON_GPU: Size = (1 << 14, [1920, 1080], 100);
const IN_SOFTWARE: Size = (1 << 7, [32, 18], 2);

impl Sheet<'_> {
    pub(super) fn frame(&mut self) -> Result<()> {
        let (batch, [width, height], frames) = if self.device.info().is_gpu { ON_GPU } else { IN_SOFTWARE };
        let host = Host::like(self.device.info())?;
        let mut trainer = Trainer::from_config(host.shared.device(), &peers::config("nrc")?)?;
        let (inputs, outputs) = (trainer.field().inputs(), trainer.field().outputs());
        let ((points, colors), (queries, answers)) =
            (sample(0, STEPS * batch, inputs, outputs), sample(1, width * height, inputs, outputs));
        let (points, colors) = (host.counted(&points, inputs)?, host.counted(&colors, outputs)?);
        let (queries, mut answers) = (host.counted(&queries, inputs)?, host.counted(&answers, outputs)?);

        let (training, inference) = (format!("{STEPS} steps of {batch}"), format!("infer {width}×{height}"));
        let parts =
            [(format!("{training} and {inference}"), STEPS, true), (training, STEPS, false), (inference, 0, true)];
        for (what, steps, infers) in parts {
            let time = host.time(frames, || {
                for rows in (0..steps).map(|step| step * batch..(step + 1) * batch) {
                    trainer.step(&points.slice_rows(rows.clone())?, &colors.slice_rows(rows)?)?;
                }
                if infers {
                    trainer.field().infer_into(&queries, &mut answers)?;
                }
                trainer.read_status().map(drop)
            })?;
            let target = self.target(|_| TARGET_MILLISECONDS).filter(|_| infers && steps > 0);
            self.push(
                Row::new(format!("nrc frame, {what}"), 1e3 * time.as_secs_f64(), Unit::Milliseconds).target(target),
            );
        }
        trainer.status().map(drop)
    }
}

struct Host {
    device: wgpu::Device,
    queue: wgpu::Queue,
    shared: SharedWgpu,
}

impl Host {
    /// On the adapter and tier of `info`.
    fn like(info: &DeviceInfo) -> Result<Self> {
        let mut instance = wgpu::InstanceDescriptor::new_without_display_handle();
        instance.flags = wgpu::InstanceFlags::empty();
        let adapters = pollster::block_on(wgpu::Instance::new(instance).enumerate_adapters(wgpu::Backends::all()));
        let adapter = adapters.into_iter().find(|adapter| adapter.get_info().name == info.name);
        let adapter = adapter.ok_or_else(|| Error::unavailable("wgpu", format!("{} is gone", info.name)))?;

        let (tier, mut descriptor) = (info.tier.parse::<Tier>()?, wgpu::DeviceDescriptor::default());
        if tier >= Tier::Native {
            descriptor.required_features = SharedWgpu::helpful_features(&adapter);
            descriptor.required_limits = SharedWgpu::helpful_limits(&adapter, descriptor.required_limits);
        }
        if tier >= Tier::Matrix {
            descriptor.required_features |= SharedWgpu::matrix_features(&adapter);
            // SAFETY: only the library's shaders use the feature.
            #[expect(unsafe_code)]
            let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
            descriptor.experimental_features = experimental;
        }
        let opened = pollster::block_on(adapter.request_device(&descriptor));
        let (device, queue) = opened.map_err(|error| Error::unavailable("wgpu", error))?;
        Ok(Self { shared: SharedWgpu::new(&adapter, &device, &queue)?, device, queue })
    }

    /// `values` in a buffer of the host's, with their number of rows in another.
    fn counted(&self, values: &[f32], columns: usize) -> Result<Array> {
        let buffer = |size| {
            let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
        };
        let (rows, count) = (values.len() / columns, self.shared.count(&buffer(4), 0)?);
        let mut array = self.shared.array(&buffer(size_of_val(values) as u64), 0, rows, columns)?;
        array.write(values)?;
        count.write(rows as u32)?;
        Ok(array.counted(&count))
    }

    /// The wall clock's time for a frame that records `work` and submits it, after a run to warm up.
    fn time(&self, frames: u32, mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
        let wait_for = |submission| {
            let waited = self.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None });
            waited.map(drop).map_err(|error| Error::device("a frame", error))
        };
        let mut run = || {
            let (start, mut in_flight) = (Instant::now(), VecDeque::new());
            for _ in 0..frames {
                let mut encoder = self.device.create_command_encoder(&Default::default());
                self.shared.record(&mut encoder, &mut work)?;
                in_flight.push_back(self.queue.submit([encoder.finish()]));
                in_flight.drain(..in_flight.len().saturating_sub(IN_FLIGHT - 1)).try_for_each(wait_for)?;
            }
            in_flight.into_iter().try_for_each(wait_for).map(|()| start.elapsed() / frames)
        };
        run()?;
        (0..RUNS).map(|_| run()).collect::<Result<_>>().map(median)
    }
}

//! Running and timing a prepared list of dispatches.

use std::sync::{Arc, Mutex};

use hashfield_core::Result;
use hashfield_core::backend::{Executable, Pending, Timing};
use hashfield_core::op::Op;
use web_time::{Duration, Instant};
use wgpu::BufferUsages;

use crate::backend::{ScratchBuffers, lock};
use crate::gpu::Gpu;
use crate::queue::{Dispatch, Queue};

const PROFILE: &str = "a profile";

pub(crate) struct Program {
    pub gpu: Arc<Gpu>,
    pub queue: Arc<Mutex<Queue>>,
    pub dispatches: Vec<Arc<Dispatch>>,
    /// The dispatches keep their memory alive. This keeps it counted.
    pub _memory: (Vec<Op>, ScratchBuffers),
}

impl Executable for Program {
    fn run(&self) -> Result<()> {
        // Held throughout, so that no other thread's dispatches come between two that share scratch.
        lock(&self.queue).run(&self.dispatches)
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        let mut queue = lock(&self.queue);
        let mut times = Vec::new();
        if self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            for dispatches in self.dispatches.chunks(64) {
                times.extend(self.time_on_device(&mut queue, dispatches)?);
            }
        } else {
            for dispatch in &self.dispatches {
                times.push(self.time_on_host(&mut queue, dispatch)?);
            }
        }
        let timing = |(dispatch, time): (&Arc<Dispatch>, _)| Timing { label: dispatch.label.clone(), time };
        Ok(self.dispatches.iter().zip(times).map(timing).collect())
    }
}

impl Program {
    /// Gives each dispatch a pass of its own, between two timestamps.
    fn time_on_device(&self, queue: &mut Queue, dispatches: &[Arc<Dispatch>]) -> Result<Vec<Duration>> {
        let (gpu, count) = (&self.gpu, 2 * dispatches.len() as u32);
        let descriptor = wgpu::QuerySetDescriptor { label: Some(PROFILE), ty: wgpu::QueryType::Timestamp, count };
        let query_set = gpu.attempt(PROFILE, || gpu.device.create_query_set(&descriptor))?;
        let words = 2 * u64::from(count);
        let stamps = gpu.buffer(PROFILE, words, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        queue.submit(PROFILE, |encoder| {
            for (dispatch, index) in dispatches.iter().zip(0..) {
                let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                    query_set: &query_set,
                    beginning_of_pass_write_index: Some(2 * index),
                    end_of_pass_write_index: Some(2 * index + 1),
                });
                let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                dispatch.record(&mut encoder.begin_compute_pass(&descriptor));
            }
            encoder.resolve_query_set(&query_set, 0..count, &stamps, 0);
        })?;
        let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(&Box::new(queue.read(&stamps, 0, words)?).wait()?);
        let nanoseconds = f64::from(gpu.queue.get_timestamp_period());
        let time = |pair: &[u64]| Duration::from_nanos((pair[1].saturating_sub(pair[0]) as f64 * nanoseconds) as u64);
        Ok(ticks.chunks(2).map(time).collect())
    }

    /// Includes the time of a submission.
    fn time_on_host(&self, queue: &mut Queue, dispatch: &Dispatch) -> Result<Duration> {
        self.gpu.wait_for(PROFILE, queue.submit(PROFILE, |_| {})?)?;
        let started = Instant::now();
        let submission = queue.submit(&dispatch.label, |encoder| {
            dispatch.record(&mut encoder.begin_compute_pass(&Default::default()));
        })?;
        self.gpu.wait_for(&dispatch.label, submission)?;
        Ok(started.elapsed())
    }
}

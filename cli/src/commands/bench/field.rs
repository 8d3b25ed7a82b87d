//! Times a field through the calls that a user makes: the wall clock round a run of queued steps and the wait for them.

use std::time::{Duration, Instant};

use hashfield::{Array, Batch, Device, Field, FieldConfig, Objective, Result, Trainer};
use rayon::prelude::*;
use serde::Serialize;

/// The batches that take turns, so that no cache holds the one that comes next.
const BATCHES: usize = 8;
const WARM_UP: usize = 50;
const RUNS: usize = 5;
const STEPS: usize = 100;

/// Where there is no GPU, a run has as many steps as fit in this time.
const SHORT_RUN: Duration = Duration::from_millis(500);

const EIKONAL_WEIGHT: f32 = 0.1;

#[derive(Clone, Copy, Serialize)]
pub struct Times {
    pub train_us: f64,
    pub infer_us: f64,
    /// From making the field to the end of its first step, compiling included.
    pub setup_seconds: f64,
    pub first_loss: f32,
    pub last_loss: f32,
}

/// A field in training, and its batches of inputs and targets.
pub struct Workload {
    pub trainer: Trainer,
    pub batches: Vec<(Array, Array)>,
    eikonal: bool,
    pub setup: Duration,
}

impl Workload {
    /// Sets the field up, and takes its first step.
    pub fn new(device: &Device, config: &FieldConfig, rows: u32, eikonal: bool) -> Result<Self> {
        let spec = config.spec()?;
        let batches = (0..BATCHES).map(|number| batch(device, number, rows as usize, spec.inputs, spec.outputs()?));
        let batches: Vec<_> = batches.collect::<Result<_>>()?;
        device.finish()?;

        let start = Instant::now();
        let objective = if eikonal { with_eikonal_term() } else { config.loss.into() };
        let mut trainer = Trainer::new(Field::new(device, &spec)?, objective, &config.optimizer)?;
        trainer.step(&batches[0].0, &batches[0].1)?;
        device.finish()?;
        Ok(Self { trainer, batches, eikonal, setup: start.elapsed() })
    }

    pub fn measure(&mut self) -> Result<Times> {
        let Self { trainer, batches, .. } = self;
        let device = trainer.field().device().clone();
        let first_loss = trainer.status()?.loss;
        let train = time(&device, |turn| trainer.step(&batches[turn].0, &batches[turn].1))?;
        let status = trainer.status()?;
        if status.skipped_steps > 0 {
            log::warn!(
                "{} of {} steps had gradients that were not finite, and did less work",
                status.skipped_steps,
                status.steps
            );
        }

        let field = trainer.field();
        let mut outputs = Array::zeros(&device, batches[0].0.rows(), field.outputs())?;
        let infer = time(&device, |turn| match self.eikonal {
            true => field.infer_with_gradient(&batches[turn].0, 0).map(drop),
            false => field.infer_into(&batches[turn].0, &mut outputs),
        })?;
        Ok(Times {
            train_us: 1e6 * train.as_secs_f64(),
            infer_us: 1e6 * infer.as_secs_f64(),
            setup_seconds: self.setup.as_secs_f64(),
            first_loss,
            last_loss: status.loss,
        })
    }

    /// The median time of each launch of a training step.
    pub fn profile(&mut self) -> Result<Vec<(String, Duration)>> {
        let steps =
            self.batches.iter().map(|(inputs, targets)| self.trainer.profile(Batch::new(inputs).targets(targets)));
        let steps: Vec<_> = steps.collect::<Result<_>>()?;
        let launch = |index: usize| {
            let times = steps.iter().filter_map(|step| Some(step.get(index)?.1));
            (steps[0][index].0.clone(), median(times.collect()))
        };
        Ok((0..steps[0].len()).map(launch).collect())
    }
}

/// The time of one `step`, which is told whose turn it is among the batches.
pub fn time(device: &Device, mut step: impl FnMut(usize) -> Result<()>) -> Result<Duration> {
    let mut turns = (0..BATCHES).cycle();
    let mut run = |steps: usize| {
        let start = Instant::now();
        turns.by_ref().take(steps).try_for_each(&mut step)?;
        device.finish().map(|()| start.elapsed() / steps as u32)
    };
    let steps = if device.info().is_gpu {
        run(WARM_UP).map(|_| STEPS)?
    } else {
        (SHORT_RUN.div_duration_f64(run(BATCHES)?) as usize).clamp(1, STEPS)
    };
    (0..RUNS).map(|_| run(steps)).collect::<Result<_>>().map(median)
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn batch(device: &Device, number: usize, rows: usize, inputs: usize, outputs: usize) -> Result<(Array, Array)> {
    // The device says first whether it has room, so that the host is never asked for more than that.
    let mut arrays = (Array::zeros(device, rows, inputs)?, Array::zeros(device, rows, outputs)?);
    let (points, targets) = sample(number, rows, inputs, outputs);
    arrays.0.write(&points)?;
    arrays.1.write(&targets)?;
    Ok(arrays)
}

/// Inputs that are uniform in [0, 1), and as target j, 0.5 + 0.5·sin(20·s + j) for the sum s of the first three.
pub fn sample(number: usize, rows: usize, inputs: usize, outputs: usize) -> (Vec<f32>, Vec<f32>) {
    let count = rows * inputs;
    let points: Vec<_> = (0..count).into_par_iter().map(|index| uniform((number * count + index) as u64)).collect();
    let targets = points.par_chunks(inputs).flat_map_iter(|point| {
        let sum: f32 = point.iter().take(3).sum();
        (0..outputs).map(move |j| 0.5 + 0.5 * (20.0 * sum + j as f32).sin())
    });
    let targets = targets.collect();
    (points, targets)
}

/// The draw with this index of SplitMix64 (Steele et al. 2014), in [0, 1).
fn uniform(index: u64) -> f32 {
    let x = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (x >> 40) as f32 / (1 << 24) as f32
}

/// The mean squared error, and a penalty where the first output's gradient is not of length 1.
fn with_eikonal_term() -> Objective {
    Objective::new(|sample| {
        let errors = sample.outputs().iter().zip(sample.targets()).map(|(&output, &target)| output - target);
        let squares = errors.fold(sample.constant(0.0), |sum, error| sum + error * error);
        let gradient = sample.gradient(sample.outputs()[0]);
        let excess = gradient.iter().fold(sample.constant(1e-12), |sum, &g| sum + g * g).sqrt() - 1.0;
        squares / sample.outputs().len() as f32 + excess * excess * EIKONAL_WEIGHT
    })
}

//! The ops that the library prepares for real work on a GPU, caught by a backend that runs nothing.

use std::any::Any;
use std::sync::{Arc, LazyLock, Mutex};

use hashfield::demo::Demo;
use hashfield::nerf::NerfTrainer;
use hashfield::{Array, FieldConfig, Trainer};
use hashfield_core::backend::{Backend, BackendCounters, Executable, Pending, Timing};
use hashfield_core::op::Op;
use hashfield_core::{Device, DeviceInfo, Result, View};

use super::Work;
use super::jobs::DEFAULTS;
use crate::support::{Outcome, ensure};

/// A neural radiance cache: three kinds of encoding, under three nested optimizers.
const RADIANCE_CACHE: &str = r#"{
    "encoding": {"otype": "Composite", "nested": [
        {"otype": "HashGrid", "n_dims_to_encode": 3, "log2_hashmap_size": 12},
        {"otype": "OneBlob", "n_dims_to_encode": 5, "n_bins": 4},
        {"otype": "Identity"}]},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2},
    "loss": {"otype": "RelativeL2Luminance"},
    "optimizer": {"otype": "Ema", "nested": {"otype": "ExponentialDecay", "nested": {"otype": "Adam"}}}
}"#;

/// The encodings that look single rows up, in tables large and small.
const ROW_LOOKUPS: &str = r#"{
    "encoding": {"otype": "Composite", "nested": [
        {"otype": "Permutohedral", "n_dims_to_encode": 2, "n_levels": 2, "per_level_scale": 16},
        {"otype": "Octree", "n_dims_to_encode": 3, "max_depth": 2, "n_levels": 1}]},
    "network": {"n_neurons": 16, "n_hidden_layers": 1},
    "optimizer": {"otype": "Muon"}
}"#;

/// Its gradients outgrow a GPU's cache.
const LARGE_LATTICE: &str = r#"{
    "encoding": {"otype": "Permutohedral", "n_levels": 2, "n_features_per_level": 8},
    "network": {"n_neurons": 16, "n_hidden_layers": 1}
}"#;

const ROWS: usize = 100_000;

pub fn all() -> Vec<Work> {
    vec![
        work("nerf", nerf),
        work("trainer", trainer),
        work("row-lookups", |device| {
            let mut trainer = Trainer::from_config(device, &FieldConfig::parse(ROW_LOOKUPS)?.inputs(5).outputs(1))?;
            trainer.step(&Array::zeros(device, ROWS, 5)?, &Array::zeros(device, ROWS, 1)?)
        }),
        work("large-lattice", |device| {
            let config = FieldConfig::parse(LARGE_LATTICE)?.inputs(4).outputs(1);
            Trainer::from_config(device, &config)?
                .step(&Array::zeros(device, ROWS, 4)?, &Array::zeros(device, ROWS, 1)?)
        }),
        work("self-check", |device| device.run(&hashfield_core::check::ops(device)?)),
        work("deterministic", |device| trainer(&device.clone().deterministic())),
    ]
}

/// All that the command can do with each task's default model.
pub fn defaults() -> Vec<Work> {
    DEFAULTS.map(|(name, job)| work(&format!("default-{name}"), move |device| job.run(device))).into()
}

fn nerf(device: &Device) -> Result<()> {
    let scene = Demo::new().size(16).views(4, 1).scene()?;
    let mut trainer = NerfTrainer::options().start(device, &scene)?;
    trainer.step()?;
    trainer.model().render(scene.test()[0].camera()).map(drop)
}

pub fn trainer(device: &Device) -> Result<()> {
    let mut trainer = Trainer::from_config(device, &FieldConfig::parse(RADIANCE_CACHE)?.inputs(14).outputs(3))?;
    let inputs = Array::zeros(device, ROWS, 14)?;
    trainer.step(&inputs, &Array::zeros(device, ROWS, 3)?)?;
    trainer.field().infer(&inputs).map(drop)
}

fn work(name: &str, program: impl FnOnce(&Device) -> Result<()> + Send + Sync + 'static) -> Work {
    let ops = LazyLock::new(move || record(program));
    (format!("programs/{name}"), Arc::new(move || (*ops).clone()))
}

pub fn record(program: impl FnOnce(&Device) -> Result<()>) -> Outcome<Vec<Op>> {
    let mut info = DeviceInfo::new("recorder", "a recorder".into(), String::new());
    (info.is_gpu, info.prefers_half) = (true, true);
    info.max_buffer_words = hashfield_shaders::Capabilities::BASELINE.binding_words;
    let ops = Arc::new(Mutex::new(Vec::new()));
    program(&Device::new(Recorder { info, ops: ops.clone() }))?;
    let ops = ops.lock()?.clone();
    ensure(!ops.is_empty(), || "the program prepared no op".into())?;
    Ok(ops)
}

/// Its buffers always read as zero.
struct Recorder {
    info: DeviceInfo,
    ops: Arc<Mutex<Vec<Op>>>,
}

struct Idle;

impl Backend for Recorder {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, _: &str, _: u32) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(()))
    }

    fn write(&self, _: &View, _: &[u32]) -> Result<()> {
        Ok(())
    }

    fn read(&self, view: &View) -> Result<Box<dyn Pending>> {
        Ok(Box::new(vec![0; view.words() as usize]))
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        self.ops.lock().expect("recording does not panic").extend_from_slice(ops);
        Ok(Box::new(Idle))
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn counters(&self) -> BackendCounters {
        BackendCounters::default()
    }
}

impl Executable for Idle {
    fn run(&self) -> Result<()> {
        Ok(())
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        Ok(Vec::new())
    }
}

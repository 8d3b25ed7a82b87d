//! The options that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use hashfield::nerf::Budget;
use hashfield::{Backend, Device, DeviceRequest, FieldConfig, Result, Scene, Tier};

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// auto, cuda, wgpu or cpu. auto takes CUDA, else a hardware wgpu adapter, else the CPU
    #[arg(long, default_value = "auto", value_name = "NAME")]
    pub backend: Backend,
    /// Which of the backend's devices, as `hashfield devices` numbers them
    #[arg(long = "device", value_name = "N")]
    pub index: Option<usize>,
    /// For wgpu: baseline, native or matrix [default: the best that the adapter has]
    #[arg(long, value_name = "NAME")]
    pub tier: Option<Tier>,
}

impl DeviceArgs {
    pub fn open(&self) -> Result<Device> {
        let mut request = DeviceRequest::new(self.backend);
        if let Some(index) = self.index {
            request = request.index(index);
        }
        if let Some(tier) = self.tier {
            request = request.tier(tier);
        }
        request.open()
    }
}

#[derive(Args)]
pub struct BudgetArgs {
    /// Train for this many steps
    #[arg(long, value_name = "N", conflicts_with = "seconds", allow_negative_numbers = true)]
    steps: Option<u64>,
    /// Train for this long; loading, compiling and saving do not count
    #[arg(long, value_name = "S", value_parser = seconds, allow_negative_numbers = true)]
    seconds: Option<f64>,
}

impl BudgetArgs {
    pub fn get(&self) -> Option<Budget> {
        self.steps.map(Budget::Steps).or(self.seconds.map(Budget::Seconds))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Posed photos")]
pub struct SceneArgs {
    /// Shrink the photos by this factor
    #[arg(long, value_name = "K", value_parser = positive, allow_negative_numbers = true)]
    downscale: Option<u32>,
    /// Without a test split, hold out every N-th photo by name; 0 holds out none [default: 8]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    holdout: Option<usize>,
    /// The folder of the photos, if it is not beside the poses
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
}

impl SceneArgs {
    pub fn open(&self, path: &Path) -> Result<Scene> {
        let mut options = Scene::options().downscale(self.downscale.unwrap_or(1));
        if let Some(holdout) = self.holdout {
            options = options.holdout(holdout);
        }
        if let Some(images) = &self.images {
            options = options.images(images);
        }
        options.open(path)
    }

    /// As [`open`](Self::open), with a warning for what was left out or assumed.
    pub fn open_and_warn(&self, path: &Path) -> Result<Scene> {
        let scene = self.open(path)?;
        let report = scene.report();
        report.notes.iter().for_each(|note| log::warn!("{note}"));
        match report.skipped.as_slice() {
            [] => {}
            [only] => log::warn!("{} is skipped: {}", only.name, only.cause),
            all @ [first, ..] => log::warn!(
                "{} frames are skipped, such as {}: {}. `hashfield inspect` lists them",
                all.len(),
                first.name,
                first.cause
            ),
        }
        Ok(scene)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Configs")]
pub struct DimensionArgs {
    /// The field's number of inputs, instead of the config's n_input_dims
    #[arg(long, value_name = "N", value_parser = positive)]
    inputs: Option<u32>,
    /// The field's number of outputs, instead of the config's n_output_dims
    #[arg(long, value_name = "N", value_parser = positive)]
    outputs: Option<u32>,
}

impl DimensionArgs {
    pub fn apply(&self, mut config: FieldConfig) -> FieldConfig {
        config.inputs = self.inputs.map(|count| count as usize).or(config.inputs);
        config.outputs = self.outputs.map(|count| count as usize).or(config.outputs);
        config
    }
}

pub fn positive(text: &str) -> Result<u32, String> {
    let number = text.parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| format!("it must be a whole number from 1 to {}", u32::MAX))
}

pub fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..f64::INFINITY).contains(seconds));
    seconds.ok_or_else(|| "it must be a number of seconds, 0 or more".to_owned())
}

/// `262144` or `2^18`.
pub fn batch(text: &str) -> Result<u32, String> {
    let rows = match text.strip_prefix("2^") {
        Some(power) => power.parse().ok().and_then(|power| 1u32.checked_shl(power)),
        None => text.parse().ok(),
    };
    let rows = rows.filter(|rows| (1..=1 << 24).contains(rows));
    rows.ok_or_else(|| "it must be from 1 to 2^24, written as 262144 or as 2^18".to_owned())
}

/// Lengths along several axes.
#[derive(Clone)]
pub struct Size(pub Vec<u32>);

/// `800x600` or `64x64x32`.
pub fn size(text: &str) -> Result<Size, String> {
    let sides: Result<_, _> =
        text.split(['x', 'X', '×', ',']).map(|side| positive(side.trim())).collect();
    sides
        .map(Size)
        .map_err(|_| "it must be positive lengths, such as 800x600 or 64x64x32".to_owned())
}

impl Size {
    /// The lengths, if the `option` has as many as there are axes.
    pub fn axes<const N: usize>(&self, option: &str) -> Result<[u32; N]> {
        self.0.as_slice().try_into().map_err(|_| {
            hashfield::Error::invalid(format!(
                "{option} needs {N} lengths here, but has {}",
                self.0.len()
            ))
        })
    }
}

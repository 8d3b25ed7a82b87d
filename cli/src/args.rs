//! The options that several commands share.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use hashfield::nerf::Budget;
use hashfield::{Backend, Device, DeviceRequest, Error, FieldConfig, Result, Scalar, Scene, Tier, Volume};

use crate::task::Task;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// auto, cuda, wgpu or cpu. auto takes CUDA, else a hardware wgpu adapter, else the CPU
    #[arg(long, default_value = "auto", value_name = "NAME")]
    pub backend: Backend,
    /// Which of the backend's devices, as `hashfield devices` numbers them
    #[arg(long = "device", value_name = "N")]
    pub index: Option<usize>,
    /// For wgpu: baseline, native or matrix [default: the best that passes the self-check]
    #[arg(long, value_name = "NAME")]
    pub tier: Option<Tier>,
}

impl DeviceArgs {
    pub fn open(&self) -> Result<Device> {
        self.request().open()
    }

    pub fn request(&self) -> DeviceRequest {
        let mut request = DeviceRequest::new(self.backend);
        if let Some(index) = self.index {
            request = request.index(index);
        }
        if let Some(tier) = self.tier {
            request = request.tier(tier);
        }
        request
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
pub struct InputArgs {
    #[command(flatten)]
    pub scene: SceneArgs,
    /// The voxels along x, y and z, unless the file's name gives them
    #[arg(long, value_name = "XxYxZ", value_parser = size, help_heading = "Raw volumes")]
    dims: Option<Size>,
    /// The type of the numbers, such as u8, i16 or f32 [default: by the file's name, or its length and contents]
    #[arg(long, value_name = "TYPE", requires = "dims", help_heading = "Raw volumes")]
    dtype: Option<Scalar>,
}

impl InputArgs {
    /// The task for an input, which must suit the options that were given.
    pub fn task(&self, path: &Path) -> Result<Task> {
        let task = if self.dims.is_some() { Task::Volume } else { Task::of_input(path)? };
        match self.scene.given().filter(|_| task != Task::Nerf) {
            Some(option) => {
                Err(Error::file(path, format!("{option} is for posed photos, and this is {}", task.input())))
            }
            None => Ok(task),
        }
    }

    pub fn volume(&self, path: &Path) -> Result<Volume> {
        match &self.dims {
            Some(dims) => Volume::open_raw(path, dims.axes("--dims")?, self.dtype),
            None => Volume::open(path),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Posed photos")]
pub struct SceneArgs {
    /// Shrink the photos by this factor
    #[arg(long, value_name = "K", value_parser = positive, allow_negative_numbers = true)]
    downscale: Option<u32>,
    /// Without a test split, hold out every N-th photo by name; 0 holds out none [default: as the model was trained, or 8]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    holdout: Option<usize>,
    /// The folder of the photos, if it is not beside the poses
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
}

impl SceneArgs {
    /// Whether the user has chosen the views to hold out.
    pub fn has_holdout(&self) -> bool {
        self.holdout.is_some()
    }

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

    pub fn given(&self) -> Option<&'static str> {
        first_given([
            ("--downscale", self.downscale.is_some_and(|factor| factor > 1)),
            ("--holdout", self.holdout.is_some_and(|holdout| holdout > 0)),
            ("--images", self.images.is_some()),
        ])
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

/// The word by which the command line knows a value.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

pub fn first_given<const N: usize>(options: [(&'static str, bool); N]) -> Option<&'static str> {
    options.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
}

pub fn positive(text: &str) -> Result<u32, String> {
    let number = text.parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| format!("it must be a whole number from 1 to {}", u32::MAX))
}

pub fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..f64::INFINITY).contains(seconds));
    seconds.ok_or_else(|| "it must be a number of seconds, 0 or more".to_owned())
}

/// The bytes in so many GiB.
pub fn gibibytes(text: &str) -> Result<u64, String> {
    let amount = text.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount > 0.0);
    let bytes = amount.map(|amount| (amount * f64::from(1 << 30)) as u64);
    bytes.ok_or_else(|| "it must be a positive number of GiB, such as 6 or 0.5".to_owned())
}

/// `200kB`, `1.5 MiB` or `4096`.
pub fn bytes(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>()
        .map(|size| size.0)
        .map_err(|_| "it must be a size, such as 200kB or 1.5MiB".to_owned())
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
    let sides: Result<_, _> = text.split(['x', 'X', '×', ',']).map(|side| positive(side.trim())).collect();
    sides.map(Size).map_err(|_| "it must be positive lengths, such as 800x600 or 64x64x32".to_owned())
}

impl Size {
    /// The lengths, if the `option` has as many as there are axes.
    pub fn axes<const N: usize>(&self, option: &str) -> Result<[u32; N]> {
        self.0
            .as_slice()
            .try_into()
            .map_err(|_| Error::invalid(format!("{option} needs {N} lengths here, but has {}", self.0.len())))
    }
}

/// The lowest and highest corners of a box.
pub fn crop(text: &str) -> Result<[[f64; 3]; 2], &'static str> {
    let words = text.split([',', ' ']).filter(|word| !word.is_empty());
    match words.map(str::parse).collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[x0, y0, z0, x1, y1, z1]) => Ok([[x0, y0, z0], [x1, y1, z1]]),
        _ => Err("it must be six numbers, the lowest corner and then the highest, such as -1,-1,0,1,1,2"),
    }
}

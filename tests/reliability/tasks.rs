//! A tiny run of each task, behind one interface.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use hashfield::demo::Demo;
use hashfield::fit::{Fit, FitConfig, FitOptions};
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfTrainer};
use hashfield::sdf::{Sdf, SdfConfig, SdfTrainer};
use hashfield::{Device, Mesh, Result, Scene, Volume};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::support::{Outcome, ensure};

static SCENE: LazyLock<Scene> = LazyLock::new(|| Demo::new().size(12).views(6, 1).scene().unwrap());
static MESH: LazyLock<Mesh> = LazyLock::new(|| {
    let corners = vec![[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    Mesh::new(corners, vec![[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]).unwrap()
});
static VOLUME: LazyLock<Volume> =
    LazyLock::new(|| Volume::new([6, 5, 4], 1, (0..120).map(|i| (i as f32).sin()).collect()).unwrap());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Nerf,
    /// A radiance field with contraction, proposals, distortion and every refinement.
    Unbounded,
    Neus,
    Sdf,
    Volume,
}

/// Where a run begins.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// A config, for a run of so many steps.
    Config(&'a Value, u64),
    Model(&'a Path),
}

/// Takes `$steps` steps of a run, and saves it. Gives the steps that the model has had, and how many were skipped.
macro_rules! train {
    ($options:expr, $config:ty, $device:expr, $input:expr, $origin:expr, $steps:expr, $path:expr) => {{
        let mut trainer = match $origin {
            Origin::Config(config, horizon) => {
                let options = $options.config(<$config>::parse(&config.to_string())?);
                options.budget(Budget::Steps(horizon)).start($device, $input)?
            }
            Origin::Model(path) => $options.resume($device, $input, path)?,
        };
        (0..$steps).try_for_each(|_| trainer.step())?;
        trainer.save($path)?;
        trainer.progress().map(|progress| [progress.steps, progress.skipped_steps])
    }};
}

impl Task {
    pub const ALL: [Self; 5] = [Self::Nerf, Self::Unbounded, Self::Neus, Self::Sdf, Self::Volume];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn config(self) -> Value {
        let mut config = json!({
            "encoding": { "otype": "HashGrid", "n_levels": 2, "n_features_per_level": 4, "log2_hashmap_size": 8,
                          "base_resolution": 4, "per_level_scale": 3 },
            "network": { "n_neurons": 16, "n_hidden_layers": 1 },
        });
        if let Self::Nerf | Self::Unbounded | Self::Neus = self {
            config["dir_encoding"] = json!({ "otype": "SphericalHarmonics", "degree": 2 });
            config["rgb_network"] = config["network"].clone();
            config["nerf"] = json!({ "batch": 512, "step_length": 0.05, "occupancy_resolution": 16, "focus": 1,
                                     "occupancy_warmup": 0 });
        }
        match self {
            Self::Unbounded => {
                config["nerf"] = json!({ "batch": 512, "occupancy_resolution": 16, "contraction": true, "proposals": 1,
                                         "proposal_samples": 16, "ray_samples": 8, "distortion": 0.01 });
                config["refine"] = json!({ "poses": true, "exposure": true, "appearance": true });
            }
            Self::Neus => config["neus"] = json!({}),
            Self::Sdf => config["sdf"] = json!({ "batch": 512, "finest_resolution": 32, "anchors": 256 }),
            Self::Nerf | Self::Volume => {}
        }
        config
    }

    /// Takes `steps` steps and saves. Returns the steps that the model has had, and how many of them were skipped.
    pub fn train(self, device: &Device, origin: Origin, steps: u64, path: &Path) -> Result<[u64; 2]> {
        match self {
            Self::Nerf | Self::Unbounded | Self::Neus => {
                train!(NerfTrainer::options(), NerfConfig, device, &SCENE, origin, steps, path)
            }
            Self::Sdf => train!(SdfTrainer::options(), SdfConfig, device, &MESH, origin, steps, path),
            Self::Volume => train!(FitOptions::new(), FitConfig, device, &*VOLUME, origin, steps, path),
        }
    }

    /// Loads a model, and does a little of what it is for.
    pub fn apply(self, device: &Device, path: &Path) -> Result<()> {
        match self {
            Self::Nerf | Self::Unbounded | Self::Neus => {
                let model = Nerf::load(device, path)?;
                model.orbit(1).iter().try_for_each(|camera| model.render(&camera.resized([4, 4])).map(drop))
            }
            Self::Sdf => Sdf::load(device, path)?.query(&[[0.1, 0.2, 0.3], [9.0; 3]]).map(drop),
            Self::Volume => Fit::<Volume>::load(device, path)?.render([2; 3]).map(drop),
        }
    }
}

/// The bytes of a model's tensors, by name.
pub fn tensors(path: &Path) -> Outcome<BTreeMap<String, Vec<u8>>> {
    let bytes = std::fs::read(path)?;
    Ok(SafeTensors::deserialize(&bytes)?.iter().map(|(name, view)| (name.to_owned(), view.data().to_vec())).collect())
}

/// Requires the same bits in the `chosen` tensors of two models.
pub fn same_tensors(a: &Path, b: &Path, chosen: impl Fn(&str) -> bool) -> Outcome {
    let (a, b) = (tensors(a)?, tensors(b)?);
    let names: Vec<_> = a.keys().filter(|name| chosen(name)).collect();
    let differing: Vec<_> = names.iter().filter(|&&name| a.get(name) != b.get(name)).collect();
    ensure(differing.is_empty() && !names.is_empty(), || format!("of {} tensors, {differing:?} differ", names.len()))
}

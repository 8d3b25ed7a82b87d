//! Config files for signed distance fields, and the defaults that fill their gaps.

use super::Place;
use crate::Mesh;
use crate::config::{Document, Section, Setting};
use crate::spec::{Adam, Encoding, FieldSpec, GridSpec, Loss, Network, OctreeCells, Optimizer, Precision, Wrapper};
use crate::tasks::sizing::Sizing;
use crate::train::{Config, Kind};
use crate::{DeviceInfo, Result};
use serde_json::{Value, json};

use super::Budget;
use crate::tasks::octrees::inheriting;
use crate::tasks::settings::settings;

/// The finest resolution on a GPU, which is also what instant-ngp's config files expect.
const GPU_RESOLUTION: u32 = 2048;
/// The same for the CPU, given a minute on two cores. It grows with the cube root of the work.
const CPU_RESOLUTION: f64 = 320.0;
const CPU_CORE_SECONDS: f64 = 120.0;
/// What a step of the default batch costs the CPU, for budgets in steps.
const CPU_CORE_SECONDS_PER_STEP: f64 = 0.02;

settings! {
    /// The samples in a step.
    batch: u32 = Settings::BATCHES,
    /// Cells along the cube on the finest level of a grid that has no `per_level_scale`.
    finest_resolution: u32 = 16..=65_536,
    /// The share of a batch that lies away from the surface.
    far_share: f32 = 0.01..=0.99,
    /// The share of the rest that lies exactly on it.
    surface_share: f32 = 0.0..=1.0,
    /// The others' mean distance from it, in finest cells.
    band: f32 = 0.01..=64.0,
    /// How many points away from the surface have their distance measured beforehand.
    anchors: u32 = 256..=1 << 21,
    /// The weight of the gradient's length being 1, per finest cell.
    eikonal: f32 = 0.0..=1000.0,
    /// The weight of the gradient being the true one, likewise.
    alignment: f32 = 0.0..=1000.0,
    /// The share of the horizon over which a grid's levels come in, coarse to fine.
    level_ramp: f32 = 0.0..=1.0,
    /// Multiplies the optimizer's learning rate.
    rate: f32 = 0.0..=1000.0,
    /// The share of the rate that remains at the horizon.
    final_rate: f32 = 1e-6..=1.0,
    /// What lies far from the rest of the input is left out if it is no more than this share of it.
    stray_share: f32 = 0.0..=0.25,
    /// Whether what the surface encloses is air, and the solid lies around it.
    room: bool = false..=true,
}

impl Settings {
    pub const BATCHES: std::ops::RangeInclusive<u32> = 256..=1 << 22;

    /// What multiplies the learning rate a `fraction` of the way to the horizon. The error falls with the rate, so each
    /// halving gets the same time.
    pub fn rate_at(&self, fraction: f32) -> f32 {
        self.rate * self.final_rate.powf(((fraction - 0.25) / 0.75).max(0.0))
    }
}

/// What to use instead of the defaults, in the format of tiny-cuda-nn's and instant-ngp's config files.
///
/// Each of the sections `encoding`, `network`, `loss` and `optimizer` replaces a default whole. The section `sdf`
/// changes only the settings that it names. `docs/surfaces.md` lists them.
pub type SdfConfig = Config<SdfKind>;

/// Says that options or a config are for a signed distance field.
#[derive(Clone, Copy, Debug, Default)]
pub struct SdfKind;

impl Kind for SdfKind {
    fn warnings(document: &Document) -> Result<Vec<String>> {
        Ok(document.extract(|root| Recipe::nominal().overridden(root))?.1)
    }
}

impl SdfConfig {
    /// The settings that decide what the input's body is, which the defaults depend on: `stray_share`, and `room` if
    /// it is given.
    pub(super) fn body(&self) -> Result<(f32, Option<bool>)> {
        let Settings { stray_share, room, .. } = self.recipe(Recipe::nominal())?.settings;
        Ok((stray_share, self.document.as_ref().filter(|it| !it.value()["sdf"]["room"].is_null()).map(|_| room)))
    }

    /// `base`, with what this config says instead.
    pub(super) fn recipe(&self, base: Recipe) -> Result<Recipe> {
        let empty = Document::from_value(json!({}))?;
        Ok(self.document.as_ref().unwrap_or(&empty).extract(|root| base.overridden(root))?.0)
    }
}

/// Everything that decides what a model is and how it trains.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Recipe {
    encoding: Encoding,
    network: Network,
    precision: Precision,
    pub loss: Loss,
    pub optimizer: Optimizer,
    pub settings: Settings,
}

impl Recipe {
    /// The defaults for a device, the time given and, for a point cloud, its spacing in grid space.
    pub fn suiting(device: &DeviceInfo, budget: Budget, spacing: Option<f64>) -> Self {
        let core_seconds = match budget {
            Budget::Steps(steps) => steps as f64 * CPU_CORE_SECONDS_PER_STEP,
            Budget::Seconds(seconds) => seconds * rayon::current_num_threads() as f64,
        };
        let share = budget.share_on(device);
        let affordable = match device.is_gpu {
            true => f64::from(GPU_RESOLUTION) * share.cbrt(),
            false => CPU_RESOLUTION * (core_seconds / CPU_CORE_SECONDS).cbrt(),
        };
        // Cells much finer than a cloud would learn the edges of its patches.
        let resolution = affordable.min(spacing.map_or(f64::MAX, f64::recip)) as u32;
        Self::new(device.is_gpu, resolution.clamp(32, GPU_RESOLUTION), share)
    }

    /// The recipe with the encoding that fills a compact file of so many `bytes`.
    pub fn sized(self, device: &DeviceInfo, bytes: u64) -> Result<Self> {
        /// What the config and the thumbnail take at most.
        const OTHER_BYTES: u64 = 4000;
        let grid = GridSpec::hash().levels(if device.is_gpu { 12 } else { 6 }).features(2).base_resolution(8).bits(6);
        let sizing = Sizing {
            grid,
            dimensions: 3,
            resolution: self.settings.finest_resolution.into(),
            other_bytes: OTHER_BYTES,
        };
        let with = |encoding: &Encoding| Self { encoding: encoding.clone(), ..self.clone() };
        Ok(with(&sizing.fill(bytes, Encoding::from, |encoding| with(encoding).spec().parameters())?))
    }

    /// The recipe with any octree built around `mesh`.
    pub fn around(self, mesh: &Mesh, place: &Place) -> Result<Self> {
        let points: Vec<_> = mesh.positions().iter().map(|&point| place.grid_point(point.into()).as_vec3()).collect();
        let cells = &mut |depth| {
            let on_triangle = |triangle: &[u32; 3]| {
                let [a, b, c] = triangle.map(|corner| points[corner as usize]);
                let parts = (a.distance(b).max(a.distance(c)) * (2u32 << depth) as f32) as u32 + 1;
                let row = move |i: u32| {
                    (0..=parts - i).map(move |j| a + ((b - a) * i as f32 + (c - a) * j as f32) / parts as f32)
                };
                (0..=parts).flat_map(row)
            };
            let all = points.iter().copied().chain(mesh.triangles().iter().flat_map(on_triangle));
            OctreeCells::containing(all.map(Into::into), depth)
        };
        Ok(Self { encoding: self.encoding.around(cells)?, ..self })
    }

    fn nominal() -> Self {
        Self::new(true, GPU_RESOLUTION, 1.0)
    }

    /// `share` is of a GPU's full batch.
    fn new(is_gpu: bool, finest_resolution: u32, share: f64) -> Self {
        // A surface grows with the square of the resolution. The room beyond it keeps the normals true away from it.
        let log2_entries = (2.0 * f64::from(finest_resolution).log2()).round() as u32 + 3;
        let grid = GridSpec::hash()
            .levels(if is_gpu { 8 } else { 4 })
            .features(4)
            .log2_hashmap_size(log2_entries.clamp(12, if is_gpu { 19 } else { 16 }))
            .base_resolution(if finest_resolution < 512 { 8 } else { 16 });
        Self {
            encoding: grid.into(),
            network: if is_gpu { Network::new(64, 2) } else { Network::new(32, 1) },
            precision: Precision::F16,
            loss: Loss::Mape,
            optimizer: Adam::new(if is_gpu { 2e-3 } else { 5e-3 }).beta2(0.99).epsilon(1e-15).into(),
            settings: Settings {
                batch: if is_gpu { (f64::from(1 << 18) * share) as u32 } else { 1 << 13 },
                finest_resolution,
                far_share: 0.25,
                surface_share: 0.5,
                band: 0.5,
                anchors: (finest_resolution * 256).min(if is_gpu { 1 << 19 } else { 1 << 17 }),
                eikonal: 0.05,
                alignment: 0.2,
                level_ramp: 0.2,
                rate: 1.0,
                final_rate: if is_gpu { 0.002 } else { 0.01 },
                stray_share: 0.01,
                room: false,
            },
        }
    }

    /// The recipe that [`write`](Self::write) gave `value` for.
    pub fn from_value(value: Value) -> Result<Self> {
        Ok(Document::from_value(value)?.extract(|root| Self::nominal().overridden(root))?.0)
    }

    /// The config that leaves nothing open.
    pub fn write(&self) -> Value {
        json!({
            "encoding": self.encoding,
            "network": self.network,
            "precision": self.precision.write(),
            "loss": self.loss,
            "optimizer": self.optimizer,
            "sdf": self.settings.write(),
        })
    }

    pub fn spec(&self) -> FieldSpec {
        let field = FieldSpec::new(3, self.encoding.clone());
        field.network(self.network.clone(), 1).precision(self.precision)
    }

    fn overridden(mut self, root: &mut Section) -> Result<Self> {
        if let Some(optimizer) = root.get::<Optimizer>("optimizer")? {
            if optimizer.wrappers.iter().any(|wrapper| matches!(wrapper, Wrapper::Decay(_))) {
                // The config has a schedule of its own.
                self.settings.final_rate = 1.0;
            }
            self.optimizer = optimizer;
        }
        let settings = match root.raw("sdf") {
            Some((value, place)) => place.object(value, |section| self.settings.read_keys(section))?,
            None => self.settings,
        };
        let recipe = Self {
            encoding: inheriting(root.or("encoding", self.encoding.clone())?, &self.encoding)
                .reaching(settings.finest_resolution.into()),
            network: root.or("network", self.network)?,
            precision: root.or("precision", self.precision)?,
            loss: root.or("loss", self.loss)?,
            optimizer: self.optimizer,
            settings,
        };
        recipe.loss.validate("loss", Some(1))?;
        recipe.spec().parameters().map(|_| recipe)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_describes_every_setting() {
        let manual = include_str!("../../../docs/surfaces.md");
        for key in super::Settings::KEYS {
            assert!(manual.contains(&format!("| `{key}` |")), "{key}");
        }
    }
}

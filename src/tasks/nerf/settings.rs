//! Every tunable number of the task: the section `nerf` of a config. `docs/nerf.md` describes them for users.

use crate::Result;
use crate::config::Section;

use super::tone::Tone;
use crate::rays::{Cells, Steps};
use crate::tasks::settings::settings;

/// The most intervals that the marching ops cut a ray into.
pub(super) const MAX_STEPS: u32 = 8192;

settings! {
    /// The samples that get a gradient in one step.
    batch: u32 = Settings::BATCHES,
    /// The share of `batch` that training starts with. It grows geometrically, to all of it at the horizon.
    first_batch: f32 = 0.01..=1.0,
    /// Under a time budget, the batch shrinks until this many steps fit, but not below an eighth.
    min_steps: u32 = 0..=1_000_000,
    /// How many samples may be marched for each one of `batch`.
    max_marched: f32 = 1.0..=64.0,
    /// A ray whose error is below this multiple of the mean gets a gradient only by chance, and a larger one then.
    focus: f32 = 0.0..=16.0,
    /// The rays through each pixel, whose mean is compared with it.
    pixel_rays: u32 = 1..=16,
    /// If those are several, their standard deviation along each axis, in pixels.
    pixel_blur: f32 = 0.0..=4.0,

    /// Whether the colour network also gets the direction's products with vectors that the density network gives.
    lobes: bool = false..=true,
    /// Whether colours may be of any brightness.
    hdr: bool = false..=true,
    /// If so, whether they are linear light, in place of sRGB values; and the light that an untrained field then gives.
    linear: bool = false..=true,
    typical_light: f32 = 1e-9..=1e9,

    /// The shortest interval of a ray.
    step_length: f32 = 1e-4..=0.25,
    /// An interval's length over its distance from the camera, where that is longer.
    cone: f32 = 0.0..=0.25,
    /// How far from the camera rays start.
    near: f32 = 0.0..=1e6,
    /// The transmittance at which a training ray ends.
    cutoff: f32 = 0.0..=0.5,
    /// Multiplies `step_length` and `cone` in renders.
    render_step: f32 = 0.125..=8.0,
    /// Cells per unit of length on the finest level of a grid that has no `per_level_scale`.
    finest_resolution: u32 = 16..=65_536,
    /// The logarithm of the density that an untrained field has.
    density_bias: f32 = -10.0..=10.0,
    /// Whether the encodings cover all of space, contracted, in place of the scene's box.
    contraction: bool = false..=true,

    /// How many proposal networks place the samples. With none, rays step through the occupied cells.
    proposals: u32 = 0..=2,
    /// The first network's samples on each ray. The second has half as many.
    proposal_samples: u32 = 8..=1024,
    /// The samples on each ray that the proposals give the field.
    ray_samples: u32 = 4..=1024,
    /// Cells per unit of length on the finest level of the last network. One before it has half as many.
    proposal_resolution: u32 = 16..=4096,
    /// The weight that is spread over each ray, so that some samples look where a proposal sees nothing.
    proposal_padding: f32 = 0.0..=16.0,
    /// In an open scene, the distance beyond which proposals and distortion go by its reciprocal.
    even_reach: f32 = 0.01..=1000.0,

    /// Cells along a side of each cascade.
    occupancy_resolution: u32 = 16..=256,
    /// The optical thickness across a cell of the first cascade above which a cell is occupied.
    occupancy_threshold: f32 = 1e-6..=10.0,
    /// What a cell's density is multiplied by when it is probed again.
    occupancy_decay: f32 = 0.0..=1.0,
    /// Steps between updates.
    occupancy_interval: u32 = 1..=1024,
    /// Empty space is probed once in so many updates.
    occupancy_revisit: u32 = 1..=1024,
    /// For this many steps, updates are four times as frequent.
    occupancy_warmup: u32 = 0..=1_000_000,

    /// Multiplies the optimizer's learning rate.
    rate: f32 = 0.0..=1000.0,
    /// The steps over which the rate rises from zero.
    rate_warmup: u32 = 0..=1_000_000,
    /// The share of the horizon after which the rate falls.
    anneal_start: f32 = 0.0..=1.0,
    /// The rate falls like the time left to this power.
    anneal_power: f32 = 0.1..=10.0,
    /// The share of the rate that remains at the horizon.
    final_rate: f32 = 0.0..=1.0,

    /// The weight of the depth maps.
    depth_weight: f32 = 0.0..=100.0,
    /// The weight of the penalty on density anywhere.
    sparsity: f32 = 0.0..=10.0,
    /// The weight of the penalty on a ray's colour coming from outside the range that the sparse points leave it.
    depth_prior: f32 = 0.0..=10.0,
    /// The share of that which remains at the horizon.
    final_prior: f32 = 1e-3..=1.0,
    /// The weight of the penalty on a ray's colour coming from several depths.
    spread: f32 = 0.0..=10.0,
    /// The steps over which it rises from zero.
    spread_warmup: u32 = 0..=1_000_000,
    /// The weight of the distortion loss, which does the same from all pairs of samples.
    distortion: f32 = 0.0..=10.0,
    /// Closer to the camera than this, gradients shrink with the square of the distance.
    near_damping: f32 = 0.0..=1000.0,
}

impl Settings {
    pub const BATCHES: std::ops::RangeInclusive<u32> = 256..=1 << 22;

    /// These settings with what `section` says instead, for a scene of `cascades` cascades.
    pub fn overridden(self, section: &mut Section, cascades: u32) -> Result<Self> {
        let settings = self.read_keys(section)?;
        let refuse = |key, cause: String| Err(section.place().key(key).error(cause));
        if !settings.occupancy_resolution.is_multiple_of(16) {
            let cause = format!("is {}, but must be a multiple of 16", settings.occupancy_resolution);
            return refuse("occupancy_resolution", cause);
        }
        let cells = settings.cells(cascades)?;
        let [length, cone] = settings.render_steps();
        let steps = settings.steps().to_cross(cells).max(Steps::new(length).cone(cone).to_cross(cells));
        if steps > MAX_STEPS {
            let Self { step_length, cone, render_step, .. } = settings;
            let cause = format!(
                "is {step_length}, which with a cone of {cone} and a render_step of {render_step} cuts a ray into \
                 {steps} intervals; at most {MAX_STEPS} are allowed"
            );
            return refuse("step_length", cause);
        }
        Ok(settings)
    }

    /// Whether where along a ray its colour comes from adds to its loss.
    pub fn is_penalised(&self) -> bool {
        self.depth_prior > 0.0 || self.spread > 0.0
    }

    pub fn tone(&self) -> Tone {
        match (self.hdr, self.linear) {
            (false, _) => Tone::Srgb,
            (true, false) => Tone::Unclipped,
            (true, true) => Tone::Linear(self.typical_light),
        }
    }

    pub fn cells(&self, cascades: u32) -> Result<Cells> {
        Cells::new(self.occupancy_resolution, cascades)
    }

    pub fn steps(&self) -> Steps {
        Steps::new(self.step_length).cone(self.cone)
    }

    /// The length and the cone of the steps in renders.
    pub fn render_steps(&self) -> [f32; 2] {
        [self.step_length * self.render_step, (self.cone * self.render_step).min(1.0)]
    }

    /// The side that the encodings' unit cube would have in grid space, if it were nowhere contracted.
    pub fn encoded_side(&self, aabb_scale: u32) -> u32 {
        if self.contraction { 2 } else { aabb_scale }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_describes_every_setting() {
        let manual = include_str!("../../../docs/nerf.md");
        for key in Settings::KEYS {
            assert!(manual.contains(&format!("| `{key}` |")), "{key}");
        }
    }
}

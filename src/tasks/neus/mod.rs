//! The shading of NeuS (Wang et al. 2021): inside the unit cube, opacity comes from a signed distance.
//!
//! The distance is that to a sphere plus the network's first output, so it starts exact whatever the network is. Beyond
//! the cube, the second output is an ordinary density, which takes up the rest of the world.

pub(super) mod points;

use crate::Result;
use crate::model::{Layout, Scalars};
use crate::{Flag, Real};

use super::nerf::shading::{Point, Shading};
use super::settings::settings;
use crate::rays::{Sample, Triple};
use crate::rays::{dot, length, unit};

/// The name of the one scalar that is learned besides the field.
const SHARPNESS: &str = "sharpness";
/// The radius of the sphere that the surface starts as, and of the hollow one that a room does.
const RADIUS: f32 = 0.4;
const HOLLOW_RADIUS: f32 = 0.5;
/// The distance that an output of 1 stands for. Rates that suit a log-density then suit the distance too.
const OUTPUT_SCALE: f32 = 0.1;
/// The sharpness at the start, and its range: the inverse of the width over which the surface turns opaque.
const FIRST_SHARPNESS: f32 = 20.0;
const SHARPNESS_RANGE: [f32; 2] = [4.0, 8192.0];
/// Until the sharpness reaches this, a ray that leaves the body is absorbed a little too, so that the surface can move
/// past the ray's samples from either side.
const SETTLED_SHARPNESS: f32 = 100.0;
/// How many widths before and behind the surface samples matter.
const SHELL: [f32; 2] = [6.0, 10.0];

settings! {
    /// The weight of the eikonal loss, for each sample.
    eikonal: f32 = 0.0..=10.0,
    /// The share of the horizon over which the grid's levels come in, coarse to fine.
    level_ramp: f32 = 0.0..=1.0,
    /// The weight of the distance being zero at the sparse points, and positive between them and their cameras.
    points: f32 = 0.0..=1000.0,
    /// Whether the first sphere is hollow, for cameras inside a room.
    inside: bool = false..=true,
}

impl Default for Settings {
    fn default() -> Self {
        Self { eikonal: 2e-3, level_ramp: 0.4, points: 1.0, inside: false }
    }
}

impl Settings {
    pub fn start(&self) -> Start {
        if self.inside { Start::Hollow } else { Start::Ball }
    }
}

/// The shape that a surface starts as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Ball,
    Hollow,
}

/// The surface's part of a layout.
pub(super) struct Surface {
    log_sharpness: Scalars,
    start: Start,
}

/// The surface, seen from one point.
struct Local<'t> {
    distance: Real<'t>,
    slope: Triple<'t>,
    sharpness: Real<'t>,
    /// Whether the point is in the unit cube, where the rest applies.
    is_within: Flag<'t>,
}

impl Surface {
    pub fn new(layout: &mut Layout, start: Start) -> Result<Self> {
        Ok(Self { log_sharpness: layout.scalars(SHARPNESS, &[FIRST_SHARPNESS.ln()])?, start })
    }

    fn at<'t>(&self, Point { weights, position, raw }: Point<'_, 't>) -> Local<'t> {
        let offset = position.map(|x| x - 0.5);
        let distance = match self.start {
            Start::Ball => length(offset) - RADIUS,
            Start::Hollow => HOLLOW_RADIUS - length(offset),
        } + OUTPUT_SCALE * raw;
        let slope = raw.thread().gradient(&[(distance, raw.constant(1.0))], &position);
        let [least, most] = SHARPNESS_RANGE.map(f32::ln);
        Local {
            distance,
            slope: [slope[0], slope[1], slope[2]],
            sharpness: self.log_sharpness.trace(&weights)[0].clamp(least, most).exp(),
            is_within: offset[0].abs().max(offset[1].abs()).max(offset[2].abs()).lt(0.5),
        }
    }
}

impl Shading for Surface {
    fn density_output(&self) -> usize {
        1
    }

    fn thickness<'t>(
        &self,
        point: Point<'_, 't>,
        sample: Sample<'t>,
        by_density: Real<'t>,
        features: &mut [Real<'t>],
    ) -> (Real<'t>, Option<Real<'t>>) {
        let local = self.at(point);
        let thickness = local.is_within.select(local.thickness(sample), by_density);
        // In place of the last features, so that the colour network keeps its width.
        features.last_chunk_mut().into_iter().for_each(|last| *last = local.normal());
        (thickness, Some(local.eikonal()))
    }

    /// Twice the threshold wherever the cell could reach the surface.
    fn presence<'t>(&self, point: Point<'_, 't>, density: Real<'t>, side: f32, threshold: f32) -> Real<'t> {
        let local = self.at(point);
        local.is_within.select(local.is_near(side).select(2.0 * threshold, 0.0), density)
    }

    fn distance<'t>(&self, point: Point<'_, 't>) -> Option<(Real<'t>, Flag<'t>)> {
        let local = self.at(point);
        Some((local.distance, local.is_within))
    }

    fn normal<'t>(&self, point: Point<'_, 't>) -> Triple<'t> {
        self.at(point).normal()
    }
}

impl<'t> Local<'t> {
    /// The optical thickness of a sample. With `Φ` the logistic function of sharpness times distance, NeuS's opacity is
    /// `1 − Φ(exit) / Φ(entry)`, so the thickness is `ln Φ(entry) − ln Φ(exit)`.
    fn thickness(&self, sample: Sample<'t>) -> Real<'t> {
        let descent = -dot(self.slope, sample.direction);
        let settled = (self.sharpness.detach() / SETTLED_SHARPNESS).min(1.0);
        let descent = settled * descent.max(0.0) + (1.0 - settled) * (0.5 + 0.5 * descent).max(0.0);
        let [entry, exit] = [0.5, -0.5].map(|half| self.distance + half * descent * sample.length);
        softplus(-self.sharpness * exit) - softplus(-self.sharpness * entry)
    }

    /// The unit normal; zero beyond the cube.
    fn normal(&self) -> Triple<'t> {
        unit(self.slope).map(|x| self.is_within.select(x, 0.0))
    }

    /// The squared amount by which the gradient's length misses 1; zero beyond the cube.
    fn eikonal(&self) -> Real<'t> {
        let excess = length(self.slope) - 1.0;
        self.is_within.select(excess * excess, 0.0)
    }

    /// Whether any point within `reach` may need samples.
    fn is_near(&self, reach: f32) -> Flag<'t> {
        let [before, behind] = SHELL.map(|widths| widths / self.sharpness + reach);
        self.distance.lt(before) & self.distance.gt(-behind)
    }
}

fn softplus(x: Real<'_>) -> Real<'_> {
    x.with_slope(x.max(0.0) + (1.0 + (-x.abs()).exp()).ln(), |x, y| (x - y).exp())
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

//! A surface from depth maps, as the zero of their mean truncated signed distance (Curless and Levoy 1996).

use glam::DVec3;
use rayon::prelude::*;

use super::view::View;
use crate::Result;
use crate::data::mesh::Surface;

/// How far from a surface, in cells, a view still says something of its distance.
const TRUNCATION: f64 = 3.0;

/// Once this many more views see through a point than see a surface near it, the others are not asked.
const CLEARLY_EMPTY: i32 = 16;

/// Views are asked in steps of this prime, so that the first few are far apart.
const STRIDE: usize = 37;

pub(super) struct Fusion<'a> {
    views: Vec<&'a View>,
    extent: [DVec3; 2],
    truncation: f64,
}

impl<'a> Fusion<'a> {
    pub fn new(views: &'a [View], extent: [DVec3; 2], cell: f64) -> Self {
        let views = (0..STRIDE).flat_map(|first| views.iter().skip(first).step_by(STRIDE)).collect();
        Self { views, extent, truncation: TRUNCATION * cell }
    }

    /// From −1 to 1. What every view has behind a surface is inside.
    fn level(&self, point: DVec3) -> f32 {
        let (mut sum, mut weights, mut is_hidden, mut lead) = (0.0, 0.0, false, 0);
        for sight in self.views.iter().filter_map(|view| view.sight(point)) {
            match sight.clearance / self.truncation {
                ..-1.0 => is_hidden = true,
                distance => {
                    (sum, weights) = (sum + distance.min(1.0), weights + 1.0);
                    lead += if distance < 1.0 { -4 } else { 1 };
                }
            }
            if lead == CLEARLY_EMPTY {
                break;
            }
        }
        // One view alone that sees through a wall, by a flaw of the model, must not drill a hole.
        let doubt = if is_hidden { 1.0 } else { 0.0 };
        if weights + doubt > 0.0 { ((sum - doubt * 1.01) / (weights + doubt)) as f32 } else { 1.0 }
    }
}

impl Surface for Fusion<'_> {
    fn extent(&self) -> [DVec3; 2] {
        self.extent
    }

    fn has_cavities(&self) -> bool {
        true
    }

    async fn levels(&self, points: &[DVec3]) -> Result<Vec<f32>> {
        Ok(points.par_iter().map(|&point| self.level(point)).collect())
    }

    async fn colors(&self, _: &[[f64; 3]], _: &[[f32; 3]]) -> Result<Vec<[u8; 3]>> {
        Ok(Vec::new())
    }
}

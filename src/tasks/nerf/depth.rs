//! Depth maps: the loss that they give, and how well a model agrees with them.
//!
//! A map has rays of its own, through its own pixels from its own camera. So it may have any size, and refinement finds
//! out if its sensor has another lens than the photos', or stands beside it.

use rayon::prelude::*;

use super::Nerf;
use super::tone::IGNORED;
use crate::data::scene::{LEAST_COSINE, quantile};
use crate::{Flag, Frame, Int, Real, RenderOptions, Result};

/// Within this share of a measured distance, only the colours say where a surface is.
const SLACK: f32 = 2e-3;

/// Decodes a frame's depth map, and gives the words of the pixel with an index: its depth, times `scale`.
pub(super) fn pack(frame: &Frame, scale: f32) -> Result<impl Fn(usize) -> [u32; 2]> {
    let map = frame.load_depth()?.expect("the frame has a depth camera");
    let word = |depth: f32| if depth.is_normal() { depth.to_bits() } else { IGNORED };
    Ok(move |index: usize| [word(map.values()[index] * scale), 0])
}

/// For a ray at this `cosine` to its camera's axis, through a pixel with this `word`: the [range](super::prior) in
/// which it is to end, and whether it can before it is `far`.
pub(super) fn range<'t>(word: Int<'t>, cosine: Real<'t>, far: Real<'t>) -> (Int<'t>, Flag<'t>) {
    let distance = word.as_real_bits() / cosine;
    ((distance.ln() - SLACK).pack_halves(distance.ln() + SLACK), cosine.gt(LEAST_COSINE) & distance.lt(far))
}

impl Nerf {
    /// The median distance along its camera's axis between the model and a frame's depth map, if that measures
    /// anything within the box.
    pub(super) async fn depth_error(&self, frame: &Frame) -> Result<Option<f64>> {
        let Some((map, camera)) = frame.load_depth()?.zip(frame.depth_camera()) else { return Ok(None) };
        let (view, _) = self.render_timed(camera, &RenderOptions::new().transparent().point_sampled()).await?;
        let reach = f64::from(self.bounds.aabb_scale()) / 2.0;
        let error = |(index, (&measured, &distance)): (usize, (&f32, &f32))| {
            let pixel = [index as u32 % camera.size[0], index as u32 / camera.size[0]].map(|at| f64::from(at) + 0.5);
            let ray = (measured > 0.0).then(|| camera.local_ray(pixel))??;
            let point = camera.pose.eye() + camera.pose.rotation() * ray * (f64::from(measured) / ray.z);
            let is_in_box = self.bounds.to_grid(point.into()).iter().all(|x| (x - 0.5).abs() <= reach);
            is_in_box.then(|| (f64::from(distance) * ray.z - f64::from(measured)).abs())
        };
        let errors: Vec<_> = map.values().par_iter().zip(view.depth.values()).enumerate().filter_map(error).collect();
        Ok((!errors.is_empty()).then(|| quantile(errors, 0.5)))
    }
}

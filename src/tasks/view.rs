//! What a view of a model shows.

use crate::{Error, Result};
use glam::DVec3;

use crate::Bounds;

/// What [`Nerf::render_with`](crate::nerf::Nerf::render_with) and [`Sdf::render_with`](crate::sdf::Sdf::render_with)
/// show.
///
/// ```no_run
/// # fn example(nerf: &hashfield::nerf::Nerf, camera: &hashfield::Camera) -> hashfield::Result<()> {
/// let options = hashfield::RenderOptions::new().crop([-1.0, -1.0, 0.0], [1.0; 3]).normals();
/// nerf.render_with(camera, &options)?.color.save("normals.png")?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct RenderOptions {
    crop: Option<[[f64; 3]; 2]>,
    pub(super) normals: bool,
    is_transparent: bool,
    pub(super) is_point_sampled: bool,
}

impl RenderOptions {
    /// The whole model, in its own colours.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows only the box with these lowest and highest corners, in the input's frame.
    pub fn crop(self, low: [f64; 3], high: [f64; 3]) -> Self {
        Self { crop: Some([low, high]), ..self }
    }

    /// Colours each pixel by its unit normal in the input's frame: x, y and z from −1 to 1 become red, green and blue
    /// from 0 to 1. A radiance field's normal points where its density falls fastest.
    pub fn normals(self) -> Self {
        Self { normals: true, ..self }
    }

    /// Leaves the view transparent where the model holds nothing, as a crop and normals do. Otherwise a radiance field
    /// shows its photos' plain backdrop there, and if they had none, the colours around what they never showed.
    pub fn transparent(self) -> Self {
        Self { is_transparent: true, ..self }
    }

    /// Sends one ray through each pixel's centre, which is fastest. Otherwise a radiance field gets as many as its
    /// detail needs not to sparkle: more for a view that is smaller or further away than its photos.
    pub fn point_sampled(self) -> Self {
        Self { is_point_sampled: true, ..self }
    }

    /// Whether the view is to look like a photo.
    pub(super) fn is_plain(&self) -> bool {
        self.point_sampled() == Self::new().point_sampled()
    }

    /// The corners of the crop in grid space, whose axes are the input's in some order.
    pub(super) fn grid_box(&self, bounds: &Bounds) -> Result<[DVec3; 2]> {
        /// Beyond any scene, and far from overflowing an f32.
        const FAR: DVec3 = DVec3::splat(1e6);
        let Some(corners @ [low, high]) = self.crop else { return Ok([-FAR, FAR]) };
        if !(0..3).all(|axis| low[axis] < high[axis] && (high[axis] - low[axis]).is_finite()) {
            return Err(Error::invalid(format!(
                "the crop is from {low:?} to {high:?}, but must be finite and rise on each axis"
            )));
        }
        let [a, b] = corners.map(|corner| DVec3::from(bounds.to_grid(corner)).clamp(-FAR, FAR));
        Ok([a.min(b), a.max(b)])
    }
}

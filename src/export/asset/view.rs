//! Renderings of a model from where its photos were taken.

use glam::{DVec2, DVec3, Vec4};

use crate::data::scene::quantile;
use crate::nerf::{Nerf, Rendering};
use crate::{Camera, RenderOptions, Result};

/// More views than this add time and little else.
const MAX_VIEWS: usize = 100;

/// A model that does not know its photos' poses is seen from so many places on its orbit.
const ORBIT_VIEWS: usize = 32;

/// The longer side of a view is at most the photos', brought within these.
const SIDES: [f64; 2] = [256.0, 2048.0];

/// This share of the box is rendered beyond each face, so that a soft surface there is still solid.
const MARGIN: f64 = 0.05;

/// A ray meets a surface if it ends at least this opaque.
const SOLID: f32 = 0.5;

/// The cameras of a model's photos, or an even choice of them.
pub(super) fn cameras(model: &Nerf) -> Vec<Camera> {
    let all = Some(model.cameras()).filter(|all| !all.is_empty()).unwrap_or_else(|| model.orbit(ORBIT_VIEWS));
    let count = all.len().min(MAX_VIEWS);
    (0..count).map(|index| all[index * all.len() / count]).collect()
}

/// Renders a box of a model. What floats in front of the box is not in the way.
pub(super) struct Viewer<'a> {
    pub model: &'a Nerf,
    /// The lowest and highest corners.
    pub extent: [DVec3; 2],
    /// The side of the cells that it is meshed in.
    pub cell: f64,
}

impl<'a> Viewer<'a> {
    pub fn new(model: &'a Nerf, extent: [DVec3; 2], resolution: u32) -> Self {
        Self { model, extent, cell: (extent[1] - extent[0]).max_element() / f64::from(resolution) }
    }

    /// The cell, or about the thickness of the model's surfaces if that is more.
    pub fn precision(&self) -> f64 {
        self.cell.max(0.75 * self.model.step_length())
    }

    /// Views that resolve the cells.
    pub fn depth_views(&self) -> Result<Vec<View>> {
        self.views(0.75 * self.cell).collect()
    }

    /// Views whose pixels are about so wide at the box, as far as the photos allow. Each is rendered when asked for.
    pub fn views(&self, pixel: f64) -> impl Iterator<Item = Result<View>> {
        let (cameras, [low, high]) = (cameras(self.model), self.extent);
        let distances = cameras.iter().map(|camera| camera.pose.eye().distance(low.midpoint(high)));
        let distance = quantile(distances, 0.5).max((high - low).max_element() / 2.0);
        let margin = MARGIN * (high - low).max_element();
        let options = RenderOptions::new().crop((low - margin).into(), (high + margin).into());
        cameras.into_iter().map(move |camera| {
            let longest = f64::from(camera.size[0].max(camera.size[1]));
            let factor = (distance / pixel / camera.focal[0]).min(longest.clamp(SIDES[0], SIDES[1]) / longest);
            let size = camera.size.map(|side| (f64::from(side) * factor).max(8.0) as u32);
            View::render(self.model, camera.resized(size), &options)
        })
    }
}

/// What a pinhole camera sees.
pub(super) struct View {
    pub camera: Camera,
    /// Premultiplied sRGB and opacity.
    pub colors: Vec<[u8; 4]>,
    /// Along each pixel's ray. Infinite where it meets nothing.
    pub depths: Vec<f32>,
}

/// Where a point is in a view.
pub(super) struct Sight {
    pub pixel: DVec2,
    /// From the camera to the point.
    pub offset: DVec3,
    /// How far the point lies in front of what the view shows there. Negative if that hides it.
    pub clearance: f64,
}

impl View {
    pub fn render(model: &Nerf, camera: Camera, options: &RenderOptions) -> Result<Self> {
        let Rendering { color, opacity, depth, .. } =
            model.render_with(&camera, &options.transparent().point_sampled())?;
        let color = if model.is_hdr() { color.to_space(crate::ColorSpace::Srgb) } else { color };
        let colors =
            color.values().as_chunks().0.iter().map(|pixel: &[f32; 4]| pixel.map(|it| (255.0 * it + 0.5) as u8));
        let depths = depth.values().iter().zip(opacity.values());
        let depths = depths.map(|(&depth, &opacity)| if opacity < SOLID { f32::INFINITY } else { depth });
        Ok(Self { camera, colors: colors.collect(), depths: depths.collect() })
    }

    /// The point of the surface that each pixel shows.
    pub fn points(&self) -> impl Iterator<Item = DVec3> {
        (0..).zip(&self.depths).filter(|(_, depth)| depth.is_finite()).filter_map(|(index, &depth)| {
            let pixel = [index % self.camera.size[0], index / self.camera.size[0]].map(|at| f64::from(at) + 0.5);
            Some(self.camera.pose.eye() + DVec3::from(self.camera.ray(pixel)?.direction) * f64::from(depth))
        })
    }

    /// `None` if the point is outside the picture.
    #[inline]
    pub fn sight(&self, point: DVec3) -> Option<Sight> {
        let Camera { size: [width, height], focal, principal, pose, .. } = &self.camera;
        let offset = point - DVec3::from(pose.position);
        let along = |axis: usize| offset.dot(pose.axes[axis].into());
        let (depth, across) = (along(2), DVec2::new(along(0), along(1)));
        let pixel = across / depth * DVec2::from(*focal) + DVec2::from(*principal);
        let is_inside =
            depth > 0.0 && pixel.min_element() >= 0.0 && pixel.x < (*width).into() && pixel.y < (*height).into();
        is_inside.then(|| {
            let shown = self.depths[pixel.y as usize * *width as usize + pixel.x as usize];
            Sight { pixel, offset, clearance: f64::from(shown) - offset.length() }
        })
    }

    /// Between the four nearest pixels, from 0 to 1.
    #[inline]
    pub fn color(&self, pixel: DVec2) -> Vec4 {
        let [width, height] = self.camera.size.map(|side| side as usize);
        let place = (pixel - 0.5).max(DVec2::ZERO).as_vec2();
        let ([x, y], share) = ([place.x as usize, place.y as usize], place.fract());
        let at =
            |x: usize, y: usize| Vec4::from(self.colors[y.min(height - 1) * width + x.min(width - 1)].map(f32::from));
        let row = |y| at(x, y).lerp(at(x + 1, y), share.x);
        row(y).lerp(row(y + 1), share.y) / 255.0
    }
}

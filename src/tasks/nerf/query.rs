//! What a model says of a user's own points and rays, in the input's frame.

use super::Nerf;
use crate::rays::{Ray, Rays, Sample, Triple, dot, unit};
use crate::tasks::probe::Probe;
use crate::{Array, Error, Real, Result};

/// What is at a point, seen from a direction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Matter {
    /// Per unit of the input's length. Zero in cells that are not occupied, which no ray samples. A surface has the
    /// density that would be as opaque along that direction.
    pub density: f32,
    /// sRGB or [linear](Nerf::is_hdr), at the mean of the photos' exposures.
    pub color: [f32; 3],
}

impl Nerf {
    /// What is at each of `points`, for a ray that goes along its one of `directions`. Waits for the device.
    ///
    /// # Errors
    /// Unless there are as many directions as points.
    pub fn query(&self, points: &[[f64; 3]], directions: &[[f64; 3]]) -> Result<Vec<Matter>> {
        if points.len() != directions.len() {
            return Err(Error::invalid(format!(
                "{} directions were given for {} points",
                directions.len(),
                points.len()
            )));
        }
        let probe = Probe::new("nerf_query", self.device(), points.len(), |[x, y, z, u, v, w]| {
            let (density, [red, green, blue]) = self.in_grid([x, y, z], [u, v, w]);
            [density, red, green, blue]
        })?;
        let row = |(&point, &direction): (&[f64; 3], &[f64; 3])| {
            let direction = (self.bounds.rotation() * glam::DVec3::from(direction)).normalize_or_zero();
            bytemuck::cast([self.bounds.to_grid(point), direction.into()].map(|vector| vector.map(|x| x as f32)))
        };
        let answers = probe.run(&points.iter().zip(directions).map(row).collect::<Vec<_>>())?;
        Ok(answers.into_iter().map(|[density, color @ ..]| Matter { density, color }).collect())
    }

    /// The density and the colour of [`query`](Self::query), inside a [map](Array::map). They can be differentiated
    /// there with respect to the point and the direction, and the model is frozen.
    pub fn at<'t>(&self, point: Triple<'t>, direction: Triple<'t>) -> (Real<'t>, Triple<'t>) {
        self.in_grid(self.grid_point(point), self.turned(unit(direction)))
    }

    /// Rays × 5: what each of `rays` sees between its near and far, as [`render_into`](Self::render_into) gives it for
    /// a pixel, at the mean of the photos' exposures. Does not wait.
    pub fn render_rays(&self, rays: &Rays) -> Result<Array> {
        let (scale, settings) = (self.bounds.scale() as f32, &self.recipe.settings);
        let aimed = rays.map("nerf_aim_rays", &[], |ray, _| {
            let (thread, near) = (ray.near.thread(), ray.near * scale);
            let mut own =
                Ray::within(self.grid_point(ray.origin), self.turned(ray.direction), near, self.grid.extent(thread));
            own.far = own.far.min(ray.far * scale);
            let [step, cone] = settings.render_steps().map(|x| thread.real(x));
            own.phased(thread.real(0.5), step, cone).only_if(own.near.lt(own.far)).words()
        })?;
        Array::map("nerf_ray_results", &[&self.blend(&Rays::unchecked(&aimed)?, false, None)?], |blend| {
            let depth = blend[0].gt(0.0).select(blend[4] / blend[0] / scale, 0.0);
            vec![blend[1], blend[2], blend[3], blend[0].min(1.0), depth]
        })
    }

    fn in_grid<'t>(&self, position: Triple<'t>, direction: Triple<'t>) -> (Real<'t>, Triple<'t>) {
        let (thread, length) = (position[0].thread(), self.recipe.settings.step_length);
        let sample = Sample::new(position, direction, thread.real(0.0), thread.real(length));
        let [thickness, color @ ..] = self.radiance.shade(self.state(thread), sample).values;
        (self.grid.is_occupied(position).select(thickness * (self.bounds.scale() as f32 / length), 0.0), color)
    }

    fn grid_point<'t>(&self, point: Triple<'t>) -> Triple<'t> {
        let center = self.bounds.from_grid([0.5; 3]);
        let offset = [0, 1, 2].map(|axis| (point[axis] - center[axis] as f32) * self.bounds.scale() as f32);
        self.turned(offset).map(|x| x + 0.5)
    }

    /// From the input's axes to the grid's.
    fn turned<'t>(&self, vector: Triple<'t>) -> Triple<'t> {
        let rows = self.bounds.rotation().as_mat3().transpose().to_cols_array_2d();
        rows.map(|row| dot(row.map(|x| vector[0].constant(x)), vector))
    }
}

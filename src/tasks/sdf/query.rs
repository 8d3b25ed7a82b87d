//! Distances, normals and meshes of a field, in the input's frame.

use crate::{Error, Result, block_on};
use glam::{DVec3, Vec3};
use rayon::prelude::*;

use super::Sdf;
use crate::data::mesh::{Surface, TriangleBvh};
use crate::rays::{Hits, Rays, Spacing, Tracing, Triple, dot};
use crate::tasks::probe::Probe;
use crate::{Array, Mesh, MeshOptions, Real};

/// The cells of the mesh that distances beyond the cube are measured to. It follows the field's own within this range.
const SKIN_RESOLUTIONS: [u32; 2] = [64, 256];

/// How many times a user's ray asks the field, and how close to the surface it gets, in grid space.
const TRACE_STEPS: usize = 96;
const TRACE_TOLERANCE: f64 = 1e-4;

/// The points in one launch while the surface is sought: enough to fill a GPU, in 4 MiB.
const SURFACE_ROWS: usize = 1 << 18;

/// Where the surface is, seen from a point.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Nearest {
    /// In the input's units; negative inside.
    pub distance: f64,
    /// The unit direction in which the distance grows. On the surface it is the outward normal.
    pub normal: [f64; 3],
}

impl Sdf {
    /// The distance and the normal at each of `points`, which are in the input's frame. Waits for the device.
    ///
    /// Beyond the field's [cube](Self::bounds), the distance is that to a mesh of its surface, which the first such
    /// query makes. A point that is not finite gives NaN.
    pub fn query(&self, points: &[[f64; 3]]) -> Result<Vec<Nearest>> {
        let probe = Probe::new("sdf_query", self.parameters.device(), points.len(), |point| {
            let (distance, [x, y, z]) = self.distance_and_slope(point);
            [distance, x, y, z]
        })?;
        let points: Vec<_> = points.iter().map(|&point| self.place.grid_point(point.into())).collect();
        let answers = probe.run(&points.iter().map(|&point| within(point).as_vec3().into()).collect::<Vec<_>>())?;
        let is_beyond = points.iter().any(|&point| point.is_finite() && point != within(point));
        let bvh = if is_beyond { self.bvh()? } else { None };
        // A field that has learnt no surface yet still knows the box that it is in.
        let [low, high] = self.place.extent.map(|corner| self.place.grid_point(corner));
        let closest = |point: DVec3| bvh.map_or(point.clamp(low, high), |bvh| bvh.closest(point.as_vec3()).1.into());
        let sign = if self.recipe.settings.room { -1.0 } else { 1.0 };
        let nearest = |(point, [distance, x, y, z]): (DVec3, [f32; 4])| {
            let (distance, normal) = match point {
                _ if !point.is_finite() => (f64::NAN, DVec3::NAN),
                _ if point == within(point) => (distance.into(), Vec3::new(x, y, z).as_dvec3().normalize_or_zero()),
                _ => {
                    let (normal, distance) = (point - closest(point)).normalize_and_length();
                    (distance, normal)
                }
            };
            Nearest { distance: sign * distance / self.place.bounds.scale(), normal: (sign * normal).into() }
        };
        Ok(points.into_par_iter().zip(answers).map(nearest).collect())
    }

    /// The distance at a point of the input's frame, inside a [map](Array::map). It can be differentiated there, and the
    /// field is frozen. Beyond the field's [cube](Self::bounds) it is a lower bound, which is safe to trace by.
    pub fn at<'t>(&self, point: Triple<'t>) -> Real<'t> {
        let (center, scale) = (self.place.bounds.center(), self.place.bounds.scale() as f32);
        let point = [0, 1, 2].map(|axis| (point[axis] - center[axis] as f32) * scale + 0.5);
        let inside = point.map(|x| x.clamp(0.0, 1.0));
        let (own, gap) = (self.distance(inside), [0, 1, 2].map(|axis| point[axis] - inside[axis]));
        // The surface is within the cube, so the way to it turns by at most a right angle at the cube's nearest point.
        let beyond = (dot(gap, gap) + own * own).max(f32::MIN_POSITIVE).sqrt();
        dot(gap, gap).gt(0.0).select(beyond, own) * (if self.recipe.settings.room { -1.0 } else { 1.0 } / scale)
    }

    /// Where `rays` of the input's frame first meet the surface, from where the distance is positive.
    pub fn trace(&self, rays: &Rays) -> Result<Hits> {
        let [low, high] = self.place.search_box().map(|corner| corner.as_vec3().to_array());
        let tracing = Tracing::new(TRACE_STEPS).tolerance((TRACE_TOLERANCE / self.place.bounds.scale()) as f32);
        let distances = |points: &Array| Array::map("sdf_trace", &[points], |x| vec![self.at([x[0], x[1], x[2]])]);
        rays.within(low, high)?.stratified(1, Spacing::Even)?.sphere_trace(tracing, distances)
    }

    /// The field's surface, if it has any. Following the gradient from the cube's faces would be cheaper, but ends
    /// wherever a small error of direction takes it.
    fn bvh(&self) -> Result<Option<&TriangleBvh>> {
        if self.bvh.get().is_none() {
            let resolution = self.recipe.settings.finest_resolution.clamp(SKIN_RESOLUTIONS[0], SKIN_RESOLUTIONS[1]);
            let bvh = TriangleBvh::of(&self.mesh(&MeshOptions::new().resolution(resolution))?, &self.place.bounds);
            self.bvh.get_or_init(|| bvh);
        }
        Ok(self.bvh.get().and_then(Option::as_ref))
    }

    /// The field's surface as a closed mesh with normals, in the input's frame. A room's faces inward. Waits for the
    /// device.
    ///
    /// # Errors
    /// If an option is [invalid](MeshOptions::validate), or is a density.
    pub fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        block_on(self.mesh_async(options))
    }

    /// As [`mesh`](Self::mesh), without blocking.
    pub async fn mesh_async(&self, options: &MeshOptions) -> Result<Mesh> {
        if options.density.is_some() {
            return Err(Error::invalid("a density was given, but a distance field's surface is its zero"));
        }
        let mesh = options.extract_async(&self.surface()?).await?;
        Ok(if self.recipe.settings.room { mesh.inverted() } else { mesh })
    }

    pub(super) fn surface(&self) -> Result<impl Surface> {
        let probe = Probe::new("sdf_distance", self.parameters.device(), SURFACE_ROWS, |point| [self.distance(point)])?;
        Ok(Zero { model: self, probe })
    }
}

/// The nearest point of the unit cube.
fn within(point: DVec3) -> DVec3 {
    point.max(DVec3::ZERO).min(DVec3::ONE)
}

struct Zero<'a> {
    model: &'a Sdf,
    probe: Probe<3, 1>,
}

impl Surface for Zero<'_> {
    fn extent(&self) -> [DVec3; 2] {
        self.model.place.search_box()
    }

    fn has_cavities(&self) -> bool {
        true
    }

    async fn levels(&self, points: &[DVec3]) -> Result<Vec<f32>> {
        let place = &self.model.place;
        let row = |&point: &DVec3| within(place.grid_point(point)).as_vec3().to_array();
        Ok(self.probe.run_async(&points.par_iter().map(row).collect::<Vec<_>>()).await?.into_flattened())
    }

    async fn colors(&self, _: &[[f64; 3]], _: &[[f32; 3]]) -> Result<Vec<[u8; 3]>> {
        Ok(Vec::new())
    }
}

//! Distances, normals and meshes of a field, in the input's frame.

use glam::{DVec3, Vec3};
use hashfield_core::{Error, Result};
use rayon::prelude::*;

use super::Sdf;
use crate::mesh::Surface;
use crate::tasks::probe::Probe;
use crate::{Mesh, MeshOptions};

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
    /// Beyond the field's [cube](Self::bounds), the distance is that to the surface point which is nearest to the cube's
    /// nearest point, so it may be too long. A point that is not finite gives NaN.
    pub fn query(&self, points: &[[f64; 3]]) -> Result<Vec<Nearest>> {
        let probe = Probe::new("sdf_query", points.len(), &self.parameters, &[], |tape, point| {
            let (distance, [x, y, z]) = self.distance_and_slope(tape, point);
            [distance, x, y, z]
        })?;
        let points: Vec<_> = points.iter().map(|&p| self.place.grid_point(p.into())).collect();
        let answers =
            probe.run(&points.iter().map(|&p| within(p).as_vec3().into()).collect::<Vec<_>>())?;
        let nearest = |(&point, [distance, x, y, z]): (&DVec3, [f32; 4])| {
            let (mut distance, mut normal) =
                (f64::from(distance), Vec3::new(x, y, z).as_dvec3().normalize_or_zero());
            if point != within(point) {
                let offset = point - (within(point) - distance * normal);
                (distance, normal) = (offset.length(), offset.normalize());
            }
            let distance = if point.is_finite() { distance } else { f64::NAN };
            Nearest { distance: distance / self.place.bounds.scale(), normal: normal.into() }
        };
        Ok(points.iter().zip(answers).map(nearest).collect())
    }

    /// The field's surface as a closed mesh with normals, in the input's frame. Waits for the device.
    ///
    /// # Errors
    /// If an option is [invalid](MeshOptions::validate), or is a density.
    pub fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        if options.density.is_some() {
            return Err(Error::invalid(
                "a density was given, but a distance field's surface is its zero",
            ));
        }
        options.extract(&self.surface()?)
    }

    pub(super) fn surface(&self) -> Result<impl Surface> {
        let probe =
            Probe::new("sdf_distance", usize::MAX, &self.parameters, &[], |tape, point| {
                [self.distance(tape, point)]
            })?;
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

    fn levels(&self, points: &[DVec3]) -> Result<Vec<f32>> {
        let place = &self.model.place;
        let row = |&point: &DVec3| within(place.grid_point(point)).as_vec3().to_array();
        Ok(self.probe.run(&points.par_iter().map(row).collect::<Vec<_>>())?.into_flattened())
    }

    fn colors(&self, _: &[[f64; 3]], _: &[[f32; 3]]) -> Result<Vec<[u8; 3]>> {
        Ok(Vec::new())
    }
}

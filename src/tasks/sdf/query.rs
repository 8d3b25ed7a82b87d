//! Distances, normals and meshes of a field, in the input's frame.

use glam::{DVec3, Vec3};
use hashfield_core::{Error, Result};
use rayon::prelude::*;

use super::Sdf;
use crate::mesh::Surface;
use crate::tasks::probe::Probe;
use crate::{Mesh, MeshOptions};

/// How often the field is asked about a point beyond its cube.
const SEARCH_ROUNDS: u32 = 4;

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
    /// Beyond the field's [cube](Self::bounds), the distance is that to the nearest surface point that a short search from
    /// the cube's faces finds, so it may be too long. A point that is not finite gives NaN.
    pub fn query(&self, points: &[[f64; 3]]) -> Result<Vec<Nearest>> {
        let probe = Probe::new("sdf_query", points.len(), &self.parameters, &[], |tape, point| {
            let (distance, [x, y, z]) = self.distance_and_slope(tape, point);
            [distance, x, y, z]
        })?;
        let ask = |points: &[DVec3]| -> Result<Vec<(f64, DVec3)>> {
            let rows: Vec<_> = points.iter().map(|&point| within(point).as_vec3().into()).collect();
            let answer =
                |[distance, x, y, z]: [f32; 4]| (distance.into(), Vec3::new(x, y, z).as_dvec3().normalize_or_zero());
            Ok(probe.run(&rows)?.into_iter().map(answer).collect())
        };
        let points: Vec<_> = points.iter().map(|&p| self.place.grid_point(p.into())).collect();
        let mut answers = ask(&points)?;

        // Each round looks from where the line to the surface point found last enters the cube.
        let beyond: Vec<_> = (0..points.len()).filter(|&i| points[i] != within(points[i])).collect();
        let mut posts: Vec<_> = beyond.iter().map(|&i| within(points[i])).collect();
        beyond.iter().for_each(|&i| answers[i] = (f64::NAN, DVec3::NAN));
        for _ in 0..SEARCH_ROUNDS {
            for (((distance, normal), post), &i) in ask(&posts)?.into_iter().zip(&mut posts).zip(&beyond) {
                let found = within(*post - distance * normal);
                let offset = points[i] - found;
                if offset.is_finite() && answers[i].0.min(offset.length()) == offset.length() {
                    answers[i] = (offset.length(), offset.normalize());
                }
                let room = DVec3::select(offset.cmplt(DVec3::ZERO), found, 1.0 - found);
                *post = within(found + offset * (room / offset.abs()).min_element());
            }
        }
        let nearest = |(distance, normal): (f64, DVec3)| Nearest {
            distance: distance / self.place.bounds.scale(),
            normal: normal.into(),
        };
        Ok(answers.into_iter().map(nearest).collect())
    }

    /// The field's surface as a closed mesh with normals, in the input's frame. Waits for the device.
    ///
    /// # Errors
    /// If an option is [invalid](MeshOptions::validate), or is a density.
    pub fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        if options.density.is_some() {
            return Err(Error::invalid("a density was given, but a distance field's surface is its zero"));
        }
        options.extract(&self.surface()?)
    }

    pub(super) fn surface(&self) -> Result<impl Surface> {
        let probe =
            Probe::new("sdf_distance", usize::MAX, &self.parameters, &[], |tape, point| [self.distance(tape, point)])?;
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

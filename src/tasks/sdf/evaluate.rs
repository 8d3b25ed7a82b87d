//! How well a field matches a mesh or a point cloud.

use crate::{Error, Result, block_on};
use glam::{DVec3, UVec3};
use rayon::prelude::*;
use serde::Serialize;

use super::{Place, Sdf};
use crate::data::mesh::{Solid, Surface, TriangleBvh, spread};
use crate::{Mesh, MeshOptions};

/// The share of its diagonal by which the reference's box is grown on each side, as in instant-ngp.
const PADDING: f64 = 0.005;
/// The points in each of the box's cells. Away from the surface, one look at the reference settles them all.
const CELL_POINTS: u32 = 32;

/// How well a field matches a reference.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The volume that is inside both, over that which is inside either. It is 1 if neither has any. For a room, it is
    /// that of the air.
    pub iou: f64,
    /// The mean distance from each surface to the other, averaged, over the diagonal of the reference's box. It is
    /// infinite if the field has no surface.
    pub chamfer: f64,
    /// How many points `iou` was counted on.
    pub points: u32,
}

impl Sdf {
    /// Compares the field with a mesh or a point cloud in the input's frame, on 2²³ uniform points in the reference's
    /// padded box. Waits for the device.
    ///
    /// # Errors
    /// If the reference has no surface.
    pub fn evaluate(&self, reference: &Mesh) -> Result<Evaluation> {
        self.evaluate_on(reference, 1 << 23)
    }

    /// As [`evaluate`](Self::evaluate), on about this many `points`, from 2¹¹ to 2²⁶. For the Chamfer distance, the
    /// field is meshed at 2.5 times their cube root, and a 64th as many points lie on each surface.
    ///
    /// # Errors
    /// Also if `points` is out of range.
    pub fn evaluate_on(&self, reference: &Mesh, points: u32) -> Result<Evaluation> {
        if !(1 << 11..=1 << 26).contains(&points) {
            return Err(Error::invalid(format!("{points} points: there must be from 2^11 to 2^26")));
        }
        let cells = f64::from(points / CELL_POINTS).cbrt().round() as u32;
        let (settings, points) = (&self.recipe.settings, cells.pow(3) * CELL_POINTS);
        let reference = reference.without_strays(settings.stray_share.into());
        let place = Place::of(&reference)?;
        let solid = Solid::new(&reference, &place.bounds, Some(settings.room))?;
        let iou = iou(&self.surface()?, &solid, &place, cells)?;

        let own = TriangleBvh::of(&self.mesh(&MeshOptions::new().resolution(8 * cells))?, &place.bounds);
        let mean = |from: &TriangleBvh, to: &TriangleBvh| mean_distance(from, to, points / 64);
        let chamfer = own.map_or(f64::INFINITY, |own| mean(&own, solid.bvh()).midpoint(mean(solid.bvh(), &own)));
        Ok(Evaluation { iou, chamfer: chamfer / place.bounds.scale() / place.diagonal(), points })
    }
}

fn iou(field: &impl Surface, solid: &Solid, place: &Place, cells: u32) -> Result<f64> {
    let [low, high] = place.padded(PADDING);
    let size = (high - low) / f64::from(cells);
    let radius = (size.length() / 2.0 * place.bounds.scale()) as f32;
    let (mut both, mut either) = (0u64, 0u64);
    for layer in 0..cells {
        let corner = |cell: u32| low + size * UVec3::new(cell % cells, cell / cells % cells, layer).as_dvec3();
        let point = |index: u32| {
            let within = spread::<3>(layer * cells * cells * CELL_POINTS + index).map(f64::from);
            corner(index / CELL_POINTS) + size * DVec3::from(within)
        };
        let points: Vec<_> = (0..cells * cells * CELL_POINTS).into_par_iter().map(point).collect();
        let truths = |(cell, points): (usize, &[DVec3])| {
            let center = place.grid_point(corner(cell as u32) + size / 2.0).as_vec3();
            let whole = solid.contains_ball(center, radius);
            let truth = |&p| whole.unwrap_or_else(|| solid.contains(place.grid_point(p).as_vec3()));
            points.iter().map(truth).collect::<Vec<_>>()
        };
        let truths: Vec<_> = points.par_chunks(CELL_POINTS as usize).enumerate().flat_map_iter(truths).collect();
        for (level, truth) in block_on(field.levels(&points))?.into_iter().zip(truths) {
            both += u64::from(level < 0.0 && truth);
            either += u64::from(level < 0.0 || truth);
        }
    }
    Ok(if either == 0 { 1.0 } else { both as f64 / either as f64 })
}

/// The mean over `count` points, spread evenly over one surface, of their distance to another.
fn mean_distance(from: &TriangleBvh, to: &TriangleBvh, count: u32) -> f64 {
    let distance = |(index, facet): (usize, u32)| {
        let [u, v] = spread(index as u32);
        let point = from.facets()[facet as usize].point(u, v);
        f64::from(to.closest(point).1.distance(point))
    };
    let distances: Vec<_> = from.picks(count).into_par_iter().enumerate().map(distance).collect();
    distances.iter().sum::<f64>() / distances.len() as f64
}

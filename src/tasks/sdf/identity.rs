//! Telling the shape that a model was trained on from another.

use crate::Checkpoint;
use crate::Result;
use glam::{DVec3, UVec3};

use super::Place;
use crate::Mesh;
use crate::tasks::thumbnail::{SIDE, Thumbnail, another_subject};

/// The points that stand for a surface.
const POINTS: usize = 4096;

/// A coarser mesh or a scan of the same shape stays within this: about a hundredth of the cube's side.
const TOLERANCE: f64 = 0.1;

/// The distances to the surface from the middles of the cube's cells. A mesh and a cloud of points on it give the same.
pub(super) fn thumbnail(mesh: &Mesh, place: &Place) -> Thumbnail {
    let sampled = mesh.sample(POINTS as u32);
    let points = if sampled.positions().is_empty() { mesh.positions() } else { sampled.positions() };
    let points = points.iter().step_by(points.len().div_ceil(POINTS).max(1));
    let points: Vec<_> = points.map(|&point| place.grid_point(point.into())).collect();
    let side = SIDE as u32;
    let distance = |cell: u32| {
        let middle = (UVec3::new(cell % side, cell / side % side, cell / side / side).as_dvec3() + 0.5) / SIDE as f64;
        points.iter().map(|&point| DVec3::distance_squared(point, middle)).fold(f64::INFINITY, f64::min).sqrt() as f32
    };
    Thumbnail::new(&[side; 3], 1, &(0..side.pow(3)).map(distance).collect::<Vec<_>>())
}

/// Fails if the model in `checkpoint` is known to be of another shape than that of `thumbnail`.
pub(super) fn check(checkpoint: &Checkpoint, thumbnail: &Thumbnail) -> Result<()> {
    match Thumbnail::load(checkpoint)?.iter().all(|saved| saved.resembles(thumbnail, TOLERANCE, [1.0])) {
        true => Ok(()),
        false => Err(another_subject(checkpoint, "the surface lies elsewhere than the one that it was trained on")),
    }
}

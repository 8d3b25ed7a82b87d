//! Which cells of an occupancy grid the training cameras see. Nothing would ever correct the field in the others.

use glam::DVec3;
use rayon::prelude::*;

use super::cells::{BRICK, Cube, halves};
use super::{CameraModel, Cells};

impl Cells {
    /// The [`bits`](Self::bits) of the cells that one of `cameras` may see beyond the distance `near`.
    pub fn seen_by(self, cameras: &[impl CameraModel], near: f64) -> Vec<u32> {
        self.seen_in(&cameras.iter().map(|camera| camera.frustum().beyond(near)).collect::<Vec<_>>())
    }

    /// The same for the cells that may be in one of `frusta`.
    pub fn seen_in(self, frusta: &[Frustum]) -> Vec<u32> {
        let seen_in = |brick: Cube<f64>| {
            let mut seen = 0;
            for frustum in frusta.iter().filter(|frustum| frustum.touches(brick)) {
                if frustum.holds(brick) {
                    return u64::MAX;
                }
                for cell in 0..BRICK {
                    seen |= u64::from(seen >> cell & 1 == 0 && frustum.touches(brick.cell(cell))) << cell;
                }
            }
            seen
        };
        (0..self.bricks()).into_par_iter().flat_map_iter(|index| halves(self.brick(index).map_or(0, seen_in))).collect()
    }
}

/// A pyramid around all that a camera sees.
#[derive(Clone, Debug)]
pub struct Frustum {
    eye: DVec3,
    near: f64,
    normals: Vec<DVec3>,
}

impl Frustum {
    /// From its apex and the inward normals of its sides. A lens that sees half the world has none.
    pub fn new(eye: [f64; 3], normals: &[[f64; 3]]) -> Self {
        Self { eye: eye.into(), near: 0.0, normals: normals.iter().copied().map(DVec3::from).collect() }
    }

    /// Its part that is at least this far from the apex.
    #[must_use]
    pub fn beyond(self, near: f64) -> Self {
        Self { near, ..self }
    }

    /// False only if no point of the cube is inside.
    fn touches(&self, cube: Cube<f64>) -> bool {
        self.reaches(cube, 1.0)
    }

    /// True only if every point of the cube is inside.
    fn holds(&self, cube: Cube<f64>) -> bool {
        self.reaches(cube, -1.0)
    }

    /// Whether each boundary has the cube's deepest corner (`sign` 1) or its shallowest (−1) on the inside.
    fn reaches(&self, Cube { low, side }: Cube<f64>, sign: f64) -> bool {
        let offset = DVec3::from(low) + side / 2.0 - self.eye;
        let slack = sign * side / 2.0;
        self.normals.iter().all(|normal| normal.dot(offset) + slack * normal.abs().element_sum() >= 0.0)
            && offset.length() + slack * 3f64.sqrt() >= self.near
    }
}

//! A torus far from the origin, as a formula, a mesh, points and photos; and boxes.

use std::f64::consts::TAU;

use glam::DVec3;
use hashfield::{Camera, Frame, Mesh, Picture, Pose, Result, Scene};

use crate::support::Rng;

/// Its axis is z.
pub const CENTER: DVec3 = DVec3::new(4e5, -30.0, 12.0);
const MAJOR: f64 = 3.5;
pub const MINOR: f64 = 1.5;
pub const WIDTH: f64 = 2.0 * (MAJOR + MINOR);
pub const VOLUME: f64 = TAU * MAJOR * TAU / 2.0 * MINOR * MINOR;

/// The signed distance and its gradient.
pub fn nearest(point: DVec3) -> (f64, DVec3) {
    let offset = point - CENTER;
    let from_core = offset - offset.with_z(0.0).normalize_or(DVec3::X) * MAJOR;
    (from_core.length() - MINOR, from_core.normalize())
}

/// The point that is so many turns around the axis and around the tube.
pub fn point(around_axis: f64, around_tube: f64) -> DVec3 {
    let ((y, x), (z, outward)) = ((TAU * around_axis).sin_cos(), (TAU * around_tube).sin_cos());
    CENTER + DVec3::new(x, y, 0.0) * (MAJOR + MINOR * outward) + DVec3::Z * MINOR * z
}

pub fn points(count: usize) -> Vec<DVec3> {
    let mut rng = Rng::new(3);
    let mut turn = || f64::from(rng.uniform(0.0, 1.0));
    (0..count).map(|_| point(turn(), turn())).collect()
}

pub fn mesh() -> Result<Mesh> {
    let (long, short) = (96, 48);
    let cells = || (0..long).flat_map(|i| (0..short).map(move |j| (i, j)));
    let turns = |index: u32, count: u32| f64::from(index) / f64::from(count);
    let positions = cells().map(|(i, j)| point(turns(i, long), turns(j, short)).into());
    let triangles = cells().flat_map(|(i, j)| {
        let at = |di, dj| (i + di) % long * short + (j + dj) % short;
        [[at(0, 0), at(1, 0), at(1, 1)], [at(0, 0), at(1, 1), at(0, 1)]]
    });
    Mesh::new(positions.collect(), triangles.collect())
}

/// The mean distance of a mesh's vertices from the torus, over its width.
pub fn mean_error(mesh: &Mesh) -> f64 {
    let sum: f64 = mesh.positions().iter().map(|&p| nearest(p.into()).0.abs()).sum();
    sum / mesh.positions().len() as f64 / WIDTH
}

/// The distance along a ray to the torus.
pub fn hit(origin: DVec3, direction: DVec3) -> Option<f64> {
    let mut along = 0.0;
    while along < 10.0 * WIDTH {
        match nearest(origin + direction * along).0 {
            ..1e-4 => return Some(along),
            clear => along += clear,
        }
    }
    None
}

/// The torus's paint.
pub fn color(point: DVec3) -> DVec3 {
    let offset = point - CENTER;
    DVec3::new(offset.x + offset.z, offset.y, 2.0 * offset.z).map(|x| 0.5 + 0.35 * (1.5 * x).sin())
}

/// Photos from all around, before a plain `backdrop` or on transparency.
pub fn photos(backdrop: Option<f64>) -> Result<Scene> {
    const VIEWS: u32 = 24;
    const SIDE: u32 = 48;
    let frame = |view: u32| {
        let height = 1.8 * (f64::from(view) + 0.5) / f64::from(VIEWS) - 0.9;
        let (y, x) = (2.4 * f64::from(view)).sin_cos();
        let bearing = (DVec3::new(x, y, 0.0) * (1.0 - height * height).sqrt()).with_z(height);
        let eye = CENTER + bearing * 2.2 * WIDTH;
        let pose = Pose::look_at(eye.into(), CENTER.into(), [0.0, 0.0, 1.0]);
        let camera = Camera::pinhole([SIDE; 2], 0.55).with_pose(pose);
        let pixel = |index: u32| {
            let seen = |[dx, dy]: [f64; 2]| {
                let at = [f64::from(index % SIDE) + dx, f64::from(index / SIDE) + dy];
                let direction = DVec3::from(camera.ray(at)?.direction);
                let paint = hit(eye, direction).map(|along| color(eye + direction * along));
                paint.or(backdrop.map(DVec3::splat))
            };
            let offsets = [[0.125, 0.375], [0.375, 0.875], [0.625, 0.125], [0.875, 0.625]];
            let colors: Vec<_> = offsets.into_iter().filter_map(seen).collect();
            let mean = colors.iter().sum::<DVec3>() / colors.len().max(1) as f64;
            mean.extend(colors.len() as f64 / 4.0).to_array().map(|x| (255.0 * x).round() as u8)
        };
        let picture = Picture::new([SIDE; 2], (0..SIDE * SIDE).map(pixel).collect())?;
        Frame::new(format!("view {view}"), camera, picture)
    };
    Scene::new((0..VIEWS).map(frame).collect::<Result<_>>()?, Vec::new())
}

/// The faces of a box, anticlockwise from outside, for corners numbered by their bits.
pub const FACES: [[u32; 4]; 6] = [[0, 4, 6, 2], [1, 3, 7, 5], [0, 1, 5, 4], [2, 6, 7, 3], [0, 2, 3, 1], [4, 5, 7, 6]];

/// The corners of the unit cube that starts at `low`.
pub fn cube(low: [f64; 3]) -> Vec<[f64; 3]> {
    (0..8).map(|bits| [0, 1, 2].map(|axis| low[axis] + f64::from(bits >> axis & 1))).collect()
}

pub fn triangles(faces: &[[u32; 4]]) -> Vec<[u32; 3]> {
    faces.iter().flat_map(|&[a, b, c, d]| [[a, b, c], [a, c, d]]).collect()
}

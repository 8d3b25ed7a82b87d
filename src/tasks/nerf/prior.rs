//! A depth prior: the range of distances in which each part of a photo is expected to end, from its sparse points.
//!
//! A plain surface looks the same at any distance, so the colours alone let a field paint it in front of each camera.
//! The points do not say where such a surface is either, but they bound it. Between points, it lies between the nearest
//! and the farthest of them. Away from all points, it comes no closer than a steep slope would bring it.

use glam::DVec3;
use half::f16;

use crate::{Array, Camera, Int, Real};

/// A photo has this many ranges across and down.
pub(super) const SIDE: usize = 64;

/// A logarithm of a distance beyond any scene's.
const FAR: f32 = 16.0;

/// A cell is between points if it has some within this angle in each quadrant, in radians.
const REACH: f32 = 0.3;

/// How fast the logarithm of a surface's distance may leave that of the points, for each radian from the nearest.
const SLOPE_BETWEEN: f32 = 0.25;
const SLOPE_BEYOND: f32 = 1.0;

/// The most that lying behind a range counts, since a gap between points may show the far background.
pub(super) const MOST_BEHIND: f32 = 0.3;

/// The nearest points in some direction.
#[derive(Clone, Copy)]
struct Neighbour {
    /// The angle to them, across plus down.
    angle: f32,
    /// The least and greatest logarithm of their distances.
    range: [f32; 2],
}

/// A word for each of a camera's cells, row by row: the logarithms of its least and greatest distance, as halves.
pub(super) fn ranges(camera: &Camera, points: &[DVec3]) -> Vec<u32> {
    let mut own = vec![None; SIDE * SIDE];
    for point in points {
        let Some(pixel) = camera.project(point.to_array()) else { continue };
        let [x, y] = [0, 1].map(|axis| pixel[axis] / f64::from(camera.size[axis]) * SIDE as f64);
        if [x, y].iter().all(|at| (0.0..SIDE as f64).contains(at)) {
            let depth = point.distance(camera.pose.eye()).ln() as f32;
            let cell = own[y as usize * SIDE + x as usize].get_or_insert(Neighbour { angle: 0.0, range: [depth; 2] });
            cell.range = [cell.range[0].min(depth), cell.range[1].max(depth)];
        }
    }
    let pitch = (camera.spans().as_vec2() / SIDE as f32).to_array();
    let quadrants = [[false, false], [false, true], [true, false], [true, true]].map(|to| nearest(&own, pitch, to));
    let range = |cell: usize| {
        let cell_slack = pitch[0] + pitch[1];
        if let Some(Neighbour { range: [near, far], .. }) = own[cell] {
            return [near - cell_slack, far + cell_slack];
        }
        let found = || quadrants.iter().filter_map(|quadrant| quadrant[cell]);
        let Some(closest) = found().map(|it| it.angle).reduce(f32::min) else { return [-FAR, FAR] };
        let is_between = found().filter(|it| it.angle < REACH).count() == 4;
        let slack = cell_slack + closest * if is_between { SLOPE_BETWEEN } else { SLOPE_BEYOND };
        let near = found().map(|it| it.range[0]).fold(FAR, f32::min) - slack;
        [near, if is_between { found().map(|it| it.range[1]).fold(-FAR, f32::max) + slack } else { FAR }]
    };
    (0..SIDE * SIDE).map(|cell| bytemuck::cast(range(cell).map(f16::from_f32))).collect()
}

/// For each cell, the nearest other one with points in a quadrant, which lies `backward` of it or not along each axis.
fn nearest(own: &[Option<Neighbour>], pitch: [f32; 2], backward: [bool; 2]) -> Vec<Option<Neighbour>> {
    let index = |at: [usize; 2]| {
        let [x, y] = [0, 1].map(|axis| if backward[axis] { at[axis] } else { SIDE - 1 - at[axis] });
        y * SIDE + x
    };
    let mut found: Vec<Option<Neighbour>> = vec![None; own.len()];
    for (x, y) in (0..SIDE).flat_map(|y| (0..SIDE).map(move |x| (x, y))) {
        let before = [x.checked_sub(1).map(|x| [x, y]), y.checked_sub(1).map(|y| [x, y])];
        let candidates = before.into_iter().zip(pitch).filter_map(|(at, pitch)| {
            let at = index(at?);
            own[at].or(found[at]).map(|it| Neighbour { angle: it.angle + pitch, ..it })
        });
        found[index([x, y])] = candidates.min_by(|a, b| a.angle.total_cmp(&b.angle));
    }
    found
}

/// The range of a pixel of `frame`, among all frames' `ranges`. `place` is its position as a share of the picture.
pub(super) fn look_up<'t>(ranges: &Array, frame: Int<'t>, place: [Real<'t>; 2]) -> Int<'t> {
    let [x, y] = place.map(|share| (share * SIDE as f32).to_int().min(SIDE as u32 - 1));
    ranges.row((frame * SIDE as u32 + y) * SIDE as u32 + x).int(0)
}

/// How far the logarithm of a distance lies outside a `range`.
pub(super) fn excess<'t>(range: Int<'t>, depth: Real<'t>) -> Real<'t> {
    (range.low_half() - depth).max(0.0) + (depth - (range >> 16).low_half()).clamp(0.0, MOST_BEHIND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slanted_wall_lies_in_its_ranges_which_tighten_near_the_points() {
        let camera = Camera::pinhole([SIDE as u32; 2], 0.8);
        let wall = |cell: usize| {
            let ray = camera.ray([cell % SIDE, cell / SIDE].map(|at| at as f64 + 0.5)).unwrap();
            DVec3::from(ray.direction) * 3.0 / DVec3::from(ray.direction).dot(DVec3::new(0.4, 0.0, 1.0))
        };
        let has_point = |cell: &usize| [cell % SIDE, cell / SIDE].iter().all(|at| [16, 28, 40].contains(at));
        let points: Vec<_> = (0..SIDE * SIDE).filter(has_point).map(wall).collect();
        let unpack = |word| bytemuck::cast::<u32, [f16; 2]>(word).map(f16::to_f64);
        let found: Vec<_> = ranges(&camera, &points).into_iter().map(unpack).collect();
        assert!(found.iter().enumerate().all(|(cell, &[near, far])| (near..far).contains(&wall(cell).length().ln())));
        let [at_point, between, corner] = [28, 22, 0].map(|at| found[at * SIDE + at]).map(|[near, far]| far - near);
        assert!(at_point < 0.06 && between < 0.3 && corner > 10.0, "{at_point} {between} {corner}");
        assert!(ranges(&camera, &[]).into_iter().all(|word| unpack(word) == [-FAR, FAR].map(f64::from)));
    }
}

//! Removing floaters, and what no photo shows.

use rayon::prelude::*;

use super::view::View;
use crate::Mesh;
use crate::data::mesh::Sets;

/// A vertex is seen if so many views show a surface within so many cells of it.
const WITNESSES: usize = 2;
const TOLERANCE: f64 = 4.0;

/// A piece with less than this share of all the seen vertices is a floater.
const LEAST_PIECE: f64 = 0.002;

/// An unseen patch with fewer vertices than this share of the seen ones stays, where it would leave a hole.
const LARGEST_PATCH: f64 = 0.005;

/// The connected pieces of which enough is seen, whole. `cell` is about how well the surface is known.
pub(super) fn keep_seen_pieces(mut mesh: Mesh, views: &[View], cell: f64) -> Mesh {
    let is_seen = seen(&mesh, views, cell);
    mesh.retain(&large_regions(&mesh, |_| true, &is_seen, (LEAST_PIECE * count(&is_seen)).max(1.0)));
    mesh
}

/// The same, also without the large unseen parts of those pieces.
pub(super) fn keep_seen_parts(mesh: Mesh, views: &[View], cell: f64) -> Mesh {
    let is_seen = seen(&mesh, views, cell);
    let is_unseen: Vec<_> = is_seen.iter().map(|is_seen| !is_seen).collect();
    let is_cut = large_regions(&mesh, |vertex| is_unseen[vertex], &is_unseen, LARGEST_PATCH * count(&is_seen));
    let is_kept = large_regions(&mesh, |vertex| !is_cut[vertex], &is_seen, LEAST_PIECE * count(&is_seen));
    let kept = mesh.triangles().iter().filter(|triangle| triangle.iter().all(|&vertex| is_kept[vertex as usize]));
    mesh.with_triangles(kept.copied().collect())
}

fn seen(mesh: &Mesh, views: &[View], cell: f64) -> Vec<bool> {
    let is_seen = |(&position, &normal): (&[f64; 3], &[f32; 3])| {
        let sights = views.iter().filter_map(|view| view.sight(position.into()));
        let facing = sights.filter(|sight| sight.offset.as_vec3().dot(normal.into()) < 0.0);
        facing.filter(|sight| sight.clearance.abs() < TOLERANCE * cell).nth(WITNESSES.min(views.len()) - 1).is_some()
    };
    mesh.positions().par_iter().zip(mesh.normals()).map(is_seen).collect()
}

fn count(flags: &[bool]) -> f64 {
    flags.iter().filter(|&&flag| flag).count() as f64
}

/// For each vertex, whether it is in a connected region of `members` that has at least so many vertices that `count`.
fn large_regions(mesh: &Mesh, is_member: impl Fn(usize) -> bool, counts: &[bool], least: f64) -> Vec<bool> {
    let mut regions = Sets::new(counts.len());
    for (a, b) in mesh.triangles().iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]) {
        if is_member(a as usize) && is_member(b as usize) {
            regions.join(a, b, false);
        }
    }
    let regions: Vec<_> = (0..counts.len() as u32).map(|vertex| regions.find(vertex).0).collect();
    let mut sizes = vec![0.0; counts.len()];
    regions.iter().zip(counts).for_each(|(&region, &counts)| sizes[region] += f64::from(counts));
    regions.iter().enumerate().map(|(vertex, &region)| is_member(vertex) && sizes[region] >= least).collect()
}

#[cfg(test)]
mod tests {
    use glam::DVec3;

    use super::super::fusion::Fusion;
    use super::*;
    use crate::{Camera, MeshOptions, Pose};

    const CELL: f64 = 4.0 / 64.0;

    /// Views from above of a unit ball at the origin. The first also shows a speck beside it.
    fn views() -> Vec<View> {
        let view = |index: u32| {
            let (sine, cosine) = f64::from(index).sin_cos();
            let pose = Pose::look_at([2.0 * cosine, 2.0 * sine, 6.0], [0.0; 3], [0.0, 0.0, 1.0]);
            let camera = Camera::pinhole([128; 2], 0.7).with_pose(pose);
            let depth = |pixel: u32| {
                let ray = camera.ray([pixel % 128, pixel / 128].map(|at| f64::from(at) + 0.5)).unwrap();
                let hit = |center: DVec3, radius: f64| {
                    let along = (center - pose.eye()).dot(ray.direction.into());
                    along - (radius * radius - center.distance_squared(pose.eye()) + along * along).sqrt()
                };
                let speck = hit(DVec3::new(1.5, 0.0, 1.0), if index == 0 { 0.2 } else { 0.0 });
                hit(DVec3::ZERO, 1.0).min(speck).min(f64::INFINITY) as f32
            };
            View { camera, colors: Vec::new(), depths: (0..128 * 128).map(depth).collect() }
        };
        (0..6).map(view).collect()
    }

    #[test]
    fn fused_views_leave_the_seen_side_of_a_ball_and_no_floater() {
        let (views, extent) = (views(), [DVec3::splat(-2.0), DVec3::splat(2.0)]);
        let closed = MeshOptions::new().resolution(64).extract(&Fusion::new(&views, extent, CELL)).unwrap();
        assert!(keep_seen_pieces(closed.clone(), &views, CELL).is_closed());
        let mesh = keep_seen_parts(closed, &views, CELL);
        let [low, high] = mesh.extent().unwrap();
        assert!(!mesh.is_closed() && low[2] > -0.6 && low[2] < 0.1 && high[0] < 1.15, "{low:?} {high:?}");
        let upper = mesh.positions().iter().filter(|position| position[2] > 0.3);
        assert!(upper.map(|&position| DVec3::from(position).length()).all(|radius| (radius - 1.0).abs() < CELL));
    }

    #[test]
    fn a_piece_that_one_view_shows_or_none_is_removed_whole() {
        let corners = [DVec3::X, DVec3::Y, DVec3::Z, DVec3::ZERO];
        let pieces = [(DVec3::Z, 0.1), (DVec3::new(1.5, 0.0, 1.2), 0.1), (DVec3::NEG_Z, 0.1)];
        let positions = pieces.iter().flat_map(|&(place, size)| corners.map(|corner| (place + size * corner).into()));
        let faces = |first: u32| [[0, 1, 2], [3, 1, 0], [3, 2, 1], [3, 0, 2]].map(|face| face.map(|it| first + it));
        let mesh = Mesh::new(positions.collect(), [0, 4, 8].into_iter().flat_map(faces).collect()).unwrap();
        let mesh = mesh.with_normals(vec![[0.0, 0.0, 1.0]; 12]).unwrap();
        assert_eq!(keep_seen_pieces(mesh.clone(), &views(), CELL).positions(), &mesh.positions()[..4]);
    }
}

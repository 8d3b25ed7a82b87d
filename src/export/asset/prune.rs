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

/// The connected pieces of which enough is seen, whole. `cell` is about the length of an edge.
pub(super) fn keep_seen_pieces(mut mesh: Mesh, views: &[View], cell: f64) -> Mesh {
    let is_seen = seen(&mesh, views, cell);
    mesh.retain(&large_regions(&mesh, |_| true, &is_seen, LEAST_PIECE * count(&is_seen)));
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

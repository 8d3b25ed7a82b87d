//! The surface through a point cloud, as a small flat patch for each point.

use std::f32::consts::PI;

use glam::{Mat3, Vec3};
use rayon::prelude::*;

use super::Triangle;
use super::topology::Sets;
use super::tree::Tree;

/// How many other points tell a point's plane and its share of the area.
const NEIGHBORS: usize = 12;
/// The fewest distinct points that make a surface.
pub(super) const MIN_POINTS: usize = NEIGHBORS + 1;
/// A point whose neighbours are this many times as far as theirs typically are is a stray, and is left out.
const STRAY: f32 = 3.0;

/// A point's neighbours, nearest first: squared distance and index.
type Neighbors = [(f32, u32); NEIGHBORS];

/// The patches of `points`, which have unit normals or zeros. Missing normals are estimated. There are none if there
/// are too few points.
pub(super) fn patches(mut points: Vec<(Vec3, Vec3)>) -> Vec<Triangle> {
    points.par_sort_by_key(|(position, _)| position.to_array().map(f32::to_bits));
    points.dedup_by_key(|(position, _)| *position);
    if points.len() < MIN_POINTS {
        return Vec::new();
    }
    let tree = Tree::new(points, |&(position, _)| [position; 2]);
    let (positions, given): (Vec<_>, Vec<_>) = tree.items.iter().copied().unzip();
    let neighbors: Vec<_> = (0..positions.len()).into_par_iter().map(|i| nearest(&tree, i)).collect();

    // The disc out to a point's k-th neighbour holds k points' shares of the surface.
    let areas: Vec<_> = neighbors.iter().map(|near| PI * near[NEIGHBORS - 1].0 / NEIGHBORS as f32).collect();
    let normal = |index: usize| match given[index] {
        Vec3::ZERO => plane(&neighbors[index].map(|(_, other)| positions[other as usize])),
        given => given,
    };
    let mut normals: Vec<_> = (0..positions.len()).into_par_iter().map(normal).collect();
    if given.contains(&Vec3::ZERO) {
        orient(&mut normals, &given, &positions, &areas, &neighbors);
    }
    let is_among_its_kind = |&index: &usize| {
        let mut theirs = neighbors[index].map(|(_, other)| areas[other as usize]);
        theirs.sort_by(f32::total_cmp);
        areas[index] <= STRAY * STRAY * theirs[NEIGHBORS / 2]
    };
    (0..positions.len())
        .filter(is_among_its_kind)
        .map(|index| Triangle::around(positions[index], normals[index], areas[index]))
        .collect()
}

fn nearest(tree: &Tree<(Vec3, Vec3)>, index: usize) -> Neighbors {
    let (point, mut found) = (tree.items[index].0, [(f32::INFINITY, 0); NEIGHBORS]);
    tree.search(point, f32::INFINITY, |other, reach| {
        let squared = tree.items[other].0.distance_squared(point);
        if other != index && squared < *reach {
            let place = found.partition_point(|&(nearer, _)| nearer <= squared);
            found.copy_within(place..NEIGHBORS - 1, place + 1);
            found[place] = (squared, other as u32);
            *reach = found[NEIGHBORS - 1].0;
        }
    });
    found
}

/// The direction in which `points` spread least.
fn plane(points: &[Vec3]) -> Vec3 {
    let mean = points.iter().sum::<Vec3>() / points.len() as f32;
    let outer = |v: Vec3| Mat3::from_cols(v * v.x, v * v.y, v * v.z);
    let unit_trace = |m: Mat3| m / (m.x_axis.x + m.y_axis.y + m.z_axis.z);
    let Mat3 { x_axis: x, y_axis: y, z_axis: z } = unit_trace(points.iter().map(|&point| outer(point - mean)).sum());
    // The covariance's smallest eigenvalue is the largest of its adjugate, whose powers leave only that eigenvector.
    let adjugate = unit_trace(Mat3::from_cols(y.cross(z), z.cross(x), x.cross(y)));
    let power = (0..4).fold(adjugate, |m, _| unit_trace(m * m));
    let diagonal = Vec3::new(power.x_axis.x, power.y_axis.y, power.z_axis.z);
    power.col(diagonal.max_position()).normalize_or(Vec3::Z)
}

/// Makes neighbours' normals agree, the surest pairs first (Hoppe et al. 1992). Each connected part then follows the
/// normals that were `given` in it, or else faces outward on the whole.
fn orient(normals: &mut [Vec3], given: &[Vec3], positions: &[Vec3], areas: &[f32], neighbors: &[Neighbors]) {
    // On a circular arc, one end's normal is the mirror image of the other's. Unlike plain parallelism, that holds
    // across creases and between the two sides of a thin wall (Xie et al. 2003).
    let pair = |a: u32, b: u32| {
        let chord = (positions[b as usize] - positions[a as usize]).normalize_or_zero();
        let (from, to) = (normals[a as usize], normals[b as usize]);
        let agreement = from.reflect(chord).dot(to);
        // Noise also puts points above one another, so such pairs are trusted last.
        let steepness = from.dot(chord).abs().max(to.dot(chord).abs());
        (agreement.abs() - steepness, agreement < 0.0, a, b)
    };
    let mut pairs: Vec<_> =
        (0..normals.len()).into_par_iter().flat_map_iter(|a| neighbors[a].map(|(_, b)| pair(a as u32, b))).collect();
    pairs.par_sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut parts = Sets::new(normals.len());
    pairs.into_iter().for_each(|(_, against, a, b)| parts.join(a, b, against));

    let middle = positions.iter().map(Vec3::as_dvec3).sum::<glam::DVec3>() / positions.len() as f64;
    let turned = parts.orient(|index| match given[index] {
        Vec3::ZERO => (areas[index] * normals[index].dot(positions[index] - middle.as_vec3())).into(),
        _ => 1e3,
    });
    for ((normal, &given), turned) in normals.iter_mut().zip(given).zip(turned) {
        if turned && given == Vec3::ZERO {
            *normal = -*normal;
        }
    }
}

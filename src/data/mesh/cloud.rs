//! The surface through a point cloud, as a small flat patch for each point.

use std::f32::consts::PI;

use glam::{Mat3, Vec3};
use rayon::prelude::*;

use super::Triangle;
use super::sides::{Facing, Sheets};
use super::topology::Sets;
use super::tree::{Tree, Winding};

/// How many other points tell a point's plane and its share of the area.
const NEIGHBORS: usize = 12;
/// The fewest distinct points that make a surface.
pub(super) const MIN_POINTS: usize = NEIGHBORS + 1;
/// A point is sparse among others if its neighbours are this many times as far as theirs typically are.
const SPARSE: f32 = 3.0;
/// Points fill space, and lie on no surface, if they are this thick for their width.
const THICK: f32 = 0.2;

/// Two normals are compared if they lie this well on one flat arc. Where more than this share of such pairs point to
/// opposite sides, the signs mean nothing: a random half of them would.
const SURE: f32 = 0.75;
const UNORIENTED: f32 = 0.1;

/// A point's neighbours, nearest first: squared distance and index.
type Neighbors = [(f32, u32); NEIGHBORS];

/// The points in the tree's order, and their neighbours. There are at least [`MIN_POINTS`].
fn neighborhoods<T: Sync>(points: Vec<(Vec3, T)>) -> (Vec<Vec3>, Vec<T>, Vec<Neighbors>) {
    let tree = Tree::new(points, |&(position, _)| [position; 2]);
    let neighbors = (0..tree.items.len()).into_par_iter().map(|index| nearest(&tree, index)).collect();
    let (positions, labels) = tree.items.into_iter().unzip();
    (positions, labels, neighbors)
}

/// The labels of the `points` that are part of no surface: those that hover near a denser one, and sparse ones that fill
/// space, as dust and reflections do.
pub(super) fn lone(points: Vec<(Vec3, u32)>) -> Vec<u32> {
    if points.len() < MIN_POINTS {
        return Vec::new();
    }
    let (positions, labels, neighbors) = neighborhoods(points);
    let reach = |index: usize| neighbors[index][NEIGHBORS - 1].0.sqrt();
    let others = |index: usize| neighbors[index].map(|(_, other)| other as usize);
    let median = |reaches: &mut [f32]| *reaches.select_nth_unstable_by(reaches.len() / 2, f32::total_cmp).1;
    let usual = median(&mut (0..positions.len()).map(reach).collect::<Vec<_>>());
    let is_sparse = |index: usize| reach(index) > SPARSE * usual;
    let is_thick = |index: usize| {
        let around = others(index).map(|other| positions[other] - positions[index]);
        let normal = plane(&around);
        around.iter().map(|offset| offset.dot(normal).powi(2)).sum::<f32>()
            > NEIGHBORS as f32 * (THICK * reach(index)).powi(2)
    };
    let is_odd =
        |index| reach(index) > SPARSE * median(&mut others(index).map(reach)) || (is_sparse(index) && is_thick(index));
    let is_odd: Vec<_> = (0..positions.len()).into_par_iter().map(is_odd).collect();
    // A dozen scattered points lie flat by chance, but not all those around them do.
    let is_among_odd =
        |index| others(index).into_iter().filter(|&other| is_odd[other] || !is_sparse(other)).count() > NEIGHBORS / 3;
    (0..positions.len())
        .filter(|&index| is_odd[index] || (is_sparse(index) && is_among_odd(index)))
        .map(|index| labels[index])
        .collect()
}

/// The patches of `points`, which have unit normals or zeros. Missing normals are estimated. There are none if there
/// are too few points.
pub(super) fn patches(mut points: Vec<(Vec3, Vec3)>) -> Sheets {
    points.par_sort_by_key(|(position, _)| position.to_array().map(f32::to_bits));
    points.dedup_by_key(|(position, _)| *position);
    if points.len() < MIN_POINTS {
        return Sheets { sheets: Vec::new(), is_cloud: true, is_oriented: false };
    }
    let (positions, given, neighbors) = neighborhoods(points);
    let all = || 0..positions.len();
    // The disc out to a point's k-th neighbour holds k points' shares of the surface.
    let areas: Vec<_> = neighbors.iter().map(|near| PI * near[NEIGHBORS - 1].0 / NEIGHBORS as f32).collect();
    let normal = |index: usize| match given[index] {
        Vec3::ZERO => plane(&neighbors[index].map(|(_, other)| positions[other as usize])),
        given => given,
    };
    let normals: Vec<_> = all().into_par_iter().map(normal).collect();
    let is_given = |index: usize| given[index] != Vec3::ZERO;

    // Neighbours' normals are made to agree, the surest pairs first (Hoppe et al. 1992).
    let (pairs, mut parts) = (pairs(&positions, &normals, &neighbors), Sets::new(positions.len()));
    pairs.iter().for_each(|pair| parts.join(pair.ends[0], pair.ends[1], pair.is_opposed));
    let sure =
        || pairs.iter().filter(|pair| pair.sureness > SURE && pair.ends.iter().all(|&end| is_given(end as usize)));
    let is_oriented = all().any(is_given)
        && sure().filter(|pair| pair.is_opposed).count() as f32 <= UNORIENTED * sure().count() as f32;

    // Each part then follows most of the normals that were given in it, or else faces outward.
    let middle = (positions.iter().map(Vec3::as_dvec3).sum::<glam::DVec3>() / positions.len() as f64).as_vec3();
    let agreed = parts.orient(|index| match is_oriented && is_given(index) {
        true => 1e3,
        false => (areas[index] * normals[index].dot(positions[index] - middle)).into(),
    });
    let patches = |is_turned: &dyn Fn(usize) -> bool| -> Vec<_> {
        let normal = |index| if is_turned(index) { -normals[index] } else { normals[index] };
        all().map(|index| Triangle::around(positions[index], normal(index), areas[index])).collect()
    };
    let (as_agreed, as_given) = (patches(&|index| agreed[index]), patches(&|index| agreed[index] && !is_given(index)));
    // Normals that were turned towards a viewpoint agree except along a seam. But agreement itself can go wrong at thin
    // walls, so it overrules what was given only if that closes the surface better.
    let openness = |patches: &[Triangle]| {
        Facing::of_all(&Winding::new(patches.iter().copied().filter(Triangle::is_sound).collect()), true).openness
    };
    let is_disputed = all().any(|index| agreed[index] && is_given(index));
    let is_overruled = !is_oriented || (is_disputed && openness(&as_agreed) < openness(&as_given));
    Sheets { sheets: parts.group(if is_overruled { as_agreed } else { as_given }), is_cloud: true, is_oriented }
}

fn nearest<T>(tree: &Tree<(Vec3, T)>, index: usize) -> Neighbors {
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

/// Two neighbours, and what their normals say of each other.
struct Pair {
    ends: [u32; 2],
    is_opposed: bool,
    sureness: f32,
}

/// All pairs of neighbours, the surest first.
fn pairs(positions: &[Vec3], normals: &[Vec3], neighbors: &[Neighbors]) -> Vec<Pair> {
    // On a circular arc, one end's normal is the mirror image of the other's. Unlike plain parallelism, that holds
    // across creases and between the two sides of a thin wall (Xie et al. 2003).
    let pair = |a: u32, b: u32| {
        let chord = (positions[b as usize] - positions[a as usize]).normalize_or_zero();
        let (from, to) = (normals[a as usize], normals[b as usize]);
        let agreement = from.reflect(chord).dot(to);
        // Noise also puts points above one another, so such pairs are trusted last.
        let steepness = from.dot(chord).abs().max(to.dot(chord).abs());
        Pair { ends: [a, b], is_opposed: agreement < 0.0, sureness: agreement.abs() - steepness }
    };
    let mut pairs: Vec<_> =
        (0..normals.len()).into_par_iter().flat_map_iter(|a| neighbors[a].map(|(_, b)| pair(a as u32, b))).collect();
    pairs.par_sort_by(|a, b| b.sureness.total_cmp(&a.sureness));
    pairs
}

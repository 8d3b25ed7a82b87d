//! Cutting a face into triangles.

use glam::{DVec2, DVec3};

/// Clipping ears takes cubic time at worst, so a concave face with more corners becomes a fan.
const MAX_CLIPPED: usize = 1024;

/// Adds the triangles of `face`, which may be concave. One of fewer than three corners has none.
pub(super) fn triangulate(face: &[u32], positions: &[[f64; 3]], triangles: &mut Vec<[u32; 3]>) {
    let rest = match face.len() {
        0..3 => return,
        3 => return triangles.push([face[0], face[1], face[2]]),
        4..=MAX_CLIPPED => clip_ears(flattened(face, positions), triangles),
        _ => face.to_vec(),
    };
    triangles.extend(rest[1..].windows(2).map(|side| [rest[0], side[0], side[1]]));
}

/// The corners in the face's own plane, where they run anticlockwise.
fn flattened(face: &[u32], positions: &[[f64; 3]]) -> Vec<(u32, DVec2)> {
    let offset = |vertex: u32| DVec3::from(positions[vertex as usize]) - DVec3::from(positions[face[0] as usize]);
    let normal: DVec3 = face.windows(2).map(|side| offset(side[0]).cross(offset(side[1]))).sum();
    let normal = normal.normalize_or(DVec3::Z);
    let u = normal.any_orthonormal_vector();
    let v = normal.cross(u);
    face.iter().map(|&i| (i, DVec2::new(offset(i).dot(u), offset(i).dot(v)))).collect()
}

/// Cuts off corners until what is left is convex or crosses itself, and returns that.
fn clip_ears(mut ring: Vec<(u32, DVec2)>, triangles: &mut Vec<[u32; 3]>) -> Vec<u32> {
    let turn = |a: DVec2, b: DVec2, c: DVec2| (b - a).perp_dot(c - a);
    while ring.len() > 3 {
        let corner = |at: usize| [0, 1, 2].map(|step| ring[(at + step) % ring.len()]);
        let dents: Vec<_> =
            (0..ring.len()).map(corner).filter_map(|[a, b, c]| (turn(a.1, b.1, c.1) < 0.0).then_some(b.1)).collect();
        let is_ear = |&at: &usize| {
            let [a, b, c] = corner(at).map(|(_, point)| point);
            let covers =
                |&p: &DVec2| ![a, b, c].contains(&p) && turn(a, b, p).min(turn(b, c, p)).min(turn(c, a, p)) >= 0.0;
            turn(a, b, c) > 0.0 && !dents.iter().any(covers)
        };
        let Some(ear) = (0..ring.len()).find(is_ear).filter(|_| !dents.is_empty()) else { break };
        triangles.push(corner(ear).map(|(vertex, _)| vertex));
        ring.remove((ear + 1) % ring.len());
    }
    ring.into_iter().map(|(vertex, _)| vertex).collect()
}

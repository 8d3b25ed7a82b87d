//! The triangles of marching cubes (Lorensen and Cline 1987), derived from one rule for a cube's faces.
//!
//! On each face, a line cuts off every run of inside corners. The two cubes that share a face draw the same lines on it,
//! so the surface has no cracks. The lines join up into loops, and each loop is filled with a fan.

use std::sync::LazyLock;

/// A cube's edge: its lower corner and its axis. Bit `a` of a corner is its coordinate on axis `a`.
pub(super) type Edge = (usize, usize);

/// The triangles for each set of inside corners, as the edges that their vertices lie on.
pub(super) static CASES: LazyLock<Vec<Vec<[Edge; 3]>>> = LazyLock::new(|| (0..256).map(triangles).collect());

fn triangles(inside: usize) -> Vec<[Edge; 3]> {
    let (mut lines, mut triangles) = (lines(inside), Vec::new());
    while let Some((start, mut next)) = lines.pop() {
        let mut ring = vec![start];
        while let Some(index) = lines.iter().position(|&(from, _)| from == next) {
            ring.push(next);
            next = lines.swap_remove(index).1;
        }
        // A diagonal within a face could be the neighbouring cube's too, and four triangles would meet in it.
        let count = ring.len();
        let is_clear = |&apex: &usize| (2..count - 1).all(|k| !share_face(ring[apex], ring[(apex + k) % count]));
        let apex = (0..count).find(is_clear).expect("every loop has such a fan");
        ring.rotate_left(apex);
        triangles.extend(ring[1..].windows(2).map(|side| [ring[0], side[0], side[1]]));
    }
    triangles
}

/// The lines on all six faces, each with the inside to its right as seen from outside the cube.
fn lines(inside: usize) -> Vec<(Edge, Edge)> {
    let mut lines = Vec::new();
    for (axis, side) in (0..3).flat_map(|axis| [(axis, 0), (axis, 1)]) {
        let [u, v]: [usize; 2] = [2 - side, 1 + side].map(|turn| 1 << ((axis + turn) % 3));
        let corner = |index: usize| side << axis | [0, u, u | v, v][index % 4];
        let is_inside = |index: usize| inside >> corner(index) & 1 == 1;
        let edge = |index: usize| {
            let (a, b) = (corner(index), corner(index + 1));
            (a & b, (a ^ b).ilog2() as usize)
        };
        for entry in (0..4).filter(|&index| !is_inside(index) && is_inside(index + 1)) {
            let run = (entry + 1..).take_while(|&index| is_inside(index)).count();
            lines.push((edge(entry), edge(entry + run)));
        }
    }
    lines
}

fn share_face(a: Edge, b: Edge) -> bool {
    (0..3).any(|axis| axis != a.1 && axis != b.1 && (a.0 ^ b.0) >> axis & 1 == 0)
}

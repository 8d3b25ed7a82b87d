//! How a mesh's triangles hang together.

use glam::DVec3;
use rayon::prelude::*;

use super::Mesh;

/// Vertices are in one place if they round to the same multiple of this share of the mesh's size. CAD programs write
/// one corner as 0 and as 1e-17.
const WELD: f64 = 1e-9;

/// Items in sets that can be merged. Each item is also *with* or *against* the others of its set, which is what
/// orienting faces or normals needs.
pub(crate) struct Sets {
    /// Each item's parent, and whether it is against that.
    parents: Vec<(u32, bool)>,
}

impl Sets {
    pub fn new(items: usize) -> Self {
        Self { parents: (0..items as u32).map(|item| (item, false)).collect() }
    }

    /// The item that stands for the set of `item`, and whether the two are against each other.
    pub fn find(&mut self, item: u32) -> (usize, bool) {
        let (mut at, mut against) = (item as usize, false);
        while self.parents[at].0 as usize != at {
            let (parent, first) = self.parents[at];
            let (grandparent, second) = self.parents[parent as usize];
            self.parents[at] = (grandparent, first ^ second);
            (at, against) = (grandparent as usize, against ^ first ^ second);
        }
        (at, against)
    }

    /// Merges the sets of `a` and `b`, unless they are one already.
    pub fn join(&mut self, a: u32, b: u32, against: bool) {
        let ((a, first), (b, second)) = (self.find(a), self.find(b));
        if a != b {
            self.parents[a.max(b)] = (a.min(b) as u32, against ^ first ^ second);
        }
    }

    /// Which items to turn over so that each set agrees within itself, and its `votes` for staying sum to at least 0.
    pub fn orient(&mut self, votes: impl Fn(usize) -> f64) -> Vec<bool> {
        let places: Vec<_> = (0..self.parents.len() as u32).map(|item| self.find(item)).collect();
        let mut sums = vec![0.0; places.len()];
        for (item, &(set, against)) in places.iter().enumerate() {
            sums[set] += if against { -votes(item) } else { votes(item) };
        }
        places.into_iter().map(|(set, against)| against ^ (sums[set] < 0.0)).collect()
    }

    /// Sorts one value for each item by their sets.
    pub fn group<T>(&mut self, values: impl IntoIterator<Item = T>) -> Vec<Vec<T>> {
        let (mut groups, mut numbers) = (Vec::<Vec<T>>::new(), vec![0; self.parents.len()]);
        for (item, value) in values.into_iter().enumerate() {
            // A set's first item stands for it.
            let (set, _) = self.find(item as u32);
            if set == item {
                numbers[set] = groups.len();
                groups.push(Vec::new());
            }
            groups[numbers[set]].push(value);
        }
        groups
    }
}

/// A triangle's side: its two vertices in ascending order, whether it runs that way, and the triangle.
type Side = ([u32; 2], bool, u32);

/// All sides, with those along one edge next to each other.
fn sides(triangles: &[[u32; 3]]) -> Vec<Side> {
    let of = |(&[a, b, c], index): (&[u32; 3], u32)| {
        [(a, b), (b, c), (c, a)].map(|(from, to)| ([from.min(to), from.max(to)], from < to, index))
    };
    let mut sides: Vec<_> = triangles.iter().zip(0..).flat_map(of).collect();
    sides.par_sort_unstable();
    sides
}

impl Mesh {
    /// Whether there are triangles, and they leave no hole. Vertices in the same place count as one.
    pub fn is_closed(&self) -> bool {
        let sides = sides(&self.welded());
        !sides.is_empty() && sides.chunk_by(|a, b| a.0 == b.0).all(|edge| edge.len() % 2 == 0)
    }

    /// For each vertex, the first one with the same `key`.
    pub(super) fn firsts(&self, key: impl Fn(&[f64; 3]) -> [i64; 3]) -> Vec<u32> {
        let mut order: Vec<_> = self.positions.iter().map(key).zip(0u32..).collect();
        order.par_sort_unstable();
        let mut first = vec![0; order.len()];
        for place in order.chunk_by(|a, b| a.0 == b.0) {
            place.iter().for_each(|&(_, vertex)| first[vertex as usize] = place[0].1);
        }
        first
    }

    /// The triangles with three distinct corners, each using the first of the vertices in one place.
    fn welded(&self) -> Vec<[u32; 3]> {
        let [low, high] = self.extent().unwrap_or_default().map(DVec3::from);
        let grain = WELD * (high - low).max_element();
        let first = self.firsts(|&position| ((DVec3::from(position) - low) / grain).round().as_i64vec3().to_array());
        let triangles = self.triangles.iter().map(|triangle| triangle.map(|i| first[i as usize]));
        triangles.filter(|&[a, b, c]| a != b && b != c && c != a).collect()
    }

    /// The triangles without repeats, sheet by sheet, and turned where they run against most of theirs.
    pub(super) fn repaired(&self) -> Vec<Vec<[DVec3; 3]>> {
        let mut triangles = self.welded();
        let unordered = |triangle: &[u32; 3]| {
            let mut key = *triangle;
            key.sort_unstable();
            key
        };
        triangles.par_sort_by_key(unordered);
        triangles.dedup_by_key(|triangle| unordered(triangle));

        let mut sheets = Sets::new(triangles.len());
        for edge in sides(&triangles).chunk_by(|a, b| a.0 == b.0) {
            if let [a, b] = edge {
                sheets.join(a.2, b.2, a.1 == b.1);
            }
        }
        let turned = sheets.orient(|index| {
            let [a, b, c] = self.corners(triangles[index]);
            (b - a).cross(c - a).length()
        });
        let corners = |([a, b, c], turned): ([u32; 3], bool)| self.corners(if turned { [a, c, b] } else { [a, b, c] });
        sheets.group(triangles.into_iter().zip(turned).map(corners))
    }

    /// Removes the connected pieces of a closed mesh that hold less than `share` of the largest one's volume. The walls
    /// of cavities count as pieces, and with `fill` all of them go.
    pub(super) fn remove_pieces(&mut self, share: f64, fill: bool) {
        let mut pieces = Sets::new(self.positions.len());
        for &[a, b, c] in &self.triangles {
            pieces.join(a, b, false);
            pieces.join(a, c, false);
        }
        let mut volumes = vec![0.0; self.positions.len()];
        for &triangle in &self.triangles {
            volumes[pieces.find(triangle[0]).0] += self.cone(triangle);
        }
        let least = share * volumes.iter().copied().fold(0.0, f64::max);
        let is_kept = |vertex| {
            let volume: f64 = volumes[pieces.find(vertex).0];
            volume.abs() >= least && !(fill && volume < 0.0)
        };
        self.retain(&(0..volumes.len() as u32).map(is_kept).collect::<Vec<_>>());
    }
}

//! Turning a field into a closed mesh, tile by tile.
//!
//! A first pass finds tiles that the surface passes through, and the surface is followed from those into their
//! neighbours. So time and memory grow with its area, not with the box's volume. Tiles share the lattice points on their
//! faces, and the vertices between them.

use std::collections::{HashMap, HashSet};

use glam::{DVec3, UVec3, Vec3};
use hashfield_core::{Error, Result, block_on};
use rayon::prelude::*;

use super::Mesh;
use super::cubes::CASES;

/// Cells along a tile's side, and lattice points.
const TILE: u32 = 16;
const SIDE: u32 = TILE + 1;
/// The first pass has at least this many points along the box, and so all those of the default resolution.
const SEARCH_RESOLUTION: u32 = 256;
/// The most points that a field is asked about at once.
const WAVE: usize = 1 << 20;
/// How near a vertex may come to a lattice point, in cells. It keeps vertices apart in an f32 file.
const MARGIN: f32 = 0.01;

/// How to make a mesh of a model.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct MeshOptions {
    pub(crate) resolution: Option<u32>,
    pub(crate) crop: Option<[[f64; 3]; 2]>,
    min_piece: f64,
    pub(crate) density: Option<f32>,
}

/// A field as [`MeshOptions::extract`] sees it. Points are in the input's frame.
pub(crate) trait Surface {
    /// The lowest and highest corners of the box that is meshed by default.
    fn extent(&self) -> [DVec3; 2];
    /// Whether cavities are real. Photos say nothing of an object's inside.
    fn has_cavities(&self) -> bool;
    /// For each point, a number that passes through zero at the surface and is negative inside.
    async fn levels(&self, points: &[DVec3]) -> Result<Vec<f32>>;
    /// The colours of vertices with these normals, or none.
    async fn colors(&self, positions: &[[f64; 3]], normals: &[[f32; 3]]) -> Result<Vec<[u8; 3]>>;
}

impl MeshOptions {
    pub(crate) const RESOLUTION: u32 = 256;

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cells along the box's longest side, from 2 to 4096. The default is 256.
    pub fn resolution(self, resolution: u32) -> Self {
        Self { resolution: Some(resolution), ..self }
    }

    /// The lowest and highest corners of the box to mesh, in the input's frame. Where it cuts the body, the mesh is
    /// closed along its faces. The default is the box around the model's subject.
    pub fn crop(self, low: [f64; 3], high: [f64; 3]) -> Self {
        Self { crop: Some([low, high]), ..self }
    }

    /// Removes the pieces that hold less than this share of the largest one's volume. 1 leaves only the largest.
    pub fn min_piece(self, share: f64) -> Self {
        Self { min_piece: share, ..self }
    }

    /// For a radiance field: the density at which the surface lies, per side of its unit cube. Lower is fuller.
    pub fn density(self, density: f32) -> Self {
        Self { density: Some(density), ..self }
    }

    /// Checks the options, as making a mesh does first.
    ///
    /// # Errors
    /// If one is outside its range.
    pub fn validate(&self) -> Result<()> {
        let Self { resolution, crop, min_piece, density } = *self;
        let resolution = resolution.unwrap_or(Self::RESOLUTION);
        let is_box = |[low, high]: &[[f64; 3]; 2]| {
            (0..3).all(|axis| low[axis] < high[axis] && (high[axis] - low[axis]).is_normal())
        };
        let cause = if !(2..=4096).contains(&resolution) {
            format!("the resolution is {resolution}, but must be from 2 to 4096")
        } else if let Some([low, high]) = crop.filter(|crop| !is_box(crop)) {
            format!("the crop is from {low:?} to {high:?}, but must be finite and rise on each axis")
        } else if !(0.0..=1.0).contains(&min_piece) {
            format!("the smallest piece is {min_piece} of the largest, but must be from 0 to 1")
        } else if let Some(density) = density.filter(|&d| !(d.is_finite() && d > 0.0)) {
            format!("the density is {density}, but must be positive and finite")
        } else {
            return Ok(());
        };
        Err(Error::invalid(cause))
    }

    pub(crate) fn extract(&self, surface: &impl Surface) -> Result<Mesh> {
        block_on(self.extract_async(surface))
    }

    pub(crate) async fn extract_async(&self, surface: &impl Surface) -> Result<Mesh> {
        self.validate()?;
        let extent = self.crop.map_or_else(|| surface.extent(), |crop| crop.map(DVec3::from));
        let lattice = Lattice::new(extent, self.resolution.unwrap_or(Self::RESOLUTION));
        let mut mesh = lattice.follow(surface, lattice.search(surface).await?).await?;
        if self.min_piece > 0.0 || !surface.has_cavities() {
            mesh.remove_pieces(self.min_piece, !surface.has_cavities());
        }
        if mesh.triangles.is_empty() {
            let [low, high] = extent;
            log::warn!("the model has no surface between {low:.4} and {high:.4}: the mesh is empty");
        }
        mesh.normals = normals(&mesh, lattice.cell.max_element());
        mesh.colors = surface.colors(&mesh.positions, &mesh.normals).await?;
        Ok(mesh)
    }
}

/// Points in the middles of a box's cells, numbered from 1. Those around them count as outside.
struct Lattice {
    low: DVec3,
    cell: DVec3,
    cells: UVec3,
}

/// The points of a cube of this `side`, x fastest.
fn cube(side: u32) -> impl Iterator<Item = UVec3> {
    (0..side.pow(3)).map(move |i| UVec3::new(i % side, i / side % side, i / (side * side)))
}

fn is_mixed(mut levels: impl Iterator<Item = f32>) -> bool {
    let first = levels.next().is_some_and(|level| level < 0.0);
    levels.any(|level| (level < 0.0) != first)
}

impl Lattice {
    fn new([low, high]: [DVec3; 2], resolution: u32) -> Self {
        let size = high - low;
        let cells = (size / size.max_element() * f64::from(resolution)).round().max(DVec3::ONE);
        Self { low, cell: size / cells, cells: cells.as_uvec3() }
    }

    fn position(&self, index: DVec3) -> DVec3 {
        self.low + (index - 0.5) * self.cell
    }

    /// The levels at `offsets` from each tile's corner, tile by tile. They are infinite beyond the box.
    async fn levels(&self, surface: &impl Surface, tiles: &[UVec3], offsets: &[UVec3]) -> Result<Vec<f32>> {
        let indices = || tiles.par_iter().flat_map_iter(|tile| offsets.iter().map(move |o| tile * TILE + o));
        let points: Vec<_> = indices().map(|index| self.position(index.as_dvec3())).collect();
        let mut levels = surface.levels(&points).await?;
        levels.par_chunks_mut(offsets.len()).zip(tiles).for_each(|(levels, tile)| {
            for (level, offset) in levels.iter_mut().zip(offsets) {
                let index = tile * TILE + offset;
                if level.is_nan() || index.min_element() == 0 || index.cmpgt(self.cells).any() {
                    *level = f32::INFINITY;
                }
            }
        });
        Ok(levels)
    }

    /// Tiles with points on both sides of the surface.
    async fn search(&self, surface: &impl Surface) -> Result<Vec<UVec3>> {
        let stride = 1 << (self.cells.max_element() / SEARCH_RESOLUTION).clamp(1, TILE / 4).ilog2();
        let offsets: Vec<_> = cube(TILE / stride + 1).map(|point| point * stride).collect();
        let last = self.cells / TILE;
        let tiles: Vec<_> = cube(last.max_element() + 1).filter(|t| t.cmple(last).all()).collect();
        let mut found = Vec::new();
        for wave in tiles.chunks(WAVE / offsets.len()) {
            let levels = self.levels(surface, wave, &offsets).await?;
            let each = wave.iter().zip(levels.chunks(offsets.len()));
            found.extend(each.filter(|(_, own)| is_mixed(own.iter().copied())).map(|(tile, _)| tile));
        }
        Ok(found)
    }

    /// The surface in the `pending` tiles, and all that is connected to it.
    async fn follow(&self, surface: &impl Surface, mut pending: Vec<UVec3>) -> Result<Mesh> {
        let offsets: Vec<_> = cube(SIDE).collect();
        let mut known: HashSet<_> = pending.iter().copied().collect();
        let (mut mesh, mut seams) = (Mesh::default(), HashMap::new());
        while !pending.is_empty() {
            let wave = pending.split_off(pending.len().saturating_sub(WAVE / offsets.len()));
            let levels = self.levels(surface, &wave, &offsets).await?;
            let patches: Vec<_> = levels.par_chunks(offsets.len()).map(Patch::new).collect();
            for (tile, patch) in wave.into_iter().zip(patches) {
                if mesh.triangles.len() + patch.triangles.len() > i32::MAX as usize {
                    return Err(Error::invalid("the mesh has too many triangles: lower the resolution"));
                }
                let place = |vertex: &Vertex| {
                    let start = tile * TILE + vertex.start;
                    let mut add = || {
                        let along = DVec3::AXES[vertex.axis] * f64::from(vertex.fraction);
                        mesh.positions.push(self.position(start.as_dvec3() + along).into());
                        mesh.positions.len() as u32 - 1
                    };
                    let across = vertex.neighbors(tile);
                    let is_shared = across.iter().any(Option::is_some);
                    pending.extend(across.into_iter().flatten().filter(|&tile| known.insert(tile)));
                    match is_shared {
                        true => *seams.entry((start, vertex.axis as u8)).or_insert_with(add),
                        false => add(),
                    }
                };
                let numbers: Vec<_> = patch.vertices.iter().map(place).collect();
                mesh.triangles.extend(patch.triangles.iter().map(|t| t.map(|local| numbers[local])));
            }
        }
        Ok(mesh)
    }
}

/// Where the surface crosses the edge that runs from a tile's point `start` along `axis`.
struct Vertex {
    start: UVec3,
    axis: usize,
    fraction: f32,
}

impl Vertex {
    /// The tiles beyond the faces of its `tile` that it lies in.
    fn neighbors(&self, tile: UVec3) -> [Option<UVec3>; 2] {
        [1, 2].map(|turn| (self.axis + turn) % 3).map(|axis| match self.start[axis] {
            0 => tile.checked_sub(UVec3::AXES[axis]),
            TILE => Some(tile + UVec3::AXES[axis]),
            _ => None,
        })
    }
}

/// The surface within one tile.
#[derive(Default)]
struct Patch {
    vertices: Vec<Vertex>,
    triangles: Vec<[usize; 3]>,
}

impl Patch {
    fn new(levels: &[f32]) -> Self {
        let index = |point: UVec3| (point.x + SIDE * (point.y + SIDE * point.z)) as usize;
        let corners: Vec<_> = cube(2).collect();
        let steps: Vec<_> = cube(2).map(index).collect();
        let (mut patch, mut numbers) = (Self::default(), vec![[None; 3]; levels.len()]);
        for cell in cube(TILE) {
            let first = index(cell);
            let inside = (0..8).fold(0, |set, c| set | usize::from(levels[first + steps[c]] < 0.0) << c);
            for edges in &CASES[inside] {
                let triangle = edges.map(|(corner, axis)| {
                    let at = first + steps[corner];
                    *numbers[at][axis].get_or_insert_with(|| {
                        let fraction = crossing(levels[at], levels[at + steps[1 << axis]]);
                        patch.vertices.push(Vertex { start: cell + corners[corner], axis, fraction });
                        patch.vertices.len() - 1
                    })
                });
                patch.triangles.push(triangle);
            }
        }
        patch
    }
}

/// Where between two levels of opposite sign the surface lies. At the box's edge, halfway is on its face.
fn crossing(from: f32, to: f32) -> f32 {
    if (from - to).is_finite() { (from / (from - to)).clamp(MARGIN, 1.0 - MARGIN) } else { 0.5 }
}

/// Each vertex's mean of its triangles' normals, weighted by their areas.
fn normals(mesh: &Mesh, cell: f64) -> Vec<[f32; 3]> {
    let mut sums = vec![Vec3::ZERO; mesh.positions.len()];
    for &triangle in &mesh.triangles {
        let [a, b, c] = mesh.corners(triangle);
        let normal = ((b - a) / cell).cross((c - a) / cell).as_vec3();
        triangle.iter().for_each(|&vertex| sums[vertex as usize] += normal);
    }
    sums.into_iter().map(|sum| sum.normalize_or(Vec3::Z).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Formula<F>(F);

    impl<F: Fn(DVec3) -> f64> Surface for Formula<F> {
        fn extent(&self) -> [DVec3; 2] {
            [DVec3::ZERO, DVec3::ONE]
        }
        fn has_cavities(&self) -> bool {
            true
        }
        async fn levels(&self, points: &[DVec3]) -> Result<Vec<f32>> {
            Ok(points.iter().map(|&point| self.0(point) as f32).collect())
        }
        async fn colors(&self, _: &[[f64; 3]], _: &[[f32; 3]]) -> Result<Vec<[u8; 3]>> {
            Ok(Vec::new())
        }
    }

    fn ball(point: DVec3, center: f64, radius: f64) -> f64 {
        point.distance(DVec3::splat(center)) - radius
    }

    /// Every edge is run along once in each direction, by vertices' numbers.
    fn assert_manifold(mesh: &Mesh) {
        let sides = mesh.triangles.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]);
        let sides: HashSet<_> = sides.collect();
        assert_eq!(sides.len(), 3 * mesh.triangles.len());
        assert!(sides.iter().all(|&(from, to)| sides.contains(&(to, from))));
    }

    #[test]
    fn noise_that_meets_every_case_gives_a_manifold_across_tiles() {
        let noise = |p: DVec3| p.dot(DVec3::new(71.3, 371.7, 1930.1)).powi(2).sin();
        let mesh = MeshOptions::new().resolution(20).extract(&Formula(noise)).unwrap();
        assert!(mesh.triangles.len() > 20_000 && mesh.volume() > 0.0);
        assert_manifold(&mesh);
    }

    #[test]
    fn the_surface_is_followed_from_one_tile_into_all() {
        let (lattice, ball) = (Lattice::new([DVec3::ZERO, DVec3::ONE], 48), Formula(|p| ball(p, 0.5, 0.4)));
        let mesh = block_on(lattice.follow(&ball, vec![UVec3::new(0, 1, 1)])).unwrap();
        assert_manifold(&mesh);
        assert!((mesh.volume() / (4.0 / 3.0 * std::f64::consts::PI * 0.064) - 1.0).abs() <= 0.005);
    }

    #[test]
    fn a_piece_of_one_cell_is_found_at_the_default_resolution() {
        // A rod of a box, of which the piece holds the lattice point (101, 3, 3) alone.
        let options = MeshOptions::new().crop([0.0; 3], [256.0, 8.0, 8.0]);
        let mesh = options.extract(&Formula(|p: DVec3| p.distance(DVec3::new(100.5, 2.5, 2.5)) - 0.5)).unwrap();
        assert_eq!(mesh.triangles.len(), 8);
    }

    #[test]
    fn a_crop_closes_the_body_on_its_faces() {
        let options = MeshOptions::new().resolution(32).crop([0.0, 0.0, 0.25], [1.0, 1.0, 0.5]);
        let mesh = options.extract(&Formula(|p| ball(p, 0.5, 0.4))).unwrap();
        assert_manifold(&mesh);
        let [low, high] = mesh.extent().unwrap();
        assert_eq!([low[2], high[2]], [0.25, 0.5]);
    }

    #[test]
    fn small_pieces_and_cavities_go_on_request() {
        let body = Formula(|p| ball(p, 0.6, 0.3).max(-ball(p, 0.6, 0.15)).min(ball(p, 0.15, 0.1)));
        let volume = |share| {
            let mesh = MeshOptions::new().resolution(32).min_piece(share).extract(&body).unwrap();
            assert_manifold(&mesh);
            mesh.volume() / (4.0 / 3.0 * std::f64::consts::PI * 1e-3)
        };
        for (share, expected) in [(0.0, 27.0 - 3.375 + 1.0), (0.1, 27.0 - 3.375), (1.0, 27.0)] {
            assert!((volume(share) - expected).abs() <= 0.25, "{share}: {}", volume(share));
        }
    }
}

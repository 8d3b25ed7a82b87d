//! Unwrapping a mesh, and baking its texture.

use glam::{DVec3, Vec2, Vec3};
use uvunwrap::{Density, MeshInput, Options, Packing};

use super::paint::{self, Spot};
use super::simplify::centred;
use super::view::Viewer;
use crate::{Error, Mesh, Picture, Result};

/// The texels around each chart that repeat its edge, so that filtering does not reach another.
const PADDING: u32 = 2;

/// A mesh whose vertices have places in a square texture.
pub(super) struct Atlas {
    mesh: Mesh,
    /// In texels.
    places: Vec<Vec2>,
    side: u32,
}

impl Atlas {
    pub fn unwrap(mesh: &Mesh, side: u32) -> Result<Self> {
        let (positions, density) = (centred(mesh), Density::Auto { page_size: side });
        let options = Options { density, padding: PADDING, packing: Packing::Fast, ..Options::default() };
        let atlas = uvunwrap::generate(&[MeshInput::new(&positions, mesh.triangles().as_flattened())], &options)
            .map_err(|cause| Error::invalid(format!("the mesh cannot be unwrapped: {cause}")))?;
        if atlas.page_count > 1 {
            return Err(Error::invalid(format!(
                "a texture of {side} pixels has no room for the mesh's {} charts: give it more, or the mesh fewer triangles",
                atlas.chart_count
            )));
        }
        log::info!("{} charts cover {:.0}% of the texture", atlas.chart_count, 100.0 * atlas.utilization);
        let (vertices, indices) = (&atlas.meshes[0].vertices, &atlas.meshes[0].indices);
        let originals = || vertices.iter().map(|vertex| vertex.xref as usize);
        let split =
            Mesh::new(originals().map(|vertex| mesh.positions()[vertex]).collect(), indices.as_chunks().0.to_vec())?;
        let split = split.with_normals(originals().map(|vertex| mesh.normals()[vertex]).collect())?;
        let page = Vec2::new(atlas.width as f32, atlas.height as f32);
        let places = vertices.iter().map(|vertex| Vec2::from(vertex.uv) * page).collect();
        Ok(Self { mesh: split.with_up(mesh.up().unwrap_or_default()), places, side })
    }

    /// The mesh with the model's colours in its texture. Texels outside the charts get their mean.
    pub fn bake(self, viewer: &Viewer) -> Result<Mesh> {
        let (texels, spots) = self.spots();
        let colors = paint::colors(&spots, viewer, (self.mesh.area() / spots.len() as f64).sqrt())?;
        let mean = |channel: usize| {
            colors.iter().map(|color| usize::from(color[channel])).sum::<usize>() / colors.len().max(1)
        };
        let mut pixels = vec![[mean(0) as u8, mean(1) as u8, mean(2) as u8, 255]; self.side.pow(2) as usize];
        texels.into_iter().zip(colors).for_each(|(texel, [red, green, blue])| pixels[texel] = [red, green, blue, 255]);
        let uvs = self.places.iter().map(|place| (place / self.side as f32).into()).collect();
        self.mesh.with_texture(uvs, Picture::new([self.side; 2], pixels)?)
    }

    /// The texels in and around the charts, and the nearest point of the mesh to each.
    fn spots(&self) -> (Vec<usize>, Vec<Spot>) {
        let (side, reach) = (self.side as usize, PADDING as f32 + 1.0);
        let mut nearest = vec![(reach, None); side * side];
        for triangle in self.mesh.triangles() {
            let corners @ [a, b, c] = self.corners(triangle);
            let low = (a.min(b).min(c) - reach).as_usizevec2();
            let high = (a.max(b).max(c) + reach).min(Vec2::splat(side as f32 - 1.0)).as_usizevec2();
            for texel in (low.y..=high.y).flat_map(|y| (low.x..=high.x).map(move |x| y * side + x)) {
                if nearest[texel].0 > 0.0 {
                    let (distance, _) = closest(corners, self.centre(texel));
                    if distance < nearest[texel].0 {
                        nearest[texel] = (distance, Some(triangle));
                    }
                }
            }
        }
        let spot = |(texel, (_, triangle)): (usize, (f32, Option<&[u32; 3]>))| {
            let (_, weights) = closest(self.corners(triangle?), self.centre(texel));
            let shares = triangle?.iter().map(|&vertex| vertex as usize).zip(weights.to_array());
            let [first, ..] = triangle?.map(|vertex| DVec3::from(self.mesh.positions()[vertex as usize]));
            // From a corner, since the weights' rounding would matter far from the origin.
            let offset =
                |(vertex, share): (usize, f32)| (DVec3::from(self.mesh.positions()[vertex]) - first) * f64::from(share);
            let normal: Vec3 =
                shares.clone().map(|(vertex, share)| Vec3::from(self.mesh.normals()[vertex]) * share).sum();
            Some((
                texel,
                Spot { position: first + shares.map(offset).sum::<DVec3>(), normal: normal.normalize_or_zero() },
            ))
        };
        nearest.into_iter().enumerate().filter_map(spot).unzip()
    }

    fn corners(&self, triangle: &[u32; 3]) -> [Vec2; 3] {
        triangle.map(|vertex| self.places[vertex as usize])
    }

    fn centre(&self, texel: usize) -> Vec2 {
        Vec2::new((texel % self.side as usize) as f32, (texel / self.side as usize) as f32) + 0.5
    }
}

/// How far a triangle is from `point`, and the barycentric weights of its closest point.
fn closest(corners: [Vec2; 3], point: Vec2) -> (f32, Vec3) {
    let [a, b, c] = corners.map(|corner| corner - point);
    let areas = Vec3::new(b.perp_dot(c), c.perp_dot(a), a.perp_dot(b));
    let weights = areas / areas.element_sum();
    if weights.is_finite() && weights.min_element() >= 0.0 {
        return (0.0, weights);
    }
    let on_side = |from: usize| {
        let (to, start) = ((from + 1) % 3, corners[from]);
        let along = corners[to] - start;
        let share = ((point - start).dot(along) / along.length_squared().max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
        (point.distance(start + share * along), Vec3::AXES[from].lerp(Vec3::AXES[to], share))
    };
    [1, 2].map(on_side).into_iter().fold(on_side(0), |best, other| if other.0 < best.0 { other } else { best })
}

//! Triangle meshes and point clouds: what signed distance fields are fitted to, and what all fields can be turned into.

mod bvh;
mod cloud;
mod cubes;
mod extract;
mod sample;
mod sides;
mod solid;
mod strays;
#[cfg(test)]
mod tests;
mod topology;
mod tree;
mod triangle;

use std::fmt;

use glam::DVec3;
use hashfield_core::{Error, Result};

pub(crate) use bvh::TriangleBvh;
pub use extract::MeshOptions;
pub(crate) use extract::Surface;
pub(crate) use sample::spread;
pub(crate) use solid::Solid;
pub(crate) use topology::Sets;
pub(crate) use triangle::Triangle;

use crate::Picture;

/// A triangle mesh or, without triangles, a point cloud. Positions are finite, and triangles run anticlockwise seen
/// from outside.
///
/// ```no_run
/// let mesh = hashfield::Mesh::open("part.stl")?;
/// println!("{} triangles, closed: {}", mesh.triangles().len(), mesh.is_closed());
/// mesh.save("part.glb")?;
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Mesh {
    positions: Vec<[f64; 3]>,
    normals: Vec<[f32; 3]>,
    colors: Vec<[u8; 3]>,
    triangles: Vec<[u32; 3]>,
    up: Option<[f64; 3]>,
    /// For each vertex, if there is a texture.
    uvs: Vec<[f32; 2]>,
    texture: Option<Picture>,
}

impl Mesh {
    /// A mesh whose `triangles` index `positions`.
    ///
    /// # Errors
    /// If a position is not finite, an index is out of range, or there are 2³¹ or more of either.
    pub fn new(positions: Vec<[f64; 3]>, triangles: Vec<[u32; 3]>) -> Result<Self> {
        let count = positions.len();
        let cause = if count.max(triangles.len()) > i32::MAX as usize {
            "a mesh must have fewer than 2^31 vertices and triangles".to_owned()
        } else if let Some(at) = positions.iter().position(|&p| !DVec3::from(p).is_finite()) {
            format!("vertex {at} is at {:?}, but must be finite", positions[at])
        } else if let Some(index) = triangles.iter().flatten().find(|&&i| i as usize >= count) {
            format!("a triangle uses vertex {index}, but there are only {count}")
        } else {
            return Ok(Self { positions, triangles, ..Self::default() });
        };
        Err(Error::invalid(cause))
    }

    /// Gives each vertex an outward normal, which is scaled to unit length. One that has no direction becomes zero.
    ///
    /// # Errors
    /// Unless there is one for each vertex, or none.
    pub fn with_normals(self, mut normals: Vec<[f32; 3]>) -> Result<Self> {
        self.expect_one_each("normals", normals.len())?;
        for normal in &mut normals {
            *normal = DVec3::from(normal.map(f64::from)).normalize_or_zero().as_vec3().into();
        }
        Ok(Self { normals, ..self })
    }

    /// Gives each vertex an sRGB colour.
    ///
    /// # Errors
    /// Unless there is one for each vertex, or none.
    pub fn with_colors(self, colors: Vec<[u8; 3]>) -> Result<Self> {
        self.expect_one_each("colours", colors.len())?;
        Ok(Self { colors, ..self })
    }

    /// Gives each vertex a place in a `texture`, from (0, 0) at its top left corner to (1, 1). Its alpha is not used.
    ///
    /// # Errors
    /// Unless there is one finite place for each vertex.
    pub fn with_texture(self, uvs: Vec<[f32; 2]>, texture: Picture) -> Result<Self> {
        if uvs.len() != self.positions.len() || !uvs.as_flattened().iter().all(|x| x.is_finite()) {
            let vertices = self.positions.len();
            return Err(Error::invalid(format!("a texture needs a finite place for each of the {vertices} vertices")));
        }
        Ok(Self { uvs, texture: Some(texture), ..self })
    }

    /// Says which way is up, so that a GLB file can stand the mesh upright. A vector without a direction unsays it.
    #[must_use]
    pub fn with_up(self, up: [f64; 3]) -> Self {
        Self { up: DVec3::from(up).try_normalize().map(Into::into), ..self }
    }

    /// The vertices.
    pub fn positions(&self) -> &[[f64; 3]] {
        &self.positions
    }

    /// A unit normal for each vertex, or none. Zero stands for an unknown one.
    pub fn normals(&self) -> &[[f32; 3]] {
        &self.normals
    }

    /// An sRGB colour for each vertex, or none.
    pub fn colors(&self) -> &[[u8; 3]] {
        &self.colors
    }

    /// Each vertex's place in the texture, and the texture, if it has one.
    pub fn texture(&self) -> Option<(&[[f32; 2]], &Picture)> {
        self.texture.as_ref().map(|texture| (&self.uvs[..], texture))
    }

    /// The indices of each triangle's vertices.
    pub fn triangles(&self) -> &[[u32; 3]] {
        &self.triangles
    }

    /// The unit vector that points up, if it is known, as it is for the mesh of a model of photos.
    pub fn up(&self) -> Option<[f64; 3]> {
        self.up
    }

    /// The lowest and highest corners of the box around the triangles, or else around the points.
    pub fn extent(&self) -> Option<[[f64; 3]; 2]> {
        let loose = if self.triangles.is_empty() { &self.positions[..] } else { &[] };
        let corners = self.triangles.iter().flatten().map(|&i| &self.positions[i as usize]);
        let boxes = corners.chain(loose).map(|&p| [DVec3::from(p); 2]);
        boxes.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).map(|ends| ends.map(Into::into))
    }

    /// The area of the triangles.
    pub fn area(&self) -> f64 {
        let area = |[a, b, c]: [DVec3; 3]| (b - a).cross(c - a).length() / 2.0;
        self.triangles.iter().fold(0.0, |sum, &triangle| sum + area(self.corners(triangle)))
    }

    /// The volume that a closed mesh holds. It is negative if the triangles face inward.
    pub fn volume(&self) -> f64 {
        self.triangles.iter().fold(0.0, |sum, &triangle| sum + self.cone(triangle))
    }

    /// The signed volume between a triangle and a vertex of the mesh, which is near where the origin may not be.
    fn cone(&self, triangle: [u32; 3]) -> f64 {
        let apex = self.corners(self.triangles[0])[0];
        let [a, b, c] = self.corners(triangle).map(|corner| corner - apex);
        a.dot(b.cross(c)) / 6.0
    }

    fn corners(&self, triangle: [u32; 3]) -> [DVec3; 3] {
        triangle.map(|index| self.positions[index as usize].into())
    }

    /// The same surface, facing the other way.
    pub(crate) fn inverted(mut self) -> Self {
        self.triangles.iter_mut().for_each(|triangle| triangle.swap(1, 2));
        self.normals.as_flattened_mut().iter_mut().for_each(|x| *x = -*x);
        self
    }

    /// Removes the vertices that are not `kept`, and the triangles that use them.
    pub(crate) fn retain(&mut self, kept: &[bool]) {
        fn filter<T>(values: &mut Vec<T>, kept: &[bool]) {
            let mut kept = kept.iter();
            values.retain(|_| kept.next() == Some(&true));
        }
        let number = |next: &mut u32, &kept| Some(std::mem::replace(next, *next + u32::from(kept)));
        let numbers: Vec<_> = kept.iter().scan(0, number).collect();
        self.triangles.retain(|triangle| triangle.iter().all(|&index| kept[index as usize]));
        for index in self.triangles.as_flattened_mut() {
            *index = numbers[*index as usize];
        }
        filter(&mut self.positions, kept);
        filter(&mut self.normals, kept);
        filter(&mut self.colors, kept);
        filter(&mut self.uvs, kept);
    }

    /// Other `triangles` on its vertices, without the vertices that they leave unused.
    pub(crate) fn with_triangles(&self, triangles: Vec<[u32; 3]>) -> Self {
        let mut is_used = vec![false; self.positions.len()];
        triangles.as_flattened().iter().for_each(|&vertex| is_used[vertex as usize] = true);
        let mut mesh = Self { triangles, ..self.clone() };
        mesh.retain(&is_used);
        mesh
    }

    fn expect_one_each(&self, what: &str, count: usize) -> Result<()> {
        let vertices = self.positions.len();
        if count == 0 || count == vertices {
            return Ok(());
        }
        Err(Error::invalid(format!("{count} {what} were given for {vertices} vertices")))
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mesh({} vertices, {} triangles)", self.positions.len(), self.triangles.len())
    }
}

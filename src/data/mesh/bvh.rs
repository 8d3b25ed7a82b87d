//! A surface as loose facets, to draw points on and to measure distances to.

use glam::{DVec3, Vec3};

use super::tree::Tree;
use super::{Mesh, Triangle};
use crate::Bounds;

/// Facets in grid space. There is at least one, and each is [sound](Triangle::is_sound).
pub(crate) struct TriangleBvh(Tree<Triangle>);

/// A point of the input's frame in grid space.
pub(super) fn placed(point: DVec3, bounds: &Bounds) -> Vec3 {
    DVec3::from(bounds.to_grid(point.into())).as_vec3()
}

impl TriangleBvh {
    /// The triangles of `mesh` as they are, unless it has none with an area.
    pub fn of(mesh: &Mesh, bounds: &Bounds) -> Option<Self> {
        let facet = |&triangle| Triangle(mesh.corners(triangle).map(|corner| placed(corner, bounds)));
        Self::new(mesh.triangles.iter().map(facet).collect())
    }

    pub(super) fn new(mut facets: Vec<Triangle>) -> Option<Self> {
        facets.retain(Triangle::is_sound);
        (!facets.is_empty()).then(|| Self(Tree::new(facets, Triangle::extent)))
    }

    /// The facets, with neighbours in space close together.
    pub fn facets(&self) -> &[Triangle] {
        &self.0.items
    }

    /// As [`Triangle::picks`], of its facets.
    pub fn picks(&self, count: u32) -> Vec<u32> {
        Triangle::picks(self.facets(), count)
    }

    /// The facet that comes closest to `point`, and where it does.
    pub fn closest(&self, point: Vec3) -> (&Triangle, Vec3) {
        let first = &self.facets()[0];
        self.0.closest(point, f32::INFINITY).unwrap_or((first, first.0[0]))
    }

    pub(super) fn touches_ball(&self, center: Vec3, radius: f32) -> bool {
        self.0.closest(center, radius).is_some()
    }
}

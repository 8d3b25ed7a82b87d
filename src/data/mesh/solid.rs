//! The body that a mesh or a point cloud bounds, however imperfectly: what is inside it, and how far its surface is.

use glam::Vec3;
use hashfield_core::{Error, Result};
use rayon::prelude::*;

use super::bvh::{TriangleBvh, placed};
use super::sides::{Facing, NUDGE, Sheets};
use super::tree::Winding;
use super::{Mesh, Triangle, cloud};
use crate::Bounds;

/// Triangles are cut to at most this share of the area, so that those which pierce another part can be partly hidden.
const LARGEST_FACET: f32 = 1.0 / 16384.0;

/// A body in grid space. It is where the winding number's magnitude exceeds ½, which bridges holes and merges
/// overlapping parts. For a room, that is the air in it.
pub(crate) struct Solid {
    winding: Winding,
    bvh: TriangleBvh,
    is_cloud: bool,
    /// How the input faced.
    pub facing: Facing,
    /// Whether it said so: a cloud may lack normals, or have ones that point to either side.
    pub is_oriented: bool,
}

impl Solid {
    /// `is_room` overrides the guess of [`Facing::is_room`].
    ///
    /// # Errors
    /// If the mesh has no area, or the cloud too few points.
    pub fn new(mesh: &Mesh, bounds: &Bounds, is_room: Option<bool>) -> Result<Self> {
        let place = |point| placed(point, bounds);
        let is_cloud = mesh.triangles.is_empty();
        let mut surface = if is_cloud {
            let normals = mesh.normals.iter().map(|&normal| normal.into());
            let positions = mesh.positions.iter().map(|&position| place(position.into()));
            cloud::patches(positions.zip(normals.chain(std::iter::repeat(Vec3::ZERO))).collect())
        } else {
            let placed = |sheet: Vec<[_; 3]>| sheet.into_iter().map(|corners| Triangle(corners.map(place))).collect();
            Sheets { sheets: mesh.repaired().into_iter().map(placed).collect(), is_cloud, is_oriented: true }
        };
        surface.sheets.iter_mut().for_each(|sheet| sheet.retain(Triangle::is_sound));
        surface.sheets.retain(|sheet| !sheet.is_empty());
        let (is_oriented, (winding, facing)) = (surface.is_oriented, surface.arranged(is_room));
        let facets = if is_cloud { winding.triangles().to_vec() } else { exposed(&winding) };
        let bvh = TriangleBvh::new(facets).ok_or_else(|| {
            Error::invalid(format!(
                "there is no surface: it takes a triangle with an area, or {} distinct points",
                cloud::MIN_POINTS
            ))
        })?;
        Ok(Self { winding, bvh, is_cloud, facing, is_oriented })
    }

    /// The facets that are not buried, facing outward.
    pub fn bvh(&self) -> &TriangleBvh {
        &self.bvh
    }

    /// The typical distance between a point cloud's points.
    pub fn spacing(&self) -> Option<f64> {
        let patches = self.bvh.facets();
        self.is_cloud.then(|| (Triangle::total_area(patches) / patches.len() as f64).sqrt())
    }

    pub fn contains(&self, point: Vec3) -> bool {
        match self.is_cloud {
            true => self.distance(point).0 < 0.0,
            false => is_inside(&self.winding, point),
        }
    }

    /// Whether all of a ball is inside, or `None` if that may differ from point to point.
    pub fn contains_ball(&self, center: Vec3, radius: f32) -> Option<bool> {
        if self.bvh.touches_ball(center, radius) {
            return None;
        }
        // Across a hole the body ends where there is no facet, and the winding number is far from whole.
        let turns = self.winding.at(center).abs();
        (!(0.1..0.9).contains(&turns)).then_some(turns > 0.5)
    }

    /// The signed distance to the surface, negative inside, and its gradient.
    pub fn distance(&self, point: Vec3) -> (f32, Vec3) {
        let (facet, closest) = self.bvh.closest(point);
        let offset = point - closest;
        // Patches leave gaps, in which only their planes tell where the surface is.
        if self.is_cloud && offset.length_squared() < 2.0 * facet.area() {
            return (offset.dot(facet.normal()), facet.normal());
        }
        let sign = if is_inside(&self.winding, point) { -1.0 } else { 1.0 };
        (sign * offset.length(), (sign * offset).normalize_or(facet.normal()))
    }
}

fn is_inside(winding: &Winding, point: Vec3) -> bool {
    winding.at(point).abs() > 0.5
}

/// The facets that are not buried in the body, facing out of it. A sheet that bounds nothing keeps its front.
fn exposed(winding: &Winding) -> Vec<Triangle> {
    let largest = LARGEST_FACET * Triangle::total_area(winding.triangles()) as f32;
    let (mut facets, mut pending) = (Vec::new(), winding.triangles().to_vec());
    while let Some(triangle) = pending.pop() {
        match triangle.area() > largest && triangle.is_sound() {
            true => pending.extend(triangle.halves()),
            false => facets.push(triangle),
        }
    }
    let expose = |facet: &Triangle| {
        let side = |sign| is_inside(winding, facet.center() + sign * NUDGE * facet.normal());
        if side(1.0) { (!side(-1.0)).then(|| facet.turned()) } else { Some(*facet) }
    };
    facets.par_iter().filter_map(expose).collect()
}

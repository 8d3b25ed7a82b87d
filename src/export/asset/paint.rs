//! The colours of points on a surface, from the views that show them.

use glam::{DVec3, Vec3, Vec4, Vec4Swizzles};
use rayon::prelude::*;

use super::view::Viewer;
use crate::{Mesh, Result};

/// A view counts half where its depth is off by so many cells.
const TOLERANCE: f64 = 3.0;

/// A point to find the colour of.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub position: DVec3,
    pub normal: Vec3,
}

/// Gives the vertices their colours.
pub(super) fn vertices(mesh: Mesh, viewer: &Viewer) -> Result<Mesh> {
    let spots = mesh.positions().iter().zip(mesh.normals());
    let spots: Vec<_> =
        spots.map(|(&position, &normal)| Spot { position: position.into(), normal: normal.into() }).collect();
    let colors = colors(&spots, viewer, viewer.cell)?;
    mesh.with_colors(colors)
}

/// Each spot's mean sRGB colour over views whose pixels are about `spacing` wide.
///
/// A view counts for more the nearer it is, the more squarely it faces the spot, and the better its depth agrees. No weight
/// is quite zero, so a spot that no view shows takes the colour of what hides it.
pub(super) fn colors(spots: &[Spot], viewer: &Viewer, spacing: f64) -> Result<Vec<[u8; 3]>> {
    let (mut sums, size) = (vec![Vec4::ZERO; spots.len()], (viewer.extent[1] - viewer.extent[0]).length());
    let tolerance = TOLERANCE * viewer.cell;
    for view in viewer.views(spacing) {
        let view = view?;
        sums.par_iter_mut().zip(spots).for_each(|(sum, spot)| {
            let Some(sight) = view.sight(spot.position) else { return };
            let (direction, distance) = (sight.offset / size).as_vec3().normalize_and_length();
            let facing = (-direction.dot(spot.normal)).max(0.05);
            let gap = (sight.clearance / tolerance).abs().min(100.0) as f32;
            *sum += view.color(sight.pixel) * (facing * facing / (distance * distance).max(1e-6) / (1.0 + gap.powi(4)));
        });
    }
    Ok(sums
        .into_par_iter()
        .map(|sum| (sum.xyz() / sum.w * 255.0).to_array().map(|level| (level + 0.5) as u8))
        .collect())
}

//! What the commands say about meshes and distance fields.

use std::path::Path;

use hashfield::sdf::Sdf;
use hashfield::{Error, Mesh, Result};

use crate::report::{Report, dimensions, grouped};

/// Opens a mesh or a point cloud to train or evaluate on.
pub fn open(path: &Path) -> Result<Mesh> {
    let mesh = Mesh::open(path)?;
    if mesh.positions().is_empty() { Err(Error::file(path, "it has no vertices")) } else { Ok(mesh) }
}

pub fn add_mesh(report: &mut Report, mesh: &Mesh) {
    for (key, count) in [("vertices", mesh.positions().len()), ("triangles", mesh.triangles().len())] {
        report.set(key, count).line(key, grouped(count as u64));
    }
    report.fact("normals", !mesh.normals().is_empty()).fact("colors", !mesh.colors().is_empty());
    if let Some((_, texture)) = mesh.texture() {
        report.set("texture", texture.size()).line("texture", dimensions(&texture.size()));
    }
    if let Some(extent) = mesh.extent() {
        add_extent(report, extent);
    }
}

pub fn add_extent(report: &mut Report, extent @ [low, high]: [[f64; 3]; 2]) {
    report.set("extent", extent).line("extent", format_args!("{low:.4?} to {high:.4?}"));
}

/// Scores `model` against `reference`.
pub fn add_scores(report: &mut Report, model: &Sdf, reference: &Mesh) -> Result<()> {
    let scores = model.evaluate(reference)?;
    report.extend(scores).line("IoU", format_args!("{:.5}", scores.iou));
    report.line("Chamfer", format_args!("{:.2e} of the diagonal", scores.chamfer));
    Ok(())
}

//! Fewer triangles, by meshoptimizer's edge collapses.

use glam::DVec3;
use meshoptimizer_rs::{Limits, Positions, SimplifyOptions, SimplifySettings, Workspace, simplify, simplify_sloppy};

use crate::{Error, Mesh, Result};

impl Mesh {
    /// The mesh with at most so many `triangles`, on some of its own vertices. Flat parts lose the most.
    ///
    /// # Errors
    /// If there is too little memory.
    pub fn simplified(&self, triangles: u32) -> Result<Self> {
        if self.triangles().len() <= triangles as usize {
            return Ok(self.clone());
        }
        let (positions, target_index_count) = (centred(self), 3 * triangles as usize);
        let (positions, workspace) = (Positions::from_packed(&positions), &mut Workspace::new(UNLIMITED));
        let failure = |cause| Error::invalid(format!("the mesh cannot be simplified: {cause}"));
        let settings = SimplifySettings { target_index_count, target_error: 1.0, options: SimplifyOptions::PRUNE };
        let mut indices =
            simplify(self.triangles().as_flattened(), positions, settings, workspace).map_err(failure)?.indices;
        if indices.len() > target_index_count {
            // Collapses keep every handle and hole, and a mesh can have more of those than the triangles allow.
            indices = simplify_sloppy(&indices, positions, None, target_index_count, 1.0, workspace)
                .map_err(failure)?
                .indices;
        }
        Ok(self.with_triangles(indices.as_chunks().0.to_vec()))
    }
}

const UNLIMITED: Limits = Limits { max_bytes: usize::MAX, max_work: u64::MAX };

/// The positions about the mesh's middle, in units of its size, which f32 holds however far away or large it is.
pub(super) fn centred(mesh: &Mesh) -> Vec<[f32; 3]> {
    let [low, high] = mesh.extent().unwrap_or_default().map(DVec3::from);
    let size = (high - low).max_element().max(f64::MIN_POSITIVE);
    mesh.positions()
        .iter()
        .map(|&position| ((DVec3::from(position) - low.midpoint(high)) / size).as_vec3().into())
        .collect()
}

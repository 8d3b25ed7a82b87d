//! A model from a snapshot of instant-ngp's.

use std::path::Path;

use crate::{Error, Result};
use glam::{DMat3, DVec3};
use serde_json::{Value, json};

use super::config::Recipe;
use super::file::{Contents, Weights};
use super::radiance::Radiance;
use crate::formats::snapshot::{Crop, Snapshot};
use crate::rays::Cells;
use crate::train::Spent;

/// instant-ngp's shortest step, √3 / 1024, and its cone where there are several cascades.
const STEP_LENGTH: f32 = 1.732_050_8 / 1024.0;
const CONE: f32 = 1.0 / 256.0;

/// Its occupancy grid's resolution, and the thickness of a step above which a cell is occupied.
const RESOLUTION: u32 = 128;
const THRESHOLD: f32 = 0.01;

pub(super) fn read(path: &Path) -> Result<Contents> {
    contents(Snapshot::read(path)?, path)
}

fn contents(snapshot: Snapshot, path: &Path) -> Result<Contents> {
    let refuse = |cause: &dyn std::fmt::Display| Error::file(path, cause.to_string());
    let bounds = snapshot.bounds;
    let recipe = Recipe::from_value(config(&snapshot), bounds.aabb_scale()).map_err(|cause| refuse(&cause))?;
    let radiance = Radiance::new(&recipe.architecture)?;
    let (found, expected) = (snapshot.parameters.len(), radiance.parameters());
    if found != expected {
        return Err(refuse(&format!("it has {found} parameters, but its config describes {expected}")));
    }
    Ok(Contents {
        recipe,
        radiance,
        backdrop: None,
        is_opaque: false,
        footprint: None,
        split: None,
        learnt: Default::default(),
        bounds,
        orbit: snapshot.orbit(),
        bits: bits(&snapshot, Cells::new(RESOLUTION, bounds.cascades())?),
        spent: Spent { steps: snapshot.steps.min(u32::MAX.into()), seconds: 0.0 },
        weights: Weights::Flat(snapshot.parameters),
    })
}

/// The snapshot's architecture, with the values that instant-ngp implies.
fn config(snapshot: &Snapshot) -> Value {
    let mut config = json!({ "nerf": {
        "step_length": STEP_LENGTH,
        "cone": if snapshot.bounds.aabb_scale() > 1 { CONE } else { 0.0 },
        "near": 0,
        "hdr": snapshot.is_hdr,
        "linear": false,
        "occupancy_resolution": RESOLUTION,
    } });
    config["latent"] = json!(snapshot.latent);
    for key in ["encoding", "network", "dir_encoding", "rgb_network"] {
        config[key] = snapshot.config[key].clone();
    }
    let log2_entries = config["encoding"]["log2_hashmap_size"].as_u64().filter(|&log2| log2 < 32);
    if let (Some(encoding), Some(log2_entries)) = (config["encoding"].as_object_mut(), log2_entries) {
        encoding.entry("base_resolution").or_insert((1 << (log2_entries / 3)).into());
    }
    config
}

/// The cells above the threshold whose middles are not cropped away. Without a density grid, all that are not.
fn bits(Snapshot { density_grid, crop, bounds, .. }: &Snapshot, cells: Cells) -> Vec<u32> {
    let cascade_cells = RESOLUTION.pow(3);
    let first = density_grid.iter().take(cascade_cells as usize);
    let threshold = THRESHOLD.min(first.map(|thickness| thickness.max(0.0)).sum::<f32>() / cascade_cells as f32);
    let mut bits = vec![0; (bounds.cascades() * cascade_cells / u32::BITS) as usize];
    for index in 0..bounds.cascades() * cascade_cells {
        if density_grid.get(index as usize).is_none_or(|&thickness| thickness > threshold) {
            let (cascade, cell) = (index / cascade_cells, from_morton(index % cascade_cells));
            let middle = (DVec3::from(cell.map(f64::from)) + 0.5) / f64::from(RESOLUTION) - 0.5;
            let bit = cells.bit(cascade, cell);
            let is_shown = holds(crop, middle * f64::from(1 << cascade) + 0.5);
            bits[(bit / u32::BITS) as usize] |= u32::from(is_shown) << (bit % u32::BITS);
        }
    }
    bits
}

fn from_morton(code: u32) -> [u32; 3] {
    [0, 1, 2].map(|axis| (0..RESOLUTION.ilog2()).map(|bit| (code >> (3 * bit + axis) & 1) << bit).sum())
}

fn holds(crop: &Crop, point: DVec3) -> bool {
    let local = DMat3::from_cols_array_2d(&crop.to_local).transpose() * point;
    local.cmpge(crop.min.into()).all() && local.cmple(crop.max.into()).all()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nerf::Nerf;
    use crate::{Backend, Bounds, Camera, ColorSpace, Pose};

    /// Fog of a density of 1, whose colour network gives its second latent, and twice and minus that.
    fn fog(latent: [f32; 2]) -> Result<Snapshot> {
        let network = json!({ "otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1 });
        let harmonics = json!({ "otype": "SphericalHarmonics", "n_dims_to_encode": 3, "degree": 4 });
        let config = json!({
            "encoding": { "otype": "Frequency", "n_frequencies": 2 },
            "dir_encoding": { "otype": "Composite", "nested": [harmonics, { "otype": "Identity" }] },
            "network": network,
            "rgb_network": network,
        });
        // The colour network's inputs are 16 features, 16 harmonics and the latents, padded to 16.
        let (first, second) = (2 * 16 * 16, 2 * 16 * 16 + 16 * 48);
        let mut parameters = vec![0.0; second + 16 * 16];
        for (index, weight) in [(first + 33, 1.0), (second, 1.0), (second + 16, 2.0), (second + 32, -1.0)] {
            parameters[index] = weight;
        }
        Ok(Snapshot {
            config,
            parameters,
            density_grid: Vec::new(),
            bounds: Bounds::new([0.0; 3], 1.0, 1)?,
            crop: Crop { min: [0.0; 3], max: [1.0; 3], to_local: Pose::IDENTITY.axes },
            is_hdr: true,
            latent: latent.into(),
            steps: 0,
            cameras: Vec::new(),
        })
    }

    #[test]
    fn unclipped_colours_follow_the_first_photos_latents_and_are_saved() -> Result<()> {
        let (device, camera) = (Backend::Cpu.open()?, Camera::pinhole([1, 1], 0.01));
        let (model, _) = contents(fog([9.0, 0.5])?, Path::new("fog.ingp"))?.upload(&device)?;
        let copy = Nerf::from_checkpoint(&device, crate::block_on(model.to_checkpoint())?)?;
        for view in [model.render(&camera)?, copy.render(&camera)?] {
            assert_eq!(view.color.space(), ColorSpace::Srgb);
            let colors = view.color.values().iter().map(|channel| channel / view.opacity.values()[0]);
            for (color, expected) in colors.zip([0.5, 1.0, -0.5].map(f32::exp)) {
                assert!((color - expected).abs() <= 1e-4, "{color}, not {expected}");
            }
        }
        Ok(())
    }
}

//! The cells for an octree encoding: those around the depth maps of a short run with the default one.

use std::ops::ControlFlow;

use glam::DVec3;

use super::radiance::Radiance;
use super::{Budget, NerfTrainer};
use crate::spec::OctreeCells;
use crate::tasks::probe::Probe;
use crate::{Bounds, Device, RenderOptions, Result, Scene};

const GPU_STEPS: u64 = 600;
const CPU_STEPS: u64 = 300;

/// The most depth maps. Each has up to as many pixels to a side as the octree has cells.
const VIEWS: usize = 100;

/// For a model like `radiance`, in `bounds`.
pub(super) fn cells(
    device: &Device,
    scene: &Scene,
    bounds: &Bounds,
    radiance: &Radiance,
    depth: u32,
) -> Result<OctreeCells> {
    let steps = if device.info().is_gpu { GPU_STEPS } else { CPU_STEPS };
    log::info!("the octree is built around the depth maps of a first model of {steps} steps");
    let options = NerfTrainer::options().budget(Budget::Steps(steps));
    let mut trainer = options.start(device, &scene.clone().with_bounds(*bounds))?;
    trainer.run(|_| ControlFlow::Continue(()))?;

    let (model, mut points) = (trainer.into_model(), Vec::new());
    for frame in scene.train().iter().step_by(scene.train().len().div_ceil(VIEWS)) {
        let [width, height] = frame.camera().size;
        let camera = frame.camera().downscaled(width.max(height).div_ceil(1 << depth).min(width.min(height)))?;
        let (view, width) =
            (model.render_with(&camera, &RenderOptions::new().transparent().point_sampled())?, camera.size[0]);
        let pixels = (0..)
            .zip(view.opacity.values().iter().zip(view.depth.values()))
            .filter(|(_, (opacity, _))| **opacity > 0.3);
        points.extend(pixels.filter_map(|(pixel, (_, &distance))| {
            let ray = camera.ray([pixel % width, pixel / width].map(|at| f64::from(at) + 0.5))?;
            let point = DVec3::from(ray.origin) + f64::from(distance) * DVec3::from(ray.direction);
            Some(bounds.to_grid(point.into()).map(|x| x as f32))
        }));
    }
    let encoded = Probe::new("nerf_encoded", device, points.len(), |point| radiance.encoded(point))?.run(&points)?;
    OctreeCells::containing(encoded, depth)
}

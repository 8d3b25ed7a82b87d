//! Pixels have an area.

use hashfield::nerf::{Budget, Nerf};
use hashfield::{Camera, Picture, RenderOptions, Scene, metrics};
use serde_json::json;

use crate::ordinary::{at_least, at_most, brief, configured, train_with};
use crate::support::{Outcome, Suite};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    suite.add("cpu/pixels/small_and_distant_views_do_not_alias", small_and_distant_views_do_not_alias);
    suite.add("cpu/pixels/several_rays_sharpen_the_field", several_rays_sharpen_the_field);
}

fn fine_grained() -> Outcome<(World, Scene)> {
    let world = World { grain: 0.5, ..World::object() };
    let scene = scene(&world.frames(&walk())?)?;
    Ok((world, scene))
}

/// With the default options, and with one ray for each pixel.
fn scores(model: &Nerf, camera: &Camera, truth: &Picture) -> Outcome<[f64; 2]> {
    let score = |options| metrics::compare(&model.render_with(camera, &options)?.color, truth).map(|it| it.psnr);
    Ok([score(RenderOptions::new())?, score(RenderOptions::new().point_sampled())?])
}

fn small_and_distant_views_do_not_alias() -> Outcome {
    let (world, scene) = fine_grained()?;
    let (model, frame) = (train_with(brief(), &scene)?, &scene.test()[0]);
    let [whole, _] = scores(&model, frame.camera(), &frame.load()?)?;
    let far = ring(36, 16.0, 0.85)[4];
    let from_afar = world.picture(&far.resized(SIZE.map(|side| 4 * side)))?.downscaled(4)?;
    for (camera, truth) in [(frame.camera().downscaled(4)?, frame.load()?.downscaled(4)?), (far, from_afar)] {
        let [filtered, aliased] = scores(&model, &camera, &truth)?;
        at_least("the PSNR", filtered, whole)?;
        at_least("its gain over one ray", filtered - aliased, 6.0)?;
    }
    Ok(())
}

/// Seen through pixels a quarter as wide as the photos'.
fn several_rays_sharpen_the_field() -> Outcome {
    let (world, scene) = fine_grained()?;
    let camera = scene.test()[0].camera().resized(SIZE.map(|side| 4 * side));
    let truth = world.picture(&camera)?;
    let outline_error = |rays: u32| {
        let settings = json!({ "pixel_rays": rays, "pixel_blur": 0.29, "finest_resolution": 256, "step_length": 0.01 });
        let model =
            train_with(configured(&json!({ "nerf": settings }).to_string())?.budget(Budget::Steps(800)), &scene)?;
        let view = model.render_with(&camera, &RenderOptions::new().point_sampled())?;
        let errors =
            view.opacity.values().iter().zip(truth.pixels()).map(|(found, it)| found - f32::from(it[3]) / 255.0);
        Outcome::Ok(errors.map(|error| f64::from(error.abs())).sum::<f64>())
    };
    let (one, three) = (outline_error(1)?, outline_error(3)?);
    at_most("the share of the outline's blur that remains", three / one, 0.6)
}

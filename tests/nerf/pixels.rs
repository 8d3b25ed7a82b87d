//! Pixels have an area.

use hashfield::nerf::{Budget, Nerf};
use hashfield::{Camera, Picture, RenderOptions, Scene, metrics};

use crate::ordinary::{at_least, brief, configured, train_with};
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
        eprintln!("XX {whole} {filtered} {aliased}");
        at_least("the PSNR", filtered, whole)?;
        at_least("its gain over one ray", filtered - aliased, 6.0)?;
    }
    Ok(())
}

/// Seen through pixels a quarter as wide as the photos'.
fn several_rays_sharpen_the_field() -> Outcome {
    let (world, scene) = fine_grained()?;
    let camera = scene.test()[0].camera().resized(SIZE.map(|side| 4 * side));
    let score = |rays: u32| {
        let config =
            format!(r#"{{ "nerf": {{ "pixel_rays": {rays}, "pixel_blur": 0.29, "finest_resolution": 256 }} }}"#);
        let model = train_with(configured(&config)?.budget(Budget::Steps(600)), &scene)?;
        Outcome::Ok(scores(&model, &camera, &world.picture(&camera)?)?[0])
    };
    let (one, three) = (score(1)?, score(3)?);
    eprintln!("XX {one} {three}");
    at_least("the gain", three - one, 0.3)
}

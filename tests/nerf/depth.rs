//! Captures with depth maps.

use glam::{DVec3, dvec3};
use hashfield::nerf::{Budget, Nerf, NerfOptions};
use hashfield::{Camera, ColorSpace, FloatPicture, Frame, Lens, Scene};

use crate::ball;
use crate::ordinary::{at_least, at_most, brief, configured, train_with};
use crate::support::{Outcome, Suite, Target, ensure, equal, refused};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    let mut on_cpu = |name: &str, body: fn() -> Outcome| suite.add(&format!("cpu/depth/{name}"), body);
    on_cpu("few_views_need_it", || few_views_need_it(World::object(), brief(), PIXEL));
    // Among surroundings, a surface of so few pixels has samples that are nine apart.
    on_cpu("a_surface_of_few_views_needs_it", || few_views_need_it(World::still_life(), brief().neus(), 4.0 * PIXEL));
    on_cpu("the_score_is_along_the_axis", the_score_is_along_the_axis);
    on_cpu("maps_of_another_shape_are_refused", maps_of_another_shape_are_refused);
    on_cpu("without_a_weight_maps_change_nothing", without_a_weight_maps_change_nothing);
    on_cpu("right_intrinsics_are_left_alone", right_intrinsics_are_left_alone);
    on_cpu("wrong_ones_are_refined", wrong_ones_are_refined);
    on_cpu("intrinsics_alone_keep_all_levels", intrinsics_alone_keep_all_levels);
    suite.on_targets(&Target::ALL[1..], "depth/like_the_cpu", like_the_cpu);
}

/// Depths along the axis, at half the photo's size, with a hole in every fifth pixel. Each is too deep by `excess`.
fn map(world: &World, camera: &Camera, excess: f64) -> Outcome<FloatPicture> {
    let camera = camera.resized(SIZE.map(|side| side / 2));
    let depth = |at: u32| {
        let hit = world.hit(&camera, [at % camera.size[0], at / camera.size[0]].map(|at| f64::from(at) + 0.5));
        let along =
            |(point, _): (DVec3, _)| (point - DVec3::from(camera.pose.position)).dot(camera.pose.axes[2].into());
        hit.filter(|_| !at.is_multiple_of(5))
            .map_or([0.0, f32::NAN][at as usize % 2], |hit| (along(hit) + excess) as f32)
    };
    Ok(FloatPicture::new(camera.size, 1, ColorSpace::Data, (0..camera.size[0] * camera.size[1]).map(depth).collect())?)
}

fn measured(world: &World, frames: &[Frame], excess: f64) -> Outcome<Vec<Frame>> {
    frames.iter().map(|frame| Ok(frame.clone().with_depth(map(world, frame.camera(), excess)?)?)).collect()
}

/// Five views to train on, and three between them.
fn sparse(world: &World) -> Outcome<Scene> {
    let frames = measured(world, &world.frames(&ring(15, 4.0, 0.85))?, 0.0)?;
    let [train, test] =
        [(0, 3), (1, 6)].map(|(first, stride)| frames[first..].iter().step_by(stride).cloned().collect());
    Ok(Scene::new(train, test)?)
}

fn scores(model: &Nerf, frames: &[Frame]) -> Outcome<(f64, f64)> {
    let evaluation = model.evaluate(frames)?;
    Ok((evaluation.psnr, evaluation.depth_error.ok_or("the depth is not scored")?))
}

/// A pixel of a photo is this wide at the subject. Samples along a ray are further apart.
const PIXEL: f64 = 0.055;

fn few_views_need_it(world: World, options: NerfOptions, tolerance: f64) -> Outcome {
    let scene = sparse(&world)?;
    let bare = Scene::new(mislabelled(scene.train(), |_, camera| camera)?, Vec::new())?;
    let (psnr, error) = scores(&train_with(options.clone(), &scene)?, scene.test())?;
    let (bare_psnr, bare_error) = scores(&train_with(options, &bare)?, scene.test())?;
    at_most("the error in depth", error, tolerance)?;
    at_most("its share of that without maps", error / bare_error, 2.0 / 3.0)?;
    at_least("the gain in PSNR", psnr - bare_psnr, 3.0)
}

fn like_the_cpu(target: Target) -> Outcome {
    let scene = sparse(&World::object())?;
    let run = |target: Target| scores(&ball::train(target.device()?, &scene, ball::options()?)?, scene.train());
    let ((psnr, error), (_, cpu_error)) = (run(target)?, run(Target::Cpu)?);
    at_most("the error in depth, over the CPU's,", error / cpu_error, 1.25)?;
    // Seeds alone give from 30.6 to 33.8 dB on the CPU.
    at_least("the PSNR", psnr, 29.0)
}

/// The lens is so wide that most distances are a tenth more than their depths.
fn the_score_is_along_the_axis() -> Outcome {
    let world = World::still_life();
    let scene = scene(&measured(&world, &world.frames(&ring(18, 3.0, 1.3))?, 0.0)?)?;
    let model = train_with(configured(r#"{ "refine": { "intrinsics": false } }"#)?, &scene)?;
    let [(_, error), (_, excess)] =
        [scores(&model, scene.test())?, scores(&model, &measured(&world, scene.test(), 0.5)?)?];
    at_most("the error in depth", error, PIXEL)?;
    at_most("its error against maps that are too deep", (excess - 0.5).abs(), PIXEL)?;
    let bare = model.evaluate(&mislabelled(scene.test(), |_, camera| camera)?)?;
    ensure(bare.depth_error.is_none(), || format!("{bare:?}"))
}

/// Cameras side by side that all look one way, and so say little of their lens.
fn rig() -> Vec<Camera> {
    let eye = |i: u32| dvec3(3.0, 0.15 * f64::from(i % 6) - 0.4, 2.4 + 0.15 * f64::from(i / 6));
    (0..24).map(|i| look(eye(i), eye(i) - dvec3(3.0, 0.0, 2.6), 0.85)).collect()
}

/// The still life with its maps, if the `true_` cameras are misstated.
fn misstated(true_: &[Camera], misstate: impl Fn(&mut Camera)) -> Outcome<Scene> {
    let world = World::still_life();
    let frame = |(index, camera): (usize, &Camera)| {
        let mut stated = *camera;
        misstate(&mut stated);
        Ok(Frame::new(format!("{index}"), stated, world.picture(camera)?)?.with_depth(map(&world, camera, 0.0)?)?)
    };
    scene(&true_.iter().enumerate().map(frame).collect::<Outcome<Vec<_>>>()?)
}

fn right_intrinsics_are_left_alone() -> Outcome {
    for cameras in [rig(), walk()] {
        let scene = misstated(&cameras, |_| ())?;
        let psnr = |options: NerfOptions| -> Outcome<_> {
            Ok([train_with(options.budget(Budget::Steps(40)), &scene)?.evaluate(scene.test())?.psnr])
        };
        equal("the PSNR", &psnr(brief())?, &psnr(configured(r#"{ "refine": { "intrinsics": false } }"#)?)?)?;
    }
    Ok(())
}

fn wrong_ones_are_refined() -> Outcome {
    let faults: [(_, fn(&mut Camera)); 3] = [
        ("focal length", |camera| camera.focal = camera.focal.map(|it| 1.05 * it)),
        ("centre", |camera| camera.principal[0] += 1.5),
        ("lens", |camera| camera.lens = Lens::OpenCv { k: [-0.25, 0.0, 0.0, 0.0], p: [0.0; 2] }),
    ];
    for (what, fault) in faults {
        let config = train_with(brief().budget(Budget::Steps(1)), &misstated(&walk(), fault)?)?.summary()?.config;
        ensure(config["refine"]["intrinsics"] == true, || format!("a wrong {what} is not refined"))?;
    }
    let focal = train_with(brief(), &misstated(&walk(), faults[0].1)?)?.summary()?.refined[0].camera.focal;
    at_most("the error in the focal length", (focal[0] / walk()[0].focal[0] - 1.0).abs(), 0.015)
}

/// Coarse levels say nothing of depth to cameras that all look one way.
fn intrinsics_alone_keep_all_levels() -> Outcome {
    let scene = misstated(&rig(), |_| ())?;
    let psnr = |config| -> Outcome<_> {
        Ok([train_with(configured(config)?.budget(Budget::Steps(40)), &scene)?.evaluate(scene.test())?.psnr])
    };
    let unramped = psnr(r#"{ "refine": { "intrinsics": true, "level_ramp": 0 } }"#)?;
    equal("the PSNR", &psnr(r#"{ "refine": { "intrinsics": true } }"#)?, &unramped)
}

fn without_a_weight_maps_change_nothing() -> Outcome {
    let (world, options) = (World::still_life(), configured(r#"{ "nerf": { "depth_weight": 0 } }"#)?);
    let frames = world.frames(&walk())?;
    let view = |frames: &[Frame]| -> Outcome<_> {
        Ok(train_with(options.clone().budget(Budget::Steps(40)), &scene(frames)?)?.render(frames[0].camera())?)
    };
    let (with, without) = (view(&measured(&world, &frames, 0.0)?)?, view(&frames)?);
    ensure(with.color.values() == without.color.values(), || "the views differ".into())
}

fn maps_of_another_shape_are_refused() -> Outcome {
    let frame = World::object().frames(&walk()[..1])?.remove(0);
    let flat = |size: [u32; 2], channels| {
        FloatPicture::new(size, channels, ColorSpace::Data, vec![1.0; (size[0] * size[1]) as usize * channels])
    };
    refused(frame.clone().with_depth(flat([48, 64], 1)?), "another shape")?;
    refused(frame.with_depth(flat(SIZE, 3)?), "one channel")
}

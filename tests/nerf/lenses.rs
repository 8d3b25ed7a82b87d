//! Photos whose stated focal length, lens or shutter is wrong.

use glam::DVec3;
use hashfield::nerf::{Budget, Nerf, Refine, Summary};
use hashfield::{Camera, Lens, Scene, Shutter};

use crate::ordinary::{at_least, at_most, brief, train_with};
use crate::support::{Outcome, Suite, Target, equal};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    let mut on_cpu = |name: &str, body: fn() -> Outcome| suite.add(&format!("cpu/lenses/{name}"), body);
    on_cpu("each_cameras_focal_length_is_recovered", each_cameras_focal_length_is_recovered);
    on_cpu("distortion_and_centre_are_recovered", distortion_and_centre_are_recovered);
    on_cpu("a_shutter_is_recovered", a_shutter_is_recovered);
    on_cpu("what_was_learnt_is_saved", what_was_learnt_is_saved);
}

/// Trains on what the `true_` cameras saw, with cameras that are misstated.
fn refined(true_: &[Camera], misstate: impl Fn(usize, &mut Camera)) -> Outcome<(Nerf, Scene)> {
    let stated = |index, mut camera| {
        misstate(index, &mut camera);
        camera
    };
    let scene = scene(&mislabelled(&World::still_life().frames(true_)?, stated)?)?;
    Ok((train_with(brief().budget(Budget::Steps(600)).refine(Refine::Intrinsics), &scene)?, scene))
}

/// The mean distance in pixels between where the cameras of held-out views and the `true_` ones see the world, over that
/// before refinement.
fn remaining_error((model, scene): &(Nerf, Scene), true_: &[Camera]) -> Outcome<f64> {
    let error = |frames: &[hashfield::Frame]| {
        let cameras = frames.iter().zip(true_.iter().skip(4).step_by(9));
        let gaps = cameras.flat_map(|(frame, true_)| {
            (0..48).filter_map(|at| {
                let pixel = [at % 8, at / 8].map(|at| 8.0 * f64::from(at) + 4.0);
                let found = frame.camera().project(World::still_life().hit(true_, pixel)?.0.into())?;
                Some((found[0] - pixel[0]).hypot(found[1] - pixel[1]))
            })
        });
        gaps.sum::<f64>()
    };
    eprintln!(
        "XX {} {} {:?} {:?}",
        error(&model.refined(scene.test())?) / 192.0,
        error(scene.test()) / 192.0,
        model.refined(scene.test())?[0].camera(),
        model.evaluate(scene.test())
    );
    Ok(error(&model.refined(scene.test())?) / error(scene.test()))
}

fn each_cameras_focal_length_is_recovered() -> Outcome {
    let (cameras, factors) = (walk(), [1.1, 0.94]);
    let (model, scene) = refined(&cameras, |i, camera| camera.focal = camera.focal.map(|it| it * factors[i % 2]))?;
    for frame in model.refined(scene.test())? {
        eprintln!("XX {:?} {:?}", frame.camera().focal, cameras[0].focal);
        at_most("the error in the focal length", (frame.camera().focal[0] / cameras[0].focal[0] - 1.0).abs(), 0.015)?;
    }
    at_least("the PSNR", model.evaluate(scene.test())?.psnr, 25.0)
}

fn distortion_and_centre_are_recovered() -> Outcome {
    let lens = Lens::OpenCv { k: [-0.25, 0.05, 0.0, 0.0], p: [0.0; 2] };
    let mut cameras = walk();
    cameras.iter_mut().for_each(|camera| (camera.lens, camera.principal) = (lens, [33.0, 24.0]));
    let run = refined(&cameras, |_, camera| (camera.lens, camera.principal) = (Lens::Pinhole, [32.0, 24.0]))?;
    at_most("the share of the error that remains", remaining_error(&run, &cameras)?, 0.25)
}

/// A hand that shakes, and a sensor that is said to be read out all at once.
fn a_shutter_is_recovered() -> Outcome {
    let shaken = |(i, camera): (u32, Camera)| {
        let (sin, cos) = (2.4 * f64::from(i)).sin_cos();
        let [turn, shift] = [DVec3::new(sin, cos, 0.0), DVec3::new(cos, 0.0, sin)].map(|it| (0.1 * it).into());
        camera.with_shutter(Shutter { turn, shift, sweep: [0.0, 1.0], exposure: 0.0 })
    };
    let cameras: Vec<_> = (0..).zip(walk()).map(shaken).collect();
    let run = refined(&cameras, |_, camera| camera.shutter.iter_mut().for_each(|it| it.sweep = [0.0; 2]))?;
    at_most("the share of the error that remains", remaining_error(&run, &cameras)?, 0.25)?;
    let [across, down] = run.0.summary()?.refined[0].camera.shutter.ok_or("the shutter is gone")?.sweep;
    at_most("the error in the sweep", across.hypot(down - 1.0), 0.1)
}

fn what_was_learnt_is_saved() -> Outcome {
    let folder = tempfile::tempdir()?;
    let scene = reopened(folder.path(), &World::object().frames(&ring(8, 4.0, 0.85))?, opengl)?;
    let options = || brief().budget(Budget::Steps(20));
    let model = train_with(options().refine(Refine::Intrinsics), &scene)?;
    let (views, [saved, poses]) =
        (model.summary()?.refined, ["model", "refined.json"].map(|it| folder.path().join(it)));
    at_least(
        "the change of focal length",
        (views[0].camera.focal[0] - scene.train()[0].camera().focal[0]).abs(),
        1e-3,
    )?;
    model.save(&saved)?;
    equal("the file's", &Summary::read(&saved)?.refined, &views)?;
    equal("the resumed", &options().resume(Target::Cpu.device()?, &scene, &saved)?.model().summary()?.refined, &views)?;

    model.refined_scene(&scene)?.save_poses(&poses, &[])?;
    for (frame, view) in Scene::options().holdout(0).open(&poses)?.train().iter().zip(&views) {
        let [written, learnt] = [frame.camera(), &view.camera].map(|it| it.ray([1.0, 2.0]).map(|it| it.direction));
        let gap = written.zip(learnt).map_or(f64::NAN, |(a, b)| DVec3::from(a).distance(b.into()));
        at_most("the gap between their rays", gap, 1e-9)?;
    }
    Ok(())
}

//! Photos whose stated focal length, lens or shutter is wrong.

use glam::DVec3;
use hashfield::nerf::{Budget, Nerf, Refine, Summary};
use hashfield::{Camera, Lens, Scene, Shutter};

use crate::ordinary::{at_least, at_most, brief, train_with};
use crate::support::{Outcome, Suite, Target, ensure, equal};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    let mut on_cpu = |name: &str, body: fn() -> Outcome| suite.add(&format!("cpu/lenses/{name}"), body);
    on_cpu("each_cameras_focal_length_is_recovered", each_cameras_focal_length_is_recovered);
    on_cpu("distortion_and_centre_are_recovered", distortion_and_centre_are_recovered);
    on_cpu("a_shutter_is_recovered", a_shutter_is_recovered);
    on_cpu("what_was_learnt_is_saved", what_was_learnt_is_saved);
}

/// A walk around the subject. If all cameras were aimed at one point, a longer lens would look much like a smaller
/// world.
fn wander() -> Vec<Camera> {
    let aside = |(i, camera): (u32, Camera)| {
        let (sin, cos) = (2.0 * f64::from(i)).sin_cos();
        look(camera.pose.position.into(), 0.8 * DVec3::new(cos, sin, 0.0), 0.85)
    };
    (0..).zip(walk()).map(aside).collect()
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

fn each_cameras_focal_length_is_recovered() -> Outcome {
    let (cameras, factors) = (wander(), [1.1, 0.94]);
    let (model, scene) = refined(&cameras, |i, camera| camera.focal = camera.focal.map(|it| it * factors[i % 2]))?;
    for frame in model.refined(scene.test())? {
        at_most("the error in the focal length", (frame.camera().focal[0] / cameras[0].focal[0] - 1.0).abs(), 0.015)?;
    }
    let bare = model.recalibrated(&[*scene.test()[0].camera()])?;
    ensure(bare == [*model.refined(scene.test())?[0].camera()], || format!("a camera alone became {bare:?}"))?;
    at_least("the PSNR", model.evaluate(scene.test())?.psnr, 25.0)
}

fn distortion_and_centre_are_recovered() -> Outcome {
    let lens = Lens::OpenCv { k: [-0.25, 0.05, 0.0, 0.0], p: [0.0; 2] };
    let mut cameras = wander();
    cameras.iter_mut().for_each(|camera| (camera.lens, camera.principal) = (lens, [33.0, 24.0]));
    let (model, scene) =
        refined(&cameras, |_, camera| (camera.lens, camera.principal) = (Lens::Pinhole, [32.0, 24.0]))?;
    let found = *model.refined(scene.test())?[0].camera();
    let Lens::OpenCv { k: [k1, ..], .. } = found.lens else { return Err("it is still a pinhole".into()) };
    at_most("the error in k1", (k1 + 0.25).abs(), 0.03)?;
    at_most("the error in the focal length", (found.focal[0] / cameras[0].focal[0] - 1.0).abs(), 0.015)?;
    at_most("the error in the centre's column", (found.principal[0] - 33.0).abs(), 0.2)
}

/// A hand that shakes, and a sensor that is said to be read out all at once.
fn a_shutter_is_recovered() -> Outcome {
    let shaken = |(i, camera): (u32, Camera)| {
        let (sin, cos) = (2.4 * f64::from(i)).sin_cos();
        let [turn, shift] = [DVec3::new(sin, cos, 0.0), DVec3::new(cos, 0.0, sin)].map(|it| (0.1 * it).into());
        camera.with_shutter(Shutter { turn, shift, sweep: [0.0, 1.0], exposure: 0.0 })
    };
    let cameras: Vec<_> = (0..).zip(wander()).map(shaken).collect();
    let (model, _) = refined(&cameras, |_, camera| camera.shutter.iter_mut().for_each(|it| it.sweep = [0.0; 2]))?;
    let [across, down] = model.summary()?.refined[0].camera.shutter.ok_or("the shutter is gone")?.sweep;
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

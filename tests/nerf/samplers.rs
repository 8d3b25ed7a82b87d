//! What a config can ask for besides steps through a box: proposals, contraction and the distortion loss.

use glam::DVec3;
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfTrainer};
use hashfield::{Bounds, Camera, Frame, MeshOptions, Picture, Pose, RenderOptions, Scene};
use hashfield_core::Device;
use serde_json::{Value, json};

use crate::ball::{Ball, SIDE, VIEWS, finish, learnt, options_with, train};
use crate::support::{Outcome, Suite, Target, ensure, equal, identical, refused};
use crate::training::looking_away;

/// The radius of the painted sphere around an open scene, in the ball's radii.
const SKY: f64 = 60.0;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("samplers/proposals_learn", proposals_learn);
    let mut on_cpu = |name: &str, body: fn(&Device) -> Outcome| {
        suite.on_targets(&[Target::Cpu], &format!("samplers/{name}"), move |target| body(target.device()?));
    };
    on_cpu("contraction_reaches_a_distant_background", contraction_reaches_a_distant_background);
    on_cpu("distortion_thins_the_surface", distortion_thins_the_surface);
    on_cpu("proposals_without_rays_change_nothing", proposals_without_rays);
    on_cpu("a_checkpoint_keeps_them", a_checkpoint_keeps_them);
}

/// So few samples for the field that they must be well placed.
fn proposals(networks: u32) -> Value {
    json!({ "proposals": networks, "proposal_samples": 24, "ray_samples": 8, "proposal_resolution": 32 })
}

fn proposals_learn(device: &Device) -> Outcome {
    let scene = Ball::UNIT.scene()?;
    let model = train(device, &scene, options_with(proposals(1))?)?;
    learnt(&model, &scene)?;
    let view = |camera: &Camera| -> Outcome<_> { Ok(model.render(camera)?.color.values().to_vec()) };
    let (full, empty) = (view(scene.test()[0].camera())?, view(&looking_away())?);
    equal("the view away", &empty, &vec![0.0; empty.len()])?;
    identical("the view after it", &view(scene.test()[0].camera())?, &full)
}

/// The ball before a distant sphere, through wide lenses. The box holds the cameras, so the sphere can be painted on it.
fn open_scene() -> Outcome<Scene> {
    let frame = |(index, count): (u32, u32)| {
        let camera = Camera::pinhole([SIDE; 2], 1.2).with_pose(Ball::UNIT.camera(index, count).pose);
        let over_sky = |(pixel, &ball): (u32, &[u8; 4])| {
            let ray = camera.ray([pixel % SIDE, pixel / SIDE].map(|at| f64::from(at) + 0.5)).expect("it is a pinhole");
            let (origin, direction) = (DVec3::from(ray.origin), DVec3::from(ray.direction));
            let closest = origin - direction * origin.dot(direction);
            let point = (closest + direction * (SKY * SKY - closest.length_squared()).sqrt()) / SKY;
            let sky = point.to_array().map(|x| 128.0 + 100.0 * (9.0 * x).sin());
            let mix = |i: usize| (sky[i] + f64::from(ball[3]) / 255.0 * (f64::from(ball[i]) - sky[i])) as u8;
            [mix(0), mix(1), mix(2), 255]
        };
        let pixels = (0..).zip(Ball::UNIT.picture(&camera)?.pixels()).map(over_sky).collect();
        Ok(Frame::new(format!("{index}"), camera, Picture::new(camera.size, pixels)?)?)
    };
    let frames = |count| (0..count).map(|index| (index, count)).map(frame).collect::<Outcome<_>>();
    Ok(Scene::new(frames(2 * VIEWS)?, frames(5)?)?.with_bounds(Bounds::new([0.0; 3], 2.6, 4)?))
}

/// With the defaults otherwise, and each sampler.
fn contraction_reaches_a_distant_background(device: &Device) -> Outcome {
    let scene = open_scene()?;
    let psnr = |settings: Value| -> Outcome<_> {
        let config = NerfConfig::parse(&json!({ "nerf": settings }).to_string())?;
        let options = NerfTrainer::options().config(config).budget(Budget::Steps(200)).batch(8192);
        Ok(train(device, &scene, options)?.evaluate(scene.test())?.psnr)
    };
    let bounded = psnr(json!({}))?;
    for proposals in [0, 1] {
        let contracted = psnr(json!({ "contraction": true, "proposals": proposals }))?;
        println!("{bounded:.2} dB in the box, {contracted:.2} dB contracted with {proposals} proposal networks");
        ensure(contracted >= bounded + 2.0, || format!("{contracted:.2} dB, against {bounded:.2} in the box"))?;
    }
    Ok(())
}

/// A ray's distortion is about `2 ∫ F (1 − F)`, where `F` is its opacity up to a depth. Crops show that.
/// The loss is added to a model that has its colours, because so heavy a weight would empty a new one.
fn distortion_thins_the_surface(device: &Device) -> Outcome {
    let scene = Ball::UNIT.scene()?;
    let camera = Camera::pinhole([8; 2], 0.2).with_pose(Pose::look_at([4.0, 0.0, 0.0], [0.0; 3], [0.0, 0.0, 1.0]));
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model");
    train(device, &scene, options_with(json!({ "step_length": 0.015 }))?)?.save(&path)?;
    let blur = |weight: f32| -> Outcome<f32> {
        let options = options_with(json!({ "step_length": 0.015, "distortion": weight }))?;
        let mut trainer = options.resume(device, &scene, &path)?;
        finish(&mut trainer)?;
        let model = trainer.into_model();
        learnt(&model, &scene)?;
        let slice = |index: u32| -> Outcome<f32> {
            let front = RenderOptions::new().crop([1.25 - 0.05 * f64::from(index), -2.0, -2.0], [2.0; 3]);
            Ok(model.render_with(&camera, &front)?.opacity.values().iter().map(|f| f * (1.0 - f)).sum())
        };
        (0..30).map(slice).sum()
    };
    let (plain, thinned) = (blur(0.0)?, blur(1.0)?);
    ensure(thinned < 0.7 * plain, || format!("the surface's blur is {thinned:.2}, and {plain:.2} without the loss"))
}

fn proposals_without_rays(device: &Device) -> Outcome {
    let (ball, camera) = (Ball::UNIT, Ball::UNIT.camera(0, 1));
    let hidden = ball.picture(&camera)?.with_mask(vec![false; (SIDE * SIDE) as usize])?;
    let scene = ball.scene_of(vec![Frame::new("hidden", camera, hidden)?], Vec::new())?;
    let mut trainer = options_with(proposals(2))?.start(device, &scene)?;
    let before = trainer.model().render(&camera)?.color;
    (0..10).try_for_each(|_| trainer.step())?;
    let progress = trainer.progress()?;
    ensure(progress.samples == 0 && progress.loss == 0.0 && progress.skipped_steps == 0, || format!("{progress:?}"))?;
    equal("the view", trainer.model().render(&camera)?.color.values(), before.values())
}

fn a_checkpoint_keeps_them(device: &Device) -> Outcome {
    let (scene, folder) = (Ball::UNIT.scene()?, tempfile::tempdir()?);
    let (path, mut settings) = (folder.path().join("model"), proposals(2));
    (settings["contraction"], settings["cone"], settings["distortion"]) = (json!(true), json!(0.05), json!(0.01));
    let mut trainer = options_with(settings)?.budget(Budget::Steps(300)).start(device, &scene)?;
    finish(&mut trainer)?;
    trainer.save(&path)?;
    let (loaded, camera) = (Nerf::load(device, &path)?, Ball::UNIT.camera(0, 3));
    identical("the view", loaded.render(&camera)?.color.values(), trainer.model().render(&camera)?.color.values())?;

    let mesh = loaded.mesh(&MeshOptions::new().resolution(24))?;
    let mut radii: Vec<_> = mesh.positions().iter().map(|&position| DVec3::from(position).length()).collect();
    radii.sort_by(f64::total_cmp);
    let median = radii.get(radii.len() / 2).copied();
    ensure(median.is_some_and(|radius| (0.8..1.2).contains(&radius)), || format!("the mesh's radius is {median:?}"))?;

    let resume = |config: &str| NerfTrainer::options().config(NerfConfig::parse(config)?).resume(device, &scene, &path);
    resume(r#"{ "nerf": { "ray_samples": 12, "distortion": 0 } }"#)?.step()?;
    refused(resume(r#"{ "nerf": { "proposals": 1 } }"#), "another model")?;
    refused(resume(r#"{ "nerf": { "contraction": false } }"#), "another model")
}

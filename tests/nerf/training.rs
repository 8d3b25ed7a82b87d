//! What training learns from, and how it stops.

use std::ops::ControlFlow;

use hashfield::nerf::{Budget, NerfConfig, NerfTrainer};
use hashfield::{Bounds, Camera, Frame, Lens, Picture, Pose};
use hashfield_core::Device;
use serde_json::json;

use crate::ball::{Ball, SIDE, STEPS, VIEWS, finish, learnt, options, options_with, train};
use crate::support::{Outcome, Suite, Target, close, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.on_every_device("training/learns_and_fills_its_batch", learns_and_fills_its_batch);
    suite.on_every_device("training/learns_an_open_scene_with_every_option", learns_an_open_scene);
    suite.on_every_device("training/empty_steps_change_nothing", empty_steps_change_nothing);
    suite.on_targets(&Target::ALL, "training/resources_stay_flat", |target| resources_stay_flat(&target.open()?));
    let on_cpu = |suite: &mut Suite, name: &str, body: fn(&Device) -> Outcome| {
        suite.on_targets(&[Target::Cpu], &format!("training/{name}"), move |target| body(target.device()?));
    };
    on_cpu(suite, "the_defaults_learn", the_defaults_learn);
    on_cpu(suite, "test_views_are_never_trained_on", test_views_are_never_trained_on);
    on_cpu(suite, "a_camera_that_looks_away_is_left_out", a_camera_that_looks_away);
    on_cpu(suite, "masked_pixels_teach_nothing", masked_pixels_teach_nothing);
    on_cpu(suite, "frames_have_their_own_sizes_and_lenses", own_sizes_and_lenses);
    on_cpu(suite, "a_scene_without_rays_is_a_named_error", without_rays);
    on_cpu(suite, "divergence_is_a_named_error", divergence_is_a_named_error);
    on_cpu(suite, "bad_options_are_refused", bad_options_are_refused);
}

fn learns_and_fills_its_batch(device: &Device) -> Outcome {
    let scene = Ball::UNIT.scene()?;
    let mut trainer = options()?.start(device, &scene)?;
    let mut fractions = Vec::new();
    let progress = trainer.run(|progress| {
        fractions.push(progress.fraction);
        ControlFlow::Continue(())
    })?;
    ensure(fractions.is_sorted() && fractions.last() == Some(&1.0), || format!("{fractions:?}"))?;
    let is_sound = progress.finished
        && progress.steps == STEPS
        && progress.skipped_steps == 0
        && progress.psnr > 20.0
        && (1600..2500).contains(&progress.samples);
    ensure(is_sound, || format!("{progress:?}"))?;
    learnt(trainer.model(), &scene)?;
    // The ball fills 24% of its box, and coarse cells add a margin.
    let occupied = trainer.model().summary()?.occupied;
    ensure((0.1..0.6).contains(&occupied), || format!("{occupied} of the cells are occupied"))
}

/// The ball lies across two cascades, and the cameras inside the third.
fn learns_an_open_scene(device: &Device) -> Outcome {
    let scene = Ball::UNIT.scene()?.with_bounds(Bounds::new([0.4, 0.0, 0.0], 2.2, 4)?);
    let settings = json!({
        "cone": 0.03, "near": 0.9, "focus": 1, "spread": 0.01, "near_damping": 1.5, "first_batch": 0.5,
    });
    let model = train(device, &scene, options_with(settings)?)?;
    let psnr = model.evaluate(scene.test())?.psnr;
    // The grid is spread over a box of 64 times the volume.
    ensure(psnr >= 19.0, || format!("{psnr:.2} dB"))
}

fn the_defaults_learn(device: &Device) -> Outcome {
    let scene = Ball::UNIT.scene()?;
    learnt(&train(device, &scene, NerfTrainer::options().budget(Budget::Steps(STEPS)).batch(4096))?, &scene).map(drop)
}

fn magenta(camera: &Camera) -> Outcome<Frame> {
    let picture = Picture::new(camera.size, vec![[255, 0, 255, 255]; (SIDE * SIDE) as usize])?;
    Ok(Frame::new("magenta", *camera, picture)?)
}

/// Requires that the frames teach what the ball's own do. Sums of gradients may be rounded in another order.
fn teaches_the_same(device: &Device, train_frames: Vec<Frame>, test: Vec<Frame>) -> Outcome {
    let (ball, options) = (Ball::UNIT, options()?.budget(Budget::Steps(12)));
    let view = |scene| -> Outcome<_> { Ok(train(device, &scene, options.clone())?.render(&ball.camera(0, 3))?.color) };
    let expected = view(ball.scene()?)?;
    close("the view", view(ball.scene_of(train_frames, test)?)?.values(), expected.values(), 2e-3, 0.0)
}

fn test_views_are_never_trained_on(device: &Device) -> Outcome {
    let test = (0..VIEWS).map(|index| magenta(&Ball::UNIT.camera(index, VIEWS))).collect::<Outcome<_>>()?;
    teaches_the_same(device, Ball::UNIT.frames(VIEWS)?, test)
}

pub fn looking_away() -> Camera {
    Camera::pinhole([SIDE; 2], 0.7).with_pose(Pose::look_at([6.0; 3], [7.0; 3], [0.0, 0.0, 1.0]))
}

fn a_camera_that_looks_away(device: &Device) -> Outcome {
    teaches_the_same(device, [vec![magenta(&looking_away())?], Ball::UNIT.frames(VIEWS)?].concat(), Vec::new())
}

/// A trainer whose only picture is masked. It passes the check at the start, and leaves every step empty.
fn blindfolded(device: &Device) -> Outcome<NerfTrainer> {
    let (ball, camera) = (Ball::UNIT, Ball::UNIT.camera(0, 1));
    let hidden = ball.picture(&camera)?.with_mask(vec![false; (SIDE * SIDE) as usize])?;
    let scene = ball.scene_of(vec![Frame::new("hidden", camera, hidden)?], Vec::new())?;
    Ok(options()?.budget(Budget::Steps(1000)).start(device, &scene)?)
}

fn empty_steps_change_nothing(device: &Device) -> Outcome {
    let (mut trainer, camera) = (blindfolded(device)?, Ball::UNIT.camera(0, 1));
    let before = trainer.model().render(&camera)?.color;
    (0..10).try_for_each(|_| trainer.step())?;
    let progress = trainer.progress()?;
    let is_idle = progress.samples == 0 && progress.loss == 0.0 && progress.skipped_steps == 0;
    ensure(is_idle, || format!("{progress:?}"))?;
    equal("the view", trainer.model().render(&camera)?.color.values(), before.values())
}

fn without_rays(device: &Device) -> Outcome {
    let away = Ball::UNIT.scene_of(vec![magenta(&looking_away())?], Vec::new())?;
    refused(options()?.start(device, &away), "no ray meets the scene")?;
    refused(blindfolded(device)?.run(|_| ControlFlow::Continue(())), "no ray met anything")
}

fn masked_pixels_teach_nothing(device: &Device) -> Outcome {
    let ball = Ball::UNIT;
    let defaced = |(index, frame): (usize, &Frame)| {
        let shown: Vec<_> = (0..SIDE * SIDE).map(|pixel| !(pixel as usize / 4 + index).is_multiple_of(3)).collect();
        let picture = frame.load()?;
        let pixels = picture.pixels().iter().zip(&shown).map(|(&pixel, &shown)| if shown { pixel } else { [255; 4] });
        Ok(Frame::new(frame.name(), *frame.camera(), Picture::new([SIDE; 2], pixels.collect())?.with_mask(shown)?)?)
    };
    let scene =
        ball.scene_of(ball.frames(VIEWS)?.iter().enumerate().map(defaced).collect::<Outcome<_>>()?, ball.frames(3)?)?;
    learnt(&train(device, &scene, options()?)?, &scene).map(drop)
}

fn own_sizes_and_lenses(device: &Device) -> Outcome {
    let ball = Ball::UNIT;
    let frame = |index: u32| {
        let lenses = [
            Lens::Pinhole,
            Lens::OpenCv { k: [1.5, 0.0, 0.0, 0.0], p: [0.02, 0.0] },
            Lens::Fisheye { k: [-0.3, 0.0, 0.0, 0.0] },
        ];
        let mut camera = ball.camera(index, VIEWS).resized([20 + index / 2, 40 - index / 2]);
        camera.lens = lenses[index as usize % 3];
        Ok(Frame::new(format!("{index}"), camera, ball.picture(&camera)?)?)
    };
    let frames: Vec<_> = (0..VIEWS).map(frame).collect::<Outcome<_>>()?;
    let scene = ball.scene_of(frames.clone(), [&ball.frames(3)?, &frames[..3]].concat())?;
    learnt(&train(device, &scene, options()?)?, &scene).map(drop)
}

/// The rate, the batch and the occupancy grid all change on the way.
fn resources_stay_flat(device: &Device) -> Outcome {
    let (scene, camera) = (Ball::UNIT.scene()?, Ball::UNIT.camera(0, 3));
    let mut trainer = options_with(json!({ "first_batch": 0.25 }))?.budget(Budget::Steps(60)).start(device, &scene)?;
    (0..20).try_for_each(|_| trainer.step())?;
    trainer.model().render(&camera)?;
    let warm = device.counters();
    finish(&mut trainer)?;
    trainer.model().render(&Ball::UNIT.camera(1, 3))?;
    equal("the counters", &[device.counters()], &[warm])
}

/// The first update overflows every later forward pass.
fn divergence_is_a_named_error(device: &Device) -> Outcome {
    let config = NerfConfig::parse(r#"{ "optimizer": { "otype": "Adam", "learning_rate": 1e30 } }"#)?;
    let mut trainer = options()?.config(config).batch(256).start(device, &Ball::UNIT.scene()?)?;
    refused(trainer.run(|_| ControlFlow::Continue(())), "not finite")?;
    Ok(trainer.save(tempfile::tempdir()?.path().join("model"))?)
}

fn bad_options_are_refused(device: &Device) -> Outcome {
    let scene = Ball::UNIT.scene()?;
    for seconds in [f64::NAN, -1.0, f64::INFINITY] {
        refused(options()?.budget(Budget::Seconds(seconds)).start(device, &scene), "the budget is")?;
    }
    refused(options()?.batch(0).start(device, &scene), "the batch is 0")?;
    refused(options()?.start(device, &Ball::UNIT.scene_of(Vec::new(), Ball::UNIT.frames(1)?)?), "none to train on")?;
    for (settings, words) in [
        (r#"{ "batch": 1 }"#, "nerf.batch: is 1, but must be from 256"),
        (r#"{ "occupancy_resolution": 100 }"#, "nerf.occupancy_resolution: is 100, but must be a multiple of 16"),
        (r#"{ "step_length": 0.0001 }"#, "nerf.step_length: is 0.0001, which"),
        ("[]", "nerf: is an array"),
    ] {
        refused(NerfConfig::parse(&format!(r#"{{ "nerf": {settings} }}"#)), words)?;
    }
    let misspelt = NerfConfig::parse(r#"{ "nerf": { "bach": 512 } }"#)?;
    equal("the warnings", misspelt.warnings(), &["nerf.bach: unknown key, ignored; did you mean batch?".into()])
}

//! Photos with wrong poses or colours, and more of them than there is memory for.

use glam::{DMat3, DQuat, DVec3};
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfOptions, NerfTrainer, Refine, RefinedView, Summary};
use hashfield::{Frame, Mesh, MeshOptions, Picture, Pose, Scene};
use hashfield_core::Device;

use crate::ball::{Ball, LEARNT, SIDE, VIEWS, finish, learnt, options, train};
use crate::ordinary::brief;
use crate::support::{Outcome, Suite, Target, ensure, equal, refused};
use crate::world::{World, opengl, reopened, ring};

pub fn add(suite: &mut Suite) {
    suite.on_every_device("captures/poses_and_exposures_are_recovered", poses_and_exposures_are_recovered);
    let on_cpu = |suite: &mut Suite, name: &str, body: fn(&Device) -> Outcome| {
        suite.on_targets(&[Target::Cpu], &format!("captures/{name}"), move |target| body(target.device()?));
    };
    suite.on_targets(&Target::ALL, "captures/photos_are_streamed_within_a_limit", streamed_within_a_limit);
    on_cpu(suite, "a_streamed_run_resumes_exactly_and_survives_its_files", streamed_from_files);
    on_cpu(suite, "a_metre_far_from_the_origin_exports_as_a_metre_in_place", a_metre_in_place);
    on_cpu(suite, "white_balance_is_recovered", white_balance_is_recovered);
    on_cpu(suite, "views_are_aligned_with_a_model", views_are_aligned_with_a_model);
    on_cpu(suite, "corrections_are_saved_and_resumed", corrections_are_saved_and_resumed);
    on_cpu(suite, "colours_are_resumed_from_saved_poses", colours_are_resumed_from_saved_poses);
}

/// Large and far from the origin, so that nothing passes in the model's own frame.
const BALL: Ball = Ball { center: DVec3::new(4e5, -5e6, 300.0), radius: 7.0 };

/// About two pixels.
const DEGREES: f64 = 3.5;

/// Numbers from -1 to 1 whose mean over the views is close to 0.
fn wave(index: usize, phase: f64) -> f64 {
    (1.9 * index as f64 + phase).sin()
}

/// The frame, looking to some side of where it did.
fn turned((index, frame): (usize, &Frame)) -> Outcome<Frame> {
    let Pose { axes, position } = frame.camera().pose;
    let axis = DVec3::from(axes[0]) * wave(index, 0.0) + DVec3::from(axes[1]) * wave(index, 1.6);
    let turn = DQuat::from_axis_angle(axis.normalize(), DEGREES.to_radians());
    Ok(frame.clone().with_pose(Pose { axes: axes.map(|axis| (turn * DVec3::from(axis)).into()), position })?)
}

/// The frame with its sRGB channels multiplied.
fn tinted(frame: &Frame, gains: [f64; 3]) -> Outcome<Frame> {
    let tint = |&[red, green, blue, alpha]: &[u8; 4]| {
        let [red, green, blue] = (DVec3::from([red, green, blue].map(f64::from)) * DVec3::from(gains)).round().into();
        [red as u8, green as u8, blue as u8, alpha]
    };
    let picture = frame.load()?;
    let picture = Picture::new(picture.size(), picture.pixels().iter().map(tint).collect())?;
    Ok(Frame::new(frame.name(), *frame.camera(), picture)?)
}

/// Dark enough that no brighter copy is clipped.
fn dim_frames(count: u32) -> Outcome<Vec<Frame>> {
    BALL.frames(count)?.iter().map(|frame| tinted(frame, [0.75; 3])).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn poses_and_exposures_are_recovered(device: &Device) -> Outcome {
    let (truth, stops) = (dim_frames(VIEWS)?, |index| 0.7 * wave(3 * index, 0.5));
    let spoil = |view: (usize, &Frame)| tinted(&turned(view)?, [(stops(view.0) / 2.2).exp2(); 3]);
    let scene = BALL.scene_of(truth.iter().enumerate().map(spoil).collect::<Outcome<_>>()?, dim_frames(3)?)?;
    let options = options_refining(r#"{ "pose_rate": 0.003, "exposure_rate": 0.04, "final_rate": 0.1 }"#)?;
    let model = train(device, &scene, options.refine(Refine::Poses).refine(Refine::Exposure))?;

    let views = model.summary()?.refined;
    let poses = || views.iter().zip(&truth).map(|(view, frame)| (view.camera.pose, frame.camera().pose));
    let aim = |view: &RefinedView| {
        (BALL.center - DVec3::from(view.camera.pose.position)).angle_between(view.camera.pose.axes[2].into())
    };
    let angle = mean(views.iter().map(aim)).to_degrees();
    // The turns had no roll, and refining must add none.
    let roll = |(found, true_): (Pose, Pose)| DVec3::from(found.axes[0]).dot(true_.axes[1].into()).asin().abs();
    let roll = mean(poses().map(roll)).to_degrees();
    ensure(roll <= DEGREES / 5.0, || format!("rolled by {roll:.2}°"))?;
    let distance = mean(poses().map(|(found, true_)| DVec3::from(found.position).distance(true_.position.into())));
    let exposure = mean(views.iter().enumerate().map(|(index, view)| (view.exposure - stops(index)).abs()));
    // The exposures were off by 0.45 stops on average. A step of a tenth of the radius shows as a third of a pixel.
    let is_recovered = angle <= DEGREES / 10.0 && distance <= 0.1 * BALL.radius && exposure <= 0.1;
    ensure(is_recovered, || format!("off by {angle:.2}°, {distance:.2} units and {exposure:.3} stops"))?;
    ensure(views.iter().all(|view| view.appearance[0] == [1.0, 0.0, 0.0, 0.0]), || format!("{:?}", views[0]))?;
    learnt(&model, &scene).map(drop)
}

fn white_balance_is_recovered(device: &Device) -> Outcome {
    let gains = |index| [1.0 + 0.25 * wave(index, 0.0), 1.0, 1.0 - 0.25 * wave(index, 0.0)];
    let frames =
        dim_frames(VIEWS)?.iter().enumerate().map(|(i, frame)| tinted(frame, gains(i))).collect::<Outcome<_>>();
    let scene = BALL.scene_of(frames?, dim_frames(3)?)?;
    let options = options_refining(r#"{ "appearance": true, "appearance_rate": 0.01, "final_rate": 0.1 }"#)?;
    let model = train(device, &scene, options)?;
    let views = model.summary()?.refined;
    // The worst of a view's weights. Without corrections it would be off by 0.16 on average.
    let error = |(index, view): (usize, &RefinedView)| {
        let found = DMat3::from_cols_array_2d(&view.appearance.map(|[red, green, blue, _]| [red, green, blue]));
        (found - DMat3::from_diagonal(gains(index).into())).abs().to_cols_array().into_iter().fold(0.0, f64::max)
    };
    let error = mean(views.iter().enumerate().map(error));
    ensure(error <= 0.05, || format!("the weights are off by {error:.3}"))?;
    equal("an unrefined camera", &[views[0].camera], &[*scene.train()[0].camera()])?;
    learnt(&model, &scene).map(drop)
}

fn views_are_aligned_with_a_model(device: &Device) -> Outcome {
    let scene = BALL.scene()?;
    let model = train(device, &scene, options()?)?;
    let before = model.evaluate(scene.test())?.psnr;
    let mut frames: Vec<_> = scene.test().iter().enumerate().map(turned).collect::<Outcome<_>>()?;
    let lost = model.evaluate(&frames)?.psnr;
    let away = Pose::look_at((BALL.center + 50.0).into(), (BALL.center + 60.0).into(), [0.0, 0.0, 1.0]);
    frames.insert(0, frames[0].clone().with_pose(away)?);
    let aligned = model.align(&frames)?;
    let psnr = model.evaluate(&aligned[1..])?.psnr;
    ensure(lost < 18.0 && psnr >= LEARNT, || format!("{before:.2} dB fell to {lost:.2}, and rose to {psnr:.2}"))?;
    equal("a camera that looks away", &[aligned[0].camera().pose], &[away])?;
    equal("the model's score", &[model.evaluate(scene.test())?.psnr], &[before])
}

fn corrections_are_saved_and_resumed(device: &Device) -> Outcome {
    let (folder, scene) = (tempfile::tempdir()?, BALL.scene()?);
    let (path, steps) = (folder.path().join("model"), |steps| options().map(|it| it.budget(Budget::Steps(steps))));
    let mut trainer = steps(20)?.refine(Refine::Poses).refine(Refine::Exposure).start(device, &scene)?;
    finish(&mut trainer)?;
    trainer.save(&path)?;
    let saved = trainer.model().summary()?.refined;
    ensure(saved[5].exposure != 0.0 && saved[5].camera != *scene.train()[5].camera(), || format!("{:?}", saved[5]))?;
    equal("the file's", &Summary::read(&path)?.refined, &saved)?;
    Nerf::load(device, &path)?.save(folder.path().join("copy"))?;
    equal("a copy's", &Summary::read(folder.path().join("copy"))?.refined, &saved)?;

    // In another order, with one frame gone and one that already has its refined pose.
    let mut frames: Vec<_> = scene.train()[1..].iter().rev().cloned().collect();
    frames[0] = frames[0].clone().with_pose(saved[VIEWS as usize - 1].camera.pose)?;
    let changed = Scene::new(frames, Vec::new())?;
    let mut resumed = steps(5)?.resume(device, &changed, &path)?;
    let views = resumed.model().summary()?.refined;
    equal("the resumed", &views[1..], &saved[1..VIEWS as usize - 1].iter().rev().cloned().collect::<Vec<_>>())?;
    equal(
        "the moved one's",
        &[(views[0].camera, views[0].exposure)],
        &[(*changed.train()[0].camera(), saved[VIEWS as usize - 1].exposure)],
    )?;
    finish(&mut resumed)?;
    ensure(resumed.model().summary()?.refined[3] != views[3], || "resuming stopped the refinement".into())
}

/// The file is in another folder, so the photos have other names too.
fn colours_are_resumed_from_saved_poses(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let [path, poses] = ["model", "elsewhere/refined.json"].map(|name| folder.path().join(name));
    let scene = reopened(folder.path(), &World::still_life().frames(&ring(8, 4.0, 0.85))?, opengl)?;
    let model = train(device, &scene, brief().budget(Budget::Steps(20)).refine(Refine::Poses))?;
    model.save(&path)?;
    std::fs::create_dir(folder.path().join("elsewhere"))?;
    model.refined_scene(&scene)?.save_poses(&poses, &[])?;
    let colors = |model: &Nerf| -> Outcome<Vec<_>> {
        Ok(model.summary()?.refined.iter().map(|view| (view.exposure, view.appearance)).collect())
    };
    let learnt = colors(&model)?;
    ensure(learnt.iter().all(|(exposure, _)| *exposure != 0.0), || format!("{learnt:?}"))?;

    // A photo of another view is a stranger, whatever its name.
    let mut frames = Scene::options().holdout(0).open(&poses)?.train().to_vec();
    frames.push(frames[0].clone().with_pose(frames[4].camera().pose)?);
    let resumed = brief().resume(device, &Scene::new(frames.clone(), Vec::new())?, &path)?;
    let found = colors(resumed.model())?;
    equal("the colours", &found[..8], &learnt)?;
    equal("a stranger's exposure", &[found[8].0], &[0.0])?;
    equal("a camera", &[resumed.model().summary()?.refined[3].camera], &[*frames[3].camera()])
}

/// The ball's photos with each pixel repeated, so that they take 21 MB.
fn large_scene() -> Outcome<Scene> {
    const TIMES: usize = 16;
    let enlarged = |frame: &Frame| {
        let (small, size) = (frame.load()?, [SIDE * TIMES as u32; 2]);
        let rows = small.pixels().chunks(SIDE as usize).map(|row| row.iter().flat_map(|&pixel| [pixel; TIMES]));
        let pixels = rows.map(|row| row.collect::<Vec<_>>().repeat(TIMES)).collect::<Vec<_>>().concat();
        Ok(Frame::new(format!("{}.png", frame.name()), frame.camera().resized(size), Picture::new(size, pixels)?)?)
    };
    BALL.scene_of(BALL.frames(VIEWS)?.iter().map(enlarged).collect::<Outcome<_>>()?, BALL.frames(3)?)
}

fn streamed_within_a_limit(target: Target) -> Outcome {
    // The need without photos is measured on another device: a backend keeps its scratch memory, which no limit counts.
    let (scene, device, other) = (large_scene()?, target.open()?, target.open()?);
    let bare = options()?.start(&other, &BALL.scene()?).map(|_trainer| other.counters().bytes)?;
    // A GPU keeps more free for rendering.
    let limit = bare + if device.info().is_gpu { 70 << 20 } else { 10 << 20 };
    let device = device.with_memory_limit(limit);
    let mut trainer = options()?.start(&device, &scene)?;
    finish(&mut trainer)?;
    learnt(trainer.model(), &scene)?;
    let bytes = device.counters().bytes;
    ensure(bytes <= bare + (10 << 20), || format!("{bytes} bytes, of which {bare} are needed without the photos"))?;
    drop(trainer);
    refused(options()?.start(&device.with_memory_limit(1 << 20), &scene), "out of device memory")
}

fn streamed_from_files(_: &Device) -> Outcome {
    let (folder, large) = (tempfile::tempdir()?, large_scene()?);
    let frames = &large.train()[..3];
    frames.iter().try_for_each(|frame| frame.load()?.save(folder.path().join(frame.name())))?;
    let cameras: Vec<_> = frames.iter().map(|frame| (frame.name().to_owned(), *frame.camera())).collect();
    Scene::save_cameras(folder.path().join("transforms.json"), &cameras)?;
    let scene = Scene::options().holdout(0).open(folder.path())?.with_bounds(large.bounds()?);

    // So little room that shares are replaced every few steps.
    let (roomy, options) = (Target::Cpu.open()?, options()?.budget(Budget::Steps(60)));
    let starts = |limit: &u64| options.start(&roomy.clone().with_memory_limit(*limit), &scene).is_ok();
    let limits: Vec<u64> = (0..512).map(|index| index << 14).collect();
    let device = roomy.clone().with_memory_limit(limits[limits.partition_point(|limit| !starts(limit))]);
    let view = |mut trainer: NerfTrainer| -> Outcome<_> {
        finish(&mut trainer)?;
        let model = trainer.into_model();
        Ok(model.render(&BALL.camera(0, 3))?.color)
    };
    let unbroken = view(options.start(&device, &scene)?)?;
    ensure(unbroken != view(options.start(&roomy, &scene)?)?, || "nothing was streamed".into())?;

    let (mut trainer, path) = (options.start(&device, &scene)?, folder.path().join("model"));
    (0..32).try_for_each(|_| trainer.step())?;
    trainer.save(&path)?;
    drop(trainer);
    let resumed = view(NerfTrainer::options().resume(&device, &scene, &path)?)?;
    equal("the resumed run's view", resumed.values(), unbroken.values())?;

    let trainer = options.start(&device, &scene)?;
    folder.close()?;
    ensure(view(trainer)? != unbroken, || "the files were not read again".into())
}

/// With the bounds left to the poses, which are georeferenced.
fn a_metre_in_place(device: &Device) -> Outcome {
    let ball = Ball { radius: 0.5, ..BALL };
    let model = train(device, &Scene::new(ball.frames(VIEWS)?, Vec::new())?, options()?)?;
    let folder = tempfile::tempdir()?;
    model.mesh(&MeshOptions::new().resolution(48).min_piece(1.0))?.save(folder.path().join("ball.ply"))?;
    let mesh = Mesh::open(folder.path().join("ball.ply"))?;
    let points = || mesh.positions().iter().map(|&point| DVec3::from(point) - ball.center);
    let [low, high] = [DVec3::min, DVec3::max].map(|pick| points().fold(DVec3::ZERO, pick));
    // A pixel is 6 cm wide there.
    let is_in_place = (high - low).abs_diff_eq(DVec3::ONE, 0.06) && low.midpoint(high).length() <= 0.03;
    ensure(is_in_place, || format!("from {low} to {high} about the ball's centre"))
}

/// The small model's options, with this section `refine`. Its colours do not vary with the direction, which over so few
/// views could stand in for any correction.
fn options_refining(section: &str) -> Outcome<NerfOptions> {
    let config = include_str!("small.json").replacen('{', &format!(r#"{{ "refine": {section},"#), 1);
    let config = config.replace(r#""degree": 4"#, r#""degree": 1"#);
    Ok(options()?.config(NerfConfig::parse(&config)?).budget(Budget::Steps(250)))
}

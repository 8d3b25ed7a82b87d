//! Scenes that move, and octrees that are built from photos.

use hashfield::demo::Demo;
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfTrainer};
use hashfield::{Device, Frame, Scene};

use crate::ball::{Ball, learnt, options, train};
use crate::support::{Outcome, Suite, Target, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::Cpu, Target::Cuda], "moving/is_learnt_and_played", |target| {
        learnt_and_played(target.device()?)
    });
    suite.on_targets(&[Target::Cpu], "moving/times_are_read_and_checked", |target| times(target.device()?));
    suite.on_targets(&[Target::Cpu, Target::Cuda], "octree/is_built_from_photos", |target| octree(target.device()?));
}

fn learnt_and_played(device: &Device) -> Outcome {
    let (scene, folder) = (Demo::new().moving().size(48).views(100, 6).scene()?, tempfile::tempdir()?);
    let options = |config| {
        NerfConfig::parse(config).map(|it| NerfTrainer::options().config(it).batch(8192).budget(Budget::Steps(600)))
    };
    train(device, &scene, options("{}")?)?.save(folder.path().join("model"))?;
    let (mut moving, still) =
        (Nerf::load(device, folder.path().join("model"))?, train(device, &scene, options("{ motion: false }")?)?);
    equal("the times", &[moving.times(), still.times()], &[Some([0.0, 1.0]), None])?;
    let [with, without] = [moving.evaluate(scene.test())?.psnr, still.evaluate(scene.test())?.psnr];
    println!("{with:.2} dB with motion, {without:.2} dB without");
    ensure(with >= without + 3.0, || format!("{with} dB with motion, {without} dB without"))?;

    let mut camera = *scene.test()[0].camera();
    camera.time = None;
    moving.set_time(1.0)?;
    let view = |camera| moving.render(&camera).map(|view| view.color.values().to_vec());
    equal("the view at the time that is set", &view(camera)?, &view(camera.at_time(1.0))?)?;
    equal("the view after the last time", &view(camera.at_time(7.0))?, &view(camera.at_time(1.0))?)?;
    refused(view(camera.at_time(f64::NAN)), "the time is NaN")
}

fn times(device: &Device) -> Outcome {
    let (demo, folder) = (Demo::new().moving().size(8).views(5, 1), tempfile::tempdir()?);
    demo.write(folder.path())?;
    let times = |scene: &Scene| scene.train().iter().map(|frame| frame.camera().time).collect::<Vec<_>>();
    equal("the times that are read", &times(&Scene::open(folder.path())?), &times(&demo.scene()?))?;

    let path = folder.path().join("transforms_train.json");
    let mut poses: serde_json::Value = serde_json::from_slice(&std::fs::read(&path)?)?;
    poses["frames"][3].as_object_mut().ok_or("no frame")?.remove("time");
    std::fs::write(&path, poses.to_string())?;
    refused(Scene::open(folder.path()), "r_3 has no time")?;

    let still = Ball::UNIT.scene()?;
    let timed = Frame::new("timed", still.train()[0].camera().at_time(1.0), still.train()[0].load()?)?;
    refused(Scene::new(still.train().to_vec(), vec![timed]), "but timed has")?;
    refused(options()?.config(NerfConfig::parse("{ motion: {} }")?).start(device, &still), "not of different times")
}

fn octree(device: &Device) -> Outcome {
    let config =
        NerfConfig::parse(r#"{ encoding: { otype: "Octree", max_depth: 5, n_levels: 3 }, nerf: { batch: 4096 } }"#)?;
    let (scene, folder) = (Ball::UNIT.scene()?, tempfile::tempdir()?);
    train(device, &scene, options()?.config(config.clone()))?.save(folder.path().join("model"))?;
    options()?.config(config).resume(device, &scene, folder.path().join("model"))?.step()?;
    let model = Nerf::load(device, folder.path().join("model"))?;
    let (parameters, dense) = (model.summary()?.parameters, 4 * (33usize.pow(3) + 17usize.pow(3) + 9usize.pow(3)));
    ensure(parameters < dense * 2 / 3, || format!("{parameters} parameters, where a dense tree has {dense}"))?;
    learnt(&model, &scene).map(drop)
}

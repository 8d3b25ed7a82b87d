//! A model knows what it was trained on: resuming takes that again in any form, and nothing else.

use std::path::Path;

use hashfield::demo::Demo;
use hashfield::fit::{Budget, Fit, FitOptions, Summary};
use hashfield::nerf::{Nerf, NerfConfig, NerfTrainer, Split};
use hashfield::sdf::{SdfConfig, SdfTrainer};
use hashfield::{Frame, Mesh, Picture, Pose, Scene, Volume};

use crate::support::{Outcome, Suite, Target, ensure, equal, refused};
use crate::tasks::Task;

const OTHER: &str = "another subject";

pub fn add(suite: &mut Suite) {
    suite.add("subjects/volumes", || in_a_file(volumes));
    suite.add("subjects/shapes", || in_a_file(shapes));
    suite.add("subjects/photos", || in_a_file(photos));
    suite.add("subjects/split", || in_a_file(split));
}

fn in_a_file(trial: fn(&Path) -> Outcome) -> Outcome {
    trial(&tempfile::tempdir()?.path().join("model"))
}

/// A bell of this `height` about (`x`, ½, ½).
fn bell(side: u32, x: f32, height: f32) -> Outcome<Volume> {
    let value = |i: u32| {
        let at = [i % side, i / side % side, i / side / side].map(|cell| (cell as f32 + 0.5) / side as f32);
        height * (-20.0 * ((at[0] - x).powi(2) + (at[1] - 0.5).powi(2) + (at[2] - 0.5).powi(2))).exp()
    };
    Ok(Volume::new([side; 3], 1, (0..side.pow(3)).map(value).collect())?)
}

fn volumes(path: &Path) -> Outcome {
    let (device, options) = (Target::Cpu.device()?, FitOptions::new().budget(Budget::Steps(0)));
    Fit::train(device, &bell(10, 0.4, 1.0)?, Budget::Steps(1))?.save(path)?;
    for (x, height) in [(0.6, 1.0), (0.4, 50.0), (0.4, 0.02)] {
        refused(options.resume(device, &bell(10, x, height)?, path), OTHER)?;
    }
    // The finer copy has a higher peak, which rendering must not clip.
    for (options, volume) in [(options.clone(), bell(25, 0.4, 1.0)?), (options.warm_start(), bell(10, 0.6, 0.02)?)] {
        options.resume(device, &volume, path)?.save(path)?;
        let peak = volume.values().iter().copied().fold(0.0, f32::max);
        equal("the range's top", &[Summary::read(path)?.ranges[0][1]], &[peak])?;
    }
    Ok(())
}

/// Two tetrahedra with one box.
fn shapes(path: &Path) -> Outcome {
    let tetrahedron =
        |corners: [[f64; 3]; 4]| Mesh::new(corners.into(), vec![[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]);
    let own = tetrahedron([[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])?;
    let other = tetrahedron([[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.4, 1.0]])?;
    let (device, config) = (Target::Cpu.device()?, SdfConfig::parse(&Task::Sdf.config().to_string())?);
    let options = SdfTrainer::options().config(config);
    options.start(device, &own)?.save(path)?;
    options.resume(device, &own.sample(1500), path)?;
    refused(options.resume(device, &other, path), OTHER)?;
    Ok(options.warm_start().resume(device, &other, path).map(drop)?)
}

fn nerf_options() -> Outcome<hashfield::nerf::NerfOptions> {
    Ok(NerfTrainer::options().config(NerfConfig::parse(&Task::Nerf.config().to_string())?))
}

fn changed(scene: &Scene, change: impl Fn(&Frame) -> hashfield::Result<Frame>) -> Outcome<Scene> {
    let [train, test] =
        [scene.train(), scene.test()].map(|frames| frames.iter().map(&change).collect::<Result<_, _>>());
    Ok(Scene::new(train?, test?)?)
}

fn shifted(frame: &Frame, by: f64) -> hashfield::Result<Frame> {
    let pose = frame.camera().pose;
    frame.clone().with_pose(Pose { position: pose.position.map(|x| x + by), ..pose })
}

fn photos(path: &Path) -> Outcome {
    let (device, options, demo) = (Target::Cpu.device()?, nerf_options()?, Demo::new().views(6, 1));
    let scene = demo.size(32).scene()?;
    options.start(device, &scene)?.save(path)?;
    let renamed = changed(&scene, |it| Frame::new(it.name().replace("r_", "photo"), *it.camera(), it.load()?))?;
    for same in [demo.size(21).scene()?, renamed, changed(&scene, |frame| shifted(frame, 0.05))?] {
        options.resume(device, &same, path)?;
    }
    let upside_down = changed(&scene, |frame| {
        let pixels = frame.load()?.pixels().iter().rev().copied().collect();
        Frame::new(frame.name(), *frame.camera(), Picture::new(frame.camera().size, pixels)?)
    })?;
    refused(options.resume(device, &upside_down, path), OTHER)?;
    refused(options.resume(device, &changed(&scene, |frame| shifted(frame, 0.5))?, path), OTHER)?;
    Ok(options.warm_start().resume(device, &upside_down, path).map(drop)?)
}

fn split(path: &Path) -> Outcome {
    let (device, options) = (Target::Cpu.device()?, nerf_options()?);
    let demo = Demo::new().size(12).views(7, 1).scene()?;
    let of = |train: &[usize], test: &[usize]| {
        let [train, test] = [train, test].map(|side| side.iter().map(|&i| demo.train()[i].clone()).collect());
        Scene::new(train, test)
    };
    let names = |frames: &[Frame]| frames.iter().map(|frame| frame.name().to_owned()).collect::<Vec<_>>();
    options.start(device, &of(&[0, 1, 2, 3], &[4, 5])?)?.into_model().save(path)?;
    let restored = Nerf::load(device, path)?.split().ok_or("no split")?.restore(&of(&[1, 2, 4, 5], &[0, 3, 6])?);
    equal("the held-out views", &names(restored.test()), &names(&demo.train()[4..]))?;
    equal("the training views", &names(restored.train()), &names(&demo.train()[..4]))?;

    // What any run has trained on stays so.
    options.resume(device, &of(&[1, 4], &[0, 5])?, path)?.save(path)?;
    let split = Split::read(path)?.ok_or("no split")?;
    let trained: Vec<_> = demo.train().iter().map(|frame| split.is_trained(frame)).collect();
    equal("what is known", &trained, &[[Some(true); 5].as_slice(), &[Some(false), None]].concat())?;
    ensure(split.is_trained(&demo.test()[0]).is_none(), || "test/r_0 is taken for train/r_0".into())?;

    let old = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/nerf/format-1.safetensors");
    ensure(Split::read(old)?.is_none(), || "a model of the first release has a split".into())
}

//! Saving, loading and resuming.

use std::path::Path;

use hashfield::export::Compact;
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfTrainer, Summary};
use hashfield::{Checkpoint, Scene};
use hashfield_core::Device;

use crate::ball::{Ball, STEPS, finish, learnt, options, train};
use crate::support::{Outcome, Suite, Target, close, data, ensure, equal, refused};

/// The ball after 150 steps, as `NerfTrainer::save` wrote it in format 1, and its score then. Never regenerate it.
const FORMAT_1: &[u8] = include_bytes!("format-1.safetensors");
const FORMAT_1_PSNR: f64 = 21.658;
const FORMAT_1_PARAMETERS: u64 = 6240;

/// How far the scores of one model may differ between devices, in dB.
const ACROSS_DEVICES: f64 = 0.1;

/// How far the views of two short runs may differ because gradients were summed in another order.
const REORDERED: f64 = 2e-3;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("files/a_loaded_model_renders_the_same_on_any_device", renders_the_same);
    suite
        .on_targets(&[Target::Cpu], "files/an_untrained_model_saves_and_resumes", |target| untrained(target.device()?));
    suite.on_targets(&[Target::Cpu, Target::Cuda], "files/a_compact_model_renders_packed", |target| {
        packed(&target.open()?)
    });
    suite.on_every_device("files/format_1_loads_and_resumes", format_1);
    suite.on_targets(&[Target::Cpu, Target::Cuda], "files/a_snapshot_renders_as_in_instant_ngp", |target| {
        snapshot(target.device()?)
    });
    suite.on_targets(&[Target::Cpu], "files/an_interrupted_run_goes_on_as_it_would_have", |target| {
        interrupted(target.device()?)
    });
    suite.on_targets(&[Target::Cpu], "files/resuming_keeps_the_model", |target| keeps_the_model(target.device()?));
}

fn with_file(body: impl FnOnce(&Path) -> Outcome) -> Outcome {
    body(&tempfile::tempdir()?.path().join("model.safetensors"))
}

fn same_view(a: &Nerf, b: &Nerf, tolerance: f64) -> Outcome {
    let camera = Ball::UNIT.camera(1, 3);
    close("the view", a.render(&camera)?.color.values(), b.render(&camera)?.color.values(), tolerance, 0.0)
}

fn same_score(psnr: f64, expected: f64) -> Outcome {
    ensure((psnr - expected).abs() <= ACROSS_DEVICES, || format!("{psnr:.3} dB, not {expected:.3}"))
}

fn renders_the_same(device: &Device) -> Outcome {
    with_file(|path| {
        let scene = Ball::UNIT.scene()?;
        let model = train(device, &scene, options()?.budget(Budget::Steps(40)))?;
        model.save(path)?;
        let loaded = Nerf::load(device, path)?;
        same_view(&loaded, &model, 0.0)?;
        equal("the orbit", &loaded.orbit(4), &model.orbit(4))?;
        equal(
            "the summary",
            &[serde_json::to_value(Summary::read(path)?)?],
            &[serde_json::to_value(model.summary()?)?],
        )?;
        let on_cpu = Nerf::load(Target::Cpu.device()?, path)?;
        same_score(on_cpu.evaluate(scene.test())?.psnr, model.evaluate(scene.test())?.psnr)
    })
}

fn packed(device: &Device) -> Outcome {
    with_file(|path| {
        Compact::new(Checkpoint::from_bytes(FORMAT_1, "format 1")?, None)?.save(path)?;
        let (packed, decoded) = (Nerf::load_packed(device, path)?, Nerf::load(device, path)?);
        let before = device.counters().bytes;
        let _another = Nerf::load_packed(device, path)?;
        let bytes = device.counters().bytes - before;
        ensure(bytes < 2 * FORMAT_1_PARAMETERS, || format!("it takes {bytes} bytes"))?;
        // A GPU rounds decoded features to f16.
        same_view(&packed, &decoded, 2e-3)
    })
}

fn untrained(device: &Device) -> Outcome {
    with_file(|path| {
        let scene = Ball::UNIT.scene()?;
        let mut trainer = options()?.budget(Budget::Steps(0)).start(device, &scene)?;
        equal("the steps", &[finish(&mut trainer)?.steps], &[0])?;
        trainer.save(path)?;
        same_view(&Nerf::load(device, path)?, trainer.model(), 0.0)?;
        let budget = Budget::Steps(20);
        let mut resumed = NerfTrainer::options().budget(budget).resume(device, &scene, path)?;
        finish(&mut resumed)?;
        same_view(resumed.model(), &train(device, &scene, options()?.budget(budget))?, REORDERED)
    })
}

fn format_1(device: &Device) -> Outcome {
    with_file(|path| {
        let scene = Ball::UNIT.scene()?;
        std::fs::write(path, FORMAT_1)?;
        same_score(Nerf::load(device, path)?.evaluate(scene.test())?.psnr, FORMAT_1_PSNR)?;
        let mut trainer = NerfTrainer::options().budget(Budget::Steps(20)).batch(2048).resume(device, &scene, path)?;
        equal("the steps", &[finish(&mut trainer)?.steps], &[170])?;
        let psnr = trainer.model().evaluate(scene.test())?.psnr;
        ensure(psnr > FORMAT_1_PSNR, || format!("more training gave {psnr:.3} dB"))
    })
}

/// The break comes after the first update of the occupancy grid, and between two changes of the rate.
fn interrupted(device: &Device) -> Outcome {
    with_file(|path| {
        let scene = Ball::UNIT.scene()?;
        let mut whole = options()?.budget(Budget::Steps(36)).seed(5).start(device, &scene)?;
        (0..27).try_for_each(|_| whole.step())?;
        whole.save(path)?;
        ensure(Summary::read(path)?.resumable, || "the file is not resumable".into())?;
        let mut resumed = NerfTrainer::options().resume(device, &scene, path)?;
        equal("the steps", &[finish(&mut resumed)?.steps, finish(&mut whole)?.steps], &[36; 2])?;
        same_view(resumed.model(), whole.model(), REORDERED)
    })
}

/// From a file without the optimizer's state.
fn keeps_the_model(device: &Device) -> Outcome {
    with_file(|path| {
        let scene = Ball::UNIT.scene()?;
        let model = train(device, &scene, options()?)?;
        model.save(path)?;
        let mut trainer = options()?.budget(Budget::Steps(40)).resume(device, &scene, path)?;
        same_view(trainer.model(), &model, 0.0)?;
        equal("the steps", &[finish(&mut trainer)?.steps], &[STEPS + 40])?;
        learnt(trainer.model(), &scene)?;

        let wider = NerfConfig::parse(r#"{ "network": { "n_neurons": 64, "n_hidden_layers": 1 } }"#)?;
        refused(NerfTrainer::options().config(wider).resume(device, &scene, path), "describes another model")
    })
}

/// The picture is instant-ngp's own render. It jitters each ray, which alone limits the match to 46 dB; a shift of half
/// a pixel gives 34.
fn snapshot(device: &Device) -> Outcome {
    let (path, scene) = (data("ingp/mic.ingp")?, Scene::open(data("ingp/transforms_test.json")?)?);
    equal("the parameters", &[Summary::read(&path)?.parameters], &[944_128])?;
    let psnr = Nerf::load(device, &path)?.evaluate(scene.test())?.psnr;
    ensure(psnr >= 43.0, || format!("{psnr:.2} dB"))
}

//! Meshes from photos, by NeuS and from a radiance field.

use std::ops::ControlFlow;

use glam::DVec3;
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfOptions, NerfTrainer};
use hashfield::{Device, Mesh, MeshOptions, Result, Scene};

use crate::at_most;
use crate::shapes::{self, VOLUME};
use crate::support::{Outcome, Suite, Target, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    let mut on_cpu = |name: &str, body: fn(&Device) -> Outcome| {
        suite.on_targets(&[Target::Cpu], name, move |target| body(target.device()?));
    };
    on_cpu("neus/torus", |device| neus(device, None));
    on_cpu("neus/torus_before_white", |device| neus(device, Some(1.0)));
    on_cpu("nerf/mesh", radiance_field);
    suite.on_targets(&Target::ALL[1..], "neus/like_the_cpu", |target| like_the_cpu(target.device()?));
}

fn train(options: NerfOptions, device: &Device, scene: &Scene, steps: u64) -> Result<NerfTrainer> {
    let mut trainer = options.budget(Budget::Steps(steps)).start(device, scene)?;
    trainer.run(|_| ControlFlow::Continue(())).map(|_| trainer)
}

/// Requires a closed torus with the right paint, whose mean error is at most `limit` of its width.
fn check(mesh: &Mesh, limit: f64) -> Outcome {
    at_most("the mesh's error", shapes::mean_error(mesh), limit)?;
    at_most("the volume's error", (mesh.volume() / VOLUME - 1.0).abs(), 15.0 * limit)?;
    ensure(mesh.is_closed(), || "the mesh is open".into())?;
    let error = |(&position, color): (&[f64; 3], &[u8; 3])| {
        shapes::color(position.into()).distance(DVec3::from(color.map(f64::from)) / 255.0)
    };
    equal("colours", &[mesh.colors().len()], &[mesh.positions().len()])?;
    let sum: f64 = mesh.positions().iter().zip(mesh.colors()).map(error).sum();
    at_most("the colours' error", sum / mesh.colors().len() as f64, 0.1)
}

fn neus(device: &Device, backdrop: Option<f64>) -> Outcome {
    let (folder, scene) = (tempfile::tempdir()?, shapes::photos(backdrop)?);
    let path = folder.path().join("model.safetensors");
    train(NerfTrainer::options().neus().batch(4096), device, &scene, 600)?.save(&path)?;
    let model = Nerf::load(device, &path)?;
    let mesh = model.mesh(&MeshOptions::new().resolution(64))?;
    check(&mesh, 0.005)?;
    equal("its up", &[mesh.up()], &[Some([0.0, 0.0, 1.0])])?;
    // With three sides to each triangle and two triangles to each edge, only one handle gives this.
    equal("twice the vertices", &[2 * mesh.positions().len()], &[mesh.triangles().len()])?;
    at_most("the negated PSNR", -model.evaluate(&scene.train()[..2])?.psnr, -25.0)?;
    refused(model.mesh(&MeshOptions::new().density(1.0)), "a density")?;

    let mut resumed = NerfTrainer::options().budget(Budget::Steps(2)).resume(device, &scene, &path)?;
    equal("steps", &[resumed.run(|_| ControlFlow::Continue(()))?.steps], &[602])?;
    ensure(resumed.model().is_neus(), || "the resumed model is no NeuS".into())
}

fn radiance_field(device: &Device) -> Outcome {
    let (folder, scene) = (tempfile::tempdir()?, shapes::photos(None)?);
    let mut trainer = train(NerfTrainer::options().batch(4096), device, &scene, 400)?;
    let options = MeshOptions::new().resolution(48).min_piece(1.0);
    check(&trainer.model().mesh(&options)?, 0.02)?;
    equal("the vertices at a vast density", trainer.model().mesh(&options.density(1e30))?.positions(), &[])?;

    let path = folder.path().join("model.safetensors");
    trainer.save(&path)?;
    refused(NerfTrainer::options().neus().resume(device, &scene, &path), "another model")
}

/// The same rays carve the same shape out of the first sphere, up to rounding.
fn like_the_cpu(device: &Device) -> Outcome {
    let scene = shapes::photos(None)?;
    let config = NerfConfig::parse(
        r#"{ "encoding": { "otype": "HashGrid", "n_levels": 4, "n_features_per_level": 4, "log2_hashmap_size": 12,
                           "base_resolution": 8, "per_level_scale": 1.5 },
             "network": { "n_neurons": 16, "n_hidden_layers": 1 },
             "rgb_network": { "n_neurons": 16, "n_hidden_layers": 1 },
             "optimizer": { "otype": "Adam", "learning_rate": 0.02, "beta2": 0.99, "epsilon": 1e-15 },
             "nerf": { "step_length": 0.05, "rate": 1, "rate_warmup": 16, "occupancy_resolution": 16, "occupancy_warmup": 0 },
             "neus": {} }"#,
    )?;
    let run = |device| -> Result<_> {
        let options = NerfTrainer::options().config(config.clone()).batch(1024);
        let model = train(options, device, &scene, 48)?.into_model();
        let volume = model.mesh(&MeshOptions::new().resolution(15))?.volume();
        Ok((volume, model.evaluate(&scene.train()[..1])?.psnr))
    };
    let ((volume, psnr), (expected, expected_psnr)) = (run(device)?, run(Target::Cpu.device()?)?);
    at_most("the volume over the torus's", expected / VOLUME, 2.0)?;
    at_most("the change in volume", (volume / expected - 1.0).abs(), 0.1)?;
    at_most("the change in PSNR", (psnr - expected_psnr).abs(), 1.0)
}

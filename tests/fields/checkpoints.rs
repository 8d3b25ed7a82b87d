//! Model files: resuming, moving between devices, and files that are not what they should be.

use std::path::Path;

use hashfield::spec::*;
use hashfield::{Array, Field, Objective, Trainer};
use hashfield_core::Device;
use hashfield_core::checkpoint::Checkpoint;
use serde_json::Value;

use crate::support::{Outcome, Rng, Suite, Target, close, ensure, equal, identical, refused};
use crate::{near, optimizers, random_array, random_field, small_spec};

/// A trainer of `small_spec(2)` after three steps, with its outputs at (0.25, 0.5, 0.75). Never write it again.
const VERSION_1: (&[u8], [f32; 2]) = (include_bytes!("version-1.safetensors"), [-0.052_782_4, -0.010_070_714]);

pub fn add(suite: &mut Suite) {
    let on_cpu = |suite: &mut Suite, name: &str, body: fn(&Device, &Path) -> Outcome| {
        suite.on_targets(&[Target::Cpu], name, move |cpu| {
            body(cpu.device()?, &tempfile::tempdir()?.path().join("model"))
        });
    };
    on_cpu(suite, "checkpoint/resumes-exactly", resumes_exactly);
    on_cpu(suite, "checkpoint/keeps-level-tables", keeps_level_tables);
    on_cpu(suite, "checkpoint/damage-is-refused", damage_is_refused);
    on_cpu(suite, "checkpoint/other-files-are-refused", other_files_are_refused);
    on_cpu(suite, "checkpoint/failed-save-leaves-nothing", failed_save_leaves_nothing);
    suite.on_every_device("checkpoint/version-1", version_1);
    suite.on_every_device("checkpoint/counters-pass-2^32", counters_pass_their_words);
}

fn trainer(device: &Device, optimizer: &Optimizer) -> Outcome<Trainer> {
    Ok(Trainer::new(random_field(device, &small_spec(2), &mut Rng::new(7))?, Loss::L1, optimizer)?)
}

/// Batches of one row, so that no sum depends on an order.
fn train(trainer: &mut Trainer, steps: std::ops::Range<u64>) -> Outcome {
    let device = &trainer.field().device().clone();
    steps.map(Rng::new).try_for_each(|mut rng| {
        Ok(trainer.step(&random_array(device, 1, 3, &mut rng)?, &random_array(device, 1, 2, &mut rng)?)?)
    })
}

fn resumes_exactly(device: &Device, path: &Path) -> Outcome {
    for ((name, optimizer), pause) in optimizers::cases().into_iter().flat_map(|case| [(case.clone(), 0), (case, 5)]) {
        let mut whole = trainer(device, &optimizer)?;
        whole.set_active_levels(Some(2.5))?;
        whole.set_learning_rate_factor(0.7)?;
        train(&mut whole, 0..pause)?;
        whole.save(path)?;
        let mut resumed = Trainer::load(device, path)?;
        train(&mut whole, pause..10)?;
        train(&mut resumed, pause..10)?;
        identical(name, &resumed.field().parameters()?, &whole.field().parameters()?)?;
        equal(name, &[resumed.status()?], &[whole.status()?])?;
    }
    Ok(())
}

/// Another machine's `exp2` may give other scales, so the file's must be used.
fn keeps_level_tables(device: &Device, path: &Path) -> Outcome {
    let spec = FieldSpec::new(1, GridSpec::dense().levels(1).features(1).base_resolution(5));
    let mut field = Field::new(device, &spec)?;
    field.set_parameters(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])?;
    field.save(path)?;
    let mut checkpoint = Checkpoint::read(path)?;
    let mut grids: Value = checkpoint.get("grids")?;
    for (scale, entries) in [(3.0, 8), (3.0, 1 << 30)] {
        grids["encoding.table"]["levels"][0]["scale"] = scale.into();
        grids["encoding.table"]["levels"][0]["entries"] = entries.into();
        checkpoint.set("grids", &grids)?;
        checkpoint.write(path)?;
        match entries {
            8 => near(
                "output",
                &Field::load(device, path)?.infer(&Array::new(device, 1, &[0.5])?)?.to_vec()?,
                &[2.0],
                0.0,
            )?,
            _ => refused(Field::load(device, path), "tensor encoding.table is F32 [8, 1]")?,
        }
    }
    Ok(())
}

/// A changed file is refused by name, or else the change is to something that means nothing.
fn damage_is_refused(device: &Device, path: &Path) -> Outcome {
    let (bytes, rng) = (VERSION_1.0, &mut Rng::new(8));
    std::fs::write(path, bytes)?;
    let parameters = Field::load(device, path)?.parameters()?;
    let header = u32::from_le_bytes(bytes[..4].try_into()?);
    for round in 0..300 {
        let mut damaged = bytes.to_vec();
        let at = rng.below(if round % 2 == 0 { header } else { bytes.len() as u32 }) as usize;
        if round % 3 == 0 {
            damaged.truncate(at)
        } else {
            damaged[at] ^= 1 << rng.below(8)
        }
        std::fs::write(path, damaged)?;
        match Trainer::load(device, path) {
            Ok(trainer) => identical(&format!("byte {at}"), &trainer.field().parameters()?, &parameters)?,
            error => refused(error, &path.display().to_string())?,
        }
    }
    Ok(())
}

fn other_files_are_refused(device: &Device, path: &Path) -> Outcome {
    refused(Field::load(device, path), "os error")?;
    let key = br#"\"version\":1"#;
    let mut newer = VERSION_1.0.to_vec();
    let at = newer.windows(key.len()).position(|window| window == key).ok_or("no version")?;
    newer[at + key.len() - 1] = b'9';
    let foreign = [&2u64.to_le_bytes()[..], b"{}"].concat();
    for (bytes, cause) in
        [(&b""[..], "not a hashfield model"), (&foreign, "but not a hashfield model"), (&newer, "format 9")]
    {
        std::fs::write(path, bytes)?;
        refused(Field::load(device, path), cause)?;
    }
    Checkpoint::new("nerf").write(path)?;
    refused(Field::load(device, path), "kind is nerf")?;

    let (field, objective) = (Field::new(device, &small_spec(2))?, Objective::per_output(|p, t| p * t));
    field.save(path)?;
    refused(Trainer::load(device, path), "no optimizer")?;
    Trainer::new(field, objective.clone(), Optimizer::default())?.save(path)?;
    refused(Trainer::load(device, path), "load_with")?;
    train(&mut Trainer::load_with(device, path, objective)?, 0..1)
}

fn failed_save_leaves_nothing(device: &Device, path: &Path) -> Outcome {
    let field = Field::new(device, &small_spec(2))?;
    refused(field.save(path.join("in/a/missing/folder")), "cannot write")?;
    std::fs::create_dir(path)?;
    refused(field.save(path), "not a regular file")?;

    // It fails midway, at a tensor whose shape is not its length.
    let model = path.join("model");
    field.save(&model)?;
    let (before, mut bad) = (std::fs::read(&model)?, Checkpoint::new("field"));
    bad.insert("tensor", &[3], &[0u8]);
    refused(bad.write(&model), "cannot write")?;
    equal("the old file", &std::fs::read(&model)?, &before)?;
    ensure(std::fs::read_dir(path)?.count() == 1, || "a temporary file was left".into())
}

fn version_1(device: &Device) -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, VERSION_1.0)?;
    let mut trainer = Trainer::load(device, &file)?;
    let outputs = trainer.field().infer(&Array::new(device, 3, &[0.25, 0.5, 0.75])?)?.to_vec()?;
    close("outputs", &outputs, &VERSION_1.1, 1e-6, 0.0)?;
    train(&mut trainer, 3..4)?;
    equal("steps", &[trainer.status()?.steps], &[4])
}

/// Late in a run, Adam's correction is 1 and a first step with these moments is `rate · 0.1 / √0.001`.
fn counters_pass_their_words(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model");
    let start = trainer(device, &Adam::new(1e-2).epsilon(1e-15).into())?;
    start.save(&path)?;
    let mut checkpoint = Checkpoint::read(&path)?;
    for name in ["steps_low", "good_steps", "updates"] {
        checkpoint.insert(&format!("optimizer.{name}"), &[], &[u32::MAX - 1]);
    }
    checkpoint.insert("optimizer.count.network.1.weight", &[2, 16], &[u16::MAX; 32]);
    checkpoint.write(&path)?;

    let mut late = Trainer::load(device, &path)?;
    train(&mut late, 0..1)?;
    let (before, after) = (start.field().tensor("network.1.weight")?, late.field().tensor("network.1.weight")?);
    let largest = before.iter().zip(after).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    near("the step", &[largest], &[1e-2 * 0.1 / 0.001f64.sqrt()], 1e-3)?;
    train(&mut late, 1..4)?;
    equal("steps", &[late.status()?.steps], &[(1 << 32) + 2])?;
    late.save(&path)?;
    let checkpoint = Checkpoint::read(&path)?;
    equal("updates", &checkpoint.tensor::<u32>("optimizer.updates", &[])?, &[u32::MAX])?;
    equal("counts", &checkpoint.tensor::<u16>("optimizer.count.network.1.weight", &[2, 16])?, &[u16::MAX; 32])
}

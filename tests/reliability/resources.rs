//! Memory that does not suffice, and runs that go on and on.

use hashfield::spec::*;
use hashfield::{Array, Device, Error, Field, Trainer};
use hashfield_core::checkpoint::Checkpoint;
use serde_json::json;

use crate::support::{Outcome, Rng, Suite, Target, close, ensure, equal, refused};
use crate::tasks::{Origin, Task, tensors};

/// A device of each backend.
const BACKENDS: [Target; 3] = [Target::Cpu, Target::WgpuNative, Target::Cuda];

pub fn add(suite: &mut Suite) {
    suite.on_targets(&BACKENDS, "memory/the_need_is_known_beforehand", |target| need_is_known(&target.open()?));
    suite.on_targets(&BACKENDS, "memory/a_table_beyond_one_buffer", |target| beyond_one_buffer(target.device()?));
    let tiers = [Target::WgpuBaseline, Target::WgpuNative, Target::WgpuMatrix];
    suite.on_targets(&tiers, "memory/a_table_spans_bindings", |target| spans_bindings(target.device()?));
    suite.on_targets(&BACKENDS, "long/a_large_number_of_models", |target| many_models(&target.open()?));
    for task in Task::ALL {
        suite.on_targets(&[Target::Cpu], &format!("memory/{}_runs_out_anywhere", task.name()), move |target| {
            runs_out_anywhere(task, &target.open()?)
        });
        suite.on_targets(&[Target::Cpu, Target::Cuda], &format!("long/{}_counts_on", task.name()), move |target| {
            counts_on(task, target.device()?)
        });
    }
}

/// What a call says that it needs, when there is too little, is what it then takes.
fn need_is_known(device: &Device) -> Outcome {
    let spec = FieldSpec::new(2, GridSpec::hash().levels(2).base_resolution(64)).network(Network::new(16, 1), 1);
    let start = |limit| {
        let field = Field::new(&device.clone().with_memory_limit(limit), &spec)?;
        Trainer::new(field, Loss::L2, Optimizer::default().ema(0.9))
    };
    let need = |limit| -> Outcome<_> {
        match start(limit) {
            Err(Error::OutOfMemory { what, bytes, free: Some(free), .. }) => Ok((what, limit - free + bytes)),
            other => Err(format!("{limit} bytes gave {other:?}").into()),
        }
    };
    let (what, for_model) = need(1000)?;
    ensure(what.starts_with("a model of"), || what)?;
    let (what, in_all) = need(for_model + 1000)?;
    ensure(what.starts_with("training"), || what)?;
    equal("the buffers left", &[device.counters().buffers], &[0])?;
    refused(start(in_all - 1), "for training")?;
    let trainer = start(in_all)?;
    refused(Array::zeros(trainer.field().device(), 1 << 19, 1), "out of device memory: 2.0 MiB for")
}

fn beyond_one_buffer(device: &Device) -> Outcome {
    // As many parameters as the buffer has words, or one level of all that a grid may have.
    let log2_entries = device.info().max_allocation_words.next_power_of_two().ilog2() - 3;
    let grid = GridSpec::hash().levels(1).features(8).log2_hashmap_size(log2_entries).base_resolution(4096);
    let message = Field::new(device, &FieldSpec::new(3, grid)).err().ok_or("the table was accepted")?.to_string();
    ensure(["holds at most", "parameters"].iter().any(|words| message.contains(words)), || message)
}

/// 42 million parameters in f32 are more than the 128 MiB that a binding is sure to hold.
fn spans_bindings(device: &Device) -> Outcome {
    let grid = GridSpec::hash().levels(5).log2_hashmap_size(22).base_resolution(256).per_level_scale(1.2);
    let spec = FieldSpec::new(3, grid).network(Network::new(16, 1), 1).precision(Precision::F32);
    let inputs = Rng::new(1).uniforms(3 * 300, 0.0, 1.0);
    let run = |device: &Device| -> Outcome<_> {
        let mut trainer = Trainer::new(Field::new(device, &spec)?, Loss::L2, Sgd::new(10.0))?;
        let (inputs, before) = (Array::new(device, 3, &inputs)?, trainer.field().parameters()?);
        trainer.step(&inputs, &Array::new(device, 1, &[1.0; 300])?)?;
        let moves = trainer.field().parameters()?.into_iter().zip(before).map(|(after, before)| after - before);
        Ok([moves.collect(), trainer.field().infer(&inputs)?.to_vec()?])
    };
    for (actual, expected) in run(device)?.iter().zip(run(Target::Cpu.device()?)?) {
        let largest = expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
        ensure(largest > 1e-3, || format!("{largest} is too little to compare"))?;
        close("the moves, and then the outputs", actual, &expected, 1e-3 * f64::from(largest), 0.0)?;
    }
    Ok(())
}

/// From nothing up to enough, each limit is an error that frees what was taken.
fn runs_out_anywhere(task: Task, device: &Device) -> Outcome {
    let (file, config) = (tempfile::NamedTempFile::new()?, task.config());
    for (limit, refusals) in (0..40).map(|turn| (1e3 * 1.6f64.powi(turn)) as u64).zip(0..) {
        let result = task.train(&device.clone().with_memory_limit(limit), Origin::Config(&config, 1), 1, file.path());
        equal("the buffers left", &[device.counters().buffers], &[0])?;
        match result {
            Err(Error::OutOfMemory { .. }) => {}
            result => return ensure(result.is_ok() && refusals > 3, || format!("{limit} bytes gave {result:?}")),
        }
    }
    Err("no amount was enough".into())
}

/// Each is dropped with its work still in flight.
fn many_models(device: &Device) -> Outcome {
    let spec = FieldSpec::new(1, GridSpec::dense().levels(1).features(1).base_resolution(8));
    let points = Array::new(device, 1, &[0.25, 0.5])?;
    let come_and_go = |seeds: std::ops::Range<u32>| -> Outcome<_> {
        for seed in seeds {
            Field::new(device, &spec.clone().seed(seed))?.infer(&points)?;
        }
        device.finish()?;
        Ok(device.counters())
    };
    let warm = come_and_go(0..1)?;
    equal("the counters", &[come_and_go(1..1000)?], &[warm])
}

/// A run passes the steps at which an f32 stops counting and a word wraps, and still learns.
fn counts_on(task: Task, device: &Device) -> Outcome {
    let (folder, config) = (tempfile::tempdir()?, task.config());
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    for edge in [1u64 << 24, 1 << 32] {
        task.train(device, Origin::Config(&config, 4 * edge), 2, &before)?;
        let (mut checkpoint, start) = (Checkpoint::read(&before)?, edge - 3);
        checkpoint.set("spent", &json!({ "steps": start, "seconds": 1.0 }))?;
        for name in ["steps_low", "good_steps", "updates"] {
            checkpoint.insert(&format!("optimizer.{name}"), &[], &[start as u32]);
        }
        checkpoint.write(&before)?;
        equal("steps, and skipped ones", &task.train(device, Origin::Model(&before), 6, &after)?, &[edge + 3, 0])?;
        let word = |name: &str| Checkpoint::read(&after)?.tensor::<u32>(name, &[]).map(|word| u64::from(word[0]));
        let counted = word("optimizer.steps_high")? << 32 | word("optimizer.steps_low")?;
        equal("the device's count", &[counted], &[edge + 3])?;
        let table = "encoding.table";
        ensure(tensors(&before)?[table] != tensors(&after)?[table], || format!("nothing is learnt at step {edge}"))?;
    }
    Ok(())
}

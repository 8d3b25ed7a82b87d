//! Values that are not finite: where they began, and what they leave alone.

use hashfield::spec::*;
use hashfield::{Array, Device, Field, Objective, Stage, Trainer};
use hashfield_core::checkpoint::Checkpoint;

use crate::support::{Outcome, Suite, Target, equal, refused};
use crate::tasks::{Origin, Task, same_tensors, tensors};

pub fn add(suite: &mut Suite) {
    suite.on_every_device("faults/the_first_stage_is_named", the_first_stage_is_named);
    suite.on_every_device("faults/bad_steps_change_no_weight_moment_or_cell", |device| {
        bad_steps_change_nothing(Task::Nerf, device)
    });
    suite.on_targets(&[Target::Cpu], "faults/bad_steps_change_no_proposal_or_correction", |target| {
        bad_steps_change_nothing(Task::Unbounded, target.device()?)
    });
}

/// The field is `10¹⁰ · x`, and the loss `√(output · target)`, unless the target is an infinity, which masks the row.
fn the_first_stage_is_named(device: &Device) -> Outcome {
    let spec = FieldSpec::new(1, Encoding::IDENTITY).network(Network::new(16, 0), 1).precision(Precision::F32);
    let mut field = Field::new(device, &spec)?;
    let mut weights = vec![0.0; field.tensor("network.0.weight")?.len()];
    weights[0] = 1e10;
    field.set_tensor("network.0.weight", &weights)?;
    let objective = Objective::new(|sample| {
        let target = sample.targets()[0];
        let is_masked = target.to_bits().equals(f32::INFINITY.to_bits());
        (sample.outputs()[0] * is_masked.select(1.0, target)).sqrt() * is_masked.select(0.0, 1.0)
    });
    let mut trainer = Trainer::new(field, objective, Sgd::new(0.0))?;
    let step = |trainer: &mut Trainer, [input, target]: [f32; 2]| {
        let array = |value| Array::new(device, 1, &[1.0, value, 1.0]);
        trainer.step(&array(input)?, &array(target)?)
    };
    let rows = [
        ([1.0, f32::INFINITY], None),
        ([f32::NAN, f32::NAN], Some(Stage::Inputs)),
        ([1e30, f32::NAN], Some(Stage::Targets)),
        ([1e30, 1.0], Some(Stage::Outputs)),
        ([1.0, 1e30], Some(Stage::Loss)),
        ([1.0, 0.0], Some(Stage::Gradients)),
    ];
    for ((row, stage), skipped) in rows.into_iter().zip(0..) {
        step(&mut trainer, row)?;
        step(&mut trainer, [1.0, 1.0])?;
        let status = trainer.status()?;
        equal(&format!("after {row:?}"), &[(status.skipped_steps, status.last_fault)], &[(skipped, stage)])?;
    }
    (0..50).try_for_each(|_| step(&mut trainer, [1.0, f32::NAN]))?;
    refused(trainer.status(), "first in the targets")
}

/// The colour network is given NaN. Densities stay finite, and the grid is due for several updates.
fn bad_steps_change_nothing(task: Task, device: &Device) -> Outcome {
    let (folder, config) = (tempfile::tempdir()?, task.config());
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    task.train(device, Origin::Config(&config, 1000), 20, &before)?;
    let is_spoilt = |name: &str| name.ends_with("rgb_network.1.weight") && !name.starts_with("optimizer");
    let mut checkpoint = Checkpoint::read(&before)?;
    for (name, bytes) in tensors(&before)?.into_iter().filter(|(name, _)| is_spoilt(name)) {
        checkpoint.insert(&name, &[bytes.len() / 64, 16], &vec![f32::NAN; bytes.len() / 4]);
    }
    checkpoint.write(&before)?;
    equal("steps, and skipped ones", &task.train(device, Origin::Model(&before), 45, &after)?, &[65, 45])?;
    // A GPU's moving average turns one NaN into another.
    let counts = ["steps_low", "skipped_steps", "good_streak", "last_fault", "loss_scale", "rate_multiplier"];
    same_tensors(&before, &after, |name| !is_spoilt(name) && !counts.iter().any(|count| name.ends_with(count)))?;
    refused(task.train(device, Origin::Model(&after), 50, &after), "each of the last 50 of 115 steps")
}

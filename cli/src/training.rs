//! Running a trainer of any task in front of a user: progress, Ctrl-C and saving.

use std::path::Path;
use std::time::Instant;

use hashfield::train::{self, Task, TrainLoop};
use hashfield::{Error, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::console::{self, Meter};
use crate::interrupt::{self, Deferral};
use crate::outputs::{Kind, Outputs};
use crate::report::{Report, grouped};

/// The default time between saves, in seconds of training.
pub const SAVE_INTERVAL: f64 = 120.0;

/// A [`TrainLoop`] of any task.
pub trait Trainer {
    /// Queues a moment's steps.
    fn advance(&mut self) -> Result<Progress>;
    /// Waits for the queued steps.
    fn progress(&mut self) -> Result<Progress>;
    fn save(&mut self, path: &Path) -> Result<()>;
}

/// That of any task, with its metrics as JSON.
pub type Progress = train::Progress<Value>;

impl<T: Task<Metrics: Serialize>> Trainer for TrainLoop<T> {
    fn advance(&mut self) -> Result<Progress> {
        Ok(self.advance()?.map(|metrics| json!(metrics)))
    }

    fn progress(&mut self) -> Result<Progress> {
        Ok(self.progress()?.map(|metrics| json!(metrics)))
    }

    fn save(&mut self, path: &Path) -> Result<()> {
        self.save(path)
    }
}

/// Where the model goes, and how often on the way.
#[derive(Clone, Copy)]
pub struct Saving<'a> {
    pub outputs: &'a Outputs,
    pub path: &'a Path,
    /// In seconds of training; 0 for never.
    pub interval: f64,
}

impl Saving<'_> {
    /// Saves if that is due after so many `seconds` of training, and notes in `saved_at` that it was tried. Returns
    /// whether it saved.
    pub fn when_due(&self, trainer: &mut dyn Trainer, seconds: f64, saved_at: &mut f64) -> bool {
        if self.interval == 0.0 || seconds < *saved_at + self.interval {
            return false;
        }
        *saved_at = seconds;
        let known = self.outputs.kept().len();
        let saved = self.save(trainer).inspect_err(|error| log::warn!("{error}; training goes on"));
        // At once, since a run that is killed makes no report.
        self.outputs.kept().iter().skip(known).for_each(console::status);
        saved.is_ok()
    }

    /// The last save. If the disk has filled or the folder has gone since it was checked, the training is still worth
    /// keeping elsewhere.
    pub fn or_rescue(&self, trainer: &mut dyn Trainer) -> Result<()> {
        let Err(error) = self.save(trainer) else { return Ok(()) };
        let rescue = std::env::temp_dir().join(format!("hashfield-{}.safetensors", std::process::id()));
        if rescue.is_symlink() || (Saving { path: &rescue, ..*self }).save(trainer).is_err() {
            return Err(error);
        }
        Err(Error::invalid(format!("{error}; it was saved as {} instead", rescue.display())))
    }

    pub fn save(&self, trainer: &mut dyn Trainer) -> Result<()> {
        self.outputs.write(self.path, Kind::Model, |path| trainer.save(path))
    }
}

/// Trains until the budget is spent or the user interrupts, then saves.
pub fn run(trainer: &mut impl Trainer, saving: Option<Saving>) -> Result<Progress> {
    let _deferral = saving.map(|_| Deferral::begin());
    let mut marks = Marks::default();
    train(trainer, saving, &mut marks).map_err(|error| match (error, saving) {
        (error @ Error::Device { .. }, Some(saving)) => salvage(trainer, saving, marks, &error),
        (error, _) => error,
    })
}

/// Trains for as long as the first of its peers does. When all are interrupted, that one stops between two steps and saves.
pub fn follow(trainer: &mut impl Trainer) -> Result<()> {
    let _deferral = Deferral::begin();
    loop {
        match trainer.advance() {
            Ok(progress) if !progress.finished => {}
            Err(error) if !interrupt::is_requested() => return Err(error),
            _ => return Ok(()),
        }
    }
}

/// The last step that this run is known to have taken, and the last that it saved.
#[derive(Clone, Copy, Default)]
struct Marks {
    reached: Option<u64>,
    saved: Option<u64>,
}

/// Saves after a failure if the device still answers, and says what there is to resume from.
fn salvage(trainer: &mut impl Trainer, saving: Saving, marks: Marks, error: &Error) -> Error {
    // An untrained model must not replace the one that is there.
    let kept = marks.reached.filter(|_| saving.save(trainer).is_ok()).or(marks.saved);
    Error::invalid(match kept {
        Some(step) => format!(
            "{error}. The model was saved at about step {step}; to go on, train with --resume {}",
            saving.path.display()
        ),
        None => format!("{error}. Nothing of this run could be saved; a shorter --save-every would keep more"),
    })
}

fn train(trainer: &mut impl Trainer, saving: Option<Saving>, marks: &mut Marks) -> Result<Progress> {
    let mut meter = Meter::new("training");
    let (first_step, mut saved_at) = (trainer.progress()?.steps, 0.0);
    while !interrupt::is_requested() {
        let Progress { steps, seconds, fraction, finished, loss, .. } = trainer.advance()?;
        if finished {
            break;
        }
        if steps > first_step {
            marks.reached = Some(steps);
            let rate = (steps - first_step) as f64 / seconds;
            meter.show(fraction, format_args!("step {steps}  loss {loss:.2e}  {} steps/s", rounded(rate)));
        }
        if saving.is_some_and(|saving| saving.when_due(trainer, seconds, &mut saved_at)) {
            marks.saved = Some(steps);
        }
    }
    drop(meter);
    let progress = trainer.progress()?;
    if let Progress { skipped_steps: skipped @ 1.., last_fault: Some(stage), steps, .. } = progress {
        // A few are how the loss scale finds its level.
        let level = if skipped > steps / 10 { log::Level::Warn } else { log::Level::Info };
        log::log!(
            level,
            "{skipped} of {steps} steps changed nothing, as values were not finite; in the last, first in {stage}"
        );
    }
    saving.iter().try_for_each(|saving| saving.or_rescue(trainer))?;
    Ok(progress)
}

/// Runs a trainer whose set-up began at `start`, saves its model, and reports on both.
pub fn run_and_report(trainer: &mut impl Trainer, start: Instant, saving: Saving, report: &mut Report) -> Result<()> {
    let setup = start.elapsed().as_secs_f64();
    let progress @ Progress { steps, seconds, finished, loss, .. } = run(trainer, Some(saving))?;
    if !finished {
        console::status(format_args!("interrupted; to go on, train with --resume {}", saving.path.display()));
    }
    report.set("steps", steps).set("train_seconds", seconds).set("setup_seconds", setup);
    report.set("interrupted", !finished).set("progress", json!(progress));
    report.line("steps", grouped(steps));
    report.line("time", format_args!("{seconds:.1} s of training, after {setup:.1} s of set-up"));
    report.line("loss", format_args!("{loss:.2e}")).path("model", saving.path);
    Ok(())
}

fn rounded(rate: f64) -> String {
    format!("{rate:.*}", usize::from(rate < 100.0))
}

#[cfg(test)]
mod tests {
    use hashfield::spec::GridSpec;
    use hashfield::{Backend, Field, FieldSpec};

    use super::*;

    /// It takes a step a second, and fails after the fifth.
    struct Failing {
        steps: u64,
        is_lost: bool,
        saves: Vec<u64>,
    }

    impl Trainer for Failing {
        fn advance(&mut self) -> Result<Progress> {
            self.steps += 1;
            if self.steps > 5 { Err(Error::device("a step", "it hung")) } else { self.progress() }
        }

        fn progress(&mut self) -> Result<Progress> {
            let mut progress = Progress::default();
            (progress.steps, progress.seconds) = (self.steps, self.steps as f64);
            Ok(progress)
        }

        fn save(&mut self, path: &Path) -> Result<()> {
            if self.is_lost && self.steps > 5 {
                return Err(Error::device("a read", "the device is lost"));
            }
            self.saves.push(self.steps);
            Field::new(&Backend::Cpu.open()?, &FieldSpec::new(1, GridSpec::hash().levels(1)))?.save(path)
        }
    }

    #[test]
    fn a_failing_device_leaves_what_it_can_and_says_how_to_resume() {
        for (steps, is_lost, interval, saves, words) in [
            (0, true, 2.0, 2, "step 4; to go on, train with --resume"),
            (0, false, 0.0, 1, "step 5; to go on"),
            (0, true, 0.0, 0, "Nothing of this run"),
            (5, false, 0.0, 0, "Nothing of this run"),
        ] {
            let mut trainer = Failing { steps, is_lost, saves: Vec::new() };
            let (folder, outputs) = (tempfile::tempdir().unwrap(), Outputs::default());
            let saving = Saving { outputs: &outputs, path: &folder.path().join("model"), interval };
            let error = run(&mut trainer, Some(saving)).err().unwrap().to_string();
            assert!(error.contains("it hung") && error.contains(words), "{error}");
            assert_eq!(trainer.saves.len(), saves);
        }
    }
}

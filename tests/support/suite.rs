//! A list of trials, named `target/group/case` so that a filter picks a target or a group.

use std::process::ExitCode;
use std::sync::Arc;

use hashfield_core::Device;
use libtest_mimic::{Arguments, Completion, Trial};

use super::{Outcome, Stop, Target, require};

#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
}

impl Suite {
    /// Adds a trial with exactly this name.
    pub fn add(&mut self, name: &str, body: impl FnOnce() -> Outcome + Send + 'static) {
        self.trials.push(Trial::ignorable_test(name, || match body() {
            Ok(()) => Ok(Completion::Completed),
            Err(Stop::Skipped(cause)) => Ok(Completion::ignored_with(cause)),
            Err(Stop::Failed(cause)) => Err(cause.into()),
        }));
    }

    /// Runs the trials added so far whose names are `costly` only on request, with `--include-ignored`.
    pub fn on_request(&mut self, costly: impl Fn(&str) -> bool) {
        let mark = |trial: Trial| {
            let is_ignored = trial.has_ignored_flag() || costly(trial.name());
            trial.with_ignored_flag(is_ignored)
        };
        self.trials = self.trials.drain(..).map(mark).collect();
    }

    /// Adds `target/name` for each of `targets`.
    pub fn on_targets(
        &mut self,
        targets: &[Target],
        name: &str,
        body: impl Fn(Target) -> Outcome + Send + Sync + 'static,
    ) {
        let body = Arc::new(body);
        for &target in targets {
            let body = body.clone();
            self.add(&format!("{}/{name}", target.name()), move || body(target));
        }
    }

    /// Adds `target/name` for every target, on the device that it shares with other trials.
    pub fn on_every_device(
        &mut self,
        name: &str,
        body: impl Fn(&Device) -> Outcome + Send + Sync + 'static,
    ) {
        self.on_targets(&Target::ALL, name, move |target| body(target.device()?));
    }

    /// Runs what the command line asks for.
    pub fn run(self) -> ExitCode {
        if let Err(cause) = require::required() {
            eprintln!("error: {cause}");
            return ExitCode::FAILURE;
        }
        libtest_mimic::run(&Arguments::from_args(), self.trials).exit_code()
    }
}

//! A list of trials, named `target/group/case` so that a filter picks a target or a group.

use std::process::ExitCode;
use std::sync::Arc;

use hashfield_core::Device;
use libtest_mimic::{Arguments, Completion, Trial};

use super::{Outcome, Stop, Target, require};

/// Trials that each take lavapipe from 20 s to minutes. It runs smaller ones of their kind, and hardware runs these too.
const SLOW_IN_SOFTWARE: [&str; 9] = [
    "wgpu-matrix/dense/128-deep-half",
    "wgpu-matrix/dense/1024",
    "wgpu-matrix/dense/nerf-half-large",
    "wgpu-matrix/dense/second-deep-half",
    "wgpu-matrix/dense/skips",
    "wgpu-matrix/training/learns_and_fills_its_batch",
    "wgpu-native/captures/poses_and_exposures_are_recovered",
    "wgpu-native/model/initial-sphere",
    "wgpu-native/samplers/proposals_learn",
];

/// Skips a trial that `is_slow` in software, unless `--include-ignored` asks for all.
pub fn skip_as_slow(is_slow: bool) -> Outcome {
    if is_slow && !Arguments::from_args().include_ignored {
        return Err(Stop::Skipped("slow in software; --include-ignored runs it".into()));
    }
    Ok(())
}

fn trial(name: &str, body: impl FnOnce() -> Outcome + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match body() {
        Ok(()) => Ok(Completion::Completed),
        Err(Stop::Skipped(cause)) => Ok(Completion::ignored_with(cause)),
        Err(Stop::Failed(cause)) => Err(cause.into()),
    })
}

#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
    /// The only cases that run on every tier of a software adapter, if not all do.
    on_every_tier: Option<&'static [&'static str]>,
}

impl Suite {
    /// A suite for code that is the same on every tier.
    ///
    /// Software Vulkan takes seconds to compile a kernel, so there only the cases named in `on_every_tier` go beyond the
    /// native tier, unless `--include-ignored` asks for all. Hardware runs all.
    pub fn end_to_end(on_every_tier: &'static [&'static str]) -> Self {
        Self { trials: Vec::new(), on_every_tier: Some(on_every_tier) }
    }

    /// Adds a trial with exactly this name.
    pub fn add(&mut self, name: &str, body: impl FnOnce() -> Outcome + Send + 'static) {
        self.trials.push(trial(name, body));
    }

    /// Adds one that runs only with `--ignored` or `--include-ignored`.
    pub fn add_ignored(&mut self, name: &str, body: impl FnOnce() -> Outcome + Send + 'static) {
        self.trials.push(trial(name, body).with_ignored_flag(true));
    }

    /// Adds `target/name` for each of `targets`.
    pub fn on_targets(
        &mut self,
        targets: &[Target],
        name: &str,
        body: impl Fn(Target) -> Outcome + Send + Sync + 'static,
    ) {
        let body = Arc::new(body);
        let one_tier_is_enough = self.on_every_tier.is_some_and(|names| !names.contains(&name));
        for &target in targets {
            let (body, name) = (body.clone(), format!("{}/{name}", target.name()));
            let is_spare_tier = one_tier_is_enough && matches!(target, Target::WgpuBaseline | Target::WgpuMatrix);
            let is_slow = is_spare_tier || SLOW_IN_SOFTWARE.contains(&name.as_str());
            self.add(&name, move || {
                skip_as_slow(is_slow && Target::wgpu_is_software())?;
                body(target)
            });
        }
    }

    /// Adds `target/name` for every target, on the device that it shares with other trials.
    pub fn on_every_device(&mut self, name: &str, body: impl Fn(&Device) -> Outcome + Send + Sync + 'static) {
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

//! The comparisons with tiny-cuda-nn and Dr.Jit.

use std::ops::ControlFlow::Continue;
use std::path::Path;

use hashfield::fit::{Budget, FitConfig, FitOptions};
use hashfield::{FloatPicture, Result};

use super::Sheet;
use crate::field::{Times, Workload};
use crate::peers::{self, WORKLOADS};
use crate::row::{Row, Unit};

/// The powers of two that the peer's figures are for, in their order.
const BATCHES: [u32; 2] = [18, 14];
const LARGE_BATCH: u32 = 21;
const CPU_BATCH: u32 = 16;

impl Sheet<'_> {
    pub(super) fn fields(&mut self) -> Result<()> {
        let mut setups = Vec::new();
        for (column, power) in BATCHES.into_iter().enumerate() {
            let times = WORKLOADS.iter().map(|workload| self.time(workload.name, power, false));
            let times: Vec<_> = times.collect::<Result<_>>()?;
            let (train, infer) = match column {
                0 => self.targets.map(|t| (t.train, t.infer)).unzip(),
                _ => (self.target(|t| (t.small_train_mean, None)), None),
            };
            let pairs = || times.iter().zip(&WORKLOADS);
            self.compare(
                &format!("train 2^{power}"),
                pairs().map(|(it, peer)| (it.train_us, peer.train[column])),
                train,
            );
            self.compare(
                &format!("infer 2^{power}"),
                pairs().map(|(it, peer)| (it.infer_us, peer.infer[column])),
                infer,
            );
            setups.push(times);
        }
        for (times, peer) in setups[0].iter().zip(&WORKLOADS) {
            let row = Row::new(format!("first step, {}", peer.name), times.setup_seconds, Unit::Seconds);
            self.push(row.peer(peer.setup).target(self.target(|t| t.setup_seconds)));
        }
        self.target(|t| t.cached_setup_seconds).flatten().map_or(Ok(()), |target| self.cached_setup(target))
    }

    /// A device that is opened anew has only the disk's cache.
    fn cached_setup(&mut self, target: f64) -> Result<()> {
        let (device, mut slowest) = (self.request.open()?, 0f64);
        for workload in &WORKLOADS {
            let workload = Workload::new(&device, &peers::config(workload.name)?, 1 << BATCHES[0], false)?;
            slowest = slowest.max(workload.setup.as_secs_f64());
        }
        self.push(Row::new("first step from the disk cache, slowest", slowest, Unit::Seconds).target(target));
        self.notes.push(
            "A first step includes compiling only if HASHFIELD_CACHE was empty, and CUDA_CACHE_DISABLE was 1."
                .to_owned(),
        );
        Ok(())
    }

    /// A row for each workload from our time and the peer's; then their mean ratio. The `targets` are for that and for each.
    fn compare(&mut self, what: &str, figures: impl Iterator<Item = (f64, f64)>, targets: Option<(f64, Option<f64>)>) {
        let (mut product, mean_target, least) = (1.0, targets.map(|it| it.0), targets.and_then(|it| it.1));
        for ((ours, peer), workload) in figures.zip(&WORKLOADS) {
            product *= peer / ours;
            let row = Row::new(format!("{what}, {}", workload.name), ours, Unit::Microseconds);
            self.push(row.peer(peer).target(least.map(|ratio| peer / ratio)));
        }
        if self.is_comparable {
            let mean = product.powf(1.0 / WORKLOADS.len() as f64);
            self.push(Row::new(format!("{what}, mean"), mean, Unit::Ratio).target(mean_target));
        }
    }

    pub(super) fn fields_without_gpu(&mut self) -> Result<()> {
        for (name, train, infer) in peers::CPU_WORKLOADS {
            let times = self.time(name, CPU_BATCH, false)?;
            for (what, ours, peer) in [("train", times.train_us, train), ("infer", times.infer_us, infer)] {
                self.push(
                    Row::new(format!("{what} 2^{CPU_BATCH}, {name}"), ours / 1e3, Unit::Milliseconds).peer(peer / 1e3),
                );
            }
        }
        Ok(())
    }

    /// A row must cost no more in a large batch than in the usual one.
    pub(super) fn large_batches(&mut self) -> Result<()> {
        let factor = f64::from(1 << (LARGE_BATCH - BATCHES[0]));
        for peers::Workload { name, .. } in WORKLOADS {
            let (usual, large) = (self.time(name, BATCHES[0], false)?, self.time(name, LARGE_BATCH, false)?);
            for (what, usual, large) in
                [("train", usual.train_us, large.train_us), ("infer", usual.infer_us, large.infer_us)]
            {
                self.push(
                    Row::new(format!("{what} 2^{LARGE_BATCH}, {name}"), large, Unit::Microseconds)
                        .target(factor * usual),
                );
            }
        }
        Ok(())
    }

    pub(super) fn eikonal(&mut self) -> Result<()> {
        let time = self.time("grid3d", BATCHES[0], true)?.train_us;
        let row = Row::new(format!("eikonal step 2^{}, grid3d", BATCHES[0]), time, Unit::Microseconds);
        self.push(row.target(self.target(|t| t.eikonal_us)));
        Ok(())
    }

    /// At a constant rate, as the peer trained, and then with the task's schedule.
    pub(super) fn image(&mut self, path: &Path) -> Result<()> {
        let (picture, scheduled) = (FloatPicture::open(path)?, peers::document("image2d")?);
        let mut constant = scheduled.value().clone();
        constant["optimizer"] =
            serde_json::json!({ "otype": "ExponentialDecay", "decay_base": 1, "nested": constant["optimizer"] });
        let configs = [
            ("constant rate", FitConfig::parse(&constant.to_string())?),
            ("falling rate", FitConfig::from_document(&scheduled)?),
        ];
        for (schedule, config) in configs {
            let options = FitOptions::new().config(config).budget(Budget::Steps(1000)).batch(1 << BATCHES[0]);
            let mut trainer = options.start(&self.device, &picture)?;
            trainer.run(|_| Continue(()))?;
            let psnr = trainer.into_model().evaluate(&picture)?.psnr;
            let row = Row::new(format!("kodim23, 1000 steps, {schedule}"), psnr, Unit::Decibels);
            self.push(row.peer(peers::IMAGE_PSNR).target(peers::IMAGE_TARGET));
        }
        Ok(())
    }

    fn time(&self, name: &str, power: u32, eikonal: bool) -> Result<Times> {
        Workload::new(&self.device, &peers::config(name)?, 1 << power, eikonal)?.measure()
    }
}

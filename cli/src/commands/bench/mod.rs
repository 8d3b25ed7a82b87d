//! `hashfield bench`.

mod field;

use std::path::PathBuf;

use clap::Args;
use hashfield::{FieldConfig, Result};

use self::field::Workload;
pub use self::field::sample;
use crate::args::{self, DeviceArgs, DimensionArgs};
use crate::config::{self, Overrides};
use crate::report::{Report, grouped, mebibytes};

const EXAMPLES: &str = "\
Examples:
  hashfield bench bench/configs/grid3d.json
  hashfield bench bench/configs/nrc.json --batch 2^14 --profile --json

A training step is forward, loss, backward and optimizer. Each figure is the median of five runs of 100 steps, \
after 50 to warm up; the CPU takes fewer.";

/// Time a field's training step and inference
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    /// A config in tiny-cuda-nn's format
    config: PathBuf,
    /// The rows in a batch, such as 16384 or 2^14
    #[arg(long, value_name = "N", value_parser = args::batch, default_value = "2^18", allow_negative_numbers = true)]
    batch: u32,
    /// Add an eikonal term to the loss, and the input gradient to inference
    #[arg(long)]
    eikonal: bool,
    /// Time the deterministic mode
    #[arg(long)]
    deterministic: bool,
    /// Also time each launch of a training step on the device
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    dimensions: DimensionArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Bench {
    pub fn run(&self) -> Result<Report> {
        let path = &self.config;
        let config = self.overrides.read(Some(path), |document| {
            let config = self.dimensions.apply(FieldConfig::from_document(document)?);
            config.spec().map(|_| config)
        })?;
        config::warn(Some(path), &config.warnings);
        let device = self.device.open()?;
        let device = if self.deterministic { device.deterministic() } else { device };
        let mut workload = Workload::new(&device, &config, self.batch, self.eikonal)?;
        let times = workload.measure()?;

        let mut report = Report::on(&device);
        report.parameters(config.spec()?.parameters()?).extend(times);
        report.set("batch", self.batch).set("eikonal", self.eikonal).line("batch", grouped(self.batch.into()));
        for (label, time) in [("training", times.train_us), ("inference", times.infer_us)] {
            report.line(label, format_args!("{time:.1} µs, {:.2} million rows/s", f64::from(self.batch) / time));
        }
        report.line("set-up", format_args!("{:.2} s to the end of the first step", times.setup_seconds));
        report.line("loss", format_args!("{:.2e} at first, {:.2e} at last", times.first_loss, times.last_loss));
        let bytes = device.counters().bytes;
        report.set("device_bytes", bytes).line("memory", format_args!("{:.0} MiB on the device", mebibytes(bytes)));
        if self.profile {
            report.profile(&[("step", &workload.profile()?)]);
        }
        Ok(report)
    }
}

//! Every comparison with the peers, in one process. README.md has the parts and their methods.

// The timing of `hashfield bench`, so that the two give the same figures.
#[path = "../../cli/src/commands/bench/field.rs"]
#[expect(dead_code, reason = "only the command shows profiles")]
mod field;
mod peers;
mod row;
mod suite;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use hashfield::{Backend, DeviceRequest, Error, Result, Tier};
use serde_json::json;

use crate::suite::{Part, Sheet};

/// Compare hashfield with the recorded figures of tiny-cuda-nn and instant-ngp
#[derive(Parser)]
struct Args {
    /// A folder that holds the parts' scenes, images and meshes. Parts without their data are skipped
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The parts to run [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    parts: Vec<Part>,
    /// The training times to try for scenes and meshes, each from scratch [default: until the quality is reached]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    seconds: Vec<f64>,
    /// cuda, wgpu or cpu. auto takes each that works, and wgpu's baseline tier
    #[arg(long, default_value = "auto", value_name = "NAME")]
    backend: Backend,
    /// Which of the backend's devices, as `hashfield devices` numbers them
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// For wgpu: baseline, native or matrix
    #[arg(long, value_name = "NAME")]
    tier: Option<Tier>,
    /// Print the result as one JSON object, and the tables on stderr
    #[arg(long)]
    json: bool,
}

impl Args {
    /// Runs every part, even after one has failed, and gives the first failure.
    fn run(&self) -> Result<()> {
        if let Some(data) = &self.data {
            std::fs::read_dir(data).map_err(|cause| Error::file(data, cause))?;
        }
        let parts = Part::value_variants().iter().filter(|part| self.parts.is_empty() || self.parts.contains(part));
        let (mut sheets, mut outcome) = (Vec::new(), Ok(()));
        for request in self.requests() {
            let mut sheet = Sheet::new(self, request)?;
            for &part in parts.clone() {
                let ran = sheet.run(part).inspect_err(|error| sheet.note(part, format_args!("failed: {error}")));
                outcome = outcome.and(ran);
            }
            sheets.push(sheet.finish());
        }
        self.show(peers::SOURCE);
        if self.json {
            println!("{}", json!({ "devices": sheets, "peers": peers::SOURCE }));
        }
        outcome
    }

    /// The device that was named, or else the first of each backend that works, and wgpu's baseline tier.
    fn requests(&self) -> Vec<DeviceRequest> {
        if self.backend != Backend::Auto || self.tier.is_some() || self.device.is_some() {
            let request = self.device.into_iter().fold(DeviceRequest::new(self.backend), DeviceRequest::index);
            return vec![self.tier.into_iter().fold(request, DeviceRequest::tier)];
        }
        let mut requests = Vec::new();
        for device in hashfield::devices() {
            if device.index == 0 && device.unavailable.is_none() && device.note.is_none() {
                let request = DeviceRequest::new(device.backend);
                requests.push(request);
                if device.backend == Backend::Wgpu && device.tier != Some(Tier::Baseline.to_string()) {
                    requests.push(request.tier(Tier::Baseline));
                }
            }
        }
        requests
    }

    fn show(&self, text: impl Display) {
        if self.json { eprintln!("{text}") } else { println!("{text}") }
    }
}

fn main() -> ExitCode {
    env_logger::builder().filter_module("hashfield", log::LevelFilter::Warn).init();
    Args::parse().run().inspect_err(|error| log::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

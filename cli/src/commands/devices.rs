//! `hashfield devices`.

use clap::Args;
use hashfield::{DeviceListing, Result};

use crate::report::{Report, table};

/// List each backend's devices, or why it is unavailable
#[derive(Args)]
pub struct Devices {}

impl Devices {
    pub fn run(&self) -> Result<Report> {
        let devices = hashfield::devices();
        let mut report = Report::default();
        report.set("devices", &devices);
        report.block(table(["backend", "device", "name", "tier", "state"], devices.iter().map(row)));
        Ok(report)
    }
}

fn row(device: &DeviceListing) -> [String; 5] {
    let (index, state) = match (&device.unavailable, &device.note) {
        (Some(cause), _) => (String::new(), format!("unavailable: {cause}")),
        (None, Some(note)) => (device.index.to_string(), format!("only on request: {note}")),
        (None, None) => (device.index.to_string(), if device.automatic { "the default" } else { "available" }.into()),
    };
    let [name, tier] = [&device.name, &device.tier].map(|text| text.clone().unwrap_or_default());
    [device.backend.to_string(), index, name, tier, state]
}

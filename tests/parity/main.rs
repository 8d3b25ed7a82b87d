//! Every op, on every backend and tier, against a plain f64 reference.

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use support::{Rng, Suite, identical};

fn main() -> ExitCode {
    let mut suite = Suite::default();
    suite.on_every_device("memory/round-trip", |device| {
        let data = Rng::new(1).uniforms(1000, -1.0, 1.0);
        identical("the buffer", &device.read(&device.upload("data", &data)?)?.wait()?, &data)
    });
    suite.run()
}

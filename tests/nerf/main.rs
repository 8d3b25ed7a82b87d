//! Radiance fields from end to end, on every device.

#[path = "../support/mod.rs"]
mod support;

mod ball;
mod files;
mod training;
mod views;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = support::Suite::default();
    training::add(&mut suite);
    views::add(&mut suite);
    files::add(&mut suite);
    suite.run()
}

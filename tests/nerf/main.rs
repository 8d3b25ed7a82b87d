//! Radiance fields from end to end, on every device.

#[path = "../support/mod.rs"]
mod support;

mod ball;
mod captures;
mod depth;
mod files;
mod growing;
mod lenses;
mod light;
mod mistakes;
mod moving;
mod ordinary;
mod pixels;
mod samplers;
mod training;
mod views;
mod world;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = support::Suite::end_to_end(&["training/learns_and_fills_its_batch"]);
    training::add(&mut suite);
    samplers::add(&mut suite);
    views::add(&mut suite);
    moving::add(&mut suite);
    files::add(&mut suite);
    captures::add(&mut suite);
    ordinary::add(&mut suite);
    depth::add(&mut suite);
    lenses::add(&mut suite);
    light::add(&mut suite);
    pixels::add(&mut suite);
    growing::add(&mut suite);
    mistakes::add(&mut suite);
    suite.run()
}

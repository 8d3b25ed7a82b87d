//! The promises of docs/reliability.md that span fields, tasks and files.

#[path = "../support/mod.rs"]
mod support;

mod determinism;
mod devices;
mod drivers;
mod faults;
mod files;
mod released;
mod resources;
mod subjects;
mod tasks;

use std::process::ExitCode;

use support::Suite;

fn main() -> ExitCode {
    let mut suite =
        Suite::end_to_end(&["deterministic/sums_are_exact", "self_check/wrong_matrices", "self_check/wrong_refusal"]);
    [determinism::add, faults::add, files::add, released::add, resources::add, subjects::add]
        .into_iter()
        .for_each(|add| add(&mut suite));
    drivers::add(&mut suite);
    #[cfg(feature = "wgpu")]
    devices::add(&mut suite);
    suite.run()
}

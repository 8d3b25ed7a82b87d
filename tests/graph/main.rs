//! The graph on every device, through the public names alone.

#[path = "../support/mod.rs"]
mod support;

mod compositions;
mod mistakes;
mod programs;
mod tasks;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = support::Suite::end_to_end(&["compositions/0", "compositions/1", "programs/many_arrays"]);
    compositions::add(&mut suite);
    programs::add(&mut suite);
    tasks::add(&mut suite);
    mistakes::add(&mut suite);
    suite.run()
}

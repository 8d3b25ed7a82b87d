//! Mesh files, signed distance fields, NeuS and meshing, against shapes that are known exactly.

mod distances;
mod exchange;
mod files;
mod photos;
mod shapes;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use support::{Outcome, Suite, ensure};

fn main() -> ExitCode {
    let mut suite = Suite::end_to_end(&[]);
    files::add(&mut suite);
    exchange::add(&mut suite);
    distances::add(&mut suite);
    photos::add(&mut suite);
    suite.run()
}

fn at_most(what: &str, value: f64, limit: f64) -> Outcome {
    ensure(value <= limit, || format!("{what} is {value:.3e}, and should be at most {limit:.1e}"))
}

//! The `hashfield` command.
//!
//! Each subcommand returns a `Report`, which is all that reaches stdout. Progress, warnings and errors go to stderr.

mod args;
mod commands;
mod config;
mod console;
mod files;
mod interrupt;
mod outputs;
mod refining;
mod report;
mod resuming;
mod setup;
mod surfaces;
mod task;
mod training;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use clap::{ArgAction, Parser, Subcommand};
use hashfield::train::Peers;
use hashfield::{Error, Result};

use commands::{bench, demo, devices, eval, export, inspect, mesh, render, train};
use report::Report;

const EXAMPLES: &str = "\
Examples:
  hashfield demo
  hashfield train photos/ -o scene.safetensors --seconds 15
  hashfield eval scene.safetensors photos/
  hashfield render scene.safetensors --orbit 60 -o frames/
  hashfield mesh scene.safetensors -o scene.glb
  hashfield export scene.safetensors -o small.safetensors
  hashfield train photo.png -o photo.safetensors --steps 1000 --eval

`hashfield COMMAND --help` has more.";

/// Neural fields on CUDA, wgpu and the CPU: radiance fields from posed photos, surfaces, and fitted images and volumes.
#[derive(Parser)]
#[command(name = "hashfield", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Show no progress, only warnings and errors
    #[arg(short, long, global = true, help_heading = "Output")]
    quiet: bool,
    /// Show what the library decides and why; twice for the drivers' messages too
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Devices(devices::Devices),
    Train(train::Train),
    Eval(eval::Eval),
    Render(render::Render),
    Mesh(mesh::Mesh),
    Export(export::Export),
    #[cfg(feature = "viewer")]
    View(commands::view::View),
    Inspect(inspect::Inspect),
    Bench(bench::Bench),
}

impl Command {
    fn run(&self) -> Result<Report> {
        match self {
            Self::Demo(command) => command.run(),
            Self::Devices(command) => command.run(),
            Self::Train(command) => command.run(),
            Self::Eval(command) => command.run(),
            Self::Render(command) => command.run(),
            Self::Mesh(command) => command.run(),
            Self::Export(command) => command.run(),
            #[cfg(feature = "viewer")]
            Self::View(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Bench(command) => command.run(),
        }
    }
}

/// Runs a command line, whose first word is the program's name, and gives its exit status. It sets the process's logger and
/// signal handlers, so call it once.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    run_among(arguments, None)
}

/// As [`run`]. With `peers`, which all get the same arguments, they train one model, and the first saves and reports it.
pub fn run_among(arguments: impl IntoIterator<Item = OsString>, peers: Option<Arc<dyn Peers>>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        // Asking for help or the version is an "error" that goes to stdout.
        Err(usage) => {
            return u8::from(usage.print().is_err() || usage.use_stderr());
        }
    };
    let follows = peers.as_ref().is_some_and(|peers| peers.rank() > 0);
    console::init(cli.quiet || follows, cli.verbose);
    let report = |report: Report| print(&report, cli.json).and(report.outcome());
    let outcome = match (cli.command, peers) {
        (command, None) => command.run().and_then(report),
        (Command::Train(train), Some(peers)) if follows => train.among(peers).and_then(|train| train.follow()),
        (Command::Train(train), Some(peers)) => train.among(peers).and_then(|train| train.run()).and_then(report),
        (_, Some(_)) => Err(Error::invalid("only `train` runs on several ranks")),
    };
    match outcome {
        Ok(()) => interrupt::status().unwrap_or(0),
        Err(error) => {
            log::error!("{error}");
            1
        }
    }
}

fn print(report: &Report, as_json: bool) -> Result<()> {
    let text = if as_json { format!("{}\n", report.json()) } else { report.to_string() };
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|cause| Error::file("stdout", cause))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}

//! `hashfield view`.
//!
//! The [`window`] only turns input into a [`Shot`](subject::Shot) and paints what comes back. The [`worker`] owns the
//! model, and trains and renders on its own thread, in slices that [`resolution`] keeps short.

mod export;
mod keyframes;
mod navigator;
mod open;
mod overlay;
mod panel;
mod plot;
mod resolution;
mod subject;
mod window;
mod worker;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use clap::Args;
use eframe::egui::ViewportBuilder;
use hashfield::{Error, Result};

use self::window::Window;
use self::worker::Worker;
use crate::interrupt::Deferral;
use crate::outputs::Kind;
use crate::report::{Report, grouped};
use crate::setup::Setup;
use crate::task::Task;

const EXAMPLES: &str = "\
Examples:
  hashfield view lego.safetensors --cameras lego/
  hashfield view lego/ -o lego.safetensors --seconds 30
  hashfield view statue.obj
  hashfield view photo.png --steps 2000

Drag to orbit, drag with the right button or with Shift to pan, and scroll to zoom.";

/// Look around a model in a window, or watch one being trained
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct View {
    /// A model to look at, or any input of `hashfield train` to train on
    #[arg(value_name = "MODEL|INPUT")]
    path: PathBuf,
    /// Save the model here when training ends or the window is closed [default: a free name in this folder]
    #[arg(short, long, value_name = "MODEL")]
    output: Option<PathBuf>,
    /// Show the cameras of this pose file or scene [default: those that are trained on]
    #[arg(long, value_name = "FILE")]
    cameras: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

impl View {
    pub fn run(&self) -> Result<Report> {
        let outputs = self.setup.outputs(&self.path);
        self.output.iter().try_for_each(|path| outputs.check(path, Kind::Model))?;
        let is_model = self.path.is_file() && Task::is_model(&self.path);
        if let Some(option) = self.output.as_ref().map(|_| "--output").or(self.setup.given()).filter(|_| is_model) {
            let cause = format!("{option} is for training; to train this model further, view its input with --resume");
            return Err(Error::file(&self.path, cause));
        }
        if self.setup.size.is_some() {
            return Err(Error::invalid("--size is for `hashfield train`"));
        }
        let task = if is_model { Task::of_model(&self.path)? } else { self.setup.task(&self.path)? };
        if self.cameras.is_some() && task.is_flat() {
            return Err(Error::file(&self.path, format!("--cameras is not for {}", task.input())));
        }
        check_display()?;
        let (device, subject, setup) = self.open(task, is_model, &outputs)?;

        let _deferral = (!is_model).then(Deferral::begin);
        let destination = self.output.clone().unwrap_or_else(|| unused_name(&self.path));
        let title = format!("{} - hashfield", self.path.display());
        let viewport = ViewportBuilder::default().with_title(title).with_inner_size([1100.0, 720.0]);
        let mut thread = None;
        let show = || {
            eframe::run_native(
                "hashfield",
                eframe::NativeOptions { viewport, ..Default::default() },
                Box::new(|creation| {
                    let context = creation.egui_ctx.clone();
                    let (link, handle) =
                        Worker::spawn(subject, outputs.clone(), destination.clone(), move || context.request_repaint());
                    thread = Some(handle);
                    Ok(Box::new(Window::new(link, setup, &device, &destination)))
                }),
            )
        };
        // A window that is destroyed from outside can make its libraries panic, and the model must still be saved.
        let shown = catch_unwind(AssertUnwindSafe(show));
        // The window has gone, and with it the link, so the worker saves and ends.
        let outcome = thread.map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        let outcome = outcome.unwrap_or_default();

        let mut report = Report::on(&device);
        report.set("task", task).fact("frames", outcome.frames);
        if !is_model {
            report.set("steps", outcome.steps).line("steps", grouped(outcome.steps));
        }
        if let Some(path) = &outcome.saved {
            report.path("model", path);
        }
        let shown = shown.unwrap_or_else(|panic| resume_unwind(panic));
        // The message starts with the name of a library, and may go on with a place in its source.
        shown.map_err(|error| no_window(error.to_string().splitn(3, ": ").last().unwrap_or_default()))?;
        outputs.report(&mut report);
        outcome.failure.into_iter().for_each(|error| report.fail(error));
        Ok(report)
    }
}

/// Fails before anything is loaded, where X11 is needed and there is none.
fn check_display() -> Result<()> {
    let needs_x11 = cfg!(all(unix, not(target_os = "macos")));
    match std::env::var_os("DISPLAY").filter(|display| !display.is_empty()) {
        None if needs_x11 => Err(no_window("there is no display, as DISPLAY is not set")),
        _ => Ok(()),
    }
}

fn no_window(cause: &str) -> Error {
    Error::invalid(format!("cannot open a window: {cause}. `hashfield train` and `hashfield render` need none"))
}

/// A name in the working folder for the model of `input`, which no file has yet.
fn unused_name(input: &Path) -> PathBuf {
    let stem = input.file_stem().unwrap_or("model".as_ref()).display();
    let name = |number: u32| match number {
        1 => PathBuf::from(format!("{stem}.safetensors")),
        _ => PathBuf::from(format!("{stem}-{number}.safetensors")),
    };
    (1..).map(name).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

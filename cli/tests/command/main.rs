//! The real command, on tiny inputs, on the CPU.

mod exports;
mod films;
mod fits;
#[cfg(unix)]
mod interruption;
mod others;
mod outputs;
mod refusals;
mod scenes;

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use hashfield::demo::Demo;
use hashfield::{ColorSpace, FloatPicture};
use serde_json::Value;
use tempfile::TempDir;

/// A folder to run commands in. It starts with a `scene`, a `photo.png` and a small `field.json`.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        Demo::new().size(12).views(8, 2).write(sandbox.path("scene")).unwrap();
        let pixel = |i: u32| [(i % 16) as f32 / 16.0, (i / 16) as f32 / 12.0, if i % 16 < 5 { 0.9 } else { 0.2 }];
        let photo = FloatPicture::new([16, 12], 3, ColorSpace::Srgb, (0..16 * 12).flat_map(pixel).collect());
        photo.unwrap().save(sandbox.path("photo.png")).unwrap();
        sandbox.write(
            "field.json",
            r#"{ "encoding": { "otype": "Frequency", "n_frequencies": 4 }, // as people write them
                 "network": { "n_neurons": 16, "n_hidden_layers": 1 }, }"#,
        );
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn picture(&self, name: &str) -> FloatPicture {
        FloatPicture::open(self.path(name)).unwrap()
    }

    /// The names in a folder, sorted.
    fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The command for a `line` of words, on the CPU unless the line names a backend.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hashfield"));
        command.args(line.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        let has_device =
            ["demo", "train", "eval", "render", "mesh", "inspect", "bench"].iter().any(|name| line.starts_with(name));
        if has_device && !line.contains("--backend") {
            command.args(["--backend", "cpu"]);
        }
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// The one JSON object that a successful command prints.
    fn json(&self, line: &str) -> Value {
        let output = self.run(&format!("{line} --json"));
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(report.is_object());
        report
    }
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn number(report: &Value, key: &str) -> f64 {
    report[key].as_f64().unwrap_or_else(|| panic!("{key} is no number in {report}"))
}

//! `hashfield inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use hashfield::nerf::{NerfConfig, Summary};
use hashfield::{Camera, Error, FieldConfig, FieldSpec, Result, Scene};
use hashfield_core::checkpoint::Checkpoint;
use hashfield_core::config::Document;
use serde_json::{Value, json};

use crate::args::{DimensionArgs, SceneArgs};
use crate::files;
use crate::report::{Report, dimensions, grouped};

const EXAMPLES: &str = "\
Examples:
  hashfield inspect fox/
  hashfield inspect config.json --inputs 3 --outputs 1
  hashfield inspect lego.safetensors --json";

/// Say what a scene, config or model holds, and what is skipped or ignored
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// Anything that another command reads
    path: PathBuf,
    #[command(flatten)]
    dimensions: DimensionArgs,
    #[command(flatten)]
    scene: SceneArgs,
}

impl Inspect {
    pub fn run(&self) -> Result<Report> {
        let mut report = Report::default();
        self.path.metadata().map_err(|cause| Error::file(&self.path, cause))?;
        match files::extension(&self.path).as_str() {
            _ if self.path.is_dir() => self.scene(&mut report)?,
            extension if extension == "safetensors" || Checkpoint::sniff(&self.path) => {
                self.model(&mut report)?
            }
            "bin" | "txt" | "npy" => self.scene(&mut report)?,
            _ => self.json(&mut report)?,
        }
        Ok(report)
    }

    /// Poses or a config.
    fn json(&self, report: &mut Report) -> Result<()> {
        let document = Document::read(&self.path)?;
        let is_named_as_poses = self
            .path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("transforms"));
        if is_named_as_poses || !document.value()["frames"].is_null() {
            return self.scene(report);
        }
        report.fact("kind", "config");
        if NerfConfig::recognises(&document) {
            let config = NerfConfig::from_document(&document)?;
            report.fact("task", "nerf").parameters(config.parameters()?);
            report.list("warnings", "warning", config.warnings());
            return Ok(());
        }
        let config = self.dimensions.apply(FieldConfig::from_document(&document)?);
        report.fact("task", "field").set("inputs", config.inputs).set("outputs", config.outputs);
        if config.inputs.is_some() && (config.outputs.is_some() || config.network.is_none()) {
            add_field(report, &config.spec()?)?;
        } else {
            report
                .set("parameters", Value::Null)
                .line("parameters", "unknown without --inputs and --outputs");
        }
        let FieldConfig { encoding, network, loss, optimizer, warnings, .. } = &config;
        add_config(
            report,
            json!({ "encoding": encoding, "network": network, "loss": loss, "optimizer": optimizer }),
        );
        report.list("warnings", "warning", warnings);
        Ok(())
    }

    fn scene(&self, report: &mut Report) -> Result<()> {
        report.fact("kind", "scene");
        let scene = match self.scene.open(&self.path) {
            Ok(scene) => scene,
            Err(error) => return self.poses_alone(report, error),
        };
        let (train, test, account) = (scene.train(), scene.test(), scene.report());
        report.fact("format", account.format).set("frames", train.len() + test.len());
        report.set("train_frames", train.len()).set("test_frames", test.len());
        report.line(
            "frames",
            format_args!(
                "{}: {} to train on, {} held out",
                train.len() + test.len(),
                train.len(),
                test.len()
            ),
        );
        add_cameras(
            report,
            &train.iter().chain(test).map(|frame| *frame.camera()).collect::<Vec<_>>(),
        );

        let bounds = scene.bounds()?;
        let (center @ [x, y, z], side) =
            (bounds.center(), f64::from(bounds.aabb_scale()) / bounds.scale());
        report
            .set("aabb_scale", bounds.aabb_scale())
            .set("box", json!({ "center": center, "side": side }));
        report.line(
            "box",
            format_args!(
                "side {side:.3} about ({x:.3}, {y:.3}, {z:.3}), aabb_scale {}",
                bounds.aabb_scale()
            ),
        );
        let blind = scene.blind_frames(&bounds).into_iter();
        let blind = blind.map(|frame| {
            format!("{}: looks away from the box, and is not trained on", frame.name())
        });
        report.list(
            "notes",
            "note",
            &account.notes.iter().cloned().chain(blind).collect::<Vec<_>>(),
        );
        for skipped in &account.skipped {
            report.line("skipped", format_args!("{}: {}", skipped.name, skipped.cause));
        }
        report.set("skipped", &account.skipped);
        Ok(())
    }

    /// Poses without any of their images are no scene to train on, but `render --cameras` takes them.
    fn poses_alone(&self, report: &mut Report, error: Error) -> Result<()> {
        let is_about_images =
            matches!(&error, Error::File { cause, .. } if cause.starts_with("none of its"));
        let Some(cameras) = Scene::cameras(&self.path, [1, 1]).ok().filter(|_| is_about_images)
        else {
            return Err(error);
        };
        let skipped = cameras
            .iter()
            .map(|(name, _)| json!({ "name": name, "cause": "it has no usable image" }));
        report
            .fact("frames", 0)
            .fact("cameras", cameras.len())
            .set("skipped", skipped.collect::<Vec<_>>());
        report.list("notes", "note", &[error.to_string()]);
        Ok(())
    }

    fn model(&self, report: &mut Report) -> Result<()> {
        let checkpoint = Checkpoint::read(&self.path)?;
        report.fact("kind", "model").fact("task", checkpoint.kind());
        if checkpoint.kind() == "nerf" {
            let summary = Summary::read(&self.path)?;
            report.extend(&summary).parameters(summary.parameters);
            report.line(
                "trained",
                format_args!("{} steps in {:.1} s", grouped(summary.steps), summary.seconds),
            );
            report.line(
                "occupied",
                format_args!(
                    "{:.1}% of the cells, aabb_scale {}",
                    100.0 * summary.occupied,
                    summary.aabb_scale
                ),
            );
            report.line("optimizer state", if summary.resumable { "saved" } else { "not saved" });
            add_config(report, summary.config);
        } else {
            let spec: FieldSpec = checkpoint.get("field")?;
            add_field(report, &spec)?;
            add_config(report, json!(spec));
        }
        Ok(())
    }
}

fn add_field(report: &mut Report, spec: &FieldSpec) -> Result<()> {
    report
        .fact("inputs", spec.inputs)
        .fact("outputs", spec.outputs()?)
        .parameters(spec.parameters()?);
    Ok(())
}

/// A line for each section.
fn add_config(report: &mut Report, config: Value) {
    for (name, section) in
        config.as_object().into_iter().flatten().filter(|(_, section)| section.is_object())
    {
        report.line(name, section);
    }
    report.set("config", config);
}

fn add_cameras(report: &mut Report, cameras: &[Camera]) {
    let sizes: BTreeSet<_> = cameras.iter().map(|camera| camera.size).collect();
    let shown: Vec<_> = sizes.iter().take(4).map(|size| dimensions(size)).collect();
    let more = if sizes.len() > shown.len() { " and more" } else { "" };
    report.line("size", format_args!("{}{more}", shown.join(", "))).set("sizes", sizes);
    if let Some(first) = cameras.first() {
        let varies = if cameras.iter().any(|camera| camera.lens != first.lens) {
            ", and others"
        } else {
            ""
        };
        report.line("lens", format_args!("{:?}{varies}", first.lens));
    }
}

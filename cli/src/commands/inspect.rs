//! `hashfield inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use hashfield::Checkpoint;
use hashfield::config::Document;
use hashfield::nerf::{self, NerfConfig};
use hashfield::{Camera, Error, FieldConfig, FieldSpec, FloatPicture, Frame, Result, Scene, fit};
use serde_json::{Value, json};

use crate::args::{DeviceArgs, DimensionArgs, InputArgs};
use crate::files;
use crate::refining;
use crate::report::{Report, dimensions, grouped};
use crate::surfaces;
use crate::task::Task;

const EXAMPLES: &str = "\
Examples:
  hashfield inspect fox/
  hashfield inspect config.json --inputs 3 --outputs 1
  hashfield inspect lego.safetensors --json";

/// Say what a scene, image, volume, config or model holds, and what is skipped or ignored
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// Anything that another command reads
    path: PathBuf,
    #[command(flatten)]
    dimensions: DimensionArgs,
    #[command(flatten)]
    reading: InputArgs,
    /// Taken as by every command, though none is opened.
    #[command(flatten)]
    _device: DeviceArgs,
}

impl Inspect {
    pub fn run(&self) -> Result<Report> {
        let mut report = Report::default();
        self.path.metadata().map_err(|cause| Error::file(&self.path, cause))?;
        match self.reading.task(&self.path) {
            _ if Task::is_model(&self.path) => self.model(&mut report)?,
            Ok(Task::Image) => {
                let picture = FloatPicture::open(&self.path)?;
                add_signal(&mut report, Task::Image, &picture.size(), picture.channels(), picture.values());
                let extras: Vec<_> = picture.extra_channels().map(|(name, _)| name.to_owned()).collect();
                report.list("extra_channels", "extra channel", &extras);
                report.set("color_space", picture.space()).line("colour space", format_args!("{:?}", picture.space()));
            }
            Ok(Task::Volume) => {
                let volume = self.reading.volume(&self.path)?;
                add_signal(&mut report, Task::Volume, &volume.size(), volume.channels(), volume.values());
                let [low, high] = volume.bounds();
                report.set("bounds", [low, high]).line("bounds", format_args!("{low:?} to {high:?}"));
            }
            Ok(Task::Series) => {
                let series = hashfield::Series::open(&self.path)?;
                add_signal(&mut report, Task::Series, &series.size(), series.channels(), series.values());
            }
            Ok(Task::Material) => {
                let material = hashfield::Material::open(&self.path)?;
                let ([width, height, mip_levels], names) =
                    (material.size(), material.maps().map(|(name, _)| name.to_owned()));
                report.fact("kind", "material").set("size", [width, height]).line("size", dimensions(&[width, height]));
                report.fact("mip_levels", mip_levels).fact("channels", material.channels());
                report.list("maps", "map", &names.collect::<Vec<_>>());
            }
            Ok(Task::Nerf) if self.path.is_file() && files::extension(&self.path).starts_with("json") => {
                self.json(&mut report)?
            }
            Ok(Task::Nerf | Task::Neus) => self.scene(&mut report)?,
            Ok(Task::Sdf) => {
                let mesh = hashfield::Mesh::open(&self.path)?;
                let is_cloud = mesh.triangles().is_empty() && !mesh.positions().is_empty();
                surfaces::add_mesh(report.fact("kind", if is_cloud { "points" } else { "mesh" }), &mesh);
                report.fact("closed", mesh.is_closed());
            }
            Err(error) => return Err(error),
        }
        Ok(report)
    }

    /// Poses or a config.
    fn json(&self, report: &mut Report) -> Result<()> {
        let document = Document::read(&self.path)?;
        let is_named_as_poses =
            self.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("transforms"));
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
            report.set("parameters", Value::Null).line("parameters", "unknown without --inputs and --outputs");
        }
        let FieldConfig { encoding, network, loss, optimizer, warnings, .. } = &config;
        add_config(report, json!({ "encoding": encoding, "network": network, "loss": loss, "optimizer": optimizer }));
        report.list("warnings", "warning", warnings);
        Ok(())
    }

    fn scene(&self, report: &mut Report) -> Result<()> {
        report.fact("kind", "scene");
        let scene = match self.reading.scene.open(&self.path) {
            Ok(scene) => scene,
            Err(error) => return self.poses_alone(report, error),
        };
        let (train, test, account) = (scene.train(), scene.test(), scene.report());
        report.fact("format", account.format).set("frames", train.len() + test.len());
        report.set("train_frames", train.len()).set("test_frames", test.len());
        report.line(
            "frames",
            format_args!("{}: {} to train on, {} held out", train.len() + test.len(), train.len(), test.len()),
        );
        let frames = || train.iter().chain(test);
        add_cameras(report, &frames().map(|frame| *frame.camera()).collect::<Vec<_>>());
        let counts = [
            ("depth_frames", "depth maps", frames().filter_map(Frame::depth_camera).count()),
            ("hdr_frames", "linear light", frames().filter(|frame| frame.is_hdr()).count()),
            ("timed_frames", "times", frames().filter_map(|frame| frame.camera().time).count()),
        ];
        for (key, label, count) in counts {
            report.set(key, count);
            if count > 0 {
                report.line(label, format_args!("in {count} frames"));
            }
        }

        let bounds = scene.bounds()?;
        let (center @ [x, y, z], side) = (bounds.center(), f64::from(bounds.aabb_scale()) / bounds.scale());
        report.set("aabb_scale", bounds.aabb_scale()).set("box", json!({ "center": center, "side": side }));
        report.line(
            "box",
            format_args!("side {side:.3} about ({x:.3}, {y:.3}, {z:.3}), aabb_scale {}", bounds.aabb_scale()),
        );
        let blind = scene.blind_frames(&bounds).into_iter();
        let blind = blind.map(|frame| format!("{}: looks away from the box, and is not trained on", frame.name()));
        report.list("notes", "note", &account.notes.iter().cloned().chain(blind).collect::<Vec<_>>());
        for skipped in &account.skipped {
            report.line("skipped", format_args!("{}: {}", skipped.name, skipped.cause));
        }
        report.set("skipped", &account.skipped);
        Ok(())
    }

    /// Poses without any of their images are no scene to train on, but `render --cameras` takes them.
    fn poses_alone(&self, report: &mut Report, error: Error) -> Result<()> {
        let is_about_images = matches!(&error, Error::File { cause, .. } if cause.starts_with("none of its"));
        let Some(cameras) = Scene::open_cameras(&self.path, [1, 1]).ok().filter(|_| is_about_images) else {
            return Err(error);
        };
        let skipped = cameras.iter().map(|(name, _)| json!({ "name": name, "cause": "it has no usable image" }));
        report.fact("frames", 0).fact("cameras", cameras.len()).set("skipped", skipped.collect::<Vec<_>>());
        report.list("notes", "note", &[error.to_string()]);
        Ok(())
    }

    fn model(&self, report: &mut Report) -> Result<()> {
        let kind = Task::kind_of_model(&self.path)?;
        report.fact("kind", "model").fact("task", &kind);
        match Task::named(&kind) {
            Some(Task::Nerf | Task::Neus) => {
                let summary = nerf::Summary::read(&self.path)?;
                report.extend(&summary).parameters(summary.parameters);
                add_training(report, summary.steps, summary.seconds, summary.resumable);
                report.line(
                    "occupied",
                    format_args!("{:.1}% of the cells, aabb_scale {}", 100.0 * summary.occupied, summary.aabb_scale),
                );
                refining::add_summary(report, &summary);
                add_config(report, summary.config);
            }
            Some(Task::Sdf) => {
                let summary = hashfield::sdf::Summary::read(&self.path)?;
                report.extend(&summary).parameters(summary.parameters);
                add_training(report, summary.steps, summary.seconds, summary.resumable);
                surfaces::add_extent(report, summary.extent);
                add_config(report, summary.config);
            }
            Some(Task::Image | Task::Volume | Task::Series | Task::Material) => {
                let summary = fit::Summary::read(&self.path)?;
                report.extend(&summary).parameters(summary.parameters);
                add_training(report, summary.steps, summary.seconds, summary.resumable);
                report.line("size", dimensions(&summary.size)).fact("channels", summary.ranges.len());
                add_config(report, summary.config);
            }
            None => {
                let spec: FieldSpec = Checkpoint::read(&self.path)?.get("field")?;
                add_field(report, &spec)?;
                add_config(report, json!(spec));
            }
        }
        Ok(())
    }
}

fn add_training(report: &mut Report, steps: u64, seconds: f64, is_resumable: bool) {
    let state = if is_resumable { "with" } else { "without" };
    report.line(
        "trained",
        format_args!("{} steps in {seconds:.1} s, saved {state} the optimizer's state", grouped(steps)),
    );
}

fn add_signal(report: &mut Report, task: Task, size: &[u32], channels: usize, values: &[f32]) {
    let [least, greatest] = [f32::min, f32::max].map(|pick| values.iter().copied().fold(f32::NAN, pick));
    report.fact("kind", task.name()).set("size", size).line("size", dimensions(size)).fact("channels", channels);
    report.set("range", [least, greatest]).line("values", format_args!("{least} to {greatest}"));
}

fn add_field(report: &mut Report, spec: &FieldSpec) -> Result<()> {
    report.fact("inputs", spec.inputs).fact("outputs", spec.outputs()?).parameters(spec.parameters()?);
    Ok(())
}

/// A line for each section.
fn add_config(report: &mut Report, config: Value) {
    for (name, section) in config.as_object().into_iter().flatten().filter(|(_, section)| section.is_object()) {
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
        let varies = if cameras.iter().any(|camera| camera.lens != first.lens) { ", and others" } else { "" };
        report.line("lens", format_args!("{:?}{varies}", first.lens));
    }
}

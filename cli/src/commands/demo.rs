//! `hashfield demo`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use hashfield::file;
use hashfield::nerf::{Budget, Nerf, NerfTrainer};
use hashfield::{ColorSpace, Error, FloatPicture, Frame, Picture, Result, Scene, demo};

use super::eval;
use crate::args::{BudgetArgs, DeviceArgs};
use crate::console::{self, Meter};
use crate::outputs::{Kind, Outputs};
use crate::report::{Report, describe};
use crate::training::{self, SAVE_INTERVAL, Saving};
use crate::{files, interrupt};

const EXAMPLES: &str = "\
Examples:
  hashfield demo
  hashfield demo -o quick --seconds 10 --backend cpu

Training takes a minute on the CPU, and 10 s with larger pictures on a GPU.";

const BACKGROUND: [f32; 3] = [1.0; 3];

/// The time of one turn of the turntable.
const TURN_SECONDS: u16 = 4;

/// Ray-trace a small scene, train on it, and write held-out views and a turntable
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Demo {
    /// The folder to write to; it is made if missing
    #[arg(short, long, value_name = "DIR", default_value = "hashfield-demo")]
    output: PathBuf,
    #[command(flatten)]
    budget: BudgetArgs,
    /// The side of the pictures, in pixels [default: 128 on the CPU, 320 on a GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(8..=2048))]
    size: Option<u32>,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Demo {
    pub fn run(&self) -> Result<Report> {
        let start = Instant::now();
        let device = self.device.open()?;
        let (size, views, seconds, turntable) =
            if device.info().is_gpu { (320, 100, 10.0, 96) } else { (128, 56, 60.0, 40) };
        let [photos, model, comparison, animation] =
            ["scene", "model.safetensors", "held-out.png", "turntable.png"].map(|name| self.output.join(name));
        let frame = |number: usize| self.output.join("turntable").join(format!("{number:04}.png"));
        let outputs = Outputs::default();
        files::prepare_folder(&self.output)?;
        outputs.check(&model, Kind::Model)?;
        for path in (0..turntable).map(frame).chain([comparison.clone(), animation.clone()]) {
            outputs.check(&path, Kind::Result)?;
        }

        console::status(format_args!("ray-tracing a still life into {}", photos.display()));
        write_scene(demo::Demo::new().size(self.size.unwrap_or(size)).views(views, 6), &photos, &outputs)?;
        let scene = Scene::open(&photos)?;

        console::status(format_args!("training on {views} views, on {}", describe(&device)));
        let budget = self.budget.get().unwrap_or(Budget::Seconds(seconds));
        let mut trainer = NerfTrainer::options().budget(budget).start(&device, &scene)?;
        let mut report = Report::on(&device);
        let saving = Saving { outputs: &outputs, path: &model, interval: SAVE_INTERVAL };
        training::run_and_report(&mut trainer, start, saving, &mut report)?;
        if interrupt::is_requested() {
            outputs.report(&mut report);
            return Ok(report);
        }

        let nerf = trainer.into_model();
        eval::add_views(&mut report, &eval::views(&nerf, scene.test())?);
        outputs.write(&comparison, Kind::Result, |path| compare(&nerf, scene.test())?.save(path))?;
        report.set("held_out", comparison.display().to_string());
        report.line("held out", format_args!("{} (rendered above, true below)", comparison.display()));
        let frames = turn(&nerf, turntable, frame, &outputs)?;
        outputs.write(&animation, Kind::Result, |path| {
            file::replace(path, |file| Ok(animate(&frames, file)?)).map_err(|cause| Error::file(path, cause))
        })?;
        report.set("turntable", animation.display().to_string());
        report.line("turntable", format_args!("{} (it moves in a browser)", animation.display()));
        outputs.report(&mut report);
        Ok(report)
    }
}

/// Traces the scene elsewhere, and copies it into `folder` once all its files are known to be free.
fn write_scene(demo: demo::Demo, folder: &Path, outputs: &Outputs) -> Result<()> {
    let scratch = tempfile::tempdir().map_err(|cause| Error::file(std::env::temp_dir(), cause))?;
    demo.write(scratch.path())?;
    let traced = Scene::open(scratch.path())?;
    let place = |file: &PathBuf| folder.join(file.strip_prefix(scratch.path()).unwrap_or(file));
    // A scene of the user's there would be mixed up with this one, even if no name is the same.
    let present = Scene::open(folder).map_or(Vec::new(), |scene| scene.files().to_vec());
    traced.files().iter().map(place).chain(present).try_for_each(|path| outputs.check(&path, Kind::Result))?;
    for file in traced.files() {
        files::prepare_folder(files::folder_of(&place(file)))?;
        let copy = |path: &Path| std::fs::copy(file, path).map(drop).map_err(|cause| Error::file(path, cause));
        outputs.write(&place(file), Kind::Result, copy)?;
    }
    Ok(())
}

/// One sheet with the model's views in a row, and the frames' own pictures under them.
fn compare(nerf: &Nerf, frames: &[Frame]) -> Result<FloatPicture> {
    let rendered = frames.iter().map(|frame| Ok(nerf.render(frame.camera())?.color));
    let truths = frames.iter().map(|frame| Ok(frame.load()?.to_float()));
    let opaque = |picture: Result<FloatPicture>| Ok(picture?.on_background(BACKGROUND));
    let tiles: Vec<_> = rendered.chain(truths).map(opaque).collect::<Result<_>>()?;
    let [width, height] = tiles[0].size();
    let line = 3 * width as usize;
    let mut values = Vec::new();
    for row in tiles.chunks(frames.len()) {
        for y in 0..height as usize {
            row.iter().for_each(|tile| values.extend(&tile.values()[y * line..][..line]));
        }
    }
    FloatPicture::new([width * frames.len() as u32, 2 * height], 3, ColorSpace::Srgb, values)
}

/// Renders `count` views round the scene into numbered files.
fn turn(nerf: &Nerf, count: usize, path_of: impl Fn(usize) -> PathBuf, outputs: &Outputs) -> Result<Vec<Picture>> {
    files::prepare_folder(files::folder_of(&path_of(0)))?;
    outputs.end_sequence(count, &path_of);
    let mut meter = Meter::new("rendering");
    let render = |(number, camera)| {
        meter.count(number, count);
        let picture = nerf.render(camera)?.color.on_background(BACKGROUND).to_picture();
        outputs.write(&path_of(number), Kind::Result, |path| picture.save(path)).map(|()| picture)
    };
    nerf.orbit(count).iter().enumerate().map(render).collect()
}

/// Writes an animated PNG that loops.
fn animate(frames: &[Picture], file: &mut dyn Write) -> Result<(), png::EncodingError> {
    let [width, height] = frames[0].size();
    let mut encoder = png::Encoder::new(file, width, height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_animated(frames.len() as u32, 0)?;
    encoder.set_frame_delay(TURN_SECONDS, frames.len() as u16)?;
    let mut writer = encoder.write_header()?;
    frames.iter().try_for_each(|frame| writer.write_image_data(frame.pixels().as_flattened()))?;
    writer.finish()
}

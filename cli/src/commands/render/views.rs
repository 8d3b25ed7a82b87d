//! Views of a radiance field or a surface.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use hashfield::export::Film;
use hashfield::nerf::Nerf;
use hashfield::{Camera, CameraPath, Error, RenderOptions, Result, Scene};
use rayon::prelude::*;

use super::layers::{Layer, Layers, farthest};
use super::viewed::Viewed;
use super::{Format, Render, memory};
use crate::args::{self, name};
use crate::console::Meter;
use crate::files;
use crate::interrupt::{self, Deferral};
use crate::outputs::{Kind, Outputs};
use crate::report::Report;
use crate::task::Task;

/// Colour with alpha, opacity and depth.
const VIEW_CHANNELS: usize = 6;

#[derive(Args)]
#[command(next_help_heading = "Radiance fields and surfaces")]
pub struct ViewArgs {
    /// Render each camera of this pose file, camera path or scene; the photos need not exist
    #[arg(long, value_name = "FILE", conflicts_with_all = ["orbit", "fly"])]
    cameras: Option<PathBuf>,
    /// Render N views on a closed path among the training cameras, or around a distance field
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    orbit: Option<u32>,
    /// Render N views on a smooth flight past the training photos
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=100_000), conflicts_with = "orbit")]
    fly: Option<u32>,
    /// Show a scene that moves at this time [default: each camera's own, or else from the first to the last]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    time: Option<f64>,
    /// A film's frames in each second [default: 30]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    fps: Option<f64>,
    /// Show only this box, in the input's coordinates
    #[arg(long, value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = args::crop, allow_hyphen_values = true)]
    crop: Option<[[f64; 3]; 2]>,
    /// The samples in each pixel; more smooth its edges [default: as many as the model's detail needs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    spp: Option<u32>,
    /// Shrink the views by this factor
    #[arg(long, value_name = "K", value_parser = args::positive, conflicts_with = "size")]
    downscale: Option<u32>,
    /// What to write for each view [default: color,opacity,depth; for a film, color]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    layers: Vec<Layer>,
    /// What shows where the model holds nothing: black, white or #rrggbb [default: as in the photos]
    #[arg(long, value_name = "COLOR", value_parser = color)]
    background: Option<[f32; 3]>,
}

impl ViewArgs {
    /// The first of these options that was given.
    pub fn given(&self) -> Option<&'static str> {
        args::first_given([
            ("--cameras", self.cameras.is_some()),
            ("--orbit", self.orbit.is_some()),
            ("--fly", self.fly.is_some()),
            ("--time", self.time.is_some()),
            ("--fps", self.fps.is_some()),
            ("--crop", self.crop.is_some()),
            ("--spp", self.spp.is_some()),
            ("--downscale", self.downscale.is_some()),
            ("--layers", !self.layers.is_empty()),
            ("--background", self.background.is_some()),
        ])
    }

    fn layers(&self, usual: &[Layer], depth_scale: f32) -> Layers {
        let asked = if self.layers.is_empty() { usual } else { &self.layers };
        let options = self.background.map_or(RenderOptions::new(), |_| RenderOptions::new().transparent());
        let options = self.spp.map_or(options, |_| options.point_sampled());
        Layers {
            wanted: Layer::value_variants().iter().copied().filter(|layer| asked.contains(layer)).collect(),
            options: self.crop.map_or(options, |[low, high]| options.crop(low, high)),
            samples: self.spp.unwrap_or(1),
            background: self.background,
            depth_scale,
        }
    }
}

impl Render {
    pub(super) fn views(&self, task: Task) -> Result<Report> {
        let film = self.film()?;
        self.format(task, &[Format::Png, Format::Exr], self.format)?;
        let (device, outputs) = (self.device.open()?, self.outputs());
        let model = Viewed::load(&device, &self.model, task)?;
        let format = self.format.unwrap_or(if model.as_nerf().is_some_and(Nerf::is_hdr) && film.is_none() {
            Format::Exr
        } else {
            Format::Png
        });
        let (names, cameras) = self.cameras(&model, &outputs)?;
        let sizes: HashSet<_> = cameras.iter().map(|camera| camera.size).collect();
        sizes.iter().try_for_each(|size| memory::check(&device, size, VIEW_CHANNELS))?;

        let usual = if film.is_some() { &[Layer::Color][..] } else { &[Layer::Color, Layer::Opacity, Layer::Depth] };
        let layers =
            self.views.layers(usual, if format == Format::Png { farthest(model.bounds(), &cameras) } else { 1.0 });
        match film {
            Some(_) if sizes.len() > 1 => {
                return Err(Error::invalid("the views differ in size: give the film a --size"));
            }
            Some(film) => self.write_film(film, &model, &cameras, &layers, &outputs)?,
            None => self.write_frames((names, format), &model, &cameras, &layers, &outputs)?,
        }
        let mut report = Report::on(&device);
        report.set("task", task).fact("views", cameras.len());
        report.fact("files", film.map_or(cameras.len() * layers.wanted.len(), |_| 1));
        if layers.wanted.iter().any(|layer| layer.is_depth()) {
            report.set("depth_scale", layers.depth_scale);
            report.line("depth", format_args!("a value of 1 is {} of the input's units", layers.depth_scale));
        }
        outputs.report(report.path("output", &self.output));
        Ok(report)
    }

    /// The film that the output is named as, if the options suit that; or else checks that they suit a folder.
    fn film(&self) -> Result<Option<Film>> {
        let ViewArgs { cameras, orbit, fly, fps, layers, .. } = &self.views;
        if cameras.is_none() && orbit.is_none() && fly.is_none() {
            return Err(Error::invalid("say which views to render, with --cameras FILE, --orbit N or --fly N"));
        }
        let is_file = files::is_named_as_file(&self.output);
        let cause = match is_file && Film::WRITES.contains(&files::extension(&self.output).as_str()) {
            true if layers.len() > 1 => "a film shows one of the --layers",
            true if self.format.is_some() => "--format is for frames in a folder, and a film's is in its name",
            true => return Film::new(fps.unwrap_or(30.0)).map(Some),
            false if is_file => {
                "views are written into a folder or a film (.mp4, .mov, .mkv, .webm, .gif), and this is the name of another \
                 file; end it in / to have it a folder"
            }
            false if fps.is_some() => "--fps is for a film, and this is a folder",
            false => return Ok(None),
        };
        Err(Error::file(&self.output, cause))
    }

    fn write_film(
        &self,
        film: Film,
        model: &Viewed,
        cameras: &[Camera],
        layers: &Layers,
        outputs: &Outputs,
    ) -> Result<()> {
        outputs.check(&self.output, Kind::Result)?;
        files::prepare_folder(files::folder_of(&self.output))?;
        // So that stopping leaves no half-written file.
        let (deferral, mut meter) = (Deferral::begin(), Meter::new("rendering"));
        let frames = cameras.iter().enumerate().map(|(view, camera)| {
            meter.count(view, cameras.len());
            if interrupt::is_requested() { Err(Error::invalid("interrupted")) } else { layers.frame(model, camera) }
        });
        let written = outputs.write(&self.output, Kind::Result, |path| film.save(path, frames));
        drop(deferral);
        interrupt::exit_if_requested();
        written
    }

    fn write_frames(
        &self,
        (names, format): (Option<Vec<String>>, Format),
        model: &Viewed,
        cameras: &[Camera],
        layers: &Layers,
        outputs: &Outputs,
    ) -> Result<()> {
        let digits = cameras.len().to_string().len().max(4);
        let path = |layer: Layer, view: usize| {
            let view = names.as_ref().map_or_else(|| format!("{view:0digits$}"), |names| names[view].clone());
            self.output.join(format!("{}_{view}.{}", name(layer), name(format)))
        };
        for &layer in &layers.wanted {
            (0..cameras.len()).try_for_each(|view| outputs.check(&path(layer, view), Kind::Result))?;
        }
        files::prepare_folder(&self.output)?;
        let mut meter = Meter::new("rendering");
        for (view, camera) in cameras.iter().enumerate() {
            meter.count(view, cameras.len());
            let pictures = layers.render(model, camera)?;
            // So that stopping leaves no half-written file among the frames.
            let deferral = Deferral::begin();
            layers.wanted.par_iter().zip(&pictures).try_for_each(|(&layer, picture)| {
                outputs.write(&path(layer, view), Kind::Result, |path| layers.save(layer, picture, path))
            })?;
            drop(deferral);
            interrupt::exit_if_requested();
        }
        if names.is_none() {
            layers.wanted.iter().for_each(|&layer| outputs.end_sequence(cameras.len(), |view| path(layer, view)));
        }
        Ok(())
    }

    fn flight(&self, model: &Viewed, count: u32) -> Result<Vec<Camera>> {
        let photos = model.as_nerf().map(Nerf::cameras).unwrap_or_default();
        let first = photos.first().ok_or_else(|| {
            Error::file(
                &self.model,
                "--fly needs the places of the photos, which this model does not hold; use --orbit",
            )
        })?;
        let path = CameraPath::flight(&photos, f64::from(count - 1))?;
        Ok((0..count).map(|frame| path.camera(frame.into(), first.size)).collect())
    }

    /// The views' names and cameras. They have no names, and are numbered, unless those of their photos tell them apart.
    fn cameras(&self, model: &Viewed, outputs: &Outputs) -> Result<(Option<Vec<String>>, Vec<Camera>)> {
        let (names, mut cameras): (Vec<_>, Vec<_>) = match (&self.views.cameras, self.views.fly) {
            (Some(file), _) => {
                let named = Scene::open_cameras_for(model.bounds(), file, model.orbit(1)[0].size)?;
                outputs.reading([file]);
                outputs.reading(Scene::files_of(file).unwrap_or_default());
                let stem = |name: &str| Path::new(name).file_stem().unwrap_or_default().display().to_string();
                let (names, given): (_, Vec<_>) = named.into_iter().map(|(name, camera)| (stem(&name), camera)).unzip();
                (names, model.as_nerf().map(|nerf| nerf.recalibrated(&given)).transpose()?.unwrap_or(given))
            }
            (None, Some(count)) => (Vec::new(), self.flight(model, count)?),
            (None, None) => (Vec::new(), model.orbit(self.views.orbit.unwrap_or(1) as usize)),
        };
        let (times, last_view) = (model.as_nerf().and_then(Nerf::times), cameras.len().saturating_sub(1).max(1));
        if self.views.time.is_some() && times.is_none() {
            return Err(Error::file(&self.model, "--time was given, but this model does not move"));
        }
        if let Some((time, [first, last])) =
            self.views.time.zip(times).filter(|(time, it)| *time < it[0] || *time > it[1])
        {
            log::warn!("--time {time} is outside the model's times, from {first} to {last}; the nearest is shown");
        }
        for (view, camera) in cameras.iter_mut().enumerate() {
            let played = times.map(|[first, last]| first + (last - first) * view as f64 / last_view as f64);
            camera.time = self.views.time.or(camera.time).or(played);
        }
        let distinct: HashSet<_> =
            names.iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect();
        let names = (distinct.len() == cameras.len()).then_some(names);
        let sized = |camera: Camera| match &self.size {
            Some(size) => reframed(camera, size.axes("--size")?),
            None => camera.downscaled(self.views.downscale.unwrap_or(1)),
        };
        Ok((names, cameras.into_iter().map(sized).collect::<Result<_>>()?))
    }
}

/// The camera with another size, undistorted: its height is scaled, and its width then cut or extended.
fn reframed(camera: Camera, size: [u32; 2]) -> Result<Camera> {
    let scale = f64::from(size[1]) / f64::from(camera.size[1]);
    let mut framed = camera;
    framed.size = size;
    framed.focal = camera.focal.map(|focal| focal * scale);
    framed.principal = [0, 1].map(|axis| {
        (camera.principal[axis] - f64::from(camera.size[axis]) / 2.0) * scale + f64::from(size[axis]) / 2.0
    });
    framed.validate().map(|()| framed)
}

fn color(text: &str) -> Result<[f32; 3], &'static str> {
    let digits = match text {
        "black" => "000000",
        "white" => "ffffff",
        _ => text.strip_prefix('#').unwrap_or(text),
    };
    let is_hex = digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    let word = u32::from_str_radix(digits, 16).ok().filter(|_| is_hex);
    let [_, rgb @ ..] = word.ok_or("it must be black, white or #rrggbb")?.to_be_bytes();
    Ok(rgb.map(|byte| f32::from(byte) / 255.0))
}

//! Views of a radiance field or a surface.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use hashfield::file;
use hashfield::nerf::{Nerf, Rendering};
use hashfield::sdf::Sdf;
use hashfield::{Bounds, Camera, Device, Error, FloatPicture, RenderOptions, Result, Scene};
use rayon::prelude::*;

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
    #[arg(long, value_name = "FILE", conflicts_with = "orbit")]
    cameras: Option<PathBuf>,
    /// Render N views on a closed path among the training cameras, or around a distance field
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    orbit: Option<u32>,
    /// Shrink the views by this factor
    #[arg(long, value_name = "K", value_parser = args::positive, conflicts_with = "size")]
    downscale: Option<u32>,
    /// What to write for each view [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    layers: Vec<Layer>,
    /// What shows where the model holds nothing: black, white or #rrggbb [default: as in the photos]
    #[arg(long, value_name = "COLOR", value_parser = color)]
    background: Option<[f32; 3]>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layer {
    #[value(alias = "colour")]
    Color,
    Opacity,
    Depth,
}

impl ViewArgs {
    /// The first of these options that was given.
    pub fn given(&self) -> Option<&'static str> {
        args::first_given([
            ("--cameras", self.cameras.is_some()),
            ("--orbit", self.orbit.is_some()),
            ("--downscale", self.downscale.is_some()),
            ("--layers", !self.layers.is_empty()),
            ("--background", self.background.is_some()),
        ])
    }
}

/// A model that cameras can look at.
pub trait Viewed: Sized {
    fn load(device: &Device, path: &Path) -> Result<Self>;
    fn bounds(&self) -> &Bounds;
    fn orbit(&self, count: usize) -> Vec<Camera>;
    fn render(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering>;
}

macro_rules! viewed {
    ($($model:ty),*) => {$(
        impl Viewed for $model {
            fn load(device: &Device, path: &Path) -> Result<Self> {
                Self::load(device, path)
            }

            fn bounds(&self) -> &Bounds {
                self.bounds()
            }

            fn orbit(&self, count: usize) -> Vec<Camera> {
                self.orbit(count)
            }

            fn render(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering> {
                self.render_with(camera, options)
            }
        }
    )*};
}
viewed!(Nerf, Sdf);

impl Render {
    pub(super) fn views<M: Viewed>(&self, task: Task) -> Result<Report> {
        if self.views.cameras.is_none() && self.views.orbit.is_none() {
            return Err(Error::invalid("say which views to render, with --cameras FILE or --orbit N"));
        }
        let format = self.format(task, &[Format::Png, Format::Exr], self.format)?;
        if files::is_named_as_file(&self.output) {
            let cause =
                "views are written into a folder, and this is the name of a file; end it in / to have it a folder";
            return Err(Error::file(&self.output, cause));
        }
        let (device, outputs) = (self.device.open()?, self.outputs());
        let model = M::load(&device, &self.model)?;
        let (names, cameras) = self.cameras(&model, &outputs)?;
        let sizes: HashSet<_> = cameras.iter().map(|camera| camera.size).collect();
        sizes.iter().try_for_each(|size| memory::check(&device, size, VIEW_CHANNELS))?;

        let is_wanted = |layer: &&Layer| self.views.layers.is_empty() || self.views.layers.contains(layer);
        let layers: Vec<_> = Layer::value_variants().iter().filter(is_wanted).collect();
        let digits = cameras.len().to_string().len().max(4);
        let path = |layer: Layer, view: usize| {
            let view = names.as_ref().map_or_else(|| format!("{view:0digits$}"), |names| names[view].clone());
            self.output.join(format!("{}_{view}.{}", name(layer), name(format)))
        };
        for &&layer in &layers {
            (0..cameras.len()).try_for_each(|view| outputs.check(&path(layer, view), Kind::Result))?;
        }
        files::prepare_folder(&self.output)?;

        let depth_scale = if format == Format::Png { farthest(model.bounds(), &cameras) } else { 1.0 };
        let options = self.views.background.map_or(RenderOptions::new(), |_| RenderOptions::new().transparent());
        let mut meter = Meter::new("rendering");
        for (view, camera) in cameras.iter().enumerate() {
            meter.count(view, cameras.len());
            let rendering = model.render(camera, &options)?;
            // So that stopping leaves no half-written file among the frames.
            let deferral = Deferral::begin();
            layers.par_iter().try_for_each(|&&layer| {
                outputs.write(&path(layer, view), Kind::Result, |path| self.save(&rendering, layer, depth_scale, path))
            })?;
            drop(deferral);
            interrupt::exit_if_requested();
        }
        if names.is_none() {
            layers.iter().for_each(|&&layer| outputs.end_sequence(cameras.len(), |view| path(layer, view)));
        }
        let mut report = Report::on(&device);
        report.set("task", task).fact("views", cameras.len()).fact("files", cameras.len() * layers.len());
        if layers.contains(&&Layer::Depth) {
            report.set("depth_scale", depth_scale);
            report.line("depth", format_args!("a value of 1 is {depth_scale} of the input's units"));
        }
        outputs.report(report.path("output", &self.output));
        Ok(report)
    }

    /// The views' names and cameras. They have no names, and are numbered, unless those of their photos tell them apart.
    fn cameras(&self, model: &impl Viewed, outputs: &Outputs) -> Result<(Option<Vec<String>>, Vec<Camera>)> {
        let (names, cameras): (Vec<_>, Vec<_>) = match &self.views.cameras {
            Some(file) => {
                let named = Scene::open_cameras_for(model.bounds(), file, model.orbit(1)[0].size)?;
                outputs.reading([file]);
                outputs.reading(Scene::files_of(file).unwrap_or_default());
                let stem = |name: &str| Path::new(name).file_stem().unwrap_or_default().display().to_string();
                named.into_iter().map(|(name, camera)| (stem(&name), camera)).unzip()
            }
            None => (Vec::new(), model.orbit(self.views.orbit.unwrap_or(1) as usize)),
        };
        let distinct: HashSet<_> =
            names.iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect();
        let names = (distinct.len() == cameras.len()).then_some(names);
        let sized = |camera: Camera| match &self.size {
            Some(size) => reframed(camera, size.axes("--size")?),
            None => camera.downscaled(self.views.downscale.unwrap_or(1)),
        };
        Ok((names, cameras.into_iter().map(sized).collect::<Result<_>>()?))
    }

    fn save(&self, rendering: &Rendering, layer: Layer, depth_scale: f32, path: &Path) -> Result<()> {
        let Rendering { color, opacity, depth, .. } = rendering;
        match (layer, self.views.background) {
            (Layer::Color, Some(background)) => color.on_background(background).save(path),
            (Layer::Color, None) => color.save(path),
            (Layer::Opacity, _) => opacity.save(path),
            (Layer::Depth, _) if self.format == Some(Format::Exr) => depth.save(path),
            (Layer::Depth, _) => save_depth_png(depth, depth_scale, path).map_err(|cause| Error::file(path, cause)),
        }
    }
}

/// Writes 16-bit shares of `scale`, and `scale` as text, without which the levels are no distances.
fn save_depth_png(depth: &FloatPicture, scale: f32, path: &Path) -> std::io::Result<()> {
    let level = |distance: &f32| ((distance / scale * f32::from(u16::MAX)).round() as u16).to_be_bytes();
    file::replace(path, |file| {
        let [width, height] = depth.size();
        let mut encoder = png::Encoder::new(file, width, height);
        encoder.set_depth(png::BitDepth::Sixteen);
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk("depth_scale".to_owned(), scale.to_string())?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&depth.values().iter().flat_map(level).collect::<Vec<_>>())?;
        Ok(writer.finish()?)
    })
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

/// A bound on the distance from any of the cameras to any point of the box. One for all views keeps a video steady.
fn farthest(bounds: &Bounds, cameras: &[Camera]) -> f32 {
    let radius = 0.75f64.sqrt() * f64::from(bounds.aabb_scale()) / bounds.scale();
    let distance = |camera: &Camera| {
        let offsets = camera.pose.position.into_iter().zip(bounds.center()).map(|(a, b)| a - b);
        offsets.fold(0.0, f64::hypot)
    };
    (cameras.iter().map(distance).fold(0.0, f64::max) + radius) as f32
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

//! `hashfield render`.

mod layers;
mod memory;
mod viewed;
mod views;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use hashfield::fit::{Fit, Signal};
use hashfield::{Error, FloatPicture, Material, Result, Series, Volume};

use self::views::ViewArgs;
use crate::args::{self, DeviceArgs, Size, name};
use crate::files;
use crate::outputs::{Kind, Outputs};
use crate::report::{Report, dimensions};
use crate::task::Task;

const EXAMPLES: &str = "\
Examples:
  hashfield render lego.safetensors --orbit 120 --layers color --background white -o frames/
  hashfield render fox.safetensors --fly 300 --size 1920x1080 --spp 4 -o fly.mp4
  hashfield render lego.safetensors --cameras lego/transforms_test.json --format exr -o views/
  hashfield render photo.safetensors --size 3072x2048 -o larger.png
  hashfield render scan.safetensors --format npy -o out/

Each view gives color_NAME, opacity_NAME and depth_NAME. Depth is the distance along the ray: in the input's \
units in an EXR, and in a 16-bit PNG as a share of depth_scale, which is reported and is in the file's text.";

/// Render new views of a radiance field or a surface, or a fitted image or volume
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Render {
    /// A model that `hashfield train` wrote, or a snapshot of instant-ngp's
    model: PathBuf,
    /// The folder to write to; it is made if missing. Or a film (.mp4, .mov, .mkv, .webm, .gif), an image or a volume
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The files' format [default: png; exr for an image or a scene that needs it; vol for a volume, or npy if it needs f64]
    #[arg(long)]
    format: Option<Format>,
    /// The size to render at, such as 1920x1080 or 128x128x64. A view keeps its vertical field of view
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    size: Option<Size>,
    #[command(flatten)]
    views: ViewArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Png,
    Exr,
    Vol,
    Npy,
    Raw,
}

impl Render {
    pub fn run(&self) -> Result<Report> {
        use Format::{Exr, Png};
        match Task::of_model(&self.model)? {
            task @ (Task::Nerf | Task::Neus | Task::Sdf) => self.views(task),
            Task::Image => {
                let (picture, report) = self.fit::<FloatPicture, 2>(Task::Image)?;
                let formats = if picture.needs_exr() { [Exr, Png] } else { [Png, Exr] };
                self.write(Task::Image, &formats, report, |path| picture.save(path))
            }
            Task::Material => self.material(),
            Task::Series => self.series(),
            Task::Volume => {
                let (volume, report) = self.fit::<Volume, 3>(Task::Volume)?;
                self.write(Task::Volume, &formats_of(&volume), report, |path| volume.save(path))
            }
        }
    }

    fn fit<S: Signal<Size = [u32; N]>, const N: usize>(&self, task: Task) -> Result<(S, Report)> {
        if let Some(option) = self.views.given() {
            let cause = format!("{option} is for radiance fields, and this is a model of {}", task.input());
            return Err(Error::file(&self.model, cause));
        }
        let device = self.device.open()?;
        let model = Fit::<S>::load(&device, &self.model)?;
        let mut size = model.size();
        match (&self.size, task) {
            (None, _) => {}
            // Its third axis is the mip level.
            (Some(given), Task::Material) => size[..2].copy_from_slice(&given.axes::<2>("--size")?),
            (Some(given), _) => size = given.axes("--size")?,
        }
        S::count(size, model.field().outputs())?;
        memory::check(&device, &size, model.field().outputs())?;
        let mut report = Report::on(&device);
        report.set("task", task).set("size", size.as_slice()).line("size", dimensions(&size));
        Ok((model.render(size)?, report))
    }

    /// Writes each map at each mip level into the folder.
    fn material(&self) -> Result<Report> {
        if files::is_named_as_file(&self.output) {
            return Err(Error::file(&self.output, "a material's maps are written into a folder; end its name in /"));
        }
        let ((material, mut report), outputs) = (self.fit::<Material, 3>(Task::Material)?, self.outputs());
        let mut pictures = Vec::new();
        for (map, levels) in material.maps() {
            let formats = if levels[0].needs_exr() { [Format::Exr, Format::Png] } else { [Format::Png, Format::Exr] };
            let extension = name(self.format(Task::Material, &formats, self.format)?);
            for (level, picture) in levels.iter().enumerate() {
                let level = if level == 0 { String::new() } else { format!(".mip{level}") };
                pictures.push((self.output.join(format!("{map}{level}.{extension}")), picture));
            }
        }
        pictures.iter().try_for_each(|(path, _)| outputs.check(path, Kind::Result))?;
        files::prepare_folder(&self.output)?;
        pictures.iter().try_for_each(|(path, picture)| outputs.write(path, Kind::Result, |path| picture.save(path)))?;
        outputs.report(report.fact("files", pictures.len()).path("output", &self.output));
        Ok(report)
    }

    /// Writes each volume into the folder.
    fn series(&self) -> Result<Report> {
        if files::is_named_as_file(&self.output) {
            return Err(Error::file(&self.output, "a series is written into a folder; end its name in /"));
        }
        let ((series, mut report), outputs) = (self.fit::<Series, 4>(Task::Series)?, self.outputs());
        let volumes: Vec<_> = series.volumes().collect();
        let extension = name(self.format(Task::Series, &formats_of(&volumes[0]), self.format)?);
        let path = |index: usize| self.output.join(format!("volume_{index:04}.{extension}"));
        (0..volumes.len()).try_for_each(|index| outputs.check(&path(index), Kind::Result))?;
        files::prepare_folder(&self.output)?;
        for (index, volume) in volumes.iter().enumerate() {
            outputs.write(&path(index), Kind::Result, |path| volume.save(path))?;
        }
        outputs.end_sequence(volumes.len(), path);
        outputs.report(report.fact("files", volumes.len()).path("output", &self.output));
        Ok(report)
    }

    /// Saves a lone result: as the output if that is named like a file, or else inside it.
    fn write(
        &self,
        task: Task,
        formats: &[Format],
        mut report: Report,
        save: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Report> {
        let extension = files::extension(&self.output);
        let implied = Format::from_str(&extension, false).ok();
        let format = self.format(task, formats, self.format.or(implied))?;
        let path = if implied == Some(format) {
            self.output.clone()
        } else if implied.is_some() || files::is_named_as_file(&self.output) {
            return Err(Error::file(
                &self.output,
                format!("the format is {}, which this name does not suit", name(format)),
            ));
        } else {
            self.output.join(format!("{}.{}", task.name(), name(format)))
        };
        let outputs = self.outputs();
        files::prepare_folder(files::folder_of(&path))?;
        outputs.check(&path, Kind::Result)?;
        outputs.write(&path, Kind::Result, save)?;
        outputs.report(&mut report);
        report.set("files", 1).path("output", &path);
        Ok(report)
    }

    fn outputs(&self) -> Outputs {
        let outputs = Outputs::default();
        outputs.reading([&self.model]);
        outputs
    }

    /// The format that is `asked` for if it is among the task's `formats`, or the first of them.
    fn format(&self, task: Task, formats: &[Format], asked: Option<Format>) -> Result<Format> {
        let format = asked.unwrap_or(formats[0]);
        if formats.contains(&format) {
            return Ok(format);
        }
        let allowed = formats.iter().copied().map(name).collect::<Vec<_>>().join(", ");
        let cause =
            format!("a model of {} cannot be rendered as {}: choose from {allowed}", task.input(), name(format));
        Err(Error::file(&self.model, cause))
    }
}

/// What a volume can be written as, the best first.
fn formats_of(volume: &Volume) -> [Format; 3] {
    use Format::{Npy, Raw, Vol};
    if volume.values_f64().is_some() { [Npy, Vol, Raw] } else { [Vol, Npy, Raw] }
}

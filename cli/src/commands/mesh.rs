//! `hashfield mesh`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use hashfield::export::AssetOptions;
use hashfield::nerf::Nerf;
use hashfield::sdf::Sdf;
use hashfield::{Error, MeshOptions, Result};

use crate::args::{self, DeviceArgs};
use crate::outputs::{Kind, Outputs};
use crate::report::{Report, describe};
use crate::task::Task;
use crate::{console, files, surfaces};

const EXAMPLES: &str = "\
Examples:
  hashfield mesh fox.safetensors -o fox.glb --triangles 50000 --texture 2048
  hashfield mesh fox.safetensors -o start.ply --points 200000
  hashfield mesh lego.safetensors -o lego.ply --resolution 512 --min-piece 0.01
  hashfield mesh scan.safetensors -o head.ply --crop -1,0.5,-1,1,2,1

The mesh is in the input's coordinates. A model of photos gives it colours, and stands upright in a GLB. \
It is closed, except that --triangles and --texture leave out what no photo shows.";

/// Turn a radiance field, a NeuS or a signed distance field into a mesh
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Mesh {
    /// A model that `hashfield train` wrote, or a snapshot of instant-ngp's
    model: PathBuf,
    /// The file to write: .ply, .obj or .glb
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Simplify the mesh to at most this many triangles
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    triangles: Option<u32>,
    /// Bake the colours of a model of photos into a texture this wide and high
    #[arg(long, value_name = "PIXELS", allow_negative_numbers = true)]
    texture: Option<u32>,
    /// Write this many points with normals and colours, in place of triangles
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000_000), conflicts_with_all = ["triangles", "texture"])]
    points: Option<u32>,
    /// The cells along the box's longest side [default: 256; 512 for a cut-out object with --triangles or --texture]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    resolution: Option<u32>,
    /// The box to mesh, in the input's coordinates [default: the one around the subject]
    #[arg(long, value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = args::crop, allow_hyphen_values = true)]
    crop: Option<[[f64; 3]; 2]>,
    /// Remove the pieces with less than this share of the largest one's volume; 1 keeps only that
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, allow_negative_numbers = true)]
    min_piece: f64,
    /// For a radiance field, the density at the surface; lower is fuller [default: to suit the model]
    #[arg(long, value_name = "D", allow_negative_numbers = true)]
    density: Option<f32>,
    /// Mesh a scene that moves at this time [default: half-way]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    time: Option<f64>,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Mesh {
    pub fn run(&self) -> Result<Report> {
        let options =
            self.resolution.into_iter().fold(MeshOptions::new(), MeshOptions::resolution).min_piece(self.min_piece);
        let options = self.crop.map_or(options, |[low, high]| options.crop(low, high));
        let options = self.density.map_or(options, |density| options.density(density));
        let asset = self.triangles.into_iter().fold(AssetOptions::new().surface(options), AssetOptions::triangles);
        let asset = self.texture.into_iter().fold(asset, AssetOptions::texture);
        asset.validate()?;
        if !hashfield::Mesh::WRITES.contains(&files::extension(&self.output).as_str()) {
            return Err(Error::file(&self.output, "a mesh's name must end in .ply, .obj or .glb"));
        }
        if self.texture.is_some() && files::extension(&self.output) == "ply" {
            return Err(Error::file(&self.output, "a PLY file holds no texture: write .glb or .obj"));
        }
        let task = Task::of_model(&self.model)?;
        if self.texture.is_some() && task == Task::Sdf {
            return Err(Error::file(
                &self.model,
                "--texture is for a model of photos, and a distance field has no colours",
            ));
        }
        if self.time.is_some() && task == Task::Sdf {
            return Err(Error::file(&self.model, "--time was given, but this model does not move"));
        }
        if task.is_flat() {
            let cause = format!("this is a model of {}, and only nerf, neus and sdf have a surface", task.input());
            return Err(Error::file(&self.model, cause));
        }
        let outputs = Outputs::default();
        outputs.reading([&self.model]);
        outputs.check(&self.output, Kind::Result)?;
        files::prepare_folder(files::folder_of(&self.output))?;

        let (device, start) = (self.device.open()?, Instant::now());
        console::status(format_args!("meshing on {}", describe(&device)));
        let photographed = || {
            let mut model = Nerf::load(&device, &self.model)?;
            self.time.map_or(Ok(()), |time| model.set_time(time)).map(|()| model)
        };
        let mesh = match (task, self.points) {
            (Task::Sdf, Some(count)) => Sdf::load(&device, &self.model)?.mesh(&options)?.sample(count),
            (Task::Sdf, None) => {
                Sdf::load(&device, &self.model)?.mesh(&options)?.simplified(self.triangles.unwrap_or(u32::MAX))?
            }
            (_, Some(count)) => asset.points(&photographed()?, count)?,
            (_, None) => asset.mesh(&photographed()?)?,
        };
        outputs.write_all(&mesh.encode(&self.output)?)?;
        let mut report = Report::on(&device);
        surfaces::add_mesh(report.set("task", task), &mesh);
        report.set("seconds", start.elapsed().as_secs_f64()).path("output", &self.output).file_size(&self.output)?;
        outputs.report(&mut report);
        Ok(report)
    }
}

//! From what the visitor gave to a model, or to its training.

use std::path::{Path, PathBuf};

use hashfield::demo::Demo;
use hashfield::file::{self, VirtualFolder};
use hashfield::fit::{Fit, FitOptions};
use hashfield::nerf::{Nerf, NerfOptions};
use hashfield::sdf::{Sdf, SdfOptions};
use hashfield::train::{Budget, Config, Kind, Options};
use hashfield::{Checkpoint, Device, Error, FloatPicture, Material, Mesh, Picture, Result, Scene, Series, Volume};
use serde::Deserialize;
use serde_json::Value;
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use crate::files::{self, extension};
use crate::reports::failure;
use crate::subject::{Capture, Image, Subject};

/// What comes with an OBJ or a glTF file, besides pictures.
const COMPANIONS: [&str; 2] = ["mtl", "bin"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    budget: Budget,
    batch: Option<u32>,
    seed: Option<u32>,
    config: Option<Value>,
    /// Photos are shrunk until each has no more pixels than the first, and all together no more than the second.
    photo_pixels: [f64; 2],
    /// How many held-out photos are scored.
    held_out: usize,
    /// The side of the demo's pictures, and how many it trains on.
    demo: (u32, usize),
}

impl Settings {
    fn options<K: Kind>(&self) -> Result<Options<K>> {
        let options = self.batch.into_iter().fold(Options::new().budget(self.budget), Options::batch);
        let config = self.config.as_ref().map(|config| Config::parse(&config.to_string())).transpose()?;
        Ok(config.into_iter().fold(self.seed.into_iter().fold(options, Options::seed), Options::config))
    }
}

enum Contents {
    Demo,
    Photos(Box<Scene>),
    Image(Box<FloatPicture>),
    Mesh(Box<Mesh>),
    /// Its kind.
    Model(String),
}

/// Something to train on or to show, as far as it can be read without a device.
#[wasm_bindgen]
pub struct Input {
    contents: Contents,
    path: PathBuf,
    _folder: VirtualFolder,
}

#[wasm_bindgen]
impl Input {
    /// The still life.
    pub fn demo() -> Input {
        Self { contents: Contents::Demo, path: PathBuf::new(), _folder: VirtualFolder::new() }
    }

    /// Reads the files at these `paths`.
    pub fn read(paths: Vec<String>, blobs: Vec<Blob>) -> Result<Input, JsValue> {
        let (folder, path) = files::mount(paths.into_iter().zip(blobs).collect()).map_err(failure)?;
        Ok(Self { contents: Contents::read(&path).map_err(failure)?, path, _folder: folder })
    }

    /// `photos`, `image`, `mesh` or `model`.
    #[wasm_bindgen(getter)]
    pub fn kind(&self) -> String {
        match self.contents {
            Contents::Demo | Contents::Photos(_) => "photos",
            Contents::Image(_) => "image",
            Contents::Mesh(_) => "mesh",
            Contents::Model(_) => "model",
        }
        .into()
    }
}

impl Input {
    pub(crate) async fn start(&self, device: &Device, settings: &Settings) -> Result<Box<dyn Subject>> {
        let scene = match &self.contents {
            Contents::Demo => Demo::new().size(settings.demo.0).views(settings.demo.1, settings.held_out).scene()?,
            Contents::Photos(scene) => self.shrunk(scene, settings.photo_pixels)?,
            Contents::Image(picture) => {
                let options: FitOptions = settings.options()?;
                return Ok(Box::new(Image::new(options.start_async(device, &**picture).await?, picture)));
            }
            Contents::Mesh(mesh) => {
                let options: SdfOptions = settings.options()?;
                return Ok(Box::new(options.start_async(device, mesh).await?));
            }
            Contents::Model(kind) => return load(device, kind, &self.path),
        };
        if let skipped @ [first, ..] = &scene.report().skipped[..] {
            log::warn!("{} of the frames cannot be used. {}: {}", skipped.len(), first.name, first.cause);
        }
        let options: NerfOptions = settings.options()?;
        let spacing = scene.test().len().div_ceil(settings.held_out.max(1)).max(1);
        let held_out = scene.test().iter().step_by(spacing).cloned().collect();
        Ok(Box::new(Capture { trainer: options.start_async(device, &scene).await?, held_out }))
    }

    fn shrunk(&self, scene: &Scene, [each, all]: [f64; 2]) -> Result<Scene> {
        let areas = || scene.train().iter().map(|frame| frame.camera().size.map(f64::from)).map(|[x, y]| x * y);
        match (areas().fold(0.0, f64::max) / each).max(areas().sum::<f64>() / all).sqrt().ceil() as u32 {
            0 | 1 => Ok(scene.clone()),
            factor => {
                log::warn!("the photos are shrunk by a factor of {factor}, to suit this device");
                Scene::options().downscale(factor).open(&self.path)
            }
        }
    }
}

impl Contents {
    fn read(path: &Path) -> Result<Self> {
        if file::is_dir(path) {
            let scene = Scene::open(path).map(|scene| Self::Photos(Box::new(scene)));
            return scene.or_else(|error| Self::read(&mesh_among_companions(path).ok_or(error)?));
        }
        match extension(path).as_str() {
            name if name == "safetensors" || Checkpoint::sniff(path) => {
                Ok(Self::Model(Checkpoint::read(path)?.kind().into()))
            }
            "ingp" | "msgpack" => Ok(Self::Model("nerf".into())),
            name if Picture::READS.contains(&name) => Ok(Self::Image(Box::new(FloatPicture::open(path)?))),
            name if Mesh::READS.contains(&name) => Ok(Self::Mesh(Box::new(Mesh::open(path)?))),
            "json" => Err(Error::file(path, "poses need their photos, so choose the folder that has both")),
            _ => Err(Error::file(path, "its type is unknown")),
        }
    }
}

/// The mesh in a folder that has nothing else but what belongs to one.
fn mesh_among_companions(folder: &Path) -> Option<PathBuf> {
    let mut files = file::entries(folder).ok()?;
    files.retain(|path| {
        let name = extension(path);
        file::is_file(path) && !COMPANIONS.contains(&name.as_str()) && !Picture::READS.contains(&name.as_str())
    });
    files.pop().filter(|path| files.is_empty() && ["obj", "gltf"].contains(&extension(path).as_str()))
}

fn load(device: &Device, kind: &str, path: &Path) -> Result<Box<dyn Subject>> {
    Ok(match kind {
        "nerf" | "neus" => Box::new(Nerf::load(device, path)?),
        "sdf" => Box::new(Sdf::load(device, path)?),
        "image" => Box::new(Fit::<FloatPicture>::load(device, path)?),
        "volume" => Box::new(Fit::<Volume>::load(device, path)?),
        "series" => Box::new(Fit::<Series>::load(device, path)?),
        "material" => Box::new(Fit::<Material>::load(device, path)?),
        _ => return Err(Error::file(path, format!("the model's kind is {kind}, which has nothing to show"))),
    })
}

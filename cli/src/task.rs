//! Which task an input or a model is for.

use std::path::Path;

use clap::ValueEnum;
use hashfield::Checkpoint;
use hashfield::nerf::Nerf;
use hashfield::{Error, Material, Mesh, Picture, Result, Series, Volume};
use serde::Serialize;

use crate::files::extension;

/// The extensions of instant-ngp's snapshots.
const SNAPSHOTS: [&str; 2] = ["ingp", "msgpack"];

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Nerf,
    Neus,
    Sdf,
    Image,
    Volume,
    Series,
    Material,
}

impl Task {
    /// The kind of its checkpoints.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nerf => "nerf",
            Self::Neus => "neus",
            Self::Sdf => "sdf",
            Self::Image => "image",
            Self::Volume => "volume",
            Self::Series => "series",
            Self::Material => "material",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|task| task.name() == name)
    }

    /// What it trains on, in words.
    pub fn input(self) -> &'static str {
        match self {
            Self::Nerf | Self::Neus => "posed photos",
            Self::Sdf => "a mesh or a point cloud",
            Self::Image => "an image",
            Self::Volume => "a volume",
            Self::Series => "a series of volumes",
            Self::Material => "a material",
        }
    }

    /// Whether its model is a fitted signal, which has no surface and no cameras.
    pub fn is_flat(self) -> bool {
        matches!(self, Self::Image | Self::Volume | Self::Series | Self::Material)
    }

    pub fn of_input(path: &Path) -> Result<Self> {
        let is_folder = path.metadata().map_err(|cause| Error::file(path, cause))?.is_dir();
        let is_llff = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("poses"));
        match extension(path).as_str() {
            _ if is_folder && Series::recognises(path) => Ok(Self::Series),
            _ if is_folder => Ok(Self::Nerf),
            _ if Material::recognises(path) => Ok(Self::Material),
            "json" | "jsonc" | "json5" | "bin" | "txt" | "npz" => Ok(Self::Nerf),
            "npy" if is_llff => Ok(Self::Nerf),
            _ if Volume::recognises(path) => Ok(Self::Volume),
            extension if Picture::READS.contains(&extension) => Ok(Self::Image),
            extension if Mesh::READS.contains(&extension) => Ok(Self::Sdf),
            _ if Self::is_model(path) => {
                Err(Error::file(path, "this is a model, and what it is trained on belongs here"))
            }
            _ => Err(Error::file(
                path,
                "its type is unknown. An input is posed photos (a folder, .json, COLMAP's files, poses_bounds.npy or cameras.npz), \
                 a mesh or point cloud (.obj, .ply, .stl, .glb, .gltf, .xyz), an image (.png, .jpg, .tif, .webp, .exr), \
                 a volume (.nrrd, .nii, .nii.gz, .tif, .vol, .npy, or bare numbers with --dims) or a material.json",
            )),
        }
    }

    pub fn of_nerf(model: &Nerf) -> Self {
        if model.is_neus() { Self::Neus } else { Self::Nerf }
    }

    /// Whether the file is named or begins as a model, sound or not.
    pub fn is_model(path: &Path) -> bool {
        let extension = extension(path);
        extension == "safetensors" || SNAPSHOTS.contains(&extension.as_str()) || Checkpoint::sniff(path)
    }

    /// The name of a model's task, or `field` for a bare one.
    pub fn kind_of_model(path: &Path) -> Result<String> {
        if SNAPSHOTS.contains(&extension(path).as_str()) && !Checkpoint::sniff(path) {
            return Ok(Self::Nerf.name().to_owned());
        }
        Ok(Checkpoint::read(path)?.kind().to_owned())
    }

    pub fn of_model(path: &Path) -> Result<Self> {
        let kind = Self::kind_of_model(path)?;
        let cause =
            || format!("the model's kind is {kind}, and this command takes nerf, neus, sdf, image, volume or material");
        Self::named(&kind).ok_or_else(|| Error::file(path, cause()))
    }
}

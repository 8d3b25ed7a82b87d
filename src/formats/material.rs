//! A material's file, which lists its maps.

use std::path::{Path, PathBuf};

use hashfield_core::config::{Document, Section};
use hashfield_core::{Error, Result};

use super::locate::{file_name, folder_of};
use crate::{ColorSpace, FloatPicture, Material};

const SPACES: [(&str, ColorSpace); 3] =
    [("srgb", ColorSpace::Srgb), ("linear", ColorSpace::Linear), ("data", ColorSpace::Data)];

struct Entry {
    name: String,
    file: PathBuf,
    space: Option<ColorSpace>,
    weight: f32,
}

impl Material {
    /// Whether a file is named as one that [`open`](Self::open) reads: its name ends in `material.json`.
    pub fn recognises(path: impl AsRef<Path>) -> bool {
        file_name(path.as_ref()).to_lowercase().ends_with("material.json")
    }

    /// Reads a JSON file that lists the maps, as `docs/fitting.md` describes, and then those.
    ///
    /// # Errors
    /// If a file is missing or malformed, or as [`with_map`](Self::with_map).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let ((entries, wraps, mip_levels), warnings) = read(path)?;
        warnings.iter().for_each(|warning| log::warn!("{}: {warning}", path.display()));
        let mut material = Self { maps: Vec::new(), wraps, mip_levels: 1 };
        for Entry { name, file, space, weight } in entries {
            let picture = FloatPicture::open(file)?;
            let picture = FloatPicture { space: space.unwrap_or(picture.space), ..picture };
            material = material.with_map(&name, picture, weight.into()).map_err(|cause| Error::file(path, cause))?;
        }
        material.with_mip_levels(mip_levels).map_err(|cause| Error::file(path, cause))
    }

    /// The pictures that [`open`](Self::open) reads for the file at `path`.
    ///
    /// # Errors
    /// If that is missing or malformed.
    pub fn files_of(path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        Ok(read(path.as_ref())?.0.0.into_iter().map(|entry| entry.file).collect())
    }
}

/// At least one map, whether they wrap, and the number of mip levels.
type Contents = (Vec<Entry>, bool, u32);

/// With a warning for each key that is ignored.
fn read(path: &Path) -> Result<(Contents, Vec<String>)> {
    let entry = |map: &mut Section| {
        let file = folder_of(path).join(map.required::<String>("file")?.replace('\\', "/"));
        let stem = file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let space = map.raw("space").map(|(value, place)| place.choice(value, &SPACES)).transpose()?;
        Ok(Entry { name: map.or("name", stem)?, file, space, weight: map.or("weight", 1.0)? })
    };
    Document::read(path)?.extract(|root| {
        let (maps, place) = root.raw("maps").ok_or_else(|| root.place().key("maps").error("is missing"))?;
        match place.array(maps, |value, place| place.object(value, entry))? {
            entries if entries.is_empty() => Err(place.error("is empty")),
            entries => Ok((entries, root.or("wrap", false)?, root.or("mip_levels", 1)?)),
        }
    })
}

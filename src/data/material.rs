//! The maps of a material, which one field can stand for.

use crate::{Error, FloatPicture, Result};

/// Over all maps, as for a volume.
const MAX_CHANNELS: usize = 64;

/// Pictures of one size that belong together, such as a surface's colour, normals and roughness.
///
/// ```no_run
/// use hashfield::{ColorSpace, FloatPicture, Material};
///
/// let normals = FloatPicture::open("normal.png")?.to_space(ColorSpace::Data);
/// let material = Material::new("albedo", FloatPicture::open("albedo.png")?, 1.0)?.with_map("normal", normals, 2.0)?;
/// let material = material.wrapping().with_mip_levels(4)?;
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Material {
    pub(crate) maps: Vec<Map>,
    pub(crate) wraps: bool,
    pub(crate) mip_levels: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Map {
    pub name: String,
    pub weight: f64,
    /// Each mip level at the full size, as a model renders them; or only the first, from which the others follow.
    pub levels: Vec<FloatPicture>,
}

impl Material {
    /// A material of one map. Its squared errors count `weight` times as much as those of a map with a weight of 1.
    ///
    /// # Errors
    /// As [`with_map`](Self::with_map).
    pub fn new(name: &str, picture: FloatPicture, weight: f64) -> Result<Self> {
        Self { maps: Vec::new(), wraps: false, mip_levels: 1 }.with_map(name, picture, weight)
    }

    /// Adds a map, which keeps its own colour space, range and extra channels.
    ///
    /// # Errors
    /// If `name` is taken or is not 1 to 64 letters, digits, `-` and `_`, the picture has another size than the first,
    /// `weight` is not from 0.001 to 1000, or there would be more than 64 channels.
    pub fn with_map(mut self, name: &str, picture: FloatPicture, weight: f64) -> Result<Self> {
        check_name(name)?;
        let size = self.maps.first().map_or(picture.size(), |first| first.levels[0].size());
        let cause = if self.maps.iter().any(|map| map.name.eq_ignore_ascii_case(name)) {
            "another has its name".to_owned()
        } else if picture.size() != size {
            format!("its size is {:?}, and that of the first is {size:?}", picture.size())
        } else if !(1e-3..=1e3).contains(&weight) {
            format!("its weight is {weight}, but must be from 0.001 to 1000")
        } else if self.channels() + columns(&picture) > MAX_CHANNELS {
            format!("with it, the material has more than {MAX_CHANNELS} channels")
        } else {
            self.maps.push(Map { name: name.into(), weight, levels: vec![picture] });
            return Ok(self);
        };
        Err(Error::invalid(format!("the map {name}: {cause}")))
    }

    /// Says that it tiles. Its model then repeats along both axes, without a seam.
    #[must_use]
    pub fn wrapping(self) -> Self {
        Self { wraps: true, ..self }
    }

    /// Has its model learn so many mip levels, each half as fine as the one before. The default is 1.
    ///
    /// # Errors
    /// If `count` is 0, or the last level would be smaller than a pixel.
    pub fn with_mip_levels(self, count: u32) -> Result<Self> {
        let [width, height, _] = self.size();
        let most = width.max(height).ilog2() + 1;
        match (1..=most).contains(&count) {
            true => Ok(Self { mip_levels: count, ..self }),
            false => {
                Err(Error::invalid(format!("{width}×{height} pixels have from 1 to {most} mip levels, not {count}")))
            }
        }
    }

    /// The width, the height and the number of mip levels.
    pub fn size(&self) -> [u32; 3] {
        let [width, height] = self.maps[0].levels[0].size();
        [width, height, self.mip_levels]
    }

    /// The number of channels in all maps.
    pub fn channels(&self) -> usize {
        self.maps.iter().map(|map| columns(&map.levels[0])).sum()
    }

    /// Each map's name and pictures, in the order of the field's outputs. A model's rendering has a picture of the full
    /// size for each mip level, and any other material has only the first.
    pub fn maps(&self) -> impl Iterator<Item = (&str, &[FloatPicture])> {
        self.maps.iter().map(|map| (map.name.as_str(), &map.levels[..]))
    }
}

/// A name becomes that of a file.
pub(crate) fn check_name(name: &str) -> Result<()> {
    match (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
        true => Ok(()),
        false => Err(Error::invalid(format!("a map's name is 1 to 64 letters, digits, - and _, not {name:?}"))),
    }
}

fn columns(picture: &FloatPicture) -> usize {
    picture.channels() + picture.format.extras.len()
}

//! What can be written of a view.

use std::path::Path;

use clap::ValueEnum;
use hashfield::nerf::Rendering;
use hashfield::{Bounds, Camera, ColorSpace, Error, FloatPicture, RenderOptions, Result, file};

use super::viewed::Viewed;
use crate::files;

/// A film shows no depth for haze of less opacity, which would flicker as specks.
const FAINT: f32 = 0.01;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Layer {
    #[value(alias = "colour")]
    Color,
    Opacity,
    /// The distance along the ray
    Depth,
    /// The distance along the camera's axis
    Z,
    /// In the input's frame, from -1 to 1 as 0 to 1
    Normals,
}

impl Layer {
    pub fn is_depth(self) -> bool {
        matches!(self, Self::Depth | Self::Z)
    }
}

/// How each view becomes pictures.
pub struct Layers {
    pub wanted: Vec<Layer>,
    pub options: RenderOptions,
    pub samples: u32,
    pub background: Option<[f32; 3]>,
    /// The distance that the brightest level of a PNG or a film stands for.
    pub depth_scale: f32,
}

impl Layers {
    /// A picture for each that is wanted.
    pub fn render(&self, model: &Viewed, camera: &Camera) -> Result<Vec<FloatPicture>> {
        let render = |options| Rendering::supersampled(camera, self.samples, |camera| model.render(camera, &options));
        let plain = (self.wanted != [Layer::Normals]).then(|| render(self.options)).transpose()?;
        let picture = |&layer| match (layer, &plain) {
            (Layer::Normals, _) | (_, None) => {
                Ok(self.backed(&render(self.options.normals())?.color)?.to_space(ColorSpace::Data))
            }
            (Layer::Color, Some(plain)) => self.backed(&plain.color),
            (Layer::Opacity, Some(plain)) => Ok(plain.opacity.clone()),
            (Layer::Depth, Some(plain)) => Ok(plain.depth.clone()),
            (Layer::Z, Some(plain)) => plain.z_depth(camera),
        };
        self.wanted.iter().map(picture).collect()
    }

    /// The first of them, as a film shows it.
    pub fn frame(&self, model: &Viewed, camera: &Camera) -> Result<FloatPicture> {
        if !self.wanted[0].is_depth() {
            return Ok(self.render(model, camera)?.swap_remove(0));
        }
        let both = Self { wanted: vec![self.wanted[0], Layer::Opacity], ..*self }.render(model, camera)?;
        let level = |(depth, &opacity): (&f32, &f32)| if opacity < FAINT { 0.0 } else { depth / self.depth_scale };
        let levels = both[0].values().iter().zip(both[1].values()).map(level).collect();
        FloatPicture::new(camera.size, 1, ColorSpace::Data, levels)
    }

    pub fn save(&self, layer: Layer, picture: &FloatPicture, path: &Path) -> Result<()> {
        match layer.is_depth() && files::extension(path) == "png" {
            true => save_depth_png(picture, self.depth_scale, path).map_err(|cause| Error::file(path, cause)),
            false => picture.save(path),
        }
    }

    fn backed(&self, color: &FloatPicture) -> Result<FloatPicture> {
        let Some(background) = self.background else { return Ok(color.clone()) };
        let behind = FloatPicture::new([1, 1], 3, ColorSpace::Srgb, background.into())?.to_space(color.space());
        Ok(color.on_background(behind.values().as_chunks().0[0]))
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

/// A bound on the distance from any of the cameras to any point of the box. One for all views keeps a video steady.
pub fn farthest(bounds: &Bounds, cameras: &[Camera]) -> f32 {
    let radius = 0.75f64.sqrt() * f64::from(bounds.aabb_scale()) / bounds.scale();
    let distance = |camera: &Camera| {
        let offsets = camera.pose.position.into_iter().zip(bounds.center()).map(|(a, b)| a - b);
        offsets.fold(0.0, f64::hypot)
    };
    (cameras.iter().map(distance).fold(0.0, f64::max) + radius) as f32
}

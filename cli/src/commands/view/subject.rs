//! What can be looked at: the model of each task, finished or in training.

use hashfield::export::AssetOptions;
use hashfield::fit::{Fit, FitTrainer, Signal};
use hashfield::nerf::{Nerf, NerfTrainer};
use hashfield::sdf::{Sdf, SdfTrainer};
use hashfield::{Camera, Error, Mesh, MeshOptions, RenderOptions, Result};

use crate::training::Trainer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    Color,
    Depth,
    Normals,
}

/// All that decides a picture, besides the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shot {
    pub camera: Camera,
    pub layer: Layer,
    /// The lowest and highest corners of what is shown, in the input's frame.
    pub crop: Option<[[f64; 3]; 2]>,
    /// Where along z a volume is cut, from 0 to 1.
    pub slice: f32,
}

/// Premultiplied sRGB and alpha. For [`Layer::Depth`], the distance comes first.
pub type Pixel = [f32; 4];

impl Shot {
    pub fn new(camera: Camera) -> Self {
        Self { camera, layer: Layer::Color, crop: None, slice: 0.5 }
    }

    /// The part of it that is `rows` high, from row `top` down.
    pub fn band(mut self, top: u32, rows: u32) -> Self {
        self.camera.size[1] = rows;
        self.camera.principal[1] -= f64::from(top);
        self
    }

    /// The bytes to show for its `pixels`. Depth runs from white to dark over the distances that are in view.
    pub fn develop(&self, mut pixels: Vec<Pixel>) -> Vec<[u8; 4]> {
        if self.layer == Layer::Depth {
            let mut depths: Vec<_> = pixels.iter().filter(|pixel| pixel[3] > 0.1).map(|pixel| pixel[0]).collect();
            // The few nearest and farthest are strays.
            let [near, far] = [1, 49].map(|fiftieths| match depths.len() {
                0 => 0.0,
                count => *depths.select_nth_unstable_by(count * fiftieths / 50, f32::total_cmp).1,
            });
            for pixel in &mut pixels {
                let grey = 1.0 - 0.8 * ((pixel[0] - near) / (far - near).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
                *pixel = [grey, grey, grey, 1.0].map(|value| value * pixel[3]);
            }
        }
        pixels.into_iter().map(|pixel| pixel.map(|value| (255.0 * value + 0.5) as u8)).collect()
    }
}

pub trait Subject: Send {
    /// The shot's pixels, row by row. Waits for the device.
    fn render(&self, shot: &Shot) -> Result<Vec<Pixel>>;

    /// Its surface within a `crop`, as `hashfield mesh` makes it by default.
    fn mesh(&self, _crop: Option<[[f64; 3]; 2]>) -> Result<Mesh> {
        Err(Error::invalid("only nerf, neus and sdf have a surface"))
    }

    fn trainer(&mut self) -> Option<&mut dyn Trainer> {
        None
    }
}

macro_rules! in_space {
    ($($model:ty: $trainer:ty => $mesh:expr),*) => {$(
        impl Subject for $model {
            fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
                let whole = RenderOptions::new().transparent().point_sampled();
                let options = shot.crop.map_or(whole, |[low, high]| whole.crop(low, high));
                let options = if shot.layer == Layer::Normals { options.normals() } else { options };
                let view = self.render_with(&shot.camera, &options)?;
                let mut pixels: Vec<Pixel> = view.color.to_space(hashfield::ColorSpace::Srgb).values().as_chunks().0.to_vec();
                if shot.layer == Layer::Depth {
                    pixels.iter_mut().zip(view.depth.values()).for_each(|(pixel, &depth)| pixel[0] = depth);
                }
                Ok(pixels)
            }

            fn mesh(&self, crop: Option<[[f64; 3]; 2]>) -> Result<Mesh> {
                $mesh(self, &crop.map_or(MeshOptions::new(), |[low, high]| MeshOptions::new().crop(low, high)))
            }
        }

        impl Subject for $trainer {
            fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
                Subject::render(self.model(), shot)
            }

            fn mesh(&self, crop: Option<[[f64; 3]; 2]>) -> Result<Mesh> {
                Subject::mesh(self.model(), crop)
            }

            fn trainer(&mut self) -> Option<&mut dyn Trainer> {
                Some(self)
            }
        }
    )*};
}
in_space!(Nerf: NerfTrainer => mesh_of_photos, Sdf: SdfTrainer => Sdf::mesh);

fn mesh_of_photos(model: &Nerf, options: &MeshOptions) -> Result<Mesh> {
    AssetOptions::new().surface(*options).mesh(model)
}

/// An image, or a slice of a volume. It lies in the plane z = 0, between the origin and `extent`, and the camera faces it
/// squarely.
pub struct Fitted<M> {
    pub model: M,
    pub extent: [f64; 3],
}

impl<S: Signal> Subject for Fitted<Fit<S>>
where
    Fit<S>: Send,
{
    fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        sample(self.model.field().inputs(), |positions| self.model.colors(positions), self.extent, shot)
    }
}

impl<S: Signal> Subject for Fitted<FitTrainer<S>>
where
    FitTrainer<S>: Send,
{
    fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        sample(self.model.field().inputs(), |positions| self.model.colors(positions), self.extent, shot)
    }

    fn trainer(&mut self) -> Option<&mut dyn Trainer> {
        Some(&mut self.model)
    }
}

/// Asks the field itself for every pixel, so zooming in shows what it makes of the space between its samples.
fn sample(
    axes: usize,
    colors: impl Fn(&[f32]) -> Result<Vec<Pixel>>,
    extent: [f64; 3],
    shot: &Shot,
) -> Result<Vec<Pixel>> {
    let Camera { size, focal, principal, pose, time, .. } = shot.camera;
    let [columns, rows] = [0, 1].map(|axis| {
        let offset = |pixel: u32| (f64::from(pixel) + 0.5 - principal[axis]) / focal[axis] * -pose.position[2];
        let places = (0..size[axis]).map(|pixel| ((pose.position[axis] + offset(pixel)) / extent[axis]) as f32);
        places.enumerate().filter(|(_, place)| (0.0..=1.0).contains(place)).collect::<Vec<_>>()
    });
    let covered = || rows.iter().flat_map(|row| columns.iter().map(move |column| (*column, *row)));
    let inputs =
        covered().flat_map(|((_, x), (_, y))| [x, y, shot.slice, time.unwrap_or(0.0) as f32].into_iter().take(axes));

    let mut pixels = vec![[0.0; 4]; size[0] as usize * size[1] as usize];
    for (((x, _), (y, _)), color) in covered().zip(colors(&inputs.collect::<Vec<_>>())?) {
        pixels[y * size[0] as usize + x] = color;
    }
    Ok(pixels)
}

#[cfg(test)]
mod tests {
    use hashfield::fit::Budget;
    use hashfield::{Backend, ColorSpace, FloatPicture};

    use super::super::navigator::Navigator;
    use super::*;

    #[test]
    fn an_image_is_shown_pixel_for_pixel_and_nothing_beside_it() -> Result<()> {
        let picture = FloatPicture::new([4, 2], 1, ColorSpace::Srgb, vec![0.0, 0.2, 0.4, 0.6, 1.0, 0.8, 0.1, 0.3])?;
        let model = Fit::train(&Backend::Cpu.open()?, &picture, Budget::Steps(150))?;
        let (image, mut navigator) = (Fitted { model, extent: [4.0, 2.0, 0.0] }, Navigator::facing(4.0, 2.0));
        let shot = Shot::new(navigator.camera([6, 2]));
        let pixels = image.render(&shot)?;
        for (row, truth) in pixels.chunks(6).zip(picture.values().chunks(4)) {
            assert_eq!([row[0], row[5]], [[0.0; 4]; 2]);
            assert!(row[1..].iter().zip(truth).all(|(pixel, grey)| (pixel[1] - grey).abs() <= 0.02), "{row:?}");
        }
        assert_eq!(image.render(&shot.band(1, 1))?, pixels[6..]);

        navigator.pan([9.0, 0.0]);
        assert_eq!(image.render(&Shot::new(navigator.camera([6, 2])))?, [[0.0; 4]; 12]);
        Ok(())
    }

    #[test]
    fn depth_spans_what_is_in_view_even_if_that_is_nothing() {
        let shot = Shot { layer: Layer::Depth, ..Shot::new(Camera::pinhole([3, 1], 1.0)) };
        let pixels = vec![[7.0, 0.0, 0.0, 1.0], [9.0, 0.0, 0.0, 1.0], [0.0; 4]];
        assert_eq!(shot.develop(pixels), [[255; 4], [51, 51, 51, 255], [0; 4]]);
        assert_eq!(shot.develop(vec![[0.0; 4]; 3]), [[0; 4]; 3]);
    }
}

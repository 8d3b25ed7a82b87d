//! What the page can show: the model of each task, finished or in training.

use async_trait::async_trait;
use hashfield::fit::{Fit, FitTrainer, Signal};
use hashfield::nerf::{Nerf, NerfTrainer, Rendering};
use hashfield::sdf::{Sdf, SdfTrainer};
use hashfield::train::{Progress, Task, TrainLoop};
use hashfield::{Bounds, Camera, Checkpoint, Error, FloatPicture, Frame, Mesh, MeshOptions, RenderOptions, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use web_time::Instant;

/// An image is scored on at most so many of its pixels along each side.
const SCORED_SIDE: usize = 128;

/// Premultiplied sRGB, alpha and distance.
pub type Pixel = [f32; 5];

#[derive(Deserialize)]
pub struct Shot {
    camera: Camera,
    normals: bool,
    /// Both from 0 to 1.
    time: f32,
    slice: f32,
}

impl Shot {
    fn options(&self) -> RenderOptions {
        let options = RenderOptions::new().transparent().point_sampled();
        if self.normals { options.normals() } else { options }
    }
}

#[async_trait(?Send)]
pub trait Subject {
    /// What the viewer needs to know of it.
    fn about(&self) -> Value;

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>>;

    async fn checkpoint(&self) -> Result<Checkpoint>;

    async fn mesh(&self, _options: &MeshOptions) -> Result<Mesh> {
        Err(Error::invalid("only a model of photos or of a shape has a surface"))
    }

    async fn train(&mut self, _seconds: f64) -> Result<Option<Progress>> {
        Ok(None)
    }

    async fn psnr(&self) -> Result<Option<f64>> {
        Ok(None)
    }
}

/// Ends with nothing queued. That stops the budget's clock, so neither pictures nor pauses count as training.
async fn train<T: Task>(trainer: &mut TrainLoop<T>, seconds: f64) -> Result<Option<Progress>> {
    let start = Instant::now();
    while start.elapsed().as_secs_f64() < seconds && !trainer.advance_async().await?.finished {}
    Ok(Some(trainer.progress_async().await?.map(drop)))
}

fn in_space(bounds: &Bounds, orbit: Vec<Camera>) -> Value {
    json!({ "center": bounds.center(), "side": bounds.scale().recip(), "orbit": orbit })
}

fn pixels(view: Rendering) -> Vec<Pixel> {
    let pixel = |(&[red, green, blue, alpha], &depth): (&[f32; 4], _)| [red, green, blue, alpha, depth];
    let color = view.color.to_space(hashfield::ColorSpace::Srgb);
    color.values().as_chunks().0.iter().zip(view.depth.values()).map(pixel).collect()
}

#[async_trait(?Send)]
impl Subject for Nerf {
    fn about(&self) -> Value {
        let mut about = in_space(self.bounds(), self.orbit(4));
        (about["moves"], about["backdrop"]) = (json!(self.times().is_some()), json!(self.backdrop()));
        about
    }

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        let mut camera = shot.camera;
        camera.time = self.times().map(|[first, last]| first + f64::from(shot.time) * (last - first));
        self.render_async(&camera, &shot.options()).await.map(pixels)
    }

    async fn checkpoint(&self) -> Result<Checkpoint> {
        self.to_checkpoint().await
    }

    async fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        self.mesh_async(options).await
    }
}

pub struct Capture {
    pub trainer: NerfTrainer,
    pub held_out: Vec<Frame>,
}

#[async_trait(?Send)]
impl Subject for Capture {
    fn about(&self) -> Value {
        self.trainer.model().about()
    }

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        Subject::render(self.trainer.model(), shot).await
    }

    async fn checkpoint(&self) -> Result<Checkpoint> {
        self.trainer.model().to_checkpoint().await
    }

    async fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        self.trainer.model().mesh_async(options).await
    }

    async fn train(&mut self, seconds: f64) -> Result<Option<Progress>> {
        train(&mut self.trainer, seconds).await
    }

    async fn psnr(&self) -> Result<Option<f64>> {
        if self.held_out.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.trainer.model().evaluate_async(&self.held_out).await?.psnr))
    }
}

#[async_trait(?Send)]
impl Subject for Sdf {
    fn about(&self) -> Value {
        in_space(self.bounds(), self.orbit(4))
    }

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        self.render_async(&shot.camera, &shot.options()).await.map(pixels)
    }

    async fn checkpoint(&self) -> Result<Checkpoint> {
        self.to_checkpoint().await
    }

    async fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        self.mesh_async(options).await
    }
}

#[async_trait(?Send)]
impl Subject for SdfTrainer {
    fn about(&self) -> Value {
        self.model().about()
    }

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        Subject::render(self.model(), shot).await
    }

    async fn checkpoint(&self) -> Result<Checkpoint> {
        self.model().to_checkpoint().await
    }

    async fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        self.model().mesh_async(options).await
    }

    async fn train(&mut self, seconds: f64) -> Result<Option<Progress>> {
        train(self, seconds).await
    }
}

/// A signal of so many `samples` lies in the plane z = 0, with a unit for each, and the camera faces it squarely.
async fn flat(
    samples: &[u32],
    shot: &Shot,
    colors: impl AsyncFn(&[f32]) -> Result<Vec<[f32; 4]>>,
) -> Result<Vec<Pixel>> {
    let Camera { size, focal, principal, pose, .. } = shot.camera;
    let [columns, rows] = [0, 1].map(|axis| {
        let offset = |pixel: u32| (f64::from(pixel) + 0.5 - principal[axis]) / focal[axis] * -pose.position[2];
        let place = |pixel| ((pose.position[axis] + offset(pixel)) / f64::from(samples[axis])) as f32;
        (0..size[axis]).map(place).enumerate().filter(|(_, place)| (0.0..=1.0).contains(place)).collect::<Vec<_>>()
    });
    let covered = || rows.iter().flat_map(|row| columns.iter().map(move |column| (*column, *row)));
    let positions =
        covered().flat_map(|((_, x), (_, y))| [x, y, shot.slice, shot.time].into_iter().take(samples.len()));
    let mut pixels = vec![Pixel::default(); size[0] as usize * size[1] as usize];
    for (((x, _), (y, _)), color) in covered().zip(colors(&positions.collect::<Vec<_>>()).await?) {
        pixels[y * size[0] as usize + x][..4].copy_from_slice(&color);
    }
    Ok(pixels)
}

#[async_trait(?Send)]
impl<S: Signal> Subject for Fit<S> {
    fn about(&self) -> Value {
        json!({ "samples": self.size().as_ref() })
    }

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        flat(self.size().as_ref(), shot, async |positions| self.colors_async(positions).await).await
    }

    async fn checkpoint(&self) -> Result<Checkpoint> {
        self.to_checkpoint().await
    }
}

pub struct Image {
    trainer: FitTrainer<FloatPicture>,
    size: [u32; 2],
    /// The centres of the pixels that are scored, and their premultiplied colours.
    positions: Vec<[f32; 2]>,
    truths: Vec<[f32; 3]>,
}

impl Image {
    pub fn new(trainer: FitTrainer<FloatPicture>, picture: &FloatPicture) -> Self {
        let (size, bytes) = (picture.size(), picture.to_picture());
        let along = |side: u32| (0..side).step_by((side as usize).div_ceil(SCORED_SIDE));
        let sample = |[x, y]: [u32; 2]| {
            let [color @ .., alpha] = bytes.pixels()[(y * size[0] + x) as usize].map(|byte| f32::from(byte) / 255.0);
            ([(x as f32 + 0.5) / size[0] as f32, (y as f32 + 0.5) / size[1] as f32], color.map(|value| value * alpha))
        };
        let (positions, truths) = along(size[1]).flat_map(|y| along(size[0]).map(move |x| [x, y])).map(sample).unzip();
        Self { trainer, size, positions, truths }
    }
}

#[async_trait(?Send)]
impl Subject for Image {
    fn about(&self) -> Value {
        json!({ "samples": self.size })
    }

    async fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        flat(&self.size, shot, async |positions| self.trainer.colors_async(positions).await).await
    }

    async fn checkpoint(&self) -> Result<Checkpoint> {
        self.trainer.model_checkpoint().await
    }

    async fn train(&mut self, seconds: f64) -> Result<Option<Progress>> {
        train(&mut self.trainer, seconds).await
    }

    /// As it is shown: on black, in sRGB up to white.
    async fn psnr(&self) -> Result<Option<f64>> {
        let colors = self.trainer.colors_async(self.positions.as_flattened()).await?;
        let pairs = colors.iter().zip(&self.truths).flat_map(|(color, truth)| color.iter().zip(truth));
        let error: f64 = pairs.map(|(shown, truth)| f64::from(shown.clamp(0.0, 1.0) - truth).powi(2)).sum();
        Ok(Some(-10.0 * (error / (3 * self.truths.len()) as f64).log10()))
    }
}

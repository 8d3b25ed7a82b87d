//! New views of a model.

mod holes;
mod resident;

use std::ops::{Add, Div, Mul, Range, Rem};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use web_time::Instant;

use glam::{Vec3, Vec4};
use serde::Serialize;

use super::Nerf;
use super::pixel::{self, CENTER, Subpixel};
use super::refine::{COLOR_VALUES, tinted};
use super::tone::Tone;
use crate::camera::device::CAMERA_WORDS;
use crate::graph::{Element, Launch, Program, Rows, Thread};
use crate::rays::{DeviceCamera, LensKinds, Ray, Rays, Sample, Steps};
use crate::{
    Array, Camera, ColorSpace, Error, FloatPicture, Frame, Graph, Real, RenderOptions, Result, RowCount, block_on,
    metrics,
};

/// The transmittance at which a ray ends.
const CUTOFF: f32 = 1e-4;

/// Pixels are rendered in square tiles of this side, because neighbouring rays read the same parameters.
const TILE: u32 = 8;

/// The most rays in one launch: enough to fill a large GPU, and few enough for a small one's watchdog.
const GPU_CHUNK: u32 = 1 << 20;
const CPU_CHUNK: u32 = 1 << 16;

/// Those of [`Ray::words`].
const RAY_COLUMNS: u32 = 8;

/// The most samples in one launch, for a model with proposals. Each takes some tens of words.
const GPU_SAMPLES: u32 = 1 << 21;
const CPU_SAMPLES: u32 = 1 << 16;

/// The words of a chunk are the camera, then these.
const FIRST_RAY: u32 = CAMERA_WORDS;
const RAYS: u32 = CAMERA_WORDS + 1;
const NEAR_STEP_CONE: u32 = CAMERA_WORDS + 2;
const CROP: u32 = CAMERA_WORDS + 5;
const COLORS: u32 = CAMERA_WORDS + 11;
const MOMENT: u32 = COLORS + COLOR_VALUES as u32;
/// These change with each pass: the [`Subpixel`], and the share of the pixel that it stands for, which for the first is
/// negative.
const SUBPIXEL: u32 = MOMENT + 1;
const WEIGHT: u32 = SUBPIXEL + 4;
const CHUNK_WORDS: u32 = WEIGHT + 1;

/// What a camera sees of a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rendering {
    /// RGBA, premultiplied: the colours are those on black. See [`FloatPicture::on_background`]. They are sRGB, or
    /// [unclipped](Nerf::is_hdr) in the space that the picture states. A model of
    /// opaque photos gives opaque views, unless they are to be [transparent](RenderOptions::transparent).
    pub color: FloatPicture,
    /// One channel, from 0 to 1.
    pub opacity: FloatPicture,
    /// One channel: the mean distance along the ray of what it meets, in the input's units. 0 where it meets nothing.
    pub depth: FloatPicture,
}

/// How well a model predicts some frames, on black.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The mean of the frames' peak signal-to-noise ratios, in dB.
    pub psnr: f64,
    /// The mean of their structural similarities.
    pub ssim: f64,
    /// The mean over the frames with depth maps of the median error in depth, along the camera's axis and in the
    /// input's units.
    pub depth_error: Option<f64>,
    /// How many frames there were.
    pub views: usize,
    /// The mean of [`Nerf::time_frame`], in milliseconds.
    pub ms_per_frame: f64,
}

impl Nerf {
    /// Renders the view of a camera that stands in the input's frame. Waits for the device.
    ///
    /// # Errors
    /// If the camera is [invalid](Camera::validate).
    pub fn render(&self, camera: &Camera) -> Result<Rendering> {
        self.render_with(camera, &RenderOptions::new())
    }

    /// As [`render`](Self::render), for a part of the model or for its normals.
    ///
    /// # Errors
    /// If the camera is [invalid](Camera::validate), or the crop is no box.
    pub fn render_with(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering> {
        block_on(self.render_async(camera, options))
    }

    /// As [`render_with`](Self::render_with), without blocking.
    pub async fn render_async(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering> {
        Ok(self.render_timed(camera, options).await?.0)
    }

    /// How long the device takes to render a view, without compiling and without the copy to the host. A GPU that has
    /// been idle may be several times slower at first.
    ///
    /// # Errors
    /// As [`render`](Self::render).
    pub fn time_frame(&self, camera: &Camera) -> Result<Duration> {
        block_on(self.in_chunks(camera, &RenderOptions::new(), async |renderer, _| renderer.run(self).await))
    }

    /// Renders each frame's view, with its [refined](Self::refined) camera, and compares it with the frame's picture
    /// and any depth map. Waits for the device.
    ///
    /// # Errors
    /// If there are no frames, or a picture cannot be loaded.
    pub fn evaluate(&self, frames: &[Frame]) -> Result<Evaluation> {
        block_on(self.evaluate_async(frames))
    }

    /// As [`evaluate`](Self::evaluate), without blocking.
    pub async fn evaluate_async(&self, frames: &[Frame]) -> Result<Evaluation> {
        self.evaluate_with(frames, &RenderOptions::new()).await
    }

    pub(super) async fn evaluate_with(&self, frames: &[Frame], options: &RenderOptions) -> Result<Evaluation> {
        if frames.is_empty() {
            return Err(Error::invalid("there are no frames to evaluate on"));
        }
        self.warn_of_mixture(frames);
        let mut means = Evaluation { psnr: 0.0, ssim: 0.0, depth_error: None, views: frames.len(), ms_per_frame: 0.0 };
        let (count, mut depth_errors) = (frames.len() as f64, Vec::new());
        for frame in &self.learnt_async().await?.applied_to(frames, &self.bounds) {
            let (Rendering { mut color, .. }, time) = self.render_timed(frame.camera(), options).await?;
            let gain = self.recipe.settings.tone().gain().filter(|_| frame.is_hdr());
            gain.into_iter().for_each(|gain| color.map_colors(|light, _| gain * light));
            let staged =
                self.backdrop_color().map(|behind| color.on_background(behind.map(|it| gain.unwrap_or(1.0) * it)));
            let scores = metrics::compare(staged.as_ref().unwrap_or(&color), &frame.load_with(gain)?)?;
            means.psnr += scores.psnr / count;
            means.ssim += scores.ssim / count;
            means.ms_per_frame += 1e3 * time.as_secs_f64() / count;
            depth_errors.extend(self.depth_error(frame).await?);
        }
        let depth_error = depth_errors.iter().map(|error| error / depth_errors.len() as f64).reduce(|a, b| a + b);
        Ok(Evaluation { depth_error, ..means })
    }

    /// What each launch of a frame takes, over all its chunks.
    pub(super) fn profile_frame(&self, camera: &Camera) -> Result<Vec<Launch>> {
        let mut launches: Vec<Launch> = Vec::new();
        block_on(self.in_chunks(camera, &RenderOptions::new(), async |renderer, _| {
            // For one of the passes, which are alike.
            renderer.queue()?;
            for (index, (label, time)) in renderer.program.profile(&[])?.into_iter().enumerate() {
                match launches.get_mut(index) {
                    Some((_, total)) => *total += time,
                    None => launches.push((label, time)),
                }
            }
            Ok(Duration::ZERO)
        }))?;
        Ok(launches)
    }

    pub(super) async fn render_timed(&self, camera: &Camera, options: &RenderOptions) -> Result<(Rendering, Duration)> {
        camera.validate()?;
        let [width, height] = camera.size;
        let pixels = width as usize * height as usize;
        let (mut color, mut opacity, mut depth) = (vec![[0.0; 4]; pixels], vec![0.0; pixels], vec![0.0; pixels]);
        let visit = async |renderer: &mut Renderer, rays: Range<u32>| {
            let time = renderer.run(self).await?;
            let blends = renderer.blends.slice_rows(0..rays.len())?.read()?.await?;
            for (ray, &[alpha, red, green, blue, distance]) in rays.zip(blends.as_chunks().0) {
                let [x, y] = pixel_of(ray, width.div_ceil(TILE));
                if x < width && y < height {
                    let at = y as usize * width as usize + x as usize;
                    opacity[at] = alpha.min(1.0);
                    color[at] = [red, green, blue, opacity[at]];
                    depth[at] =
                        if alpha > 0.0 { (f64::from(distance / alpha) / self.bounds.scale()) as f32 } else { 0.0 };
                }
            }
            Ok(time)
        };
        let time = self.in_chunks(camera, options, visit).await?;
        if options.normals {
            let to_input = self.bounds.rotation().transpose().as_mat3();
            for pixel in &mut color {
                let normal = (to_input * Vec3::from_slice(pixel)).normalize_or_zero();
                *pixel = ((0.5 + 0.5 * normal) * pixel[3]).extend(pixel[3]).into();
            }
        }
        if options.is_plain() {
            self.complete(&mut color, width as usize);
        }
        let space = if options.normals { ColorSpace::Srgb } else { self.recipe.settings.tone().space() };
        let rendering = Rendering {
            color: FloatPicture::new(camera.size, 4, space, color.into_flattened())?,
            opacity: FloatPicture::new(camera.size, 1, ColorSpace::Data, opacity)?,
            depth: FloatPicture::new(camera.size, 1, ColorSpace::Data, depth)?,
        };
        Ok((rendering, time))
    }

    /// Each ray's opacity; and its red, green and blue, or its normal, and its distance, each weighted by opacity. A
    /// `chunk` says at which moment.
    pub(super) fn blend(&self, rays: &Rays, normals: bool, chunk: Option<&Array>) -> Result<Array> {
        if self.recipe.settings.proposals == 0 {
            let [step, cone] = self.recipe.settings.render_steps();
            return rays.render("nerf_render", &self.grid, Steps::new(step).cone(cone), CUTOFF, |it| {
                shade(self, it, normals, chunk)
            });
        }
        let (samples, _) = self.propose(rays)?;
        let values = samples.map("nerf_render", &[], |sample, _| shade(self, sample, normals, chunk))?;
        Ok(samples.composite(&values, CUTOFF)?.sums().clone())
    }

    fn backdrop_color(&self) -> Option<[f32; 3]> {
        self.backdrop.map(|backdrop| backdrop.color(self.recipe.settings.tone()))
    }

    /// Makes a view opaque if the photos were. Only a surface is cut out of its backdrop.
    fn complete(&self, pixels: &mut [[f32; 4]], width: usize) {
        match self.backdrop_color().map(|color| Vec3::from(color).extend(1.0)) {
            Some(behind) if !self.is_neus() => {
                pixels.iter_mut().for_each(|pixel| *pixel = (Vec4::from(*pixel) + (1.0 - pixel[3]) * behind).into());
            }
            None if self.is_opaque => holes::fill(pixels, width),
            _ => {}
        }
    }

    /// Sets the renderer up for each run of the camera's rays in turn, and adds up what `visit` returns for them.
    async fn in_chunks(
        &self,
        camera: &Camera,
        options: &RenderOptions,
        mut visit: impl AsyncFnMut(&mut Renderer, Range<u32>) -> Result<Duration>,
    ) -> Result<Duration> {
        camera.validate()?;
        let device = self.device();
        let rays: u32 = camera.size.map(|side| side.next_multiple_of(TILE)).iter().product();
        let (settings, is_gpu) = (&self.recipe.settings, device.info().is_gpu);
        let most = match (settings.proposals, settings.proposal_samples.max(settings.ray_samples)) {
            (0, _) if is_gpu => GPU_CHUNK,
            (0, _) => CPU_CHUNK,
            (_, samples) => (if is_gpu { GPU_SAMPLES } else { CPU_SAMPLES }) / samples,
        };
        let capacity = rays.div_ceil(rays.div_ceil(most.min(device.info().max_buffer_words / RAY_COLUMNS)));
        let (lenses, normals) = (LensKinds::of([camera]), options.normals);
        let mut words = self.view_words(camera, options)?;

        let suits = |old: &Renderer| old.capacity >= capacity && old.lenses == lenses && old.normals == normals;
        let kept = self.kept_renderer().take().filter(suits);
        let mut renderer = kept.map_or_else(|| Renderer::new(self, capacity, lenses, normals), Ok)?;
        renderer.passes = match options.is_point_sampled {
            true => vec![CENTER],
            false => pixel::lattice(self.footprint, settings, &self.bounds.camera_to_grid(camera)),
        };
        let mut time = Duration::ZERO;
        for first in (0..rays).step_by(capacity as usize) {
            let count = capacity.min(rays - first);
            (words[FIRST_RAY as usize], words[RAYS as usize]) = (first, count);
            renderer.chunk.write_words(0, &words)?;
            time += visit(&mut renderer, first..first + count).await?;
        }
        *self.kept_renderer() = Some(renderer);
        Ok(time)
    }

    /// The words of a chunk that has no rays yet.
    fn view_words(&self, camera: &Camera, options: &RenderOptions) -> Result<Vec<u32>> {
        let crop = options.grid_box(&self.bounds)?.map(|corner| corner.as_vec3().to_array().map(f32::to_bits));
        let [step, cone] = self.recipe.settings.render_steps();
        let marching = [self.recipe.settings.near, step, cone].map(f32::to_bits);
        let camera = self.bounds.camera_to_grid(camera);
        let corrections = self.corrections.as_ref().filter(|_| self.recipe.refine.blend);
        let colors = corrections.map(|it| it.colors_for(&camera)).unwrap_or_default().map(f32::to_bits);
        let moment = self.moment_of(&camera).to_bits();
        Ok([&camera.to_words()[..], &[0, 0], &marching, crop.as_flattened(), &colors, &[moment]].concat())
    }

    /// That of the last view. Whoever renders takes it, so that no lock is held while the device works.
    fn kept_renderer(&self) -> MutexGuard<'_, Option<Renderer>> {
        self.renderer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The pixel of a ray, in a picture that is `across` tiles wide. For the host's integers and a kernel's.
fn pixel_of<T>(ray: T, across: T) -> [T; 2]
where
    T: Copy + Add<Output = T> + Div<Output = T> + Rem<Output = T>,
    T: Mul<u32, Output = T> + Div<u32, Output = T> + Rem<u32, Output = T>,
{
    let tile = ray / (TILE * TILE);
    [tile % across * TILE + ray % TILE, tile / across * TILE + ray / TILE % TILE]
}

/// The program that renders a chunk of rays, and its buffers.
pub(super) struct Renderer {
    capacity: u32,
    lenses: LensKinds,
    normals: bool,
    chunk: Array,
    /// One for each ray of a pixel.
    passes: Vec<Subpixel<f32>>,
    /// The means over the passes.
    blends: Array,
    program: Program,
    placement: Option<resident::Placement>,
}

impl Renderer {
    fn new(model: &Nerf, capacity: u32, lenses: LensKinds, normals: bool) -> Result<Self> {
        let (graph, chunk) =
            (Graph::new(model.device()), Array::zeros_of(model.device(), Element::U32, 1, CHUNK_WORDS as usize)?);
        let rows = Rows::counted(capacity as usize, &RowCount::at(&chunk, RAYS)?);
        let rays = graph.map("nerf_aim", rows, |thread| aim(model, thread, &chunk, &lenses).words())?;
        let pass = model.blend(&Rays::unchecked(&rays)?, normals, Some(&chunk))?;
        let blends = Array::zeros(model.device(), capacity as usize, pass.columns())?;
        let tone = (model.corrections.is_some() && model.recipe.refine.blend && !normals)
            .then(|| model.recipe.settings.tone());
        graph.for_each("nerf_expose", &rays, |thread| expose(thread, [&pass, &blends, &chunk], tone))?;
        let program = graph.compile()?;
        // On no rays, so that what a driver leaves to a kernel's first launch is not in the first frame's time.
        program.run()?;
        Ok(Self { capacity, lenses, normals, chunk, passes: Vec::new(), blends, program, placement: None })
    }

    /// Queues the chunk's passes.
    fn queue(&self) -> Result<()> {
        for (index, &Subpixel { offset: [x, y], phase, instant }) in self.passes.iter().enumerate() {
            let weight = if index == 0 { -1.0 } else { 1.0 } / self.passes.len() as f32;
            self.chunk.write_words(SUBPIXEL as usize, &[x, y, phase, instant, weight])?;
            self.program.run()?;
        }
        Ok(())
    }

    /// Renders the chunk, and says how long that took.
    async fn run(&self, model: &Nerf) -> Result<Duration> {
        let device = model.device();
        device.finish_async().await?;
        let start = Instant::now();
        self.queue()?;
        device.finish_async().await?;
        Ok(start.elapsed())
    }
}

/// Per ray: from the camera through a pixel, and only as far as anything in the crop is occupied.
fn aim<'t>(model: &Nerf, thread: Thread<'t>, chunk: &Array, lenses: &LensKinds) -> Ray<'t> {
    let chunk = thread.first(chunk);
    let camera = DeviceCamera::load(chunk, lenses);
    let across = (camera.size[0].to_int() + (TILE - 1)) / TILE;
    let pixel = pixel_of(chunk.int(FIRST_RAY) + thread.index(), across).map(|index| index.to_real() + 0.5);
    let [across, down, phase, instant] = chunk.reals(SUBPIXEL);
    let (ray, is_imaged) = camera.timed_ray([pixel[0] + across, pixel[1] + down], instant);
    let is_wanted = is_imaged & pixel[0].lt(camera.size[0]) & pixel[1].lt(camera.size[1]);
    let [near, step, cone] = chunk.reals(NEAR_STEP_CONE);
    let [low, high] = model.grid.extent(thread);
    let low = [0, 1, 2].map(|axis| low[axis].max(chunk.real(CROP + axis as u32)));
    let high = [0, 1, 2].map(|axis| high[axis].min(chunk.real(CROP + 3 + axis as u32)));
    let ray = Ray::within(ray.origin, ray.direction, near, [low, high]);
    ray.phased(phase, step, cone).only_if(is_wanted)
}

/// Per ray: adds what it found in this pass to its pixel's means. If there is a `tone`, its colour first gets the
/// view's exposure and appearance.
fn expose(thread: Thread, [pass, means, chunk]: [&Array; 3], tone: Option<Tone>) {
    let (chunk, mut found) = (thread.first(chunk), thread.row(pass).values());
    if let Some(tone) = tone {
        let [opacity, color @ ..] = tinted(thread.row(pass).reals(0), &chunk.reals::<COLOR_VALUES>(COLORS), tone);
        let brightest = if tone == Tone::Srgb { opacity } else { thread.real(f32::MAX) };
        found[1..4].copy_from_slice(&color.map(|channel| channel.clamp(0.0, brightest)));
    }
    let (weight, old) = (chunk.real(WEIGHT), thread.row(means).values());
    let new = old.into_iter().zip(found).map(|(old, found)| weight.lt(0.0).select(0.0, old) + weight.abs() * found);
    thread.row(means).set_reals(0, &new.collect::<Vec<_>>());
}

/// Per sample: its thickness, its colour or normal, and its distance.
fn shade<'t>(model: &Nerf, sample: Sample<'t>, normals: bool, chunk: Option<&Array>) -> Vec<Real<'t>> {
    let thread = sample.thread();
    let state = chunk.map_or(model.state(thread), |chunk| model.at_moment(thread.first(chunk).real(MOMENT)));
    let [thickness, color @ ..] = model.radiance.shade(state, sample).values;
    let [red, green, blue] = if normals { model.radiance.normal(state, sample.position) } else { color };
    vec![thickness, red, green, blue, sample.distance]
}

//! Pictures of a field, by sphere tracing (Hart 1996).
//!
//! Each ray walks on by the distance that the field gives. It also keeps the last points that were outside and inside,
//! and bisects between them if a step would leave that bracket, so it settles even where the field jumps. Every round
//! lists the rays that are still walking, and only those ask the field.

use std::f64::consts::TAU;

use glam::DVec3;

use super::Sdf;
use crate::camera::device::CAMERA_WORDS;
use crate::graph::{Program, Row, Thread};
use crate::nerf::Rendering;
use crate::rays::{DeviceCamera, LensKinds, Ray, Triple, dot, unit};
use crate::tasks::replay::{PIXEL_COLUMNS, Replay, Slots};
use crate::{Array, Camera, ColorSpace, FloatPicture, Graph, Pose, Real, RenderOptions, Result, block_on};

/// A ray that is still walking after so many steps is grazing the surface, and counts as a hit.
const ROUNDS: u32 = 128;
/// A ray has arrived this close to the surface, in grid space.
const TOLERANCE: f32 = 5e-5;
/// The most rays at once.
const CHUNK: u32 = 1 << 20;
/// The light that a surface gets when it is seen edge on.
const AMBIENT: f32 = 0.35;

/// The columns of a walk: a direction (3), then distances along it. A miss ends with `AT` beyond `FAR`.
const AT: u32 = 3;
const FAR: u32 = 4;
const OUTSIDE: u32 = 5;
const INSIDE: u32 = 6;
const WALK_WORDS: usize = 8;
/// The words of a view are the camera, then the first pixel of the chunk, the corners of the box, the ambient light, the
/// length of the grid's unit in the input's frame, and the sign of the distance where the camera is.
const FIRST_PIXEL: u32 = CAMERA_WORDS;
const CORNERS: u32 = CAMERA_WORDS + 1;
const LIGHT: u32 = CAMERA_WORDS + 7;
const UNIT: u32 = CAMERA_WORDS + 8;
const SIGN: u32 = CAMERA_WORDS + 9;

impl Sdf {
    /// Renders the view of a camera that stands in the input's frame. A pixel's colour is its normal, with x, y and z
    /// from −1 to 1 as red, green and blue, darkened as the surface turns away. From within what the surface
    /// encloses, such as a room, it shows the walls. Waits for the device.
    ///
    /// # Errors
    /// If the camera is [invalid](Camera::validate).
    pub fn render(&self, camera: &Camera) -> Result<Rendering> {
        self.render_with(camera, &RenderOptions::new())
    }

    /// As [`render`](Self::render), for a part of the body, or for its normals without the darkening.
    ///
    /// # Errors
    /// If the camera is [invalid](Camera::validate), or the crop is no box.
    pub fn render_with(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering> {
        block_on(self.render_async(camera, options))
    }

    /// As [`render_with`](Self::render_with), without blocking.
    pub async fn render_async(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering> {
        camera.validate()?;
        let count = camera.size[0] * camera.size[1];
        let tracer = Tracer::new(self, camera, options, count.div_ceil(count.div_ceil(CHUNK)))?;
        let mut words = Vec::new();
        for first in (0..count).step_by(tracer.pixels.rows()) {
            tracer.view.write_words(FIRST_PIXEL as usize, &[first])?;
            words.extend(tracer.run()?.read()?.await?);
        }
        let pixels = &words.as_chunks::<PIXEL_COLUMNS>().0[..count as usize];
        let colors = pixels.iter().flat_map(|pixel| &pixel[..4]).copied().collect();
        let layer = |column: usize| {
            FloatPicture::new(camera.size, 1, ColorSpace::Data, pixels.iter().map(|pixel| pixel[column]).collect())
        };
        Ok(Rendering {
            color: FloatPicture::new(camera.size, 4, ColorSpace::Srgb, colors)?,
            opacity: layer(3)?,
            depth: layer(4)?,
        })
    }

    pub(crate) fn replay(&self, pixels: u32, options: &RenderOptions) -> Result<Replay> {
        let tracer = Tracer::new(self, &self.orbit(1)[0], options, pixels)?;
        let (words, pixels) = (tracer.view.clone(), tracer.pixels.clone());
        Ok(Replay { words, slots: Slots::default(), pixels, run: Box::new(move || tracer.run().map(drop)) })
    }

    /// `count` cameras of 800 × 800 pixels that circle the body from a little above, with y up.
    pub fn orbit(&self, count: usize) -> Vec<Camera> {
        const FIELD_OF_VIEW: f64 = 0.6;
        let (center, range) = (self.place.bounds.center(), self.place.diagonal() / FIELD_OF_VIEW);
        let camera = |index: usize| {
            let (sin, cos) = (TAU * index as f64 / count as f64).sin_cos();
            let position = (DVec3::from(center) + DVec3::new(sin, 0.3, cos) * range).into();
            let turned = Pose::look_at([sin, 0.3, cos], [0.0; 3], [0.0, 1.0, 0.0]);
            Camera::pinhole([800, 800], FIELD_OF_VIEW).with_pose(Pose { position, ..turned })
        };
        (0..count).map(camera).collect()
    }
}

/// The programs that render a chunk of pixels.
struct Tracer {
    view: Array,
    pixels: Array,
    aim: Program,
    round: Program,
    shade: Program,
}

impl Tracer {
    fn new(model: &Sdf, camera: &Camera, options: &RenderOptions, rays: u32) -> Result<Self> {
        let (device, lenses) = (model.parameters.device(), LensKinds::of([camera]));
        let [low, high] = model.place.search_box().map(|corner| model.place.grid_point(corner));
        let crop = options.grid_box(&model.place.bounds)?;
        let (low, high) = (low.max(crop[0]), high.min(crop[1]));
        let corners = [low, high].map(|corner| corner.as_vec3().to_array().map(f32::to_bits));
        let light = f32::to_bits(if options.normals { 1.0 } else { AMBIENT });
        let unit = f32::to_bits(model.place.bounds.scale().recip() as f32);
        let camera = model.place.bounds.camera_to_grid(camera).to_words();
        let view = [&camera[..], &[0], corners.as_flattened(), &[light, unit, 0]].concat();
        let (walks, walking) =
            (Array::zeros(device, rays as usize, WALK_WORDS)?, Array::zeros(device, rays as usize, 1)?);
        let state = Walkers { model, lenses, view: Array::from_words(device, view.len(), &view)?, walks, walking };

        let [aim, round, shade] = [(); 3].map(|()| Graph::new(device));
        aim.for_each("sdf_side", 1, |thread| state.find_side(thread))?;
        aim.for_each("sdf_aim", &state.walks, |thread| state.aim(thread))?;
        let listed = round.import(&state.walking)?.nonzero()?;
        round.for_each("sdf_walk", &listed, |thread| state.walk(thread, &listed))?;
        let pixels = shade.map("sdf_shade", &state.walks, |thread| state.shade(thread))?;
        Ok(Self { view: state.view, pixels, aim: aim.compile()?, round: round.compile()?, shade: shade.compile()? })
    }

    /// Queues the chunk's work, and gives its pixels.
    fn run(&self) -> Result<&Array> {
        self.aim.run()?;
        (0..ROUNDS).try_for_each(|_| self.round.run())?;
        self.shade.run().map(|()| &self.pixels)
    }
}

/// The rays of a chunk, as the kernels see them.
struct Walkers<'a> {
    model: &'a Sdf,
    lenses: LensKinds,
    view: Array,
    walks: Array,
    /// For each ray, 1 if it is still walking.
    walking: Array,
}

impl Walkers<'_> {
    /// Where a ray is.
    fn position<'t>(&self, thread: Thread<'t>, walk: Row<'t>) -> Triple<'t> {
        Ray::new(DeviceCamera::load(thread.first(&self.view), &self.lenses).position, walk.reals(0)).at(walk.real(AT))
    }

    /// Once: whether the camera is within what the surface encloses.
    fn find_side(&self, thread: Thread) {
        let view = thread.first(&self.view);
        let eye = DeviceCamera::load(view, &self.lenses).position;
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let [low, high] = [CORNERS, CORNERS + 3].map(|corner| view.real(corner + axis as u32));
            low.le(eye[axis]) & eye[axis].le(high)
        });
        let is_enclosed = x & y & z & self.model.distance(eye.map(|x| x.clamp(0.0, 1.0))).lt(0.0);
        view.set_real(SIGN, is_enclosed.select(-1.0, 1.0));
    }

    /// Per ray: from the camera through the centre of a pixel, to where it enters the box.
    fn aim(&self, thread: Thread) {
        let view = thread.first(&self.view);
        let camera = DeviceCamera::load(view, &self.lenses);
        let (pixel, width) = (view.int(FIRST_PIXEL) + thread.index(), camera.size[0].to_int());
        let (direction, is_imaged) = camera.ray([pixel % width, pixel / width].map(|i| i.to_real() + 0.5));
        let corners = [view.reals(CORNERS), view.reals(CORNERS + 3)];
        let is_wanted = is_imaged & (pixel / width).lt(camera.size[1].to_int());
        let Ray { near, far, .. } =
            Ray::within(camera.position, direction, thread.real(0.0), corners).only_if(is_wanted);
        let walk = thread.row(&self.walks);
        walk.set_reals(0, &direction);
        walk.set_reals(AT, &[near, far, near, thread.real(f32::MAX)]);
        thread.row(&self.walking).set_real(0, near.le(far).select(1.0, 0.0));
    }

    /// Per ray that is `listed`: one step.
    fn walk(&self, thread: Thread, listed: &Array) {
        let ray = thread.row(listed).int(0);
        let walk = self.walks.row(ray);
        let [at, far, outside, inside] = [AT, FAR, OUTSIDE, INSIDE].map(|column| walk.real(column));
        let distance = thread.first(&self.view).real(SIGN) * self.model.distance(self.position(thread, walk));

        let is_inside = distance.lt(0.0);
        let (outside, inside) = (is_inside.select(outside, at), is_inside.select(at, inside));
        let has_arrived = distance.abs().lt(TOLERANCE) | (inside - outside).lt(TOLERANCE);
        let next = at + distance;
        let next = (outside.lt(next) & next.lt(inside)).select(next, 0.5 * (outside + inside.min(far)));
        walk.set_real(AT, has_arrived.select(at, next));
        walk.set_reals(OUTSIDE, &[outside, inside]);
        self.walking.row(ray).set_real(0, (!has_arrived & next.le(far)).select(1.0, 0.0));
    }

    /// Per ray: its pixel.
    fn shade<'t>(&self, thread: Thread<'t>) -> Vec<Real<'t>> {
        let (view, walk) = (thread.first(&self.view), thread.row(&self.walks));
        let point = self.position(thread, walk).map(|x| x.clamp(0.0, 1.0));
        let normal = unit(self.model.distance_and_slope(point).1).map(|x| x * view.real(SIGN));
        let ambient = view.real(LIGHT);
        let light = ambient + (1.0 - ambient) * dot(normal, walk.reals(0)).abs().min(1.0);
        let [red, green, blue] = normal.map(|x| (0.5 + 0.5 * x).clamp(0.0, 1.0) * light);
        let is_hit = walk.real(AT).le(walk.real(FAR));
        [red, green, blue, thread.real(1.0), walk.real(AT) * view.real(UNIT)].map(|x| is_hit.select(x, 0.0)).into()
    }
}

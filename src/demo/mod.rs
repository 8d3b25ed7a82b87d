//! A small ray-traced scene, for trying the library without any data.
//!
//! It is a still life on a round chequered table, about 2.4 units wide, at the origin with +z up.

mod moving;
mod shapes;
mod still_life;

use std::f64::consts::{PI, SQRT_2, TAU};

use hashfield_core::Result;
use rayon::prelude::*;

use self::still_life::StillLife;
use crate::data::scene::USUAL_SCALE;
use crate::{Bounds, Camera, ColorSpace, FloatPicture, Frame, Picture, Pose, Scene};

/// The cameras' horizontal field of view and distance: those of the Blender scenes, so the usual box fits.
pub(crate) const FIELD_OF_VIEW: f64 = 0.69;
const DISTANCE: f64 = 4.0;

/// Where a pixel is sampled: a rotated grid, which gives near-level and near-upright edges four shades.
const SAMPLES: [[f64; 2]; 4] = [[0.375, 0.125], [0.875, 0.375], [0.625, 0.875], [0.125, 0.625]];

/// Posed views of the demo scene.
///
/// ```
/// let scene = hashfield::demo::Demo::new().size(16).views(6, 2).scene()?;
/// assert_eq!((scene.train().len(), scene.test().len()), (6, 2));
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Demo {
    size: u32,
    train: usize,
    test: usize,
    moves: bool,
}

impl Default for Demo {
    fn default() -> Self {
        Self { size: 128, train: 56, test: 6, moves: false }
    }
}

impl Demo {
    /// 56 training views and 6 test views of 128×128 pixels, which suits a minute on a CPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the side of each square picture, in pixels.
    pub fn size(self, size: u32) -> Self {
        Self { size, ..self }
    }

    /// Sets the numbers of training and test views.
    pub fn views(self, train: usize, test: usize) -> Self {
        Self { train, test, ..self }
    }

    /// Shows another scene, in which a ball flies and a cube slides and turns, from time 0 to 1. Each view has a time of its
    /// own.
    pub fn moving(self) -> Self {
        Self { moves: true, ..self }
    }

    /// Traces all views into memory.
    ///
    /// # Errors
    /// If the size is impossible or there are no views.
    pub fn scene(&self) -> Result<Scene> {
        let [train, test] = self.splits().map(|(split, cameras)| {
            let frame = |(i, camera)| Frame::new(format!("{split}/r_{i}.png"), camera, trace(&camera)?);
            cameras.into_par_iter().enumerate().map(frame).collect::<Result<Vec<_>>>()
        });
        Ok(Scene::new(train?, test?)?.with_bounds(Bounds::new([0.0; 3], USUAL_SCALE.recip(), 1)?))
    }

    /// Training views spiral evenly over the upper hemisphere; test views form a ring between them.
    fn splits(&self) -> [(&'static str, Vec<Camera>); 2] {
        let camera = |azimuth: f64, height: f64| {
            let level = (1.0 - height * height).sqrt();
            let eye = [level * azimuth.cos(), level * azimuth.sin(), height].map(|v| v * DISTANCE);
            Camera::pinhole([self.size; 2], FIELD_OF_VIEW).with_pose(Pose::look_at(eye, [0.0; 3], [0.0, 0.0, 1.0]))
        };
        let golden_angle = PI * (3.0 - 5f64.sqrt());
        let spiral = |i: usize| camera(golden_angle * i as f64, 0.02 + 0.93 * (i as f64 + 0.5) / self.train as f64);
        let ring =
            |i: usize| camera(TAU * i as f64 / self.test as f64 - 1.0, if i.is_multiple_of(2) { 0.45 } else { 0.6 });
        let (mut train, mut test): (Vec<_>, Vec<_>) =
            ((0..self.train).map(spiral).collect(), (0..self.test).map(ring).collect());
        if self.moves {
            // In an order that has nothing to do with the cameras' heights.
            let shuffled = |i: usize| (i as f64 * SQRT_2).fract();
            let rank = |i: usize| (0..self.train).filter(|&other| shuffled(other) < shuffled(i)).count();
            (0..)
                .zip(&mut train)
                .for_each(|(i, it)| it.time = Some(rank(i) as f64 / self.train.saturating_sub(1).max(1) as f64));
            (0..).zip(&mut test).for_each(|(i, it)| it.time = Some((f64::from(i) + 0.4) / self.test as f64));
        }
        [("train", train), ("test", test)]
    }
}

/// The demo scene through any camera, anti-aliased, on a transparent background. A camera with a time sees the
/// [moving](Demo::moving) one.
///
/// # Errors
/// If the camera is [invalid](Camera::validate).
pub fn trace(camera: &Camera) -> Result<Picture> {
    camera.validate()?;
    let scene = StillLife::new();
    let [width, height] = camera.size;
    let pixel = |i: u32| {
        let rays = SAMPLES.iter().filter_map(|[x, y]| camera.ray([f64::from(i % width) + x, f64::from(i / width) + y]));
        let colors = rays.filter_map(|ray| match camera.time {
            Some(time) => moving::radiance(ray.origin.into(), ray.direction.into(), time),
            None => scene.radiance(ray.origin.into(), ray.direction.into()),
        });
        let sum: glam::DVec4 = colors.map(|color| color.extend(1.0)).sum();
        (sum / SAMPLES.len() as f64).as_vec4().to_array()
    };
    let pixels: Vec<_> = (0..width * height).into_par_iter().map(pixel).collect();
    Ok(FloatPicture::new(camera.size, 4, ColorSpace::Linear, pixels.into_flattened())?.to_picture())
}

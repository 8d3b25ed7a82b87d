//! A pixel has an area, and its colour is the mean of the rays through that.
//!
//! A field that is trained on one ray a pixel must hold the blur of the photos' pixels itself, as haze around each
//! edge, which is right only from some distances and directions. One that is trained on the mean of a few can be sharp.
//! Either way, a view with larger pixels than the field's detail needs several rays for each, or it sparkles.

use std::f32::consts::{SQRT_2, TAU};

use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::data::scene::quantile;
use crate::{Camera, Int, Real};

/// The most rays along a side of a rendered pixel.
const MAX_SIDE: f64 = 8.0;

/// Those for a pixel of a photo's size, if the model was trained on several. On lego 2 lose 0.25 dB, and 5 gain 0.08.
const SHARP_SIDE: f64 = 3.0;

/// The steps of the golden ratio's sequence, any run of which is spread evenly from 0 to 1.
const GOLDEN: f32 = 0.618_034;

/// Where and when one of a pixel's rays is.
#[derive(Clone, Copy)]
pub(super) struct Subpixel<T> {
    /// From the pixel's centre, in pixels.
    pub offset: [T; 2],
    /// The shares of a step by which its samples are shifted, and of the exposure that has passed.
    pub phase: T,
    pub instant: T,
}

impl Settings {
    /// Training ray `number` of a pixel, given three numbers that are uniform and the same for all its rays. They lie
    /// on a ring, which has the filter's variance in every direction however it is turned. Independent rays would add
    /// noise to their mean, and the loss would blur the field to lessen that.
    pub fn subpixel<'t>(&self, number: Int<'t>, [phase, turn, instant]: [Real<'t>; 3]) -> Subpixel<Real<'t>> {
        if self.pixel_rays == 1 {
            return Subpixel { offset: [phase.constant(0.0); 2], phase, instant };
        }
        let stratum = |shift: Real<'t>| {
            let share = number.to_real() / self.pixel_rays as f32 + shift;
            share - share.floor()
        };
        let (angle, radius) = (TAU * stratum(turn), SQRT_2 * self.pixel_blur);
        Subpixel {
            offset: [radius * angle.cos(), radius * angle.sin()],
            phase: stratum(phase),
            instant: stratum(instant),
        }
    }
}

/// How large the finest detail that a model has learnt is. Lengths are in grid space.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Footprint {
    /// The angle of a photo's pixel, or of the model's finest cell if that is larger.
    angle: f64,
    /// How far the cameras typically were from what they showed, and how far most were at most from the middle.
    distance: f64,
    radius: f64,
}

impl Footprint {
    /// For training `cameras` in grid space, at a typical `distance` from what they show.
    pub fn new(cameras: &[Camera], distance: f64, settings: &Settings) -> Self {
        let focal = quantile(cameras.iter().map(focal), 0.5).min(f64::from(settings.finest_resolution) * distance);
        Self { angle: focal.recip(), distance, radius: quantile(cameras.iter().map(from_middle), 0.9) }
    }

    /// How many times as large a camera's pixels are at the subject.
    fn ratio(&self, camera: &Camera) -> f64 {
        (1.0 + (from_middle(camera) - self.radius).max(0.0) / self.distance) / (focal(camera) * self.angle)
    }
}

/// The rays of each pixel of a view, whose `camera` is in grid space. They form a lattice about as fine as the model's
/// detail, with the variance that a photo from there would have if it had been taken as the others were, and shrunk.
pub(super) fn lattice(footprint: Option<Footprint>, settings: &Settings, camera: &Camera) -> Vec<Subpixel<f32>> {
    let ratio = footprint.map_or(1.0, |footprint| footprint.ratio(camera));
    let (fineness, blur) = if settings.pixel_rays > 1 { (SHARP_SIDE, settings.pixel_blur.into()) } else { (1.0, 0.0) };
    let is_blurred = camera.shutter.is_some_and(|shutter| shutter.exposure != 0.0);
    let side = (fineness * ratio).round().max(if is_blurred { 2.0 } else { 1.0 }).min(MAX_SIDE);
    let shrinking = ratio.max(1.0).powi(-2);
    let variance = (1.0 - shrinking) / 12.0 + blur * blur * shrinking;
    let (spacing, side) = ((12.0 * variance / (side * side - 1.0).max(1.0)).sqrt() as f32, side as u32);
    let subpixel = |number: u32| Subpixel {
        offset: [number % side, number / side].map(|at| spacing * (at as f32 - (side - 1) as f32 / 2.0)),
        phase: (0.5 + GOLDEN * number as f32).fract(),
        instant: (number as f32 + 0.5) / (side * side) as f32,
    };
    (0..side * side).map(subpixel).collect()
}

/// The one ray through a pixel's centre.
pub(super) const CENTER: Subpixel<f32> = Subpixel { offset: [0.0; 2], phase: 0.5, instant: 0.5 };

fn focal(camera: &Camera) -> f64 {
    camera.focal[0].max(camera.focal[1])
}

fn from_middle(camera: &Camera) -> f64 {
    camera.pose.eye().distance(DVec3::splat(0.5))
}

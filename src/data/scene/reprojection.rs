//! Whether photos with depth maps contradict the intrinsics that they were given.
//!
//! A point that a map measures has one colour in its own photo and in the neighbouring ones, if the cameras are right.
//! Then no change of their calibration brings those colours closer.

use std::collections::HashMap;

use glam::{DVec3, Vec3A};
use rayon::prelude::*;

use super::Frame;
use super::depth_map::Measured;
use super::depth_units::neighbours;
use super::stereo::Thumbnail;
use crate::Camera;
use crate::camera::calibration::{CALIBRATION_VALUES, CalibrationDelta};

/// So many maps each give so many points across and down.
const REFERENCES: usize = 24;
const LATTICE: u32 = 12;

/// A point is hidden from another photo unless that one's map has its depth, to within this factor.
const HIDDEN: f64 = 1.2;

/// The changes that are tried either way, as shares of the way from the picture's middle to its corner.
const CHANGES: [f64; 4] = [0.0125, 0.025, 0.05, 0.1];

/// The parts of a calibration that are tried, with what those are multiplied by: the zoom, the aspect, the principal
/// point, the first radial term and the shutter's sweep.
const PARTS: [(usize, f64); 7] = [(0, 1.0), (1, 1.0), (2, 1.0), (3, 1.0), (4, 1.0), (8, 5.0), (9, 5.0)];

/// Colours that differ by more than this are of different things, and those that differ by less than that are alike.
const UNRELATED: f32 = 0.2;
const ALIKE: f32 = 1.0 / 255.0;

/// A change must take this share off the differences, at so many points. Right intrinsics give up to 0.06 with noisy
/// maps or shaky poses, and a Kinect's focal length that is 5% off gives 0.09.
const LEAST_GAIN: f32 = 0.07;
const LEAST_POINTS: usize = 200;

/// Whether the photos of `frames` would agree clearly better if they, or their depth maps, or both, had other intrinsics.
pub(crate) fn contradict_their_intrinsics(frames: &[Frame]) -> bool {
    let (frames, maps): (Vec<_>, Vec<_>) = frames.iter().filter_map(|it| Some((it, it.depth.as_ref()?))).unzip();
    let (maps, pairs) = neighbours(&maps, REFERENCES, |map| map.denoised().thinned());
    let view = |(index, map): (usize, Measured)| {
        Some((index, View { camera: frames[index].camera, photo: Thumbnail::of(frames[index]).ok()?, map }))
    };
    let views: HashMap<_, _> = maps.into_par_iter().filter_map(view).collect();
    let pairs: Vec<_> =
        pairs.iter().filter_map(|[own, other]| Some(Pair::new(views.get(own)?, views.get(other)?))).collect();

    let has_shutter = frames.iter().any(|frame| frame.camera.shutter.is_some());
    let parts = &PARTS[..if has_shutter { 7 } else { 5 }];
    let deltas = parts.iter().flat_map(|&(part, unit)| {
        CHANGES.map(|change| std::array::from_fn(|index| if index == part { unit * change } else { 0.0 }))
    });
    let trials: Vec<_> = deltas.flat_map(|delta| [[delta, delta], [delta, STATED], [STATED, delta]]).collect();
    let gain = |trial: Trial| {
        let differences: Vec<_> = pairs.iter().flat_map(|pair| pair.differences(trial)).collect();
        let [stated, tried] = [0, 1].map(|side| differences.iter().map(|it| it[side]).sum::<f32>());
        if differences.len() >= LEAST_POINTS { 1.0 - tried / stated } else { 0.0 }
    };
    // Any change moves the points off the middles of their pixels, and so blurs away noise. Its opposite must do harm.
    let evidence = |trial: Trial| {
        let [forth, back] = [trial, trial.map(|delta| delta.map(|part| -part))].map(gain);
        forth.max(back).min((forth - back).abs() / 2.0)
    };
    let best = trials.into_par_iter().map(evidence).reduce(|| 0.0, f32::max);
    log::info!("other intrinsics take up to {:.1}% off the differences between the photos", 100.0 * best);
    best >= LEAST_GAIN
}

/// Changes of the photos' calibration, and of the maps'.
type Trial = [CalibrationDelta<f64>; 2];
const STATED: CalibrationDelta<f64> = [0.0; CALIBRATION_VALUES];

struct View {
    camera: Camera,
    photo: Thumbnail,
    map: Measured,
}

struct Pair<'a> {
    views: [&'a View; 2],
    /// Pixels of the first map whose points both photos show, with the colours that the stated cameras find there.
    points: Vec<([f64; 2], [Vec3A; 2])>,
    /// How much brighter the first photo is.
    exposure: Vec3A,
}

impl<'a> Pair<'a> {
    fn new(own: &'a View, other: &'a View) -> Self {
        let mut pair = Self { views: [own, other], points: Vec::new(), exposure: Vec3A::ONE };
        let (colors, there) = (pair.colors([STATED; 2]), &other.map);
        let seen = |pixel| {
            let point = measured(&own.map, &own.map.camera, pixel)?;
            let ratio = there.camera.pose.to_local(point).z / there.at(there.camera.project(point.into())?)?;
            (HIDDEN.recip()..HIDDEN).contains(&ratio).then_some((pixel, colors(pixel)?))
        };
        pair.points = own.map.lattice(LATTICE).filter_map(seen).collect();
        let [first, second] = [0, 1].map(|side| pair.points.iter().map(|it| it.1[side]).sum::<Vec3A>() + ALIKE);
        Self { exposure: first / second, ..pair }
    }

    /// For a pixel of the first map, the colours of its point in both photos.
    fn colors(&self, [photos, maps]: Trial) -> impl Fn([f64; 2]) -> Option<[Vec3A; 2]> + use<'a> {
        let (views, cameras) = (self.views, self.views.map(|view| view.camera.recalibrated(photos)));
        let sensor = views[0].map.camera.recalibrated(maps);
        move |pixel| {
            let point = measured(&views[0].map, &sensor, pixel)?;
            let color = |side: usize| views[side].photo.color(cameras[side].project(point.into())?);
            Some([color(0)?, color(1)?])
        }
    }

    /// How much each point's colours differ with the stated cameras, and in a `trial` that leaves it in view.
    fn differences(&self, trial: Trial) -> impl Iterator<Item = [f32; 2]> {
        let difference = |[own, other]: [Vec3A; 2]| own.distance(self.exposure * other).clamp(ALIKE, UNRELATED);
        let colors = self.colors(trial);
        self.points.iter().filter_map(move |&(pixel, stated)| Some([stated, colors(pixel)?].map(difference)))
    }
}

/// The point at a pixel position of a `map`, if this `camera` took it.
fn measured(map: &Measured, camera: &Camera, pixel: [f64; 2]) -> Option<DVec3> {
    let (depth, ray) = (map.at(pixel)?, camera.ray(pixel)?);
    let cosine = camera.pose.forward().dot(ray.direction.into());
    (cosine > super::LEAST_COSINE.into()).then(|| DVec3::from(ray.origin) + DVec3::from(ray.direction) * depth / cosine)
}

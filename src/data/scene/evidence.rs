//! What a scene's photos show, beyond what its files state: what surrounds the subject, and how far away it is.

use std::sync::{Arc, OnceLock};

use glam::DVec3;
use hashfield_core::Result;
use rayon::prelude::*;

use super::agreement::Trial;
use super::depths::LEAST_POINTS;
use super::doubts::{self, LEAST_AGREEMENT};
use super::light::Lighting;
use super::rig::{self, Layout, Rig, quantile};
use super::stereo::Matches;
use super::surroundings::{BackdropColor, Framing, Surroundings};
use super::{DepthMap, Depths, Frame, Hints};
use crate::Lens;

/// How many pictures are decoded to see what surrounds the subject.
const SAMPLED_PICTURES: usize = 4;

/// The most photos that stereo works on, and the most depth maps that points are taken from. Each of the others takes
/// the points of the nearest of these.
const STEREO_PHOTOS: usize = 96;

/// A depth map gives so many points across and down.
const MEASURED_POINTS: u32 = 24;

#[derive(Debug)]
pub(crate) struct Evidence {
    /// The frames to learn from, with their points, and with silhouettes as transparency. Not empty.
    pub frames: Vec<Frame>,
    /// Those that are left out, because they stand far from all the others.
    pub strays: Vec<Frame>,
    /// If some photos are of high dynamic range, the median brightness of what they show.
    pub typical_light: Option<f32>,
    /// Whether a real camera seems to have taken them, whose exposure is likely to have changed.
    pub are_photographs: bool,
    /// Whether most have a depth map, which measures more than scattered pixels.
    pub has_dense_depth: bool,
    pub(super) surroundings: Surroundings,
    backdrop: Option<BackdropColor>,
    pub(super) depths: Option<Depths>,
    pub(super) rig: Rig,
    /// What the frames' own cameras match in a [`Trial`].
    stated: OnceLock<Matches>,
}

impl Evidence {
    /// `frames` is not empty.
    pub(super) fn gather(frames: &[Frame], hints: &Hints) -> Result<Self> {
        let is_stray = rig::strays(&frames.iter().map(|frame| frame.camera).collect::<Vec<_>>());
        let (strays, mut frames): (Vec<_>, Vec<_>) = frames.iter().cloned().partition(|it| is_stray(&it.camera));

        let sample: Vec<_> = frames.iter().step_by(frames.len().div_ceil(SAMPLED_PICTURES)).cloned().collect();
        let (surroundings, typical_light, backdrop) = if frames.iter().any(Frame::is_hdr) {
            let lighting = Lighting::of(sample.par_iter().map(Frame::load_lit).collect::<Result<_>>()?);
            (lighting.surroundings, Some(lighting.typical), lighting.backdrop.map(BackdropColor::Light))
        } else {
            let surroundings = Surroundings::of(&Frame::load_all(&sample)?);
            (surroundings, None, surroundings.backdrop.map(BackdropColor::Srgb))
        };
        let has_dense_depth = has_dense_depth(&frames)?;
        frames.iter_mut().for_each(|frame| frame.is_cut_out = surroundings.has_silhouettes);
        let are_photographs = surroundings.framing == Framing::Open
            || have_points(&frames)
            || frames.iter().any(|frame| frame.photo.is_jpeg() || frame.camera.lens != Lens::Pinhole);
        if !have_points(&frames) && !moves(&frames) {
            measure_points(&mut frames)?;
        }
        let needs_points = surroundings.framing == Framing::Open && !have_points(&frames) && !moves(&frames);
        let stated =
            needs_points.then(|| find_points(&mut frames)).flatten().map_or_else(OnceLock::new, OnceLock::from);

        let depths = Depths::from_distances(frames.iter().filter_map(distances).collect()).or(hints.depths);
        let rig = Rig::of(&frames.iter().map(|frame| frame.camera).collect::<Vec<_>>(), depths);
        Ok(Self {
            frames,
            strays,
            typical_light,
            are_photographs,
            has_dense_depth,
            surroundings,
            backdrop,
            depths,
            rig,
            stated,
        })
    }

    /// The plain colour behind the subject, if it has one.
    pub fn backdrop(&self) -> Option<BackdropColor> {
        self.backdrop
    }

    /// Whether the subject stands among the rest of the world.
    pub fn has_surroundings(&self) -> bool {
        self.surroundings.framing == Framing::Open
    }

    /// Whether the photos have no transparency.
    pub fn is_opaque(&self) -> bool {
        self.surroundings.is_opaque
    }

    /// A sentence on the capture's likeliest fault, if it has one.
    pub fn doubt(&self) -> Option<String> {
        if moves(&self.frames) {
            return None;
        }
        doubts::doubt(&self.frames, self.stated(), self.depths.map(|depths| depths.typical), self.has_surroundings())
    }

    /// Whether a fair share of the photos' corners lie where the cameras say in the neighbouring photos.
    pub fn agrees(&self) -> bool {
        self.stated().reach(LEAST_AGREEMENT)
    }

    fn stated(&self) -> &Matches {
        // Not `get_or_init`, for the reason that `Scene::evidence` gives.
        if self.stated.get().is_none() {
            _ = self.stated.set(Trial::new(&self.frames).with(|camera| camera));
        }
        self.stated.wait()
    }

    /// How far a frame's camera is from what it mainly shows. `None` if nothing is known of depths.
    pub fn subject_distance(&self, frame: &Frame) -> Option<f64> {
        // The subject is in front of its background, which may well have more points.
        let distance = distances(frame).map_or(self.depths?.typical, |distances| quantile(distances, 0.25));
        let limit = self.rig.center.distance(frame.camera.pose.eye());
        Some(if self.rig.layout == Layout::Inward { distance.min(limit) } else { distance })
    }

    /// For each frame, the middle of what it mainly shows. Empty if nothing is known of depths.
    pub fn targets(&self) -> Vec<DVec3> {
        let target = |frame: &Frame| {
            let pose = frame.camera.pose;
            Some(pose.eye() + pose.forward() * self.subject_distance(frame)?)
        };
        self.frames.iter().filter_map(target).collect()
    }
}

/// Whether photos need not agree with each other, being of different times.
fn moves(frames: &[Frame]) -> bool {
    super::span(frames.iter().map(Frame::camera)).is_some()
}

/// Whether most of the frames come with points, which vouch for their cameras.
pub(super) fn have_points(frames: &[Frame]) -> bool {
    2 * frames.iter().filter(|frame| frame.points.len() >= LEAST_POINTS).count() > frames.len()
}

/// From a frame's camera to its points, if it has enough.
fn distances(frame: &Frame) -> Option<Vec<f64>> {
    let distances = frame.points.iter().map(|point| point.distance(frame.camera.pose.eye()));
    Some(distances.filter(|distance| distance.is_finite()).collect::<Vec<_>>()).filter(|it| it.len() >= LEAST_POINTS)
}

/// Gives the frames the points that stereo finds, unless they are so few that most will be chance. If every photo
/// was matched, that includes a [`Trial`] of their cameras, which is returned.
fn find_points(frames: &mut [Frame]) -> Option<Matches> {
    let chosen: Vec<_> = frames.iter().step_by(frames.len().div_ceil(STEREO_PHOTOS)).cloned().collect();
    let mut trial = Trial::new(&chosen);
    let matches = trial.match_each(&(0..chosen.len()).collect::<Vec<_>>(), |camera| camera);
    let of_references = trial.references().into_iter().map(|index| matches[index].clone());
    let stated = (chosen.len() == frames.len()).then(|| of_references.sum());
    let points: Vec<Arc<[DVec3]>> = matches.iter().map(|matches| matches.points.as_slice().into()).collect();
    let all: Matches = matches.into_iter().sum();
    log::info!("{} of {} corners in {} photos were matched by stereo", all.found, all.corners, chosen.len());
    if all.reach(LEAST_AGREEMENT) {
        share_points(frames, &chosen, &points);
    }
    stated
}

fn has_dense_depth(frames: &[Frame]) -> Result<bool> {
    let maps: Vec<_> = frames.iter().filter_map(|frame| frame.depth.as_ref()).collect();
    Ok(2 * maps.len() > frames.len() && maps[maps.len() / 2].load()?.sparse_share().is_none())
}

/// Gives the frames points of their depth maps, if most have one.
fn measure_points(frames: &mut [Frame]) -> Result<()> {
    let mapped: Vec<_> = frames.iter().filter(|frame| frame.depth.is_some()).collect();
    if 2 * mapped.len() <= frames.len() {
        return Ok(());
    }
    let chosen: Vec<_> = mapped.iter().step_by(mapped.len().div_ceil(STEREO_PHOTOS)).copied().cloned().collect();
    let points = |(frame, map): (&Frame, &DepthMap)| {
        let measured = map.load()?.within(&frame.load()?).pooled();
        Ok(measured.offsets(MEASURED_POINTS).map(|offset| map.camera.pose.eye() + offset).collect())
    };
    let points = chosen.par_iter().filter_map(|frame| Some((frame, frame.depth.as_ref()?))).map(points);
    share_points(frames, &chosen, &points.collect::<Result<Vec<_>>>()?);
    Ok(())
}

/// Gives each frame the `points` of the nearest of the `chosen` ones.
fn share_points(frames: &mut [Frame], chosen: &[Frame], points: &[Arc<[DVec3]>]) {
    for frame in frames {
        let pose = frame.camera.pose;
        let gap = |index: &usize| {
            let other = chosen[*index].camera.pose;
            // Of cameras that stand side by side, that which looks the same way.
            (other.forward().dot(pose.forward()) < 0.8, other.eye().distance(pose.eye()).to_bits())
        };
        frame.points = (0..chosen.len()).min_by_key(gap).map(|index| points[index].clone()).unwrap_or_default();
    }
}

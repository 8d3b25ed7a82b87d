//! Whether depth maps are in the units of their poses.
//!
//! Only then does a point that one map measures lie on the surface that the others do. Files seldom state their unit,
//! and poses from structure from motion have none, so every factor is tried.

use std::collections::{BTreeSet, HashMap};

use glam::DVec3;
use rayon::prelude::*;

use super::Frame;
use super::depth_map::Measured;

/// So many maps are each compared at so many points a side with the others of these ranks, counted from the nearest.
const REFERENCES: usize = 4;
const LATTICE: u32 = 14;
const NEIGHBOURS: [usize; 5] = [0, 1, 4, 16, 64];

/// Two depths agree within this share.
const TOLERANCE: f64 = 0.03;

/// The factors that are tried reach so many powers of ten either way, in so many steps for each.
const DECADES: i32 = 5;
const STEPS: i32 = 80;

/// Another factor is taken if so many times as many points agree, and more than by chance; but not one this close to 1,
/// which a wrong focal length can explain.
const LEAST_GAIN: f64 = 1.2;
const CHANCE: f64 = 30.0;
const LEAST_FACTOR: f64 = 1.15;

/// Maps are not believed if so many points hang in front of the others' surfaces for each that lies on them. A Kinect's
/// have 0.03, poses that are several degrees off give 0.3, and disparities 0.7.
const MOST_STRAYS: f64 = 0.5;

/// Puts the depth maps of `frames` into the units of their poses, or drops them if no unit fits. Says what it did.
pub(crate) fn reconcile(frames: &mut [&mut Frame]) -> Option<String> {
    if super::span(frames.iter().map(|frame| frame.camera())).is_some() {
        return None;
    }
    let overlaps = Some(Overlaps::of(frames)).filter(|overlaps| !overlaps.pairs.is_empty())?;
    let best_of = |factors: Vec<f64>| {
        let scored: Vec<_> = factors.into_par_iter().map(|factor| (factor, overlaps.score(factor))).collect();
        scored.into_iter().max_by(|a, b| a.1.closeness.total_cmp(&b.1.closeness))
    };
    let step = |steps: f64| 10f64.powf(steps / f64::from(STEPS));
    let (coarse, _) = best_of((-DECADES * STEPS..=DECADES * STEPS).map(|steps| step(steps.into())).collect())?;
    let (factor, best) = best_of((-16..=16).map(|fine| coarse * step(f64::from(fine) / 16.0)).collect())?;
    let stated = overlaps.score(1.0);
    let is_better = best.on >= LEAST_GAIN * stated.on + CHANCE && factor.max(factor.recip()) >= LEAST_FACTOR;
    let chosen = if is_better { best } else { stated };
    if chosen.before >= MOST_STRAYS * chosen.on + CHANCE {
        frames.iter_mut().for_each(|frame| frame.depth = None);
        return Some(
            "the depth maps contradict each other in any units, and are not used. They must hold depths along the \
             camera's axis, and not disparities or each picture's own scale"
                .into(),
        );
    }
    is_better.then(|| {
        let round = 10f64.powf(factor.log10().round());
        let factor = if (factor / round - 1.0).abs() <= TOLERANCE { round } else { factor };
        frames.iter_mut().filter_map(|frame| frame.depth.as_mut()).for_each(|map| map.unit *= factor);
        let digits = (3.0 - factor.log10()).max(0.0) as usize;
        format!(
            "the depth maps are in other units than the poses: they agree only if they are multiplied by \
             {factor:.digits$}, so that is how they are read"
        )
    })
}

/// Points of some maps, and the maps to look for them in.
struct Overlaps {
    maps: HashMap<usize, Measured>,
    /// The index of a map, and in its camera's axes another camera and the offsets from there to that one's points.
    pairs: Vec<(usize, DVec3, Vec<DVec3>)>,
}

/// How many points lie on the other maps' surfaces and how closely, and how many in front of them.
#[derive(Clone, Copy, Default)]
struct Score {
    on: f64,
    closeness: f64,
    before: f64,
}

impl Overlaps {
    /// A map that cannot be read says nothing here: training reports it.
    fn of(frames: &[&mut Frame]) -> Self {
        let all: Vec<_> = frames.iter().filter_map(|frame| frame.depth.as_ref()).collect();
        let (stride, mut wanted) = (all.len().div_ceil(REFERENCES).max(1), Vec::new());
        for own in (stride / 2..all.len()).step_by(stride) {
            let (pose, of) = (all[own].camera.pose, |index: &usize| all[*index].camera.pose);
            let mut others: Vec<_> =
                (0..all.len()).filter(|it| *it != own && of(it).forward().dot(pose.forward()) > 0.0).collect();
            others.sort_by_key(|other| of(other).eye().distance(pose.eye()).to_bits());
            wanted.extend(NEIGHBOURS.iter().filter_map(|&rank| Some([own, *others.get(rank)?])));
        }
        let indices: BTreeSet<_> = wanted.iter().flatten().copied().collect();
        let maps: HashMap<_, _> = indices.into_par_iter().filter_map(|it| Some((it, all[it].load().ok()?))).collect();
        let pair = |[own, other]: [usize; 2]| {
            let (own, pose) = (maps.get(&own)?, maps.get(&other)?.camera.pose);
            let offsets = own.offsets(LATTICE).map(|offset| pose.rotation().transpose() * offset);
            Some((other, pose.to_local(own.camera.pose.eye()), offsets.collect()))
        };
        Self { pairs: wanted.into_iter().filter_map(pair).collect(), maps }
    }

    /// If all depths were multiplied by `factor`.
    fn score(&self, factor: f64) -> Score {
        let mut score = Score::default();
        for (other, eye, offsets) in &self.pairs {
            let map = &self.maps[other];
            for point in offsets.iter().map(|offset| eye + offset * factor).filter(|point| point.z > 0.0) {
                let Some(depth) = map.at(map.camera.local_pixel(point.normalize()).into()) else { continue };
                let gap = (point.z / (factor * depth) - 1.0) / TOLERANCE;
                score.on += f64::from(gap.abs() <= 1.0);
                score.closeness += (1.0 - gap * gap).max(0.0);
                score.before += f64::from(gap < -2.0);
            }
        }
        score
    }
}

//! Whether depth maps hold depths along the camera's axis, in the units of their poses.
//!
//! Only then does a point that one map measures lie on the surface that the others do. Files seldom state their unit,
//! and poses from structure from motion have none, so every factor is tried.

use std::collections::{BTreeSet, HashMap};

use glam::DVec3;
use rayon::prelude::*;

use super::Frame;
use super::depth_map::{DepthMap, Measured};

/// So many maps are each compared at so many points a side with the others of these ranks, counted from the nearest.
const REFERENCES: usize = 4;
const LATTICE: u32 = 14;
const NEIGHBOURS: [usize; 5] = [0, 1, 4, 16, 64];

/// Two depths agree within this share.
const TOLERANCE: f64 = 0.03;

/// The factors that are tried reach so many powers of ten either way, in so many steps for each.
const DECADES: i32 = 5;
const STEPS: i32 = 80;

/// Another reading is taken if so many times as large a share of the points agrees, and more than by chance; but not a
/// factor this close to 1, which a wrong focal length can explain.
const LEAST_GAIN: f64 = 1.2;
const CHANCE: f64 = 30.0;
const LEAST_FACTOR: f64 = 1.15;

/// What both must be for maps that disagree in part even if they are right: sparse ones, and those of a scene that moves.
const LEAST_IF_ROUGH: f64 = 3.0;

/// A factor must also beat those that are so many steps away: its half and its double. Flat or similar maps agree at any
/// large one.
const PEAK_WIDTH: i32 = 24;

/// In a metre.
const MILLIMETRES: f64 = 1000.0;

/// Maps are not believed if so many points hang in front of the others' surfaces for each that lies on them. A Kinect's
/// have 0.03, poses that are several degrees off give 0.3, and disparities 0.7.
const MOST_STRAYS: f64 = 0.5;

/// Puts the depth maps of `frames` into the units of their poses, or drops them if no unit fits. Says what it did.
pub(crate) fn reconcile(frames: &mut [&mut Frame]) -> Vec<String> {
    let maps: Vec<_> = frames.iter().filter_map(|frame| frame.depth.as_ref()).collect();
    let is_blank = |map: &&DepthMap| map.load().is_ok_and(|map| map.depths.iter().all(|&depth| depth == 0.0));
    if !maps.is_empty() && maps.iter().all(is_blank) {
        return dropped(frames, "the depth maps hold no positive depth, and are not used");
    }
    let (loaded, pairs) = neighbours(&maps, REFERENCES, |map| map.without_farthest().denoised());
    let is_rough = super::span(frames.iter().map(|frame| frame.camera())).is_some()
        || loaded.values().any(|map| map.sparse_share().is_some());
    let along_axis = Overlaps::of(&loaded, &pairs, Measured::pooled);
    let factor = along_axis.best_factor(if is_rough { [LEAST_IF_ROUGH; 2] } else { [LEAST_GAIN, LEAST_FACTOR] });
    let factor = factor.or_else(|| along_axis.are_metres().then_some(MILLIMETRES));
    let mut notes = Vec::from_iter(factor.map(|factor| {
        let digits = (3.0 - factor.log10()).max(0.0) as usize;
        format!(
            "the depth maps are in other units than the poses: they agree only if they are multiplied by \
             {factor:.digits$}, so that is how they are read"
        )
    }));
    let (factor, mut is_along_rays) = (factor.unwrap_or(1.0), false);
    if !is_rough {
        let scores = [&along_axis, &Overlaps::of(&loaded, &pairs, Measured::projected)].map(|it| it.score(factor));
        is_along_rays = scores[1].beats(scores[0], LEAST_GAIN);
        let Score { on, before, .. } = scores[usize::from(is_along_rays)];
        if before >= MOST_STRAYS * on + CHANCE {
            return dropped(
                frames,
                "the depth maps contradict each other however they are scaled, and are not used. Do they hold \
                 disparities, or each picture's own scale, or little but noise? Or are the poses wrong?",
            );
        }
    }
    let along_rays = "the depth maps agree best as distances along each pixel's ray, so that is how they are read";
    notes.extend(is_along_rays.then(|| along_rays.into()));
    for map in frames.iter_mut().filter_map(|frame| frame.depth.as_mut()) {
        map.unit *= factor;
        map.is_along_rays |= is_along_rays;
    }
    notes
}

fn dropped(frames: &mut [&mut Frame], note: &str) -> Vec<String> {
    frames.iter_mut().for_each(|frame| frame.depth = None);
    vec![note.into()]
}

/// Some of `all` by their indices, each `read` in some way, and the pairs of those in which to compare so many
/// `references`. A map that cannot be loaded says nothing here: training reports it.
pub(super) fn neighbours(
    all: &[&DepthMap],
    references: usize,
    read: fn(Measured) -> Measured,
) -> (HashMap<usize, Measured>, Vec<[usize; 2]>) {
    let (stride, mut pairs) = (all.len().div_ceil(references).max(1), Vec::new());
    for own in (stride / 2..all.len()).step_by(stride) {
        let (pose, of) = (all[own].camera.pose, |index: &usize| all[*index].camera.pose);
        let mut others: Vec<_> =
            (0..all.len()).filter(|it| *it != own && of(it).forward().dot(pose.forward()) > 0.0).collect();
        others.sort_by_key(|other| of(other).eye().distance(pose.eye()).to_bits());
        pairs.extend(NEIGHBOURS.iter().filter_map(|&rank| Some([own, *others.get(rank)?])));
    }
    let indices: BTreeSet<_> = pairs.iter().flatten().copied().collect();
    (indices.into_par_iter().filter_map(|it| Some((it, read(all[it].load().ok()?)))).collect(), pairs)
}

/// Points of some maps, and the maps to look for them in.
struct Overlaps {
    maps: HashMap<usize, Measured>,
    /// The index of a map, and in its camera's axes another camera and the offsets from there to that one's points.
    pairs: Vec<(usize, DVec3, Vec<DVec3>)>,
}

/// How many points the other maps measure, how many lie on their surfaces and how closely, and how many in front of them.
#[derive(Clone, Copy, Default)]
struct Score {
    compared: f64,
    on: f64,
    closeness: f64,
    before: f64,
}

impl Score {
    fn beats(self, other: Self, gain: f64) -> bool {
        self.on >= gain * self.compared * other.on / other.compared.max(CHANCE) + CHANCE
    }

    fn fit(self) -> f64 {
        self.closeness / (self.compared + CHANCE)
    }
}

impl Overlaps {
    /// Of these `pairs` of `maps`, each of which is `read` in some way.
    fn of(maps: &HashMap<usize, Measured>, pairs: &[[usize; 2]], read: fn(Measured) -> Measured) -> Self {
        let maps: HashMap<_, _> = maps.par_iter().map(|(&index, map)| (index, read(map.clone()))).collect();
        let pair = |[own, other]: [usize; 2]| {
            let (own, pose) = (maps.get(&own)?, maps.get(&other)?.camera.pose);
            let offsets = own.offsets(LATTICE).map(|offset| pose.rotation().transpose() * offset);
            Some((other, pose.to_local(own.camera.pose.eye()), offsets.collect()))
        };
        Self { pairs: pairs.iter().copied().filter_map(pair).collect(), maps }
    }

    /// The factor whose fit stands out most, if it beats 1 by this `gain`, and is at least so far from it.
    fn best_factor(&self, [gain, least]: [f64; 2]) -> Option<f64> {
        let step = |steps: f64| 10f64.powf(steps / f64::from(STEPS));
        let scored = |factor: f64| (factor, self.score(factor));
        let (reach, width) = (DECADES * STEPS + PEAK_WIDTH, PEAK_WIDTH as usize);
        let coarse: Vec<_> = (-reach..=reach).into_par_iter().map(|steps| scored(step(steps.into()))).collect();
        let prominence = |peak: &[(f64, Score)]| peak[width].1.fit() - peak[0].1.fit().max(peak[2 * width].1.fit());
        let peak = coarse.windows(2 * width + 1).max_by(|a, b| prominence(a).total_cmp(&prominence(b)))?;
        let fine = (-16..=16).into_par_iter().map(|fine| scored(peak[width].0 * step(f64::from(fine) / 16.0)));
        let (factor, best) = fine.max_by(|a, b| a.1.fit().total_cmp(&b.1.fit()))?;
        let round = 10f64.powf(factor.log10().round());
        let is_better = best.beats(self.score(1.0), gain)
            && [0, 2 * width].into_iter().all(|flank| best.beats(peak[flank].1, LEAST_GAIN))
            && factor.max(factor.recip()) >= least;
        is_better.then_some(if (factor / round - 1.0).abs() <= TOLERANCE { round } else { factor })
    }

    /// Whether metres seem to have been taken for millimetres. That shows even in views that single out no factor.
    fn are_metres(&self) -> bool {
        self.score(MILLIMETRES).on >= CHANCE * (1.0 + self.score(1.0).on)
    }

    /// If all depths were multiplied by `factor`.
    fn score(&self, factor: f64) -> Score {
        let mut score = Score::default();
        for (other, eye, offsets) in &self.pairs {
            let map = &self.maps[other];
            for point in offsets.iter().map(|offset| eye + offset * factor).filter(|point| point.z > 0.0) {
                let Some(depth) = map.at(map.camera.local_pixel(point.normalize()).into()) else { continue };
                let gap = (point.z / (factor * depth) - 1.0) / TOLERANCE;
                score.compared += 1.0;
                score.on += f64::from(gap.abs() <= 1.0);
                score.closeness += (1.0 - gap * gap).max(0.0);
                score.before += f64::from(gap < -2.0);
            }
        }
        score
    }
}

//! Sparse multi-view stereo on thumbnails: how far away the corners in a photo are, given the cameras.
//!
//! A patch about each corner is slid along its ray, and compared with what the neighbouring photos show there. That
//! gives points to a capture that comes without any. The share of corners that find a match says whether the photos
//! and their cameras agree at all.

use glam::{DVec2, DVec3, Vec2, Vec3A};
use hashfield_core::Result;
use rayon::prelude::*;

use super::Frame;
use crate::Camera;

/// A thumbnail's longer side, at most.
const SIDE: u32 = 320;
/// One corner is taken from each tile, of which the longer side has this many.
const TILES: usize = 20;
/// A patch has `2 · RADIUS + 1` samples each way, this many pixels apart.
const RADIUS: usize = 2;
const SPACING: f64 = 1.5;
const SAMPLES: usize = (2 * RADIUS + 1).pow(2);
/// A corner's colour changes at least this much from pixel to pixel, in every direction: one 8-bit level.
const LEAST_GRADIENT: f32 = 0.004;

/// Which of the other cameras a photo is compared with, counted from the nearest. Near ones look alike, and far ones
/// are precise.
const NEIGHBOURS: [usize; 4] = [0, 1, 3, 6];
/// A match has at least this normalised cross-correlation, and any rival is this many times as far from perfect.
const LEAST_CORRELATION: f32 = 0.85;
const LEAST_LEAD: f32 = 2.0;
/// A match that is fewer pixels than this from where infinity appears has no depth to speak of.
const LEAST_DISPARITY: usize = 4;
/// The search moves a pixel at a time, but this many where the point is out of view, and ends after so many steps.
const STRIDE_OUT_OF_VIEW: f64 = 8.0;
const MAX_STEPS: usize = 4096;

/// A small copy of a photo, with its corners.
pub(super) struct Thumbnail {
    factor: u32,
    size: [usize; 2],
    /// On black, and NaN where masked.
    pixels: Vec<Vec3A>,
    corners: Vec<DVec2>,
}

/// What became of one photo's corners.
#[derive(Clone, Debug, Default)]
pub(super) struct Matches {
    pub corners: usize,
    /// How many were found in other photos, those too far away for a point included.
    pub found: usize,
    /// How often more photos than a match needs agreed with it. Only right cameras get many.
    pub confirmations: usize,
    pub points: Vec<DVec3>,
}

/// Where other photos show a corner.
struct Match {
    /// `None` at infinity.
    point: Option<DVec3>,
    /// How many of them do.
    witnesses: usize,
}

impl Thumbnail {
    pub fn of(frame: &Frame) -> Result<Self> {
        let [width, height] = frame.camera.size;
        let factor = width.max(height).div_ceil(SIDE).min(width.min(height));
        let picture = frame.load_exposed()?.downscaled(factor)?;
        let color = |(index, &[red, green, blue, alpha]): (usize, &[u8; 4])| match picture.is_shown(index) {
            false => Vec3A::NAN,
            true => Vec3A::new(red.into(), green.into(), blue.into()) * f32::from(alpha) / (255.0 * 255.0),
        };
        let (size, pixels) = (picture.size().map(|side| side as usize), picture.pixels().iter().enumerate().map(color));
        let thumbnail = Self { factor, size, pixels: pixels.collect(), corners: Vec::new() };
        Ok(Self { corners: thumbnail.find_corners(), ..thumbnail })
    }

    /// The corners' positions, with their patches.
    pub fn patches(&self) -> impl Iterator<Item = (DVec2, Patch)> {
        self.corners.iter().filter_map(|&corner| Some((corner, self.upright_patch(corner)?)))
    }

    /// The colour around a pixel position of the photo, unless that is masked or outside.
    pub fn color(&self, pixel: [f64; 2]) -> Option<Vec3A> {
        let position = DVec2::from(pixel).as_vec2() / self.factor as f32 - 1.0;
        let is_inside = (0..2).all(|axis| (0.0..self.size[axis] as f32 - 2.001).contains(&position[axis]));
        let taps = [Vec2::ZERO, Vec2::X, Vec2::Y, Vec2::ONE].into_iter().map(|offset| self.sample(position + offset));
        is_inside.then(|| taps.sum::<Vec3A>() / 4.0).filter(|color| color.is_finite())
    }

    pub fn upright_patch(&self, middle: DVec2) -> Option<Patch> {
        self.patch([middle, middle + SPACING * DVec2::X, middle + SPACING * DVec2::Y])
    }

    /// In each tile, the pixel whose structure tensor has the largest small eigenvalue (Shi and Tomasi 1994).
    fn find_corners(&self) -> Vec<DVec2> {
        let ([width, height], margin) = (self.size, 2 * RADIUS);
        let at = |x: usize, y: usize| self.pixels[y * width + x];
        let strength = |[x, y]: [usize; 2]| {
            let window = [y - 1, y + 1].into_iter().flat_map(|y| [x - 1, x + 1].map(|x| (x, y)));
            let gradients = window.map(|(x, y)| (at(x + 1, y) - at(x - 1, y), at(x, y + 1) - at(x, y - 1)));
            // Four central differences, each over two pixels and of three channels.
            let tensor = gradients.map(|(u, v)| Vec3A::new(u.dot(u), u.dot(v), v.dot(v))).sum::<Vec3A>() / 48.0;
            (tensor.x + tensor.z) / 2.0 - ((tensor.x - tensor.z) / 2.0).hypot(tensor.y)
        };
        let tile = (width.max(height) / TILES).max(4);
        let spans = |side: usize| {
            let end = side.saturating_sub(margin);
            (margin..end).step_by(tile).map(move |start| start..end.min(start + tile))
        };
        let tiles = spans(height).flat_map(|rows| spans(width).map(move |columns| (rows.clone(), columns)));
        let strongest = tiles.filter_map(|(rows, columns)| {
            let pixels = rows.flat_map(|y| columns.clone().map(move |x| [x, y]));
            let corners = pixels.map(|pixel| (strength(pixel), pixel)).filter(|it| it.0 > LEAST_GRADIENT.powi(2));
            corners.max_by(|a, b| a.0.total_cmp(&b.0))
        });
        strongest.map(|(_, [x, y])| DVec2::new(x as f64, y as f64) + 0.5).collect()
    }

    /// The patch whose middle sample, and the next ones across and down, are at these positions. `None` unless it is
    /// all in the picture, unmasked and not plain.
    fn patch(&self, positions: [DVec2; 3]) -> Option<Patch> {
        let [middle, across, down] = positions.map(|position| position.as_vec2() - 0.5);
        let (across, down) = (across - middle, down - middle);
        let reach = RADIUS as f32 * (across.abs() + down.abs());
        let last = Vec2::from(self.size.map(|side| side as f32)) - 1.001;
        if !(middle.cmpge(reach).all() && (middle + reach).cmple(last).all()) {
            return None;
        }
        let samples: [Vec3A; SAMPLES] = std::array::from_fn(|index| {
            let [x, y] = [index % (2 * RADIUS + 1), index / (2 * RADIUS + 1)].map(|at| at as f32 - RADIUS as f32);
            self.sample(middle + x * across + y * down)
        });
        let mean = samples.iter().sum::<Vec3A>() / SAMPLES as f32;
        let deviations = samples.map(|sample| sample - mean);
        let norm = deviations.iter().map(|it| it * it).sum::<Vec3A>().element_sum().sqrt();
        (norm > 0.0).then_some(Patch { deviations, norm })
    }

    fn sample(&self, position: Vec2) -> Vec3A {
        let [x, y] = [position.x as usize, position.y as usize];
        let row = |y: usize| {
            let first = y * self.size[0] + x;
            self.pixels[first].lerp(self.pixels[first + 1], position.x - x as f32)
        };
        row(y).lerp(row(y + 1), position.y - y as f32)
    }
}

/// The colours about a point, less their mean.
pub(super) struct Patch {
    deviations: [Vec3A; SAMPLES],
    norm: f32,
}

impl Patch {
    /// The normalised cross-correlation, which exposure does not change.
    fn correlation(&self, other: &Self) -> f32 {
        let products = self.deviations.iter().zip(&other.deviations).map(|(a, b)| a * b);
        products.sum::<Vec3A>().element_sum() / (self.norm * other.norm)
    }

    pub fn resembles(&self, other: &Self) -> bool {
        self.correlation(other) >= LEAST_CORRELATION
    }
}

/// The indices of the cameras that the photo of `cameras[own]` is best compared with.
pub(super) fn neighbours(cameras: &[Camera], own: usize) -> Vec<usize> {
    let pose = cameras[own].pose;
    let overlaps =
        |other: &Camera| other.pose.forward().angle_between(pose.forward()) < other.spans().max_element().max(1.0);
    let mut others: Vec<_> = (0..cameras.len()).filter(|&index| index != own && overlaps(&cameras[index])).collect();
    let distance = |&index: &usize| cameras[index].pose.eye().distance(pose.eye());
    others.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
    NEIGHBOURS.iter().filter_map(|&rank| others.get(rank).copied()).collect()
}

/// A thumbnail, and the camera that is said to have taken it.
pub(super) struct Shot<'a> {
    thumbnail: &'a Thumbnail,
    camera: Camera,
    /// The cosine of the widest angle in view. Beyond it, a lens's polynomial may turn back into the picture.
    widest: f64,
}

impl<'a> Shot<'a> {
    /// `camera` is that of the whole photo.
    pub fn new(thumbnail: &'a Thumbnail, camera: &Camera) -> Self {
        let camera = camera.downscaled(thumbnail.factor).expect("the photo has been shrunk by this factor");
        let widest = camera.lattice(9).filter_map(|pixel| camera.local_ray(pixel)).fold(1.0, |z, ray| ray.z.min(z));
        Self { thumbnail, camera, widest }
    }

    /// Looks for each corner in the `others`.
    pub fn match_in(&self, others: &[Shot]) -> Matches {
        let patches: Vec<_> = self.thumbnail.patches().collect();
        let found: Vec<_> =
            patches.par_iter().filter_map(|(corner, patch)| self.search(*corner, patch, others)).collect();
        Matches {
            corners: patches.len(),
            found: found.len(),
            confirmations: found.iter().map(|it| it.witnesses.saturating_sub(2)).sum(),
            points: found.iter().filter_map(|it| it.point).collect(),
        }
    }

    /// `None` without a clear match.
    fn search(&self, corner: DVec2, patch: &Patch, others: &[Shot]) -> Option<Match> {
        let [middle, across, down] =
            [DVec2::ZERO, DVec2::X, DVec2::Y].map(|step| self.camera.ray((corner + SPACING * step).into()));
        let (eye, rays) = (self.camera.pose.eye(), [middle?, across?, down?].map(|ray| DVec3::from(ray.direction)));
        // Each other camera sees the point at the inverse distance ρ in the direction `ray + ρ · baseline`.
        let local = |other: &Shot| {
            let pose = other.camera.pose;
            (rays.map(|ray| pose.rotation().transpose() * ray), pose.to_local(eye))
        };
        let others: Vec<_> = others.iter().map(|other| (other, local(other))).collect();

        let (mut scores, mut inverse) = (Vec::new(), 0.0);
        while scores.len() < MAX_STEPS {
            let (mut best, mut speed) = ([-1f32; 2], 0f64);
            // Nothing closer than the baseline looks the same from both of its ends.
            for &(other, (rays, baseline)) in others.iter().filter(|(_, (_, it))| inverse * it.length() < 1.0) {
                let directions = rays.map(|ray| ray + inverse * baseline);
                let seen = other.patch_towards(directions);
                let turn = directions[0].cross(baseline).length() / directions[0].length_squared();
                let stride = if seen.is_some() { 1.0 } else { STRIDE_OUT_OF_VIEW };
                speed = speed.max(turn * other.camera.focal[0] / stride);
                let score = seen.map_or(-1.0, |seen| patch.correlation(&seen));
                best = [best[0].max(score), best[0].min(score).max(best[1])];
            }
            // The best two decide, as the point may be hidden from the rest.
            scores.push((inverse, if others.len() == 1 { best[0] } else { best[0].midpoint(best[1]) }));
            inverse += speed.recip();
            if !inverse.is_finite() {
                break;
            }
        }
        let (step, inverse) = clear_peak(&scores)?;
        let seen =
            others.iter().filter_map(|(other, (rays, it))| other.patch_towards(rays.map(|ray| ray + inverse * it)));
        let point = (step >= LEAST_DISPARITY).then(|| eye + rays[0] / inverse);
        Some(Match { point, witnesses: seen.filter(|seen| seen.resembles(patch)).count() })
    }

    fn patch_towards(&self, directions: [DVec3; 3]) -> Option<Patch> {
        let directions = directions.map(DVec3::normalize);
        let is_in_view = directions[0].z >= self.widest;
        is_in_view.then(|| self.thumbnail.patch(directions.map(|it| self.camera.local_pixel(it))))?
    }
}

/// The index of the best of some inverse distances and their scores, and its place between the steps, if it is good
/// and has no close rival.
fn clear_peak(scores: &[(f64, f32)]) -> Option<(usize, f64)> {
    let score = |step: usize| scores.get(step).map_or(-1.0, |it| it.1);
    let best = (0..scores.len()).max_by(|&a, &b| score(a).total_cmp(&score(b)))?;
    let is_peak = |&step: &usize| score(step) >= score(step.wrapping_sub(1)).max(score(step + 1));
    let rival =
        (0..scores.len()).filter(|step| step.abs_diff(best) > 2).filter(is_peak).map(score).fold(-1.0, f32::max);
    if score(best) < LEAST_CORRELATION || 1.0 - rival < LEAST_LEAD * (1.0 - score(best)) {
        return None;
    }
    let [before, after] = [best.saturating_sub(1), (best + 1).min(scores.len() - 1)];
    let [rise, fall] = [before, after].map(|step| f64::from(score(best) - score(step)));
    let shift = 0.5 * (rise - fall) / (rise + fall).max(f64::MIN_POSITIVE);
    Some((best, scores[best].0 + shift * (scores[after].0 - scores[before].0) / 2.0))
}

impl std::iter::Sum for Matches {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, one| {
            sum.corners += one.corners;
            sum.found += one.found;
            sum.confirmations += one.confirmations;
            sum.points.extend(one.points);
            sum
        })
    }
}

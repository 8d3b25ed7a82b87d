//! What is around the subject in a scene's pictures: nothing, a plain colour, a mask, or the rest of the world.

use glam::{DVec2, UVec2};
use serde::{Deserialize, Serialize};

use crate::Picture;

/// A pixel has the backdrop's colour if no channel is more than so many 8-bit levels off.
pub(crate) const BACKDROP_TOLERANCE: u8 = 3;

/// The share of each picture's edge that a backdrop fills, at least.
const BACKDROP_SHARE: f64 = 0.7;

/// The plain colour behind a subject. A model's file has whole numbers for one kind, and reals for the other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum BackdropColor {
    Srgb([u8; 3]),
    Light([f32; 3]),
}

/// How the subject lies in the pictures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Framing {
    /// With empty space all the way round.
    Whole,
    /// With empty space around, but running out of the picture.
    Cropped,
    /// Among the rest of the world.
    Open,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Surroundings {
    pub framing: Framing,
    /// The sRGB colour that stands for empty space.
    pub backdrop: Option<[u8; 3]>,
    /// Whether the masks outline the subject, so that what they hide is to be empty and not just unknown.
    pub has_silhouettes: bool,
    /// Whether nothing is transparent.
    pub is_opaque: bool,
}

impl Surroundings {
    /// Judged by a few of the scene's `pictures`.
    pub fn of(pictures: &[Picture]) -> Self {
        let framing = |is_empty: &dyn Fn(&Picture, usize) -> bool| {
            let framings = pictures.iter().map(|picture| Framing::of(picture, |index| is_empty(picture, index)));
            // A cut-out may have failed on one picture.
            let cut_out: Vec<_> = framings.filter(|&framing| framing != Framing::Open).collect();
            cut_out.iter().copied().max().filter(|_| 3 * cut_out.len() > 2 * pictures.len())
        };
        let is_opaque =
            pictures.iter().all(|picture| share(0..picture.pixels().len(), |at| is_clear(picture, at)) < 0.001);
        let open = Self { framing: Framing::Open, backdrop: None, has_silhouettes: false, is_opaque };
        if let Some(framing) = framing(&is_clear) {
            return Self { framing, ..open };
        }
        if let Some(framing) = framing(&|picture, index| !picture.is_shown(index)).filter(|_| are_outlined(pictures)) {
            return Self { framing, has_silhouettes: true, is_opaque: false, ..open };
        }
        let before = |color| {
            let framing = framing(&|picture, index| picture.is_shown(index) && has_color(picture, index, color))?;
            Some(Self { framing, backdrop: Some(color), ..open })
        };
        edge_color(pictures).and_then(before).unwrap_or(open)
    }
}

impl Framing {
    fn of(picture: &Picture, is_empty: impl Fn(usize) -> bool) -> Self {
        let pixels = picture.pixels().len();
        let whole = share((0..pixels).step_by(1 + pixels / 10_000), &is_empty);
        // A removed sky clears only part of the edge, and the rim left by undistortion little of the whole.
        match (share(edge(picture), &is_empty), whole) {
            (_, 1.0) => Self::Open,
            (0.98.., 0.15..) => Self::Whole,
            (0.6.., 0.15..) => Self::Cropped,
            _ => Self::Open,
        }
    }
}

/// Whether the masks follow a subject. What a border, a fisheye or a masked sky leaves either stays in place or reaches
/// across the picture, whatever else is masked in it.
fn are_outlined(pictures: &[Picture]) -> bool {
    let extents: Vec<_> = pictures.iter().map(shown_extent).collect();
    let across = extents.iter().filter(|&&[low, high]| (high - low).max_element() > 0.95).count();
    let moves = |pair: &[[DVec2; 2]]| (0..2).any(|end| (pair[0][end] - pair[1][end]).abs().max_element() > 0.03);
    2 * across <= pictures.len() && extents.windows(2).any(moves)
}

/// The corners of the box around all that a picture's mask leaves, as shares of its size.
fn shown_extent(picture: &Picture) -> [DVec2; 2] {
    let ([width, height], size) = (picture.size(), UVec2::from(picture.size()).as_dvec2());
    let shown = (0..width * height).filter(|&at| picture.is_shown(at as usize));
    let corners = shown.map(|at| UVec2::new(at % width, at / width).as_dvec2());
    corners.fold([size, DVec2::ZERO], |[low, high], at| [low.min(at), high.max(at + 1.0)]).map(|corner| corner / size)
}

/// The opaque colour that most of each picture's edge has, if there is one.
fn edge_color(pictures: &[Picture]) -> Option<[u8; 3]> {
    let median = |channel: usize| {
        let levels = pictures.iter().flat_map(|picture| edge(picture).map(move |at| picture.pixels()[at][channel]));
        let mut levels: Vec<_> = levels.collect();
        levels.sort_unstable();
        levels.get(levels.len() / 2).copied()
    };
    let color = [median(0)?, median(1)?, median(2)?];
    let is_plain = |picture| share(edge(picture), |index| has_color(picture, index, color)) >= BACKDROP_SHARE;
    pictures.iter().all(is_plain).then_some(color)
}

pub(super) fn has_color(picture: &Picture, index: usize, color: [u8; 3]) -> bool {
    let pixel = picture.pixels()[index];
    pixel[3] == 255 && (0..3).all(|channel| pixel[channel].abs_diff(color[channel]) <= BACKDROP_TOLERANCE)
}

fn is_clear(picture: &Picture, index: usize) -> bool {
    picture.pixels()[index][3] < 128 && picture.is_shown(index)
}

/// The indices of a picture's outermost pixels.
pub(super) fn edge(picture: &Picture) -> impl Iterator<Item = usize> {
    let [width, height] = picture.size().map(|side| side as usize);
    let rows = (0..width).flat_map(move |x| [x, (height - 1) * width + x]);
    rows.chain((0..height).flat_map(move |y| [y * width, y * width + width - 1]))
}

fn share(indices: impl Iterator<Item = usize>, holds: impl Fn(usize) -> bool) -> f64 {
    let (held, all) = indices.fold((0.0, 0.0), |(held, all), index| (held + f64::from(holds(index)), all + 1.0));
    held / all
}

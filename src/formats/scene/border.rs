//! The black border that undistortion, a fisheye or a letterbox leaves on every photo of a capture.

use std::sync::Arc;

use hashfield_core::Result;

use super::photo::ImageFile;
use crate::data::scene::quantile;
use crate::{Frame, Lens, Picture};

/// No channel of a border's pixel is brighter. It leaves room for JPEG's ringing, and for video's black of 16.
const BLACK: u8 = 24;
/// The fewest photos that tell a border from something dark in the scene.
const LEAST_PHOTOS: usize = 3;
const SAMPLED_PHOTOS: usize = 6;
/// A border ends within this many pixels of the same place in each photo, on this share of its rows and columns.
const WOBBLE: f64 = 2.0;
const STEADY_SHARE: f64 = 0.8;
/// A rim leaves this share of the picture, and a fisheye's circle spans as much of its width or height.
const MOST: f64 = 0.75;

/// Masks the border that the frames' files share, if they do, and gives a note on it.
pub(super) fn mask(frames: &mut [Frame]) -> Option<String> {
    let own = |frame: &Frame| Border::of(&ImageFile::of(frame)?.decode().ok()?);
    let sample = frames.iter().step_by(frames.len().div_ceil(SAMPLED_PHOTOS));
    let border = Border::shared(&sample.map(own).collect::<Option<Vec<_>>>()?)?;
    let border = Arc::new(border.frames_a_picture(frames[0].camera.lens).then_some(border)?);
    for frame in frames {
        if let Some(file) = ImageFile::of(frame) {
            frame.photo = Arc::new(ImageFile { border: Some(border.clone()), ..file.clone() });
        }
    }
    Some("the photos have the same black border, which is left out".into())
}

/// How far black reaches into a picture.
#[derive(Debug)]
pub(super) struct Border {
    size: [usize; 2],
    /// Along each row from the left and from the right, and along each column from the top and from the bottom.
    runs: [Vec<[usize; 2]>; 2],
}

impl Border {
    /// `None` if black reaches in along less than a twentieth of the picture's edge.
    fn of(picture: &Picture) -> Option<Self> {
        let size @ [width, height] = picture.size().map(|side| side as usize);
        let is_black = |index: &usize| {
            let [color @ .., alpha] = picture.pixels()[*index];
            alpha == 255 && picture.is_shown(*index) && color.iter().all(|&channel| channel <= BLACK)
        };
        let ends = |first: usize, step: usize, count: usize| {
            let line = (0..count).map(|index| first + index * step);
            [line.clone().take_while(is_black).count(), line.rev().take_while(is_black).count()]
        };
        let rows = (0..height).map(|y| ends(y * width, 1, width)).collect();
        Self { size, runs: [rows, (0..width).map(|x| ends(x, width, height)).collect()] }.if_long()
    }

    /// What all these photos have in common, if it ends in the same place in each.
    fn shared(photos: &[Self]) -> Option<Self> {
        let size = photos.first()?.size;
        if photos.len() < LEAST_PHOTOS || photos.iter().any(|photo| photo.size != size) {
            return None;
        }
        let over_photos = |axis: usize, line: usize, end: usize, fraction: f64| {
            quantile(photos.iter().map(|photo| photo.runs[axis][line][end] as f64), fraction)
        };
        let (mut partial, mut steady) = (0, 0);
        let runs = [0, 1].map(|axis| {
            let least = |line| {
                [0, 1].map(|end| {
                    let least = over_photos(axis, line, end, 0.0);
                    if (1.0..size[axis] as f64).contains(&least) {
                        partial += 1;
                        steady += usize::from(over_photos(axis, line, end, 0.5) <= least + WOBBLE);
                    }
                    least as usize
                })
            };
            (0..size[1 - axis]).map(least).collect::<Vec<_>>()
        });
        Self { size, runs }.if_long().filter(|_| steady as f64 >= STEADY_SHARE * partial as f64)
    }

    /// Whether it has the shape of a rim, of bars or of the `lens`'s circle. A round object before black is as steady.
    fn frames_a_picture(&self, lens: Lens) -> bool {
        let left = |axis: usize| self.runs[axis].iter().map(move |[a, b]| self.size[axis].saturating_sub(a + b) as f64);
        let [width, height] = [0, 1].map(|axis| left(axis).fold(0.0, f64::max) / self.size[axis] as f64);
        let area = left(0).sum::<f64>() / (self.size[0] * self.size[1]) as f64;
        let has_bars = width.max(height) == 1.0 && area >= 0.95 * width * height;
        let is_fisheye = matches!(lens, Lens::Fisheye { .. } | Lens::TangentialFisheye { .. });
        area >= MOST || has_bars || is_fisheye && width.max(height) >= MOST
    }

    fn if_long(self) -> Option<Self> {
        let black = self.runs.iter().flatten().flatten().filter(|&&run| run > 0).count();
        (10 * black >= self.size[0] + self.size[1]).then_some(self)
    }

    /// Masks the border of a picture of its size, and the pixels beside it that resampling has darkened.
    pub fn hide(&self, picture: Picture) -> Result<Picture> {
        let [width, height] = self.size;
        if picture.size().map(|side| side as usize) != self.size {
            return Ok(picture);
        }
        let fringe = 1 + width.max(height) / 1000;
        let is_clear = |runs: [usize; 2], at: usize, side: usize| {
            let [first, last] = runs.map(|run| if run > 0 { run + fringe } else { 0 });
            at >= first && at + last < side
        };
        let is_shown = |index: usize| {
            let [x, y] = [index % width, index / width];
            picture.is_shown(index) && is_clear(self.runs[0][y], x, width) && is_clear(self.runs[1][x], y, height)
        };
        let mask = (0..width * height).map(is_shown).collect();
        picture.with_mask(mask)
    }
}

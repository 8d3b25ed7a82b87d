//! Whether training has worked, judged by a few views of each kind.

use crate::{Result, block_on};

use super::Nerf;
use super::views::Views;
use crate::data::scene::{quantile, span};
use crate::{Frame, Picture, RenderOptions, Scene};

/// How many views of each kind are scored, and at about how many pixels along their longer side.
const VIEWS: usize = 5;
const SIDE: u32 = 128;

/// Before so many steps, a model is poor whatever its capture.
const LEAST_STEPS: u64 = 200;

/// Views that score less than this, in dB, are plainly wrong.
const POOR: f64 = 20.0;

/// Held-out views are far worse than training ones if they score this many dB less.
const WIDE_GAP: f64 = 7.0;

/// Fewer photos than this seldom show each surface from enough sides.
const FEW_PHOTOS: usize = 20;

impl Nerf {
    /// Says what has gone wrong in training on `scene`, and the likely cause. `None` if nothing has. It renders a few
    /// small views, and waits for the device.
    ///
    /// # Errors
    /// If a picture cannot be loaded.
    pub fn check(&self, scene: &Scene) -> Result<Option<String>> {
        if self.spent.steps < LEAST_STEPS {
            return Ok(None);
        }
        let Some(fit) = self.typical_psnr(scene.train())? else { return Ok(None) };
        // Held-out views score badly until they are aligned, if the others' poses have moved.
        let held_out = if self.recipe.refine.poses { None } else { self.typical_psnr(scene.test())? };
        let overfit = held_out.filter(|&psnr| psnr < POOR && psnr < fit - WIDE_GAP);
        let disagree = (fit < POOR || overfit.is_some()) && !scene.evidence()?.agrees();
        let Some(held_out) = overfit else {
            return Ok(disagree.then(|| {
                format!(
                    "photos and cameras disagree: even the training views reach only {fit:.1} dB. Are the poses and \
                     the calibration those of these photos, and did the scene hold still?"
                )
            }));
        };
        let cause = match scene.train().len() {
            photos @ ..FEW_PHOTOS => format!("{photos} photos are too few; take more, from between these"),
            _ if disagree => "photos and cameras disagree; check the poses and the calibration".into(),
            _ => "the photos overlap too little, or the light or the scene changed between them".into(),
        };
        Ok(Some(format!(
            "held-out views reach only {held_out:.1} dB, where training views reach {fit:.1}, so new views will be \
             unsound. Most likely {cause}"
        )))
    }

    /// For `views` that it is to be trained on further.
    pub(super) fn warn_of_what_it_cannot_learn(&self, views: &Views) {
        match (span(&views.cameras), self.times()) {
            (Some(_), None) => log::warn!("the photos' times are ignored: the model does not move. Train a new one"),
            (Some([early, late]), Some([first, last])) if early < first || late > last => {
                log::warn!("the photos' times are held to the model's, from {first} to {last}. Train a new one")
            }
            _ => {}
        }
        if views.typical_light.is_some() && !self.is_hdr() {
            log::warn!("the photos' light is clipped: the model has no high dynamic range. Train a new one");
        }
    }

    /// The median over some of the `frames`, if any shows anything.
    fn typical_psnr(&self, frames: &[Frame]) -> Result<Option<f64>> {
        let options = RenderOptions::new().point_sampled();
        let sample = frames.iter().step_by(frames.len().div_ceil(VIEWS).max(1));
        let scores = sample.map(|frame| Ok(block_on(self.evaluate_with(&[thinned(frame)?], &options))?.psnr));
        let mut scores = scores.collect::<Result<Vec<_>>>()?;
        scores.retain(|psnr| !psnr.is_nan());
        Ok((!scores.is_empty()).then(|| quantile(scores, 0.5)))
    }
}

/// The frame with only the middle pixel of each block. Unlike a downscaled one, it scores as the whole does.
fn thinned(frame: &Frame) -> Result<Frame> {
    let (picture, [width, height]) = (frame.load()?, frame.camera().size);
    let stride = (width.max(height) / SIDE).min(width.min(height) - 1) | 1;
    let camera = frame.camera().downscaled(stride)?;
    let [columns, rows] = camera.size.map(|side| (0..side).map(move |block| block * stride + stride / 2));
    let kept = rows.flat_map(|y| columns.clone().map(move |x| y as usize * width as usize + x as usize));
    let thin = Picture::new(camera.size, kept.clone().map(|at| picture.pixels()[at]).collect())?;
    let thin = match picture.mask() {
        Some(mask) => thin.with_mask(kept.map(|at| mask[at]).collect())?,
        None => thin,
    };
    Frame::new(frame.name(), camera, thin)
}

//! Photos of an object before a plain colour. Unless that is taken for empty space, it is modelled as paint and fog.

use serde::{Deserialize, Serialize};

use super::control;
use super::draw::Target;
use super::tone::Tone;
use crate::data::scene::BACKDROP_TOLERANCE;
use crate::graph::Row;
use crate::rays::Triple;

/// How far towards a random colour the backdrop is moved for a pixel that has its colour. That clears the space there,
/// yet lets other views keep a part of the subject that happens to have the colour too.
const SHIFT: f32 = 0.25;

/// For so many steps, and ever less firmly, the backdrop's pixels count as transparent and the others as opaque.
/// Otherwise all colours would saturate at the backdrop's, and a subject of nearly that colour would be lost.
const FIRM_STEPS: f32 = 256.0;

/// The sRGB colour behind the subject.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Backdrop(pub [u8; 3]);

impl Backdrop {
    pub fn color(self, tone: Tone) -> [f32; 3] {
        self.0.map(|byte| tone.of_srgb(f32::from(byte) / 255.0))
    }
}

/// What to put behind the field for a ray through the `target`, and what should then be seen. The backdrop's colour is
/// among the control's `words`.
pub(super) fn stage<'t>(words: Row<'t>, target: Target<'t>, random: Triple<'t>) -> [Triple<'t>; 2] {
    let own: Triple = words.reals(control::BACKDROP);
    let tolerance =
        target.tone.of_srgb((f32::from(BACKDROP_TOLERANCE) + 0.5) / 255.0) / target.tone.gain().unwrap_or(1.0);
    let color = target.over(own);
    let matches = (0..3).fold(own[0].thread().flag(true), |all, i| all & (color[i] - own[i]).abs().lt(tolerance));
    let firmness = (1.0 - words.int(control::STEP).to_real() / FIRM_STEPS).max(0.0);
    let shift = [0, 1, 2].map(|i| matches.select(firmness.max(SHIFT), firmness) * (random[i] - own[i]));
    [[0, 1, 2].map(|i| own[i] + shift[i]), [0, 1, 2].map(|i| color[i] + matches.select(shift[i], 0.0))]
}

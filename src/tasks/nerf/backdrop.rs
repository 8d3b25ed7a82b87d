//! Photos of an object before a plain colour. Unless that is taken for empty space, it is modelled as paint and fog.

use serde::{Deserialize, Serialize};

use super::control;
use super::draw::Target;
use super::tone::Tone;
use crate::data::scene::{BACKDROP_TOLERANCE, BackdropColor};
use crate::graph::Row;
use crate::rays::Triple;

/// How far towards a random colour the backdrop is moved for a pixel that has its colour. That clears the space there,
/// yet lets other views keep a part of the subject that happens to have the colour too.
const SHIFT: f32 = 0.25;

/// For so many steps, and ever less firmly, the backdrop's pixels count as transparent and the others as opaque.
/// Otherwise all colours would saturate at the backdrop's, and a subject of nearly that colour would be lost.
const FIRM_STEPS: f32 = 256.0;

/// Unbounded colours may differ from the backdrop's by this share too, which is three levels of a light grey.
const LIGHT_TOLERANCE: f32 = 0.03;

/// The colour behind the subject.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Backdrop(pub BackdropColor);

impl Backdrop {
    pub fn color(self, tone: Tone) -> [f32; 3] {
        match self.0 {
            BackdropColor::Srgb(bytes) => bytes.map(|byte| tone.of_srgb(f32::from(byte) / 255.0)),
            BackdropColor::Light(light) => light.map(|light| tone.of_light(light)),
        }
    }

    /// In sRGB, clipped.
    pub fn bytes(self) -> [u8; 3] {
        self.color(Tone::Srgb).map(|color| Tone::Srgb.to_byte(color))
    }
}

/// What to put behind the field for a ray through the `target`, and what should then be seen. The backdrop's colour is
/// among the control's `words`.
pub(super) fn stage<'t>(words: Row<'t>, target: Target<'t>, random: Triple<'t>) -> [Triple<'t>; 2] {
    let own: Triple = words.reals(control::BACKDROP);
    let tolerance =
        target.tone.of_srgb((f32::from(BACKDROP_TOLERANCE) + 0.5) / 255.0) / target.tone.gain().unwrap_or(1.0);
    let color = target.over(own);
    let (mut random, mut tolerances) = (random, [own[0].constant(tolerance); 3]);
    if target.tone != Tone::Srgb {
        // Beside a bright backdrop, all dim colours look alike.
        let brightest = own[0].max(own[1]).max(own[2]);
        random = random.map(|channel| channel * (brightest / target.tone.white()).max(1.0));
        tolerances = own.map(|channel| LIGHT_TOLERANCE * channel + tolerance);
    }
    let matches = (0..3).fold(own[0].thread().flag(true), |all, i| all & (color[i] - own[i]).abs().lt(tolerances[i]));
    let firmness = (1.0 - words.int(control::STEP).to_real() / FIRM_STEPS).max(0.0);
    let shift = [0, 1, 2].map(|i| matches.select(firmness.max(SHIFT), firmness) * (random[i] - own[i]));
    [[0, 1, 2].map(|i| own[i] + shift[i]), [0, 1, 2].map(|i| color[i] + matches.select(shift[i], 0.0))]
}

//! Photos of an object before a plain colour. Unless that is taken for empty space, it is modelled as paint on a shell.

use hashfield_core::Result;
use hashfield_core::kernel::Tape;
use serde::{Deserialize, Serialize};

use crate::rays::Triple;
use crate::{Frame, Picture};

/// How many photos are looked at.
const SAMPLED: usize = 4;
/// The share of each one's border that must have the colour, to within so many 8-bit levels.
const BORDER_SHARE: f64 = 0.75;
const TOLERANCE: u8 = 2;
/// How far a pixel of that colour moves towards a random one. At 1 it would count as transparent; less lets the object
/// keep parts of the same colour.
const DOUBT: f32 = 0.25;

/// The sRGB colour behind the subject.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::tasks) struct Backdrop([u8; 3]);

impl Backdrop {
    /// The opaque colour that the frames' borders share, if they do.
    pub fn of(frames: &[Frame]) -> Result<Option<Self>> {
        let sampled: Vec<_> = frames.iter().step_by(frames.len().div_ceil(SAMPLED).max(1)).cloned().collect();
        let borders: Vec<_> = Frame::load_all(&sampled)?.iter().map(border).collect();
        let mut all = borders.concat();
        all.sort_unstable();
        let Some(&median @ [red, green, blue, 255]) = all.get(all.len() / 2) else {
            return Ok(None);
        };
        let matches = |pixel: &&[u8; 4]| (0..4).all(|i| pixel[i].abs_diff(median[i]) <= TOLERANCE);
        let is_plain =
            |border: &Vec<_>| border.iter().filter(matches).count() as f64 >= BORDER_SHARE * border.len() as f64;
        Ok(borders.iter().all(is_plain).then_some(Self([red, green, blue])))
    }

    pub fn color(self) -> [f32; 3] {
        self.0.map(|byte| f32::from(byte) / 255.0)
    }

    /// What to put behind the field for a ray through a pixel of this `color`, and what should then be seen.
    pub fn stage<'t>(self, tape: &'t Tape, color: Triple<'t>, random: Triple<'t>) -> [Triple<'t>; 2] {
        let (own, tolerance) = (self.color(), (f32::from(TOLERANCE) + 0.5) / 255.0);
        let matches = (0..3).fold(tape.flag(true), |all, i| all & (color[i] - own[i]).abs().lt(tolerance));
        let shift = [0, 1, 2].map(|i| matches.select(DOUBT * (random[i] - own[i]), 0.0));
        [[0, 1, 2].map(|i| own[i] + shift[i]), [0, 1, 2].map(|i| color[i] + shift[i])]
    }
}

fn border(picture: &Picture) -> Vec<[u8; 4]> {
    let rows = || picture.pixels().chunks(picture.size()[0] as usize);
    let ends = rows().take(1).chain(rows().last()).flatten();
    ends.chain(rows().flat_map(|row| [&row[0], &row[row.len() - 1]])).copied().collect()
}

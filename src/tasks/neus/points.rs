//! Pins a surface to the sparse points, and keeps it out of the space between each point and the cameras that saw it
//! (Fu et al. 2022).
//!
//! Colours alone move a surface only where it is already close. These terms reach it wherever it is, and so carry the
//! first sphere over to the scene's shape.

use crate::graph::{Random, Thread};
use crate::rays::{Triple, length};
use crate::{Array, Device, Flag, Real, Result};

/// The most sightings that are kept.
const MAX_SIGHTINGS: usize = 1 << 19;

/// The nearest and the farthest that a sample in free space is from its point, in grid space.
const FREE_RANGE: [f32; 2] = [0.01, 1.0];

/// A sample on a line of sight is at least this share of its way from the point away from any surface, as those that
/// graze one find no point.
const LEAST_SLOPE: f32 = 0.1;

/// Lines of sight in grid space: a point, and a camera that saw it.
pub(in crate::tasks) struct Sightings {
    lines: Array,
    count: Array,
}

impl Sightings {
    /// `None` without any.
    pub fn upload(device: &Device, sightings: &[[[f32; 3]; 2]]) -> Result<Option<Self>> {
        let stride = sightings.len().div_ceil(MAX_SIGHTINGS).max(1);
        let rows: Vec<[f32; 6]> = sightings.iter().step_by(stride).map(|&line| bytemuck::cast(line)).collect();
        let upload = || {
            Ok(Self {
                lines: Array::from_rows(device, &rows)?,
                count: Array::from_words(device, 1, &[rows.len() as u32])?,
            })
        };
        (!rows.is_empty()).then(upload).transpose()
    }

    /// The loss at one place on a random line of sight. `distance` is the signed distance, and whether it applies.
    pub fn loss<'t>(
        &self,
        thread: Thread<'t>,
        mut random: Random<'t>,
        distance: impl FnOnce(Triple<'t>) -> (Real<'t>, Flag<'t>),
    ) -> Real<'t> {
        let row = self.lines.row(random.below(thread.first(&self.count).int(0)));
        let (point, eye): (Triple, Triple) = (row.reals(0), row.reals(3));
        let sight = [0, 1, 2].map(|axis| eye[axis] - point[axis]);

        // Half of the rows are on the point, a tenth just behind it, and the rest in front of it.
        let (kind, [nearest, farthest]) = (random.uniform(), FREE_RANGE);
        let ahead = (nearest * (random.uniform() * (farthest / nearest).ln()).exp()).min(length(sight));
        let offset = kind.lt(0.5).select(0.0, kind.lt(0.6).select(-nearest, ahead));
        let (distance, applies) = distance([0, 1, 2].map(|axis| point[axis] + offset * sight[axis] / length(sight)));
        let [least, most] = [offset.min(LEAST_SLOPE * offset), offset.max(LEAST_SLOPE * offset)];
        applies.select((least - distance).max(0.0) + (distance - most).max(0.0), 0.0)
    }
}

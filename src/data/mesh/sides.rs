//! Which side of each sheet of a surface is its inside.
//!
//! The test throughout is the sum of the winding numbers just before and just behind a facet. It is 1 on a closed sheet
//! that faces outward and −1 on one that faces inward, 2 more within each other body, and near 0 on a flat sheet.

use rayon::prelude::*;

use super::Triangle;
use super::tree::Winding;

/// How far to either side of a mesh's facet the inside is looked for: a hundred rounding errors.
pub(super) const NUDGE: f32 = 1e-5;

/// The facets that are asked, of a whole surface and of one sheet.
const SAMPLES: u32 = 256;
const SHEET_SAMPLES: u32 = 32;

/// A surface faces inward where the mean sum is below this, and is open where the sums are this far from odd numbers. A
/// room without its ceiling has −0.7 and 0.3.
const INWARD: f32 = -0.3;
const OPEN: f32 = 0.15;
/// A sheet is a part of its own if its mean sum is at least this large.
const CLOSED: f32 = 0.6;

/// Connected triangles that agree on their front.
pub(super) struct Sheets {
    pub sheets: Vec<Vec<Triangle>>,
    /// Whether they are a point cloud's patches, which overlap and leave gaps.
    pub is_cloud: bool,
    /// Whether the input said where the fronts are. If not, each sheet faces outward.
    pub is_oriented: bool,
}

/// What a surface looks like on the whole.
#[derive(Clone, Copy)]
pub(crate) struct Facing {
    mean: f32,
    /// The mean distance of the sums from odd numbers.
    pub(super) openness: f32,
}

impl Facing {
    /// Of the `facets`, under the `winding` of these or of more.
    pub(super) fn of(facets: &[Triangle], winding: &Winding, is_cloud: bool, samples: u32) -> Self {
        let sum = |(index, pick): (usize, u32)| {
            let (facet, [u, v]) = (facets[pick as usize], super::spread(index as u32));
            let step = facet.normal() * if is_cloud { facet.area().sqrt() } else { NUDGE };
            winding.at(facet.point(u, v) + step) + winding.at(facet.point(u, v) - step)
        };
        let sums: Vec<_> = Triangle::picks(facets, samples).into_iter().enumerate().map(sum).collect();
        let mean = |term: fn(&f32) -> f32| sums.iter().map(term).sum::<f32>() / sums.len().max(1) as f32;
        Self { mean: mean(|&sum| sum), openness: mean(|sum| (sum.rem_euclid(2.0) - 1.0).abs()) }
    }

    pub(super) fn of_all(winding: &Winding, is_cloud: bool) -> Self {
        Self::of(winding.triangles(), winding, is_cloud, SAMPLES)
    }

    /// Whether all of it faces inward, as a room or a body that is inside out does.
    pub fn is_inward(self) -> bool {
        self.mean < -CLOSED
    }

    /// A body that is inside out is still closed, where the scan of a room has wide openings.
    pub fn is_room(self) -> bool {
        self.mean < INWARD && self.openness > OPEN
    }
}

impl Sheets {
    /// The surface, turned to face away from what it encloses, and how it faced before. `is_room` overrides the guess.
    pub fn arranged(mut self, is_room: Option<bool>) -> (Winding, Facing) {
        let winding = Winding::new(self.sheets.concat());
        let facing = Facing::of_all(&winding, self.is_cloud);
        let is_turned = facing.mean < INWARD;
        if is_turned {
            self.sheets.iter_mut().for_each(|sheet| turn(sheet));
        }
        let wrong = match self.sheets.len() {
            0 | 1 => Vec::new(),
            _ if !self.is_oriented => self.nested(&winding),
            // Furniture that reaches through the floor is no mirrored part.
            _ if is_room.unwrap_or(facing.is_room()) => Vec::new(),
            _ => self.mirrored(),
        };
        wrong.iter().for_each(|&index| turn(&mut self.sheets[index]));
        (if is_turned || !wrong.is_empty() { Winding::new(self.sheets.concat()) } else { winding }, facing)
    }

    /// The sheets within an odd number of others, which are the walls of cavities.
    fn nested(&self, winding: &Winding) -> Vec<usize> {
        let is_nested = |&index: &usize| {
            let sum = Facing::of(&self.sheets[index], winding, self.is_cloud, SHEET_SAMPLES).mean;
            (2.5..3.5).contains(&sum.rem_euclid(4.0)) && sum > 0.0
        };
        (0..self.sheets.len()).into_par_iter().filter(is_nested).collect()
    }

    /// The sheets of parts that are inside out. One that faces inward is a cavity if it lies within the outward ones, and
    /// else was mirrored, along with the cavities that it has.
    fn mirrored(&self) -> Vec<usize> {
        let own = |sheet: &Vec<Triangle>| Facing::of(sheet, &Winding::new(sheet.clone()), self.is_cloud, SHEET_SAMPLES);
        let facings: Vec<_> = self.sheets.par_iter().map(own).collect();
        let (inward, others): (Vec<_>, Vec<_>) = (0..facings.len()).partition(|&index| facings[index].is_inward());
        if inward.is_empty() {
            return inward;
        }
        let winding =
            |chosen: &[usize]| Winding::new(chosen.iter().flat_map(|&index| &self.sheets[index]).copied().collect());
        let lies_within = |index: usize, body: &Winding| {
            let (sheet, facing) = (&self.sheets[index], facings[index]);
            // Tested just inside itself, a cavity may touch the wall. An open sheet, such as a bore, may end in it.
            let step = -NUDGE * facing.mean.signum();
            let is_out = |facet: &&Triangle| body.at(facet.center() + step * facet.normal()).abs() <= 0.5;
            let allowed = if facing.openness > OPEN / 2.0 { sheet.len() / 4 } else { 0 };
            sheet.iter().filter(is_out).nth(allowed).is_none()
        };
        let body = winding(&others);
        let mirrored: Vec<_> = inward.into_par_iter().filter(|&index| !lies_within(index, &body)).collect();
        let body = winding(&mirrored);
        let is_cavity = |&index: &usize| facings[index].mean > CLOSED && lies_within(index, &body);
        others.into_par_iter().filter(is_cavity).chain(mirrored).collect()
    }
}

fn turn(sheet: &mut [Triangle]) {
    sheet.iter_mut().for_each(|facet| *facet = facet.turned());
}

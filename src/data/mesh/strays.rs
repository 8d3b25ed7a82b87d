//! Telling a body from the strays around it, which would otherwise decide its box.

use std::borrow::Cow;

use glam::DVec3;
use rayon::prelude::*;

use super::topology::Sets;
use super::{Mesh, cloud};

/// A piece is stray beyond a gap of this many times the size of the body's core.
const GAP: f64 = 1.0;
/// The tip of a spike is this many times as far. Nearer, it may be that of an aerial.
const SPIKE: f64 = 10.0;

/// A box, and how much of the body is in it.
type Item = ([DVec3; 2], f64);

impl Mesh {
    /// The mesh or the cloud without its strays: lone points, and whatever lies far from the rest and is no more than
    /// `share` of it on any one side.
    pub(crate) fn without_strays(&self, share: f64) -> Cow<'_, Self> {
        let passes: &[fn(&Self, f64) -> Vec<bool>] = match self.triangles.is_empty() {
            // Neighbours are sought in f32, for which the farthest points must go first.
            true => &[Self::near_points, Self::accompanied_points, Self::near_points],
            false => &[Self::without_spikes, Self::near_pieces],
        };
        let mut body = Cow::Borrowed(self);
        for pass in passes {
            let kept = pass(&body, share);
            if kept.contains(&false) && kept.contains(&true) {
                body.to_mut().retain(&kept);
            }
        }
        body
    }

    /// For each vertex, the first one in exactly the same place.
    fn twins(&self) -> Vec<u32> {
        self.firsts(|position| position.map(|x| (x + 0.0).to_bits() as i64))
    }

    /// Scanners write the pixels that saw nothing as the origin, so a place counts once however many points it has.
    fn near_points(&self, share: f64) -> Vec<bool> {
        let item = |(index, twin): (usize, u32)| ([self.positions[index].into(); 2], f64::from(twin as usize == index));
        near(&self.twins().into_iter().enumerate().map(item).collect::<Vec<_>>(), share)
    }

    fn accompanied_points(&self, _: f64) -> Vec<bool> {
        let [low, high] = self.extent().unwrap_or_default().map(DVec3::from);
        let (twins, size) = (self.twins(), (high - low).max_element());
        let distinct = (0..).zip(&twins).filter(|(index, twin)| index == *twin).map(|(index, _)| index);
        let point = |index: u32| (((DVec3::from(self.positions[index as usize]) - low) / size).as_vec3(), index);
        let mut kept = vec![true; twins.len()];
        if size.is_normal() {
            cloud::lone(distinct.map(point).collect()).into_iter().for_each(|index| kept[index as usize] = false);
        }
        twins.iter().map(|&twin| kept[twin as usize]).collect()
    }

    /// A spike is one vertex that has been thrown far from all its neighbours. Its triangles may outweigh the body, so
    /// corners are counted here, and not area.
    fn without_spikes(&self, share: f64) -> Vec<bool> {
        let twins = self.twins();
        let mut items: Vec<Item> = self.positions.iter().map(|&position| ([position.into(); 2], 0.0)).collect();
        self.triangles.as_flattened().iter().for_each(|&vertex| items[vertex as usize].1 += 1.0);
        let Some(core) = Core::of(&items, share) else { return Vec::new() };
        let gaps: Vec<_> = items.iter().map(|&(extent, _)| core.gaps(extent)[0]).collect();
        let mut is_tip: Vec<_> = items.iter().zip(&gaps).map(|(item, &gap)| item.1 > 0.0 && gap > SPIKE).collect();
        for triangle in &self.triangles {
            if triangle.iter().filter(|&&vertex| gaps[vertex as usize] > GAP).count() > 1 {
                triangle.iter().for_each(|&vertex| is_tip[twins[vertex as usize] as usize] = false);
            }
        }
        twins.iter().map(|&twin| !is_tip[twin as usize]).collect()
    }

    fn near_pieces(&self, share: f64) -> Vec<bool> {
        let (twins, mut pieces) = (self.twins(), Sets::new(self.positions.len()));
        (0..).zip(&twins).for_each(|(vertex, &twin)| pieces.join(vertex, twin, false));
        for &[a, b, c] in &self.triangles {
            pieces.join(a, b, false);
            pieces.join(a, c, false);
        }
        let mut items: Vec<Item> = self.positions.iter().map(|&position| ([position.into(); 2], 0.0)).collect();
        let (mut counts, mut areas) = (vec![0; items.len()], Vec::new());
        for &triangle in &self.triangles {
            let (piece, [a, b, c]) = (pieces.find(triangle[0]).0, self.corners(triangle));
            let (([low, high], sum), area) = (items[piece], (b - a).cross(c - a).length());
            items[piece] = ([low.min(a).min(b).min(c), high.max(a).max(b).max(c)], sum + area);
            counts[piece] += 1;
            areas.push(area);
        }
        // One triangle bounds nothing, and counts as a usual one however large it is.
        let middle = areas.len() / 2;
        let usual = if areas.is_empty() { 0.0 } else { *areas.select_nth_unstable_by(middle, f64::total_cmp).1 };
        items
            .iter_mut()
            .zip(&counts)
            .filter(|&(_, &count)| count == 1)
            .for_each(|((_, area), _)| *area = area.min(usual));
        let is_near = near(&items, share);
        (0..items.len() as u32)
            .map(|vertex| pieces.find(vertex).0)
            .map(|piece| is_near[piece] || counts[piece] == 0)
            .collect()
    }
}

/// The box that leaves out a share of the items' weight on each side.
struct Core([DVec3; 2]);

impl Core {
    /// `None` if it has no size.
    fn of(items: &[Item], share: f64) -> Option<Self> {
        let spare = share * items.iter().map(|item| item.1).sum::<f64>();
        let bound = |side: usize, axis: usize| {
            let sign = [1.0, -1.0][side];
            let mut ends: Vec<_> = items.iter().map(|(extent, weight)| (sign * extent[side][axis], *weight)).collect();
            ends.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let mut passed = 0.0;
            let last = ends.into_iter().find(|(_, weight)| {
                passed += weight;
                passed > spare
            });
            last.map_or(0.0, |(end, _)| sign * end)
        };
        let [low, high] = [0, 1].map(|side| DVec3::from([0, 1, 2].map(|axis| bound(side, axis))));
        ((high - low).max_element() > 0.0).then_some(Self([low, high]))
    }

    /// How far out the nearest and the farthest side of a box are, in the core's own size.
    fn gaps(&self, [from, to]: [DVec3; 2]) -> [f64; 2] {
        let [low, high] = self.0;
        [(low - to).max(from - high), (low - from).max(to - high)]
            .map(|gap| gap.max_element() / (high - low).max_element())
    }
}

/// Which items can be reached from their core without crossing a wide gap.
fn near(items: &[Item], share: f64) -> Vec<bool> {
    let Some(core) = Core::of(items, share) else { return vec![true; items.len()] };
    let gaps: Vec<_> = items.iter().map(|&(extent, _)| core.gaps(extent)).collect();
    let mut outer: Vec<_> =
        gaps.iter().zip(items).filter(|(gaps, item)| gaps[1] > 0.0 && item.1 > 0.0).map(|(gaps, _)| gaps).collect();
    outer.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
    let reach =
        outer.into_iter().fold(GAP, |reach, &[from, to]| if from <= reach { reach.max(to + GAP) } else { reach });
    gaps.into_iter().map(|[from, _]| from <= reach).collect()
}

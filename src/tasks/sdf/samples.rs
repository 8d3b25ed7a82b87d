//! Training samples, made on the device from what the host measures once.
//!
//! Most samples lie on a facet or just off it along its normal, where the distance is the offset. The others lie near an
//! *anchor*, a point whose exact distance and gradient are known. No surface is closer to an anchor than its distance, so
//! within half of that the sign is certain and the tangent plane is close. Every sample is new, and the host is idle.

use std::f32::consts::TAU;

use glam::Vec3;
use rayon::prelude::*;

use super::config::Settings;
use crate::data::mesh::{Solid, spread};
use crate::graph::{Random, Row, Thread};
use crate::rays::{Triple, dot};
use crate::{Array, Graph, Real, Result};

/// A sample or an anchor: position (3), distance, gradient (3), and a spare word.
const SAMPLE_WORDS: usize = 8;
/// A facet: three corners and the normal.
const FACET_WORDS: usize = 12;
/// The most entries in the table that facets are drawn from. As many facets fit the smallest device's buffer.
const MAX_PICKS: usize = 1 << 21;
/// One anchor in so many is uniform in the cube. The others are within `REACH` of the surface.
const UNIFORM_EVERY: u32 = 4;
const REACH: f32 = 0.1;
/// How far from an anchor its samples lie on each axis, over its distance.
const JITTER: f32 = 0.29;

/// A sample in a kernel.
pub(super) struct Sample<'t> {
    pub position: Triple<'t>,
    pub distance: Real<'t>,
    pub gradient: Triple<'t>,
}

impl<'t> Sample<'t> {
    pub fn of(row: Row<'t>) -> Self {
        Self { position: row.reals(0), distance: row.real(3), gradient: row.reals(4) }
    }

    fn words(&self) -> [Real<'t>; SAMPLE_WORDS] {
        let Self { position: [x, y, z], distance, gradient: [u, v, w] } = *self;
        [x, y, z, distance, u, v, w, distance.constant(0.0)]
    }
}

/// What samples are drawn from.
struct Source {
    plan: Array,
    picks: Array,
    facets: Array,
    anchors: Array,
}

/// A batch that `graph` draws anew in each step.
pub(super) fn draw(graph: &Graph, solid: &Solid, settings: &Settings, seed: u32) -> Result<Array> {
    let (mut facets, mut picks) = (Vec::<[f32; FACET_WORDS]>::new(), Vec::new());
    for run in solid.bvh().picks((32 * solid.bvh().facets().len()).min(MAX_PICKS) as u32).chunk_by(u32::eq) {
        let facet = solid.bvh().facets()[run[0] as usize];
        let vectors = [facet.0[0], facet.0[1], facet.0[2], facet.normal()];
        picks.extend(run.iter().map(|_| facets.len() as u32));
        facets.push(bytemuck::cast(vectors.map(|vector| vector.to_array())));
    }
    let near_rows = ((1.0 - settings.far_share) * settings.batch as f32) as u32;
    let plan = [
        seed,
        near_rows,
        (picks.len() as f32 / near_rows as f32).to_bits(),
        settings.anchors,
        settings.surface_share.to_bits(),
        (settings.band / settings.finest_resolution as f32).to_bits(),
    ];
    let device = graph.device();
    let source = Source {
        plan: Array::from_words(device, plan.len(), &plan)?,
        picks: Array::from_words(device, 1, &picks)?,
        facets: Array::from_rows(device, &facets)?,
        anchors: Array::from_rows(device, &anchors(solid, settings))?,
    };
    graph.map("sdf_draw", settings.batch as usize, |thread| sample(thread, &source))
}

fn anchors(solid: &Solid, settings: &Settings) -> Vec<[f32; SAMPLE_WORDS]> {
    let nearest = (1.0 / settings.finest_resolution as f32).min(REACH);
    let anchor = |(index, facet): (usize, u32)| {
        let (turn, kind) = (index as u32 / UNIFORM_EVERY, index as u32 % UNIFORM_EVERY);
        let position = if kind == 0 {
            Vec3::from(spread(turn))
        } else {
            let [u, v, height, azimuth, scale] = spread(index as u32);
            let z = 2.0 * height - 1.0;
            let direction = (glam::Vec2::from_angle(TAU * azimuth) * (1.0 - z * z).sqrt()).extend(z);
            solid.bvh().facets()[facet as usize].point(u, v) + direction * nearest * (REACH / nearest).powf(scale)
        };
        let position = position.clamp(Vec3::ZERO, Vec3::ONE);
        let (distance, gradient) = solid.distance(position);
        [position.x, position.y, position.z, distance, gradient.x, gradient.y, gradient.z, 0.0]
    };
    solid.bvh().picks(settings.anchors).into_par_iter().enumerate().map(anchor).collect()
}

/// The first rows walk along the facets, each in its own stretch: that covers the surface evenly, and lets neighbouring
/// rows read neighbouring parameters.
fn sample<'t>(thread: Thread<'t>, source: &Source) -> Vec<Real<'t>> {
    let (plan, row) = (thread.first(&source.plan), thread.index());
    let [seed, near_rows, anchors] = [0, 1, 3].map(|column| plan.int(column));
    let [picks_per_row, surface_share, band] = [2, 4, 5].map(|column| plan.real(column));
    let mut random = Random::new(seed, &[thread.step(), row]);

    let pick = ((row.to_real() + random.uniform()) * picks_per_row).to_int();
    let facet = source.facets.row(source.picks.row(pick).int(0));
    let [a, b, c, normal] = [0, 3, 6, 9].map(|first| facet.reals::<3>(first));
    let (u, v) = (random.uniform().sqrt(), random.uniform());
    let offset = band * ((1.0 - random.uniform()) / (1.0 - random.uniform())).ln();
    let distance = random.uniform().lt(surface_share).select(0.0, offset);
    let position = [0, 1, 2].map(|i| a[i] + u * (b[i] - a[i] + v * (c[i] - b[i])) + distance * normal[i]);
    let near = Sample { position, distance, gradient: normal };

    let anchor = source.anchors.row(random.below(anchors));
    let (center, distance, gradient) = (anchor.reals::<3>(0), anchor.real(3), anchor.reals(4));
    let position = center.map(|x| (x + distance * JITTER * (2.0 * random.uniform() - 1.0)).clamp(0.0, 1.0));
    let distance = distance + dot(gradient, [0, 1, 2].map(|i| position[i] - center[i]));
    let far = Sample { position, distance, gradient };

    near.words().into_iter().zip(far.words()).map(|(near, far)| row.lt(near_rows).select(near, far)).collect()
}

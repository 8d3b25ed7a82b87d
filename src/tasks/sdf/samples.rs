//! Training samples, made on the device from what the host measures once.
//!
//! Most samples lie on a facet or just off it along its normal, where the distance is the offset. The others lie near an
//! *anchor*, a point whose exact distance and gradient are known. No surface is closer to an anchor than its distance, so
//! within half of that the sign is certain and the tangent plane is close. Every sample is new, and the host is idle.

use std::f32::consts::TAU;

use glam::Vec3;
use hashfield_core::kernel::{Random, Real, Tape};
use hashfield_core::op::{Count, Op};
use hashfield_core::optimize::State;
use hashfield_core::{Device, Result, View};
use rayon::prelude::*;

use super::config::Settings;
use crate::data::mesh::{Solid, spread};
use crate::rays::Triple;
use crate::triple::dot;

/// A sample or an anchor: position (3), distance, gradient (3), and a spare word.
pub(super) const SAMPLE_WORDS: u32 = 8;
/// A facet: three corners and the normal.
const FACET_WORDS: u32 = 12;
/// The most entries in the table that facets are drawn from. As many facets fit the smallest device's buffer.
const MAX_PICKS: usize = 1 << 21;
/// One anchor in so many is uniform in the cube. The others are within `REACH` of the surface.
const UNIFORM_EVERY: u32 = 4;
const REACH: f32 = 0.1;
/// How far from an anchor its samples lie on each axis, over its distance.
const JITTER: f32 = 0.29;

/// A sample on a tape.
pub(super) struct Sample<'t> {
    pub position: Triple<'t>,
    pub distance: Real<'t>,
    pub gradient: Triple<'t>,
}

impl<'t> Sample<'t> {
    /// That of the row being computed.
    pub fn of_row(tape: &'t Tape) -> Self {
        let row = tape.row(tape.slot("samples", SAMPLE_WORDS));
        Self { position: row.reals(0), distance: row.real(3), gradient: row.reals(4) }
    }

    fn words(&self) -> [Real<'t>; 7] {
        let Self { position: [x, y, z], distance, gradient: [u, v, w] } = *self;
        [x, y, z, distance, u, v, w]
    }
}

/// The op that fills `samples`, a batch, anew in each step of the run whose `state` it is bound to.
pub(super) fn draw(
    device: &Device,
    solid: &Solid,
    settings: &Settings,
    seed: u32,
    views: &[(&str, &View)],
) -> Result<Op> {
    let (mut facets, mut picks) = (Vec::<[f32; FACET_WORDS as usize]>::new(), Vec::new());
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
    let own = [
        ("plan", &device.upload("the sampling plan", &plan)?),
        ("picks", &device.upload("the facets' shares", &picks)?),
        ("facets", &device.upload("the facets", &facets)?),
        ("anchors", &device.upload("the anchors", &anchors(solid, settings))?),
    ];
    let kernel = record().finish("sdf_draw")?;
    Op::rows(&kernel, Count::fixed(settings.batch), &[&own, views].concat())
}

fn anchors(solid: &Solid, settings: &Settings) -> Vec<[f32; SAMPLE_WORDS as usize]> {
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
fn record() -> Tape {
    let tape = Tape::new();
    let (plan, row) = (tape.first(tape.slot("plan", 1)), tape.row_number());
    let [seed, near_rows, anchors] = [0, 1, 3].map(|column| plan.int(column));
    let [picks_per_row, surface_share, band] = [2, 4, 5].map(|column| plan.real(column));
    let mut random = Random::new(seed, &[State::on(&tape).steps()[0], row]);

    let pick = ((row.to_real() + random.uniform()) * picks_per_row).to_int();
    let facet = tape.row_at(tape.slot("picks", 1), pick).int(0);
    let facet = tape.row_at(tape.slot("facets", FACET_WORDS), facet);
    let [a, b, c, normal] = [0, 3, 6, 9].map(|first| facet.reals::<3>(first));
    let (u, v) = (random.uniform().sqrt(), random.uniform());
    let offset = band * ((1.0 - random.uniform()) / (1.0 - random.uniform())).ln();
    let distance = random.uniform().lt(surface_share).select(0.0, offset);
    let position = [0, 1, 2].map(|i| a[i] + u * (b[i] - a[i] + v * (c[i] - b[i])) + distance * normal[i]);
    let near = Sample { position, distance, gradient: normal };

    let anchor = tape.row_at(tape.slot("anchors", SAMPLE_WORDS), random.below(anchors));
    let (center, distance, gradient) = (anchor.reals::<3>(0), anchor.real(3), anchor.reals(4));
    let position = center.map(|x| (x + distance * JITTER * (2.0 * random.uniform() - 1.0)).clamp(0.0, 1.0));
    let distance = distance + dot(gradient, [0, 1, 2].map(|i| position[i] - center[i]));
    let far = Sample { position, distance, gradient };

    let sample = tape.row(tape.slot("samples", SAMPLE_WORDS));
    for ((near, far), column) in near.words().into_iter().zip(far.words()).zip(0..) {
        sample.set_real(column, row.lt(near_rows).select(near, far));
    }
    tape
}

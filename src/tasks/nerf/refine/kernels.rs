//! What refinement adds to a training step. The step's own kernels know nothing of it: colours are corrected in place
//! around the loss, and poses in the table that rays are drawn from.

use hashfield_core::kernel::{Cell, Int, Real, Row, Tape};
use hashfield_core::op::{Count, Op};
use hashfield_core::optimize::State;
use hashfield_core::{Device, Result, View};

use super::corrections::{APPEARANCE, EXPOSURE, FIRST_VALUE, ROW_WORDS, STEP, TURN, VALUES};
use super::sums::Sums;
use super::{Corrections, Settings};
use crate::Camera;
use crate::camera::pose_delta::{PoseDelta, PoseOf};
use crate::rays::{Recording, Sample, Samples};
use crate::tasks::nerf::Nerf;
use crate::tasks::nerf::photos::{self, Photos};
use crate::tasks::nerf::views::Views;
use crate::triple::dot;

/// The words of the slot `knobs`: what [`Sums::add`] needs, the three rates, and what a step takes back of each mode
/// for each unit of drift.
const ONE: u32 = 0;
const FAULT: u32 = 1;
const RATES: u32 = 2;
const PULLS: u32 = 5;

/// The ways in which the model could change, and all corrections with it, without a pixel changing: a shift, a turn and
/// a growth of space, and then each correction of colour.
const SPATIAL_MODES: usize = 7;
const MODES: usize = SPATIAL_MODES + VALUES - EXPOSURE;

/// How much each part of a pose delta moves the picture of the subject, squared. Weighted so, drift is what the photos can
/// see; unweighted, the barely visible steps would decide where the model lies.
const VISIBILITY: [f32; EXPOSURE] = [1.0, 1.0, 0.03, 0.01, 0.01, 0.03];

/// Adam's constants.
const DECAYS: [f32; 2] = [0.9, 0.99];
const EPSILON: f32 = 1e-15;

/// sRGB values go with about this root of the light.
const GAMMA: f32 = 2.2;

type Values<'t> = [Real<'t>; VALUES];

/// The buffers with which a run learns its [`Corrections`].
pub(in crate::tasks::nerf) struct Refiner {
    device: Device,
    settings: Settings,
    layout: Sums,
    corrections: View,
    /// The step's gradient of each frame's values.
    sums: View,
    /// How far the corrections have gone along each mode.
    drift: View,
    knobs: View,
}

impl Refiner {
    /// Gives `model` corrections for `views`, if it is to learn some or has done so before.
    pub fn of(model: &mut Nerf, views: &Views) -> Result<Option<Self>> {
        let (device, settings) = (model.device().clone(), model.recipe.refine);
        if settings.is_on() || model.corrections.is_some() {
            model.corrections = model.learnt()?.taken_over_by(&views.frames).upload(&device, &model.bounds)?;
        }
        model.corrections.as_ref().map(|it| Self::new(&device, settings, it, &views.cameras)).transpose()
    }

    fn new(device: &Device, settings: Settings, corrections: &Corrections, cameras: &[Camera]) -> Result<Self> {
        let pulls = if settings.anchor { pulls(cameras) } else { [0.0; MODES] };
        let layout = Sums::new(cameras.len() as u32, VALUES as u32)?;
        Ok(Self {
            device: device.clone(),
            settings,
            corrections: corrections.rows.clone(),
            sums: device.zeros("the corrections' gradients", layout.words())?,
            drift: device.zeros("the corrections' drift", MODES as u64)?,
            knobs: device.upload("the refinement's rates", &[[1.0, 0.0, 0.0, 0.0, 0.0].as_slice(), &pulls].concat())?,
            layout,
        })
    }

    /// Sets the rates for a `fraction` of the way to the horizon.
    pub fn follow_schedule(&self, fraction: f32) -> Result<()> {
        self.device.write(&self.knobs.slice(RATES, 3), &self.settings.rates_at(fraction))
    }

    /// Gives `photos` the poses that have been learnt so far.
    pub fn place(&self, photos: &Photos) -> Result<()> {
        let views = [&self.views()[..], &photos.views()].concat();
        self.device.run(&[Op::rows(&settle().finish("refine_settle")?, Count::fixed(photos.frames()), &views)?])
    }

    /// The `loss`, which now sees each ray's `blends` as its photo would show them.
    pub fn around(&self, loss: impl FnOnce() -> Result<()>, step: &Recording, rays: Count, width: u32) -> Result<()> {
        step.bind(&self.views());
        step.bind(&[("plain", &self.device.zeros("the rays' own colours", 4 * u64::from(rays.capacity))?)]);
        step.rows(tint(width), "refine_tint", rays.clone())?;
        loss()?;
        step.rows(self.untint(width), "refine_untint", rays)
    }

    /// What follows the field's backward pass. If poses are learnt, that has left the gradient of each sample's position
    /// at the start of its row of `d_values`.
    pub fn learn(&self, step: &Recording, kept: &Samples, photos: &Photos, width: u32) -> Result<()> {
        step.bind(&photos.views());
        if self.settings.poses {
            kept.for_each("refine_push", &[], |sample, ray, _| self.push(sample, ray, width))?;
        }
        step.rows(self.descend(photos.frames()), "refine_descend", Count::fixed(photos.frames()))?;
        step.rows(settle(), "refine_settle", Count::fixed(photos.frames()))?;
        step.extend(|_| Ok(vec![Op::Clear(self.sums.clone()), Op::Clear(self.drift.clone())]))
    }

    fn views(&self) -> [(&'static str, &View); 4] {
        [("corrections", &self.corrections), ("sums", &self.sums), ("drift", &self.drift), ("knobs", &self.knobs)]
    }

    /// Per ray: undoes [`tint`], takes the loss's gradient back through it, and adds to that of the photo's colours.
    fn untint(&self, width: u32) -> Tape {
        let tape = Tape::new();
        let frame = photos::frame_of(&tape, tape.row_number());
        let (values, plain) = (values(row_of(&tape, frame)), tape.row(tape.slot("plain", 4)).reals(0));
        let d_blends = tape.row(tape.slot("d_blends", width));
        let seeds: Vec<_> = tinted(plain, &values[EXPOSURE..]).into_iter().zip(d_blends.reals::<4>(0)).collect();
        let gradient = tape.gradient(&seeds, &[plain.as_slice(), &values].concat());
        d_blends.set_reals(0, &gradient[..4]);
        tape.row(tape.slot("blends", width)).set_reals(0, &plain);
        self.add(&tape, frame, &gradient[4..]);
        tape
    }

    /// Per kept sample: adds to the gradient of its camera's pose, which carries the sample along.
    fn push<'t>(&self, sample: Sample<'t>, ray: Int<'t>, width: u32) {
        let tape = sample.tape();
        let (row, frame) = (tape.row(tape.slot("d_values", width + 1)), photos::frame_of(tape, ray));
        let values = values(row_of(tape, frame));
        let posed = PoseOf::load(row_of(tape, frame)).corrected(delta(&values));
        let offset = posed.to_world(posed.to_local(sample.direction).map(|x| (x * sample.distance).detach()));
        let seeds = [0, 1, 2].map(|axis| (posed.position[axis] + offset[axis], row.real(axis as u32)));
        self.add(tape, frame, &tape.gradient(&seeds, &values));
    }

    fn add<'t>(&self, tape: &'t Tape, frame: Int<'t>, gradient: &[Real<'t>]) {
        let cells = [ONE, FAULT].map(|column| Cell { slot: tape.slot("knobs", 1), column });
        self.layout.add(tape, frame, gradient, cells);
    }

    /// Per frame: a step of Adam, unless its gradient or the model's is not finite, and the frame's share of the drift.
    fn descend(&self, frames: u32) -> Tape {
        let tape = Tape::new();
        tape.guard(!State::on(&tape).is_faulty());
        let row = tape.row(tape.slot("corrections", ROW_WORDS));
        let rates: [_; 3] = tape.first(tape.slot("knobs", 1)).reals(RATES);
        let stepped: [_; VALUES] = std::array::from_fn(|index| {
            let old @ [value, first, second] = [0, 1, 2].map(|part| row.real(column(part, index)));
            let slope = self.layout.get(&tape, tape.row_number(), index as u32);
            let first = DECAYS[0] * first + (1.0 - DECAYS[0]) * slope;
            let second = DECAYS[1] * second + (1.0 - DECAYS[1]) * slope * slope;
            let rate = rates[usize::from(index >= EXPOSURE) + usize::from(index >= APPEARANCE)];
            let new = [value - rate * first / (second.sqrt() + EPSILON), first, second];
            [0, 1, 2].map(|part| second.is_finite().select(new[part], old[part]))
        });
        let drift = tape.first(tape.slot("drift", 1));
        let modes = drift.reals(0);
        let seen = (0..VALUES).map(|index| stepped[index][0] * *VISIBILITY.get(index).unwrap_or(&1.0));
        let seeds: Vec<_> = along(modes, row).into_iter().zip(seen).collect();
        for (mode, share) in (0..).zip(tape.gradient(&seeds, &modes)) {
            drift.add_real(mode, share / frames as f32);
        }
        for (index, parts) in stepped.into_iter().enumerate() {
            (0..3).for_each(|part| row.set_real(column(part, index), parts[part]));
        }
        tape
    }
}

/// Per ray: corrects the colour, and keeps what it was.
fn tint(width: u32) -> Tape {
    let tape = Tape::new();
    let blends = tape.row(tape.slot("blends", width));
    let (plain, frame) = (blends.reals(0), photos::frame_of(&tape, tape.row_number()));
    tape.row(tape.slot("plain", 4)).set_reals(0, &plain);
    blends.set_reals(0, &tinted(plain, &values(row_of(&tape, frame))[EXPOSURE..]));
    tape
}

/// An opacity and premultiplied colours, as a photo with these corrections of `colors` shows them.
pub(in crate::tasks::nerf) fn tinted<'t>([opacity, color @ ..]: [Real<'t>; 4], colors: &[Real<'t>]) -> [Real<'t>; 4] {
    let gain = (colors[0] * (std::f32::consts::LN_2 / GAMMA)).exp();
    let channel = |index: usize| {
        let [weights @ .., offset] = [0, 1, 2, 3].map(|column| colors[APPEARANCE - EXPOSURE + 4 * index + column]);
        gain * (color[index] + dot(weights, color) + offset * opacity)
    };
    [opacity, channel(0), channel(1), channel(2)]
}

/// Per frame: takes the drift back, and moves the camera that rays are drawn from.
fn settle() -> Tape {
    let tape = Tape::new();
    let row = tape.row(tape.slot("corrections", ROW_WORDS));
    let (drift, pulls) = (tape.first(tape.slot("drift", 1)), tape.first(tape.slot("knobs", 1)).reals::<MODES>(PULLS));
    let modes = std::array::from_fn(|mode| drift.real(mode as u32) * pulls[mode]);
    let (old, excess) = (values(row), along(modes, row));
    let new: Values = std::array::from_fn(|index| old[index] - excess[index]);
    PoseOf::load(row).corrected(delta(&new)).store(photos::row(&tape));
    row.set_reals(FIRST_VALUE, &new);
    tape
}

/// Jacobi's method for the drift, damped by the number of modes that can overlap.
fn pulls(cameras: &[Camera]) -> [f32; MODES] {
    let pull = |mode: usize| {
        let [x, y, z, pitch, yaw, roll, growth] = std::array::from_fn(|index| f64::from(index == mode));
        let drift = |Camera { pose, .. }: &Camera| {
            let posed = PoseOf { position: pose.position, axes: pose.axes };
            let delta = posed.carried([x, y, z], [pitch, yaw, roll], growth).into_iter().flatten();
            delta.zip(VISIBILITY).map(|(part, weight)| (part * part) as f32 * weight).sum::<f32>()
        };
        let mean = cameras.iter().map(drift).sum::<f32>() / cameras.len() as f32;
        1.0 / (SPATIAL_MODES as f32 * mean.max(f32::EPSILON))
    };
    std::array::from_fn(|mode| if mode < SPATIAL_MODES { pull(mode) } else { 1.0 })
}

/// The values of the frame in `row` that go with so much of each mode.
fn along<'t>(modes: [Real<'t>; MODES], row: Row<'t>) -> Values<'t> {
    let [x, y, z, pitch, yaw, roll, growth, colors @ ..] = modes;
    // At the given pose, the modes would hold its error, and so resemble the correction of it.
    let delta = PoseOf::load(row).corrected(delta(&values(row))).carried([x, y, z], [pitch, yaw, roll], growth);
    let all = [delta.as_flattened(), &colors].concat();
    std::array::from_fn(|index| all[index])
}

fn row_of<'t>(tape: &'t Tape, frame: Int<'t>) -> Row<'t> {
    tape.row_at(tape.slot("corrections", ROW_WORDS), frame)
}

/// Where a value is in its row, or else its first or second moment.
fn column(part: usize, index: usize) -> u32 {
    FIRST_VALUE + (part * VALUES + index) as u32
}

fn values(row: Row<'_>) -> Values<'_> {
    row.reals(FIRST_VALUE)
}

fn delta<'t>(values: &Values<'t>) -> PoseDelta<Real<'t>> {
    [TURN, STEP].map(|first| [0, 1, 2].map(|axis| values[first + axis]))
}

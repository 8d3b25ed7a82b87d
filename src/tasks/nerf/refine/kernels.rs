//! What refinement adds to a training step.
//!
//! The graph gives the gradient of each photo's values, which rays look up. They have an optimizer of their own: it
//! survives photos being added and removed, and each of its steps ends with taking back the drift of all photos together.

use super::corrections::{APPEARANCE, EXPOSURE, FIRST_VALUE, STEP, TURN, VALUES};
use super::{Corrections, Settings};
use crate::camera::pose_delta::{PoseDelta, PoseOf};
use crate::graph::{Row, Thread};
use crate::rays::{Ray, dot};
use crate::tasks::nerf::Nerf;
use crate::tasks::nerf::photos::{self, Photos};
use crate::tasks::nerf::views::Views;
use crate::{Array, Camera, Device, Graph, Real, Result};

/// The columns of the knobs: the three rates, one over the number of photos, and what a step takes back of each mode for each unit of drift.
const RATES: u32 = 0;
const SHARE: u32 = 3;
const PULLS: u32 = 4;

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
    settings: Settings,
    corrections: Array,
    /// How far the corrections have gone along each mode.
    drift: Array,
    knobs: Array,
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
        let knobs = [[0.0, 0.0, 0.0, 1.0 / cameras.len() as f32].as_slice(), &pulls].concat();
        let (drift, knobs) = (Array::zeros(device, 1, MODES)?, Array::new(device, knobs.len(), &knobs)?);
        Ok(Self { settings, corrections: corrections.rows.clone(), drift, knobs })
    }

    /// Sets the rates for a `fraction` of the way to the horizon.
    pub fn follow_schedule(&self, fraction: f32) -> Result<()> {
        self.knobs.write_words(RATES as usize, &self.settings.rates_at(fraction))
    }

    /// Gives `photos` the poses that have been learnt so far.
    pub fn place(&self, photos: &Photos) -> Result<()> {
        let graph = Graph::new(self.knobs.device());
        graph.for_each("refine_settle", &self.corrections, |thread| self.settle(thread, photos))?;
        graph.compile()?.run()
    }

    /// What is learnt, for each photo.
    pub fn values(&self) -> Result<Array> {
        self.corrections.slice_columns(FIRST_VALUE as usize..FIRST_VALUE as usize + VALUES)
    }

    /// The `rays`, which were drawn from the corrected poses, as functions of those corrections.
    pub fn carry(&self, rays: &Array, control: &Array) -> Result<Array> {
        if !self.settings.poses {
            return Ok(rays.clone());
        }
        Array::map("refine_carry", &[rays], |row| {
            let (thread, mut ray) = (row[0].thread(), Ray::load(row[0].thread().row(rays)));
            let frame = photos::frame_of(control, thread.index());
            let given = PoseOf::load(self.corrections.detach().row(frame));
            let pose = given.corrected(delta(&values(self.corrections.row(frame))));
            let direction = pose.to_world(pose.to_local(ray.direction).map(Real::detach));
            ray.origin = [0, 1, 2].map(|axis| pose.position[axis].with_value(ray.origin[axis]));
            ray.direction = [0, 1, 2].map(|axis| direction[axis].with_value(ray.direction[axis]));
            ray.words()
        })
    }

    /// Changes the opacity and the colour with which the thread's ray's `blend` starts to what its photo would show.
    pub fn tint(&self, blend: &mut [Real], control: &Array) {
        let frame = photos::frame_of(control, blend[0].thread().index());
        let colors = &values(self.corrections.row(frame))[EXPOSURE..];
        blend.first_chunk_mut().into_iter().for_each(|own| *own = tinted(*own, colors));
    }

    /// Has `graph` take a step along the `gradient` of the [`values`](Self::values), and move the cameras of `photos`.
    pub fn descend(&self, graph: &Graph, gradient: &Array, photos: &Photos) -> Result<()> {
        graph.for_each("refine_descend", &self.corrections, |thread| self.adam(thread, gradient))?;
        graph.for_each("refine_settle", &self.corrections, |thread| self.settle(thread, photos))?;
        graph.clear(&self.drift)
    }

    /// Per frame: a step of Adam, unless its gradient or the model's is not finite, and the frame's share of the drift.
    fn adam(&self, thread: Thread, gradient: &Array) {
        thread.guard(!thread.is_faulty());
        let (row, knobs) = (thread.row(&self.corrections), thread.first(&self.knobs));
        let rates: [_; 3] = knobs.reals(RATES);
        let stepped: [_; VALUES] = std::array::from_fn(|index| {
            let old @ [value, first, second] = [0, 1, 2].map(|part| row.real(column(part, index)));
            let slope = thread.row(gradient).real(index as u32);
            let first = DECAYS[0] * first + (1.0 - DECAYS[0]) * slope;
            let second = DECAYS[1] * second + (1.0 - DECAYS[1]) * slope * slope;
            let rate = rates[usize::from(index >= EXPOSURE) + usize::from(index >= APPEARANCE)];
            let new = [value - rate * first / (second.sqrt() + EPSILON), first, second];
            [0, 1, 2].map(|part| second.is_finite().select(new[part], old[part]))
        });
        let drift = thread.first(&self.drift);
        let modes = drift.reals(0);
        let seen = (0..VALUES).map(|index| stepped[index][0] * *VISIBILITY.get(index).unwrap_or(&1.0));
        let seeds: Vec<_> = along(modes, row).into_iter().zip(seen).collect();
        for (mode, share) in (0..).zip(thread.gradient(&seeds, &modes)) {
            drift.add_real(mode, share * knobs.real(SHARE));
        }
        for (index, parts) in stepped.into_iter().enumerate() {
            (0..3).for_each(|part| row.set_real(column(part, index), parts[part]));
        }
    }

    /// Per frame: takes the drift back, and moves the camera that rays are drawn from.
    fn settle(&self, thread: Thread, photos: &Photos) {
        let (row, drift) = (thread.row(&self.corrections), thread.first(&self.drift));
        let pulls = thread.first(&self.knobs).reals::<MODES>(PULLS);
        let modes = std::array::from_fn(|mode| drift.real(mode as u32) * pulls[mode]);
        let (old, excess) = (values(row), along(modes, row));
        let new: Values = std::array::from_fn(|index| old[index] - excess[index]);
        PoseOf::load(row).corrected(delta(&new)).store(thread.row(&photos.frames));
        row.set_reals(FIRST_VALUE, &new);
    }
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

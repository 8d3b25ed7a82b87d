//! What refinement adds to a training step.
//!
//! The graph gives the gradient of each photo's values, which rays look up. They have an optimizer of their own: it
//! survives photos being added and removed, and each of its steps ends with taking back the drift of all photos
//! together.

use super::corrections::{APPEARANCE, CALIBRATION, EXPOSURE, FIRST_VALUE, HAS_COLOR, SENSOR, STEP, TURN, VALUES};
use super::{COLOR_VALUES, Corrections, Settings};
use crate::camera::calibration::CALIBRATION_VALUES;
use crate::camera::pose_delta::{PoseDelta, PoseOf};
use crate::graph::{Row, Thread};
use crate::rays::{DeviceCamera, Ray, dot};
use crate::tasks::nerf::Nerf;
use crate::tasks::nerf::draw::Drawn;
use crate::tasks::nerf::photos::Photos;
use crate::tasks::nerf::tone::Tone;
use crate::tasks::nerf::views::Image;
use crate::{Array, Graph, Int, Real, Result};

/// The columns of the knobs: the four rates, one over the number of images, and what a step takes back of each mode for
/// each unit of drift.
const RATES: u32 = 0;
const SHARE: u32 = 4;
const PULLS: u32 = 5;

/// How fast each part of a calibration is learnt, by how far off it tends to be. Pixels are square and lenses centred
/// as a rule, and few know their shutter.
const CALIBRATION_RATES: [f32; CALIBRATION_VALUES] = [1.0, 0.1, 0.3, 0.3, 0.5, 0.2, 0.05, 0.05, 5.0, 5.0];

/// The ways in which the model could change, and all corrections with it, without a pixel changing: a shift, a turn and
/// a growth of space. Then two that change few, if intrinsics are learnt: the cameras of all photos, or of all depth
/// maps, stepping back as their focal length grows. And then each correction of colour.
const SPATIAL_MODES: usize = 7;
const DOLLY_MODES: usize = 2;
const MODES: usize = SPATIAL_MODES + DOLLY_MODES + COLOR_VALUES;

/// How much each part of a pose delta moves the picture of the subject, squared. Weighted so, drift is what the photos
/// can see; unweighted, the barely visible steps would decide where the model lies.
const VISIBILITY: [f32; EXPOSURE] = [1.0, 1.0, 0.03, 0.01, 0.01, 0.03];

/// Adam's constants.
const DECAYS: [f32; 2] = [0.9, 0.99];
const EPSILON: f32 = 1e-15;

type Values<'t> = [Real<'t>; VALUES];

/// The buffers with which a run learns its [`Corrections`].
pub(in crate::tasks::nerf) struct Refiner {
    settings: Settings,
    corrections: Array,
    /// How far the corrections have gone along each mode.
    drift: Array,
    knobs: Array,
    recalibrates: bool,
}

impl Refiner {
    /// One with the corrections for `images`, if `model` is to learn some or has done so before.
    pub fn of(model: &Nerf, images: &[Image]) -> Result<Option<(Self, Corrections)>> {
        let (device, settings) = (model.device(), model.recipe.refine);
        if !settings.is_on() && model.corrections.is_none() {
            return Ok(None);
        }
        let learnt = model.learnt()?.taken_over_by(images, &model.bounds);
        let recalibrates = settings.intrinsics || learnt.recalibrates();
        let corrections = learnt.upload(device, &model.bounds)?.expect("there are images");
        let pulls = if settings.anchor { pulls(images, settings.intrinsics) } else { [0.0; MODES] };
        let knobs = [[0.0, 0.0, 0.0, 0.0, 1.0 / images.len() as f32].as_slice(), &pulls].concat();
        let refiner = Self {
            settings,
            corrections: corrections.rows.clone(),
            drift: Array::zeros(device, 1, MODES)?,
            knobs: Array::new(device, knobs.len(), &knobs)?,
            recalibrates,
        };
        Ok(Some((refiner, corrections)))
    }

    /// Whether the cameras' intrinsics are not the given ones, or soon will not be.
    pub fn recalibrates(&self) -> bool {
        self.recalibrates
    }

    /// Sets the rates for a `fraction` of the way to the horizon.
    pub fn follow_schedule(&self, fraction: f32) -> Result<()> {
        self.knobs.write_words(RATES as usize, &self.settings.rates_at(fraction))
    }

    /// Gives `photos` the cameras that have been learnt so far.
    pub fn place(&self, photos: &Photos) -> Result<()> {
        let graph = Graph::new(self.knobs.device());
        graph.for_each("refine_settle", &self.corrections, |thread| self.settle(thread, photos))?;
        graph.compile()?.run()
    }

    /// What is learnt, for each image.
    pub fn values(&self) -> Result<Array> {
        self.corrections.slice_columns(FIRST_VALUE as usize..FIRST_VALUE as usize + VALUES)
    }

    /// The rays, which were `drawn` from the corrected cameras, as functions of those corrections.
    pub fn carry(&self, graph: &Graph, drawn: &Drawn, photos: &Photos) -> Result<Array> {
        if !self.settings.moves_rays() {
            return Ok(drawn.rays.clone());
        }
        // So the first image of each physical camera gets the gradient of all.
        let share = || {
            graph.map("refine_share", self.corrections.rows(), |thread| {
                let sensor = thread.row(&self.corrections.detach()).real(SENSOR).to_int();
                values(self.corrections.row(sensor))[CALIBRATION..].to_vec()
            })
        };
        let calibrations = self.settings.intrinsics.then(share).transpose()?;
        Array::map("refine_carry", &[&drawn.rays], |row| {
            let (index, mut ray) = (row[0].thread().index(), Ray::load(row[0].thread().row(&drawn.rays)));
            let (given, learnt) =
                (self.corrections.detach().row(drawn.image(index)), self.corrections.row(drawn.image(index)));
            let [origin, direction] = if let Some(calibrations) = &calibrations {
                let (calibration, [x, y, instant]) =
                    (calibrations.row(drawn.image(index)).reals(0), drawn.place(index));
                let camera = DeviceCamera::load(given, &photos.lenses).corrected(delta(&values(learnt)), calibration);
                let (Ray { origin, direction, .. }, _) = camera.timed_ray([x, y], instant);
                // A measured point keeps its depth along the axis, and not its distance.
                let cosine = drawn.is_depth(index).select(dot(direction, camera.axes[2]), 1.0);
                [origin, direction.map(|x| x * (cosine.detach() / cosine))]
            } else {
                let pose = PoseOf::load(given).corrected(delta(&values(learnt)));
                [pose.position, pose.to_world(pose.to_local(ray.direction).map(Real::detach))]
            };
            ray.origin = [0, 1, 2].map(|axis| origin[axis].with_value(ray.origin[axis]));
            ray.direction = [0, 1, 2].map(|axis| direction[axis].with_value(ray.direction[axis]));
            ray.words()
        })
    }

    /// An opacity and premultiplied colours, as an `image` would show them.
    pub fn tint<'t>(&self, pixel: [Real<'t>; 4], image: Int<'t>, tone: Tone) -> [Real<'t>; 4] {
        tinted(pixel, &values(self.corrections.row(image))[EXPOSURE..CALIBRATION], tone)
    }

    /// Has `graph` take a step along the `gradient` of the [`values`](Self::values), and move the cameras of `photos`.
    pub fn descend(&self, graph: &Graph, gradient: &Array, photos: &Photos) -> Result<()> {
        graph.for_each("refine_descend", &self.corrections, |thread| self.adam(thread, gradient))?;
        graph.for_each("refine_settle", &self.corrections, |thread| self.settle(thread, photos))?;
        graph.clear(&self.drift)
    }

    /// Per image: a step of Adam, unless its gradient or the model's is not finite, and its share of the drift.
    fn adam(&self, thread: Thread, gradient: &Array) {
        thread.guard(!thread.is_faulty());
        let (row, knobs) = (thread.row(&self.corrections), thread.first(&self.knobs));
        let (rates, shared) = (knobs.reals::<4>(RATES), gradient.row(row.real(SENSOR).to_int()));
        let stepped: [_; VALUES] = std::array::from_fn(|index| {
            let old @ [value, first, second] = [0, 1, 2].map(|part| row.real(column(part, index)));
            let (slope, rate) = match index.checked_sub(CALIBRATION) {
                Some(part) => (shared.real(index as u32), rates[3] * CALIBRATION_RATES[part]),
                None => {
                    let kind = usize::from(index >= EXPOSURE) + usize::from(index >= APPEARANCE);
                    (thread.row(gradient).real(index as u32), rates[kind])
                }
            };
            let first = DECAYS[0] * first + (1.0 - DECAYS[0]) * slope;
            let second = DECAYS[1] * second + (1.0 - DECAYS[1]) * slope * slope;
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

    /// Per image: takes the drift back, and moves the camera that rays are drawn from.
    fn settle(&self, thread: Thread, photos: &Photos) {
        let (row, drift) = (thread.row(&self.corrections), thread.first(&self.drift));
        let pulls = thread.first(&self.knobs).reals::<MODES>(PULLS);
        let modes = std::array::from_fn(|mode| drift.real(mode as u32) * pulls[mode]);
        let (old, excess) = (values(row), along(modes, row));
        let new: Values = std::array::from_fn(|index| old[index] - excess[index]);
        let calibration = std::array::from_fn(|part| new[CALIBRATION + part]);
        DeviceCamera::load(row, &photos.lenses).corrected(delta(&new), calibration).store(thread.row(&photos.images));
        row.set_reals(FIRST_VALUE, &new);
    }
}

/// An opacity and premultiplied colours, as a photo with these corrections of `colors` shows them.
pub(in crate::tasks::nerf) fn tinted<'t>(
    [opacity, color @ ..]: [Real<'t>; 4],
    colors: &[Real<'t>],
    tone: Tone,
) -> [Real<'t>; 4] {
    let gain = (colors[0] * tone.stop()).exp();
    let channel = |index: usize| {
        let [weights @ .., offset] = [0, 1, 2, 3].map(|column| colors[APPEARANCE - EXPOSURE + 4 * index + column]);
        gain * (color[index] + dot(weights, color) + offset * tone.white() * opacity)
    };
    [opacity, channel(0), channel(1), channel(2)]
}

/// Jacobi's method for the drift, damped by the number of modes that can overlap.
fn pulls(images: &[Image], zooms: bool) -> [f32; MODES] {
    let pull = |mode: usize| {
        let [x, y, z, pitch, yaw, roll, growth] = std::array::from_fn(|index| f64::from(index == mode));
        let drift = |Image { camera, .. }: &Image| {
            let posed = PoseOf { position: camera.pose.position, axes: camera.pose.axes };
            let delta = posed.carried([x, y, z], [pitch, yaw, roll], growth).into_iter().flatten();
            delta.zip(VISIBILITY).map(|(part, weight)| (part * part) as f32 * weight).sum::<f32>()
        };
        let mean = images.iter().map(drift).sum::<f32>() / images.len() as f32;
        1.0 / (SPATIAL_MODES as f32 * mean.max(f32::EPSILON))
    };
    let maps = images.iter().filter(|image| image.is_depth).count();
    let for_each = [images.len() - maps, maps.max(1)].map(|count| images.len() as f32 / count as f32);
    std::array::from_fn(|mode| match mode.checked_sub(SPATIAL_MODES) {
        None => pull(mode),
        Some(kind @ ..DOLLY_MODES) => f32::from(zooms) * for_each[kind] / (SPATIAL_MODES as f32 * VISIBILITY[STEP + 2]),
        Some(_) => for_each[0],
    })
}

/// The values of the image in `row` that go with so much of each mode.
fn along<'t>(modes: [Real<'t>; MODES], row: Row<'t>) -> Values<'t> {
    let [x, y, z, pitch, yaw, roll, growth, photos, maps, colors @ ..] = modes;
    // At the given pose, the modes would hold its error, and so resemble the correction of it.
    let mut delta = PoseOf::load(row).corrected(delta(&values(row))).carried([x, y, z], [pitch, yaw, roll], growth);
    delta[1][2] = delta[1][2] + row.real(HAS_COLOR).gt(0.0).select(photos, maps);
    let all = [delta.as_flattened(), &colors.map(|mode| mode * row.real(HAS_COLOR))].concat();
    std::array::from_fn(|index| all.get(index).copied().unwrap_or(x.constant(0.0)))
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

//! The few words that steer training from the device, and the kernel that updates them after each step.

use bytemuck::{Pod, Zeroable};

use super::step::Sizes;
use crate::graph::{Random, Thread};
use crate::{Array, Int, Real};

/// Declares a buffer's words once, as a struct for the host and as columns for kernels.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $column:ident $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
        #[repr(C)]
        pub(super) struct $name {
            $($(#[$about])* pub $field: $type,)*
        }
        $(pub(super) const $column: u32 = std::mem::offset_of!($name, $field) as u32 / 4;)*
    };
}

words! {
    /// The one row of the array `control`.
    Control {
        /// How many kept samples to aim for. The host changes it as training goes.
        BATCH batch: u32,
        /// With the steps so far, which wrap, it keys the step's random numbers.
        SEED seed: u32,
        STEP step: u32,
        /// After so many pixels, the images come round again.
        TURNS turns: u32,
        /// The weights of the depth prior, of the spread and of the depth maps.
        PRIOR prior: f32,
        SPREAD spread: f32,
        DEPTH depth: f32,
        BACKDROP backdrop: [f32; 3],
        NEAR_STEP_CONE near_step_cone: [f32; 3],
        /// The rays of the next step.
        RAYS rays: u32,
        /// The pixels so far, wrapping.
        DRAWN drawn: u32,
        /// The mean size of the loss's gradient, over the last step's rays that had samples.
        MEAN_ERROR mean_error: f32,
        /// Running means over rays and channels.
        LOSS loss: f32,
        SQUARED_ERROR squared_error: f32,
        /// The last step's samples.
        KEPT kept: u32,
        MARCHED marched: u32,
        /// How many steps in a row had none.
        IDLE_STEPS idle_steps: u32,
        /// In a scene that moves, how far from the middle moment photos are trained on.
        WINDOW window: f32,
    }
}

/// The columns of the tally: sums over a step's rays, all f32.
pub(super) mod tally {
    pub const LOSS: u32 = 0;
    pub const SQUARED_ERROR: u32 = 1;
    /// The rays that are not ignored.
    pub const RAYS: u32 = 2;
    pub const ERROR: u32 = 3;
    /// The rays with samples.
    pub const HITS: u32 = 4;
    pub const WORDS: u32 = 5;
}

/// The columns of [`Samples::totals`](crate::rays::Samples::totals).
mod totals {
    pub const SAMPLES: u32 = 0;
    pub const RAYS: u32 = 1;
    pub const WANTED: u32 = 2;
}

impl Control {
    pub fn of(words: &[u32]) -> Self {
        bytemuck::cast_slice(words)[0]
    }
}

/// The share of the marched samples' room to aim for. The rest absorbs the chance of the draw.
const MARCHED_FILL: f32 = 0.9;

/// How far the running means move towards each step's.
const SMOOTHING: f32 = 1.0 / 16.0;

/// The fewest pixels in a step: enough to estimate their length from.
pub(super) const MIN_PIXELS: u32 = 8;

/// What a ray needs random numbers for. Each has its own stream.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    Jitter,
    Loss,
    Points,
}

/// The random numbers of this step for a pixel or a point with this `number`.
pub(super) fn random<'t>(control: &Array, draw: Draw, number: Int<'t>) -> Random<'t> {
    let control = number.thread().first(control);
    Random::new(control.int(SEED), &[number.constant(draw as u32), control.int(STEP), number])
}

/// For one row: closes a step, and picks the number of rays that will fill the next one's batch. The `arrays` are the
/// control, the tally, and the totals of the marched samples and of the kept ones.
pub(super) fn adapt(thread: Thread, sizes: Sizes, arrays: [&Array; 4]) {
    let [control, sums, march, kept] = arrays.map(|array| thread.first(array));

    // Kept samples are counted over the rays that found room, marched ones over all.
    let (drawn, fitted) = (control.int(RAYS), march.int(totals::RAYS));
    let for_batch = control.int(BATCH).to_real() * fitted.to_real() / kept.int(totals::WANTED).max(1).to_real();
    let for_room = MARCHED_FILL * sizes.marched as f32 * drawn.to_real() / march.int(totals::WANTED).max(1).to_real();
    // Halfway there, geometrically, so that one odd batch does not throw the next.
    let rays = (for_batch.min(for_room).min(4.0 * drawn.to_real()) * drawn.to_real()).sqrt();

    let mean = |sum, count| sums.real(sum) / sums.real(count).max(1.0);
    let running = |column, sum| {
        let (old, new) = (control.real(column), mean(sum, tally::RAYS));
        finite_or(old.gt(0.0).select(old + SMOOTHING * (new - old), new), old)
    };
    let reals = [
        (LOSS, running(LOSS, tally::LOSS)),
        (SQUARED_ERROR, running(SQUARED_ERROR, tally::SQUARED_ERROR)),
        (MEAN_ERROR, finite_or(mean(tally::ERROR, tally::HITS), control.real(MEAN_ERROR))),
    ];
    let is_idle = march.int(totals::WANTED).equals(0);
    thread.skip_step_if(kept.int(totals::SAMPLES).equals(0));
    let ints = [
        (RAYS, (rays + 0.5).to_int().max(sizes.least_rays()).min(sizes.rays) / sizes.pixel_rays * sizes.pixel_rays),
        (STEP, control.int(STEP) + 1),
        (DRAWN, control.int(DRAWN) + drawn / sizes.pixel_rays),
        (KEPT, kept.int(totals::SAMPLES)),
        (MARCHED, march.int(totals::SAMPLES)),
        (IDLE_STEPS, is_idle.select_int(control.int(IDLE_STEPS) + 1, 0)),
    ];
    reals.into_iter().for_each(|(column, value)| control.set_real(column, value));
    ints.into_iter().for_each(|(column, value)| control.set_int(column, value));
    (0..tally::WORDS).for_each(|column| sums.set_real(column, 0.0));
}

fn finite_or<'t>(value: Real<'t>, otherwise: Real<'t>) -> Real<'t> {
    value.is_finite().select(value, otherwise)
}

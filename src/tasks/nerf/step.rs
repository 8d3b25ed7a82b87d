//! One training step, as a graph that needs nothing from the host.
//!
//! Rays are drawn and sampled, and the field is evaluated along them until they turn opaque. Compositing then shows which
//! samples matter, and the backward pass visits only those.

use super::control::{self, Draw, tally};
use super::draw::{Drawing, Drawn};
use super::photos::Photos;
use super::refine::Refiner;
use super::settings::Settings;
use super::{Nerf, backdrop, prior};
use crate::graph::{Program, Row, Thread};
use crate::model::Training;
use crate::rays::{Blend, Opacity, Rays, Sample};
use crate::tasks::neus::points::Sightings;
use crate::{Array, Graph, Int, Real, Result, Stage};

/// The weight of the [`shortfall`], and the steps over which it fades. A weight of 2 costs a brief run 5 dB, and 50 steps
/// are too few.
const OUTLINE_WEIGHT: f32 = 0.25;
const OUTLINE_STEPS: f32 = 100.0;

/// The room for kept samples, over the batch. The count is only steered towards the batch, and scatters around it.
const HEADROOM: f32 = 1.25;

/// The least chance that a ray gets a gradient, which bounds its weight.
const MIN_CHANCE: f32 = 1.0 / 16.0;

/// A spread of log-distances that is too small to matter. Below it the penalty turns from linear to quadratic.
const SMALL_SPREAD: f32 = 3e-3;

/// Losses at points off the rays have one point for so many samples.
const SAMPLES_PER_POINT: u32 = 32;

/// What a step has room for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub rays: u32,
    /// A step's rays are a multiple of these.
    pub pixel_rays: u32,
    /// Samples, with the hidden ones.
    pub marched: u32,
    /// Samples that get a gradient.
    kept: u32,
}

impl Sizes {
    pub fn of(settings: &Settings) -> Self {
        // However small the batch, the longest rays must fit, or they would be dropped for ever.
        let room = |factor: f32| ((settings.batch as f32 * factor) as u32).max(1 << 13);
        let (pixel_rays, marched) = (settings.pixel_rays, room(settings.max_marched.max(HEADROOM)));
        let sizes = Self { rays: settings.batch, pixel_rays, marched, kept: room(HEADROOM) };
        if settings.proposals == 0 {
            return sizes;
        }
        // Some rays miss the box, and some samples are hidden.
        let rays = (2 * settings.batch / settings.ray_samples).max(sizes.least_rays());
        Self { rays, marched: rays * settings.ray_samples, ..sizes }
    }

    pub fn least_rays(self) -> u32 {
        control::MIN_PIXELS * self.pixel_rays
    }

    /// The number of rays nearest to those `wanted` that a step can have.
    pub fn possible(self, wanted: u32) -> u32 {
        wanted.clamp(self.least_rays(), self.rays) / self.pixel_rays * self.pixel_rays
    }
}

/// What a step is made of.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub model: &'a Nerf,
    pub control: &'a Array,
    pub refiner: Option<&'a Refiner>,
    pub sightings: Option<&'a Sightings>,
    /// Each image's, if the scene moves.
    pub moments: Option<&'a Array>,
}

impl Step<'_> {
    /// The step that trains the model on `photos`.
    pub fn compile(&self, training: &Training, photos: &Photos) -> Result<Program> {
        let (Self { model, control, refiner, .. }, graph) = (*self, Graph::training(training));
        let (settings, sizes) = (&model.recipe.settings, Sizes::of(&model.recipe.settings));
        let drawn = Drawing { photos, control, grid: &model.grid, settings, moments: self.moments }
            .record(&graph, sizes.rays)?;
        let rays = refiner.map_or(Ok(drawn.rays.clone()), |refiner| refiner.carry(&graph, &drawn, photos))?;
        let seed = control.slice_columns(control::SEED as usize..control::STEP as usize + 1)?;
        let rays = Rays::unchecked(&rays)?.jittered_by(&seed)?;
        let (samples, proposals) = match settings.proposals {
            0 => (rays.march(&model.grid, settings.steps(), sizes.marched as usize)?, Vec::new()),
            _ => model.propose(&rays)?,
        };
        // These losses need the hidden samples too.
        let (values, blend) = if settings.proposals > 0 || settings.distortion > 0.0 {
            let values = samples.map("nerf", &[], |sample, _| self.shade(sample, &drawn))?;
            (Some(values.clone()), samples.composite(&values, settings.cutoff)?)
        } else {
            (None, samples.shade("nerf", settings.cutoff, |sample| self.shade(sample, &drawn))?)
        };
        let visible = blend.reserve_backward(sizes.kept as usize)?;

        let (tally, kept) = (Array::zeros(graph.device(), 1, tally::WORDS as usize)?, blend.visible_counts()?);
        graph.for_each("nerf_loss", blend.sums(), |thread| self.compare(thread, &blend, &kept, &drawn, &tally))?;
        if let Some(values) = values {
            let weights = samples.weights(&values, Opacity::Thickness)?;
            proposals.iter().try_for_each(|proposal| proposal.add_loss(&graph, &samples, weights.array()))?;
            if settings.distortion > 0.0 {
                let losses = samples.distortion(weights.array(), model.spacing())?.losses()?;
                graph.for_each("nerf_distortion", &losses, |it| {
                    it.add_loss(settings.distortion * it.row(&losses).real(0))
                })?;
            }
        }
        self.pin(&graph)?;
        self.thin_out(&graph)?;

        let learnt = refiner.map(Refiner::values).transpose()?;
        let gradients = graph.backward(&[], learnt.as_ref().as_slice())?;
        refiner.zip(gradients.first()).into_iter().try_for_each(|(refiner, it)| refiner.descend(&graph, it, photos))?;
        let arrays = [control, &tally, &samples.totals()?, &visible.totals()?];
        graph.for_each("nerf_adapt", 1, |thread| control::adapt(thread, sizes, arrays))?;
        graph.apply()?;
        graph.compile()
    }

    /// A sample's thickness and colour. For the penalties: its log-distance, the square of that, and how far it is
    /// outside the range that the depth prior or a depth map has for its ray.
    fn shade<'t>(&self, mut sample: Sample<'t>, drawn: &Drawn) -> Vec<Real<'t>> {
        let (Nerf { radiance, recipe, .. }, thread) = (self.model, sample.thread());
        // A pose is moved by where its samples lie, not by how view dependence would colour them.
        sample.direction = sample.direction.map(Real::detach);
        let moment = self.moments.map_or(thread.real(0.0), |all| all.row(drawn.image(sample.ray())).real(0));
        let shade = radiance.shade(self.model.at_moment(moment), sample);
        if let Some((shift, motion)) =
            shade.shift.zip(recipe.architecture.motion.as_ref()).filter(|it| it.1.settings.stillness > 0.0)
        {
            thread.add_loss(motion.settings.stillness * sum(shift.map(Real::abs)));
        }
        shade.eikonal.zip(recipe.neus).into_iter().for_each(|(eikonal, neus)| thread.add_loss(neus.eikonal * eikonal));
        if recipe.settings.hdr {
            let ([_, color @ ..], target) = (shade.values, drawn.target(sample.ray()));
            let glow = sum(color.map(|channel| target.tone.glow(channel, target.brightness())));
            thread.add_loss(drawn.is_depth(sample.ray()).select(0.0, glow));
        }

        // Rays crowd together near their camera, so space there would learn fastest, and fill with floaters (Philip and
        // Deschaintre 2023).
        let mut values = match recipe.settings.near_damping {
            0.0 => shade.values.to_vec(),
            reach => {
                let damping = (sample.distance * sample.distance / (reach * reach)).min(1.0);
                shade.values.map(|value| value.scale_gradient(damping)).to_vec()
            }
        };
        if recipe.settings.is_penalised() || drawn.has_depth {
            let depth = sample.distance.ln();
            values.extend([depth, depth * depth, prior::excess(drawn.range(sample.ray()), depth)]);
        }
        values
    }

    /// Per ray: the loss. A random colour behind both the field and the picture tells empty space from paint.
    fn compare(&self, thread: Thread, blend: &Blend, kept: &Array, drawn: &Drawn, tally: &Array) {
        let (recipe, control, ray) = (&self.model.recipe, thread.first(self.control), thread.index());
        let (tone, is_depth, pixel_rays) = (recipe.settings.tone(), drawn.is_depth(ray), recipe.settings.pixel_rays);
        let (own, mut random) =
            (thread.row(blend.sums()).values(), control::random(self.control, Draw::Loss, ray / pixel_rays));
        let mut pixel = pixel_mean(blend.sums(), ray, pixel_rays);
        self.refiner.iter().for_each(|refiner| pixel = refiner.tint(pixel, drawn.image(ray), tone));
        let (counts, background) = (drawn.target(ray).counts(), [(); 3].map(|()| tone.white() * random.uniform()));
        let target = drawn.target(ray).only_if(!is_depth);
        let [background, truth] = match self.model.backdrop {
            Some(_) => backdrop::stage(control, target, background),
            None => [background, target.over(background)],
        };
        let color = [0, 1, 2].map(|channel| pixel[1 + channel] + (1.0 - pixel[0]) * background[channel]);
        let [color, truth] = [color, truth].map(|channels| channels.map(|channel| tone.perceived(channel)));
        let (loss, one) = (is_depth.select(0.0, sum(recipe.loss.trace(&color, &truth, None))), thread.real(1.0));
        let penalty = match own[..] {
            [opacity, _, _, _, first, second, excess] => {
                // Light that passes a measured surface ends far behind it.
                let measured = control.real(control::DEPTH) * (excess + (1.0 - opacity) * prior::MOST_BEHIND);
                control.real(control::SPREAD) * spread(opacity, first, second)
                    + is_depth.select(measured, control.real(control::PRIOR) * excess)
            }
            _ => thread.real(0.0),
        };
        let penalty = match self.model.is_opaque {
            true => penalty,
            false => penalty + shortfall(control, target.alpha(), pixel[0]),
        };
        let error = sum(thread.gradient(&[(loss, one)], &color).into_iter().map(|slope| slope * slope)).sqrt();

        // The backward pass is the dear one, and rays that are nearly right teach little. Russian roulette spends it on
        // the others, and leaves the gradient's expectation as it is.
        let mut weight = one;
        if recipe.settings.focus > 0.0 {
            let certain = recipe.settings.focus * control.real(control::MEAN_ERROR);
            let chance = is_depth.select(1.0, (error / certain.max(f32::MIN_POSITIVE)).clamp(MIN_CHANCE, 1.0));
            weight = random.uniform().lt(chance).select(1.0 / chance, 0.0).detach();
        }
        thread.add_loss((loss + penalty) * weight);
        thread.check_finite(&[(Stage::Outputs, &color)]);

        let squared_error =
            sum([0, 1, 2].map(|channel| (color[channel] - truth[channel]) * (color[channel] - truth[channel])));
        let (counts, has_samples) = (counts & !is_depth, !thread.row(kept).int(0).equals(0) & !is_depth);
        for (column, counts, value) in [
            (tally::LOSS, counts, loss / 3.0),
            (tally::SQUARED_ERROR, counts, squared_error / 3.0),
            (tally::RAYS, counts, one),
            (tally::ERROR, has_samples, error),
            (tally::HITS, has_samples, one),
        ] {
            thread.first(tally).add_real(column, counts.select(value, 0.0));
        }
    }

    /// Empties the space that no ray reaches, by the Cauchy loss of Fridovich-Keil et al. 2022 at random points.
    /// Wherever rays need matter, they outweigh it.
    fn thin_out(&self, graph: &Graph) -> Result<()> {
        let (Nerf { radiance, grid, recipe, .. }, settings) = (self.model, &self.model.recipe.settings);
        if settings.sparsity == 0.0 || recipe.neus.is_some() {
            return Ok(());
        }
        graph.for_each("nerf_sparsity", settings.batch.div_ceil(SAMPLES_PER_POINT) as usize, |thread| {
            // As for a surface's points.
            thread.expect_coherent_rows();
            let (mut random, [low, high]) =
                (control::random(self.control, Draw::Points, thread.index()), grid.extent(thread));
            let position = [0, 1, 2].map(|axis| low[axis] + random.uniform() * (high[axis] - low[axis]));
            let density = radiance.presence(self.model.state(thread), position, settings);
            thread.add_loss(settings.sparsity * (density / settings.occupancy_resolution as f32 + 1.0).ln());
        })
    }

    /// Pins a surface to its points.
    fn pin(&self, graph: &Graph) -> Result<()> {
        let Nerf { radiance, recipe, .. } = self.model;
        let Some((sightings, neus)) = self.sightings.zip(recipe.neus) else { return Ok(()) };
        graph.for_each("neus_points", recipe.settings.batch.div_ceil(SAMPLES_PER_POINT) as usize, |thread| {
            // They are not, but so few rows are best scattered directly too.
            thread.expect_coherent_rows();
            let distance = |position| radiance.distance(self.model.state(thread), position);
            thread.add_loss(
                neus.points
                    * sightings.loss(thread, control::random(self.control, Draw::Points, thread.index()), distance),
            );
        })
    }
}

/// The loss, in the first steps, for a pixel with less `opacity` than its `alpha`. By the colours alone, haze of the wrong
/// colour is better gone, so a small part that looks unlike the rest would be emptied before its colour is learnt.
fn shortfall<'t>(control: Row<'t>, alpha: Real<'t>, opacity: Real<'t>) -> Real<'t> {
    let firmness = (1.0 - control.int(control::STEP).to_real() / OUTLINE_STEPS).max(0.0);
    let missing = (alpha - opacity).max(0.0);
    OUTLINE_WEIGHT * firmness * missing * missing
}

/// The mean opacity and colour of the `count` rays of a pixel, with the gradient of the one that is the thread's `ray`.
fn pixel_mean<'t>(sums: &Array, ray: Int<'t>, count: u32) -> [Real<'t>; 4] {
    let (own, all) = (ray.thread().row(sums).reals(0), sums.detach());
    if count == 1 {
        return own;
    }
    let rows: Vec<_> = (0..count).map(|other| all.row(ray / count * count + other)).collect();
    std::array::from_fn(|column| {
        own[column].with_value(sum(rows.iter().map(|it| it.real(column as u32))) / count as f32)
    })
}

/// `√(½ ΣΣ wᵢ wⱼ (mᵢ − mⱼ)²)`, from the sums of `w`, `w·m` and `w·m²`. For an opaque ray it is the standard deviation
/// of `m`. It serves as the distortion loss of Barron et al. 2022 does, and needs no pass over pairs of samples.
fn spread<'t>(opacity: Real<'t>, first: Real<'t>, second: Real<'t>) -> Real<'t> {
    ((opacity * second - first * first).max(0.0) + SMALL_SPREAD * SMALL_SPREAD).sqrt()
}

fn sum<'t>(terms: impl IntoIterator<Item = Real<'t>>) -> Real<'t> {
    terms.into_iter().reduce(|sum, term| sum + term).expect("there are terms")
}

//! The proposal sampler (Barron et al. 2022): small density fields, each of which tells the next where to look.

use super::Nerf;
use super::settings::Settings;
use crate::model::{self, Encoder, Layout, Mlp};
use crate::rays::{Opacity, Rays, Sample, Samples, Spacing, Triple, Weights};
use crate::spec::{Encoding, GridSpec, Network};
use crate::{Array, Graph, Real, Result};

/// Weighs the proposal loss. Adam undoes it, but it shares the range of f16 with the colours' smaller gradients.
const LOSS_WEIGHT: f32 = 1.0 / 16.0;

/// One proposal network.
pub(super) struct Proposer {
    encoding: Encoder,
    network: Mlp,
}

impl Proposer {
    /// Adds network `index`, whose finest level has `resolution` cells across all that it covers.
    pub fn new(layout: &mut Layout, index: u32, resolution: u32) -> Result<Self> {
        let log2_entries = (2 * resolution.ilog2() + 2).min(17);
        let grid = GridSpec::hash().levels(4).features(4).log2_hashmap_size(log2_entries).base_resolution(8);
        let grid = Encoding::from(grid).reaching(resolution.into());
        let encoding = layout.encoding(&format!("proposal_{index}_encoding"), &grid, 3, 16)?;
        let network =
            layout.network(&format!("proposal_{index}_network"), &Network::new(32, 1), encoding.width(), 1)?;
        Ok(Self { encoding, network })
    }

    /// The logarithm of its density, at a point of the encoding's unit cube.
    pub fn trace<'t>(&self, weights: &model::Weights<'_, 't>, point: Triple<'t>) -> Real<'t> {
        self.network.trace(weights, &self.encoding.trace(weights, &point))[0]
    }
}

/// What one network made of a batch of rays.
pub(super) struct Proposal {
    samples: Samples,
    weights: Weights,
}

impl Proposal {
    /// Has the network learn to bound the `weights` that the field gave its `samples`.
    pub fn add_loss(&self, graph: &Graph, samples: &Samples, weights: &Array) -> Result<()> {
        let losses = self.samples.proposal_loss(self.weights.array(), samples, weights)?.losses()?;
        graph.for_each("proposal_weight", &losses, |thread| thread.add_loss(LOSS_WEIGHT * thread.row(&losses).real(0)))
    }
}

impl Settings {
    /// For each proposal network, the cells of its finest level across all that it covers.
    pub fn proposers(&self, aabb_scale: u32) -> Vec<u32> {
        let finest = self.proposal_resolution * self.encoded_side(aabb_scale);
        (0..self.proposals).rev().map(|before_last| finest >> before_last).collect()
    }

    /// How many samples on a ray go to proposal network `index` or, after the last, to the field.
    pub fn samples_at(&self, index: u32) -> u32 {
        if index < self.proposals { self.proposal_samples >> index } else { self.ray_samples }
    }
}

impl Nerf {
    /// How the first proposal's samples are spaced, and how distortion is measured.
    pub(super) fn spacing(&self) -> Spacing {
        match self.bounds.aabb_scale() {
            1 => Spacing::Even,
            _ => Spacing::ReciprocalBeyond(self.recipe.settings.even_reach),
        }
    }

    /// The samples for the field, and the proposals that led to them.
    pub(super) fn propose(&self, rays: &Rays) -> Result<(Samples, Vec<Proposal>)> {
        let settings = &self.recipe.settings;
        let mut samples = rays.stratified(settings.samples_at(0) as usize, self.spacing())?;
        let mut proposals = Vec::new();
        for index in 0..settings.proposals {
            let thickness = samples.map("proposal", &[], |sample, _| vec![self.proposed(index, sample)])?;
            let weights = samples.weights(&thickness, Opacity::Thickness)?;
            let padding = settings.proposal_padding / settings.samples_at(index) as f32;
            let padded = samples.map("proposal_pad", &[weights.array()], |_, weight| vec![weight[0] + padding])?;
            let next = samples.resample(&padded, settings.samples_at(index + 1) as usize)?;
            proposals.push(Proposal { samples: std::mem::replace(&mut samples, next), weights });
        }
        Ok((samples, proposals))
    }

    fn proposed<'t>(&self, index: u32, sample: Sample<'t>) -> Real<'t> {
        // Only the field says where a camera stood.
        let sample = Sample::new(sample.position.map(Real::detach), sample.direction, sample.distance, sample.length);
        self.radiance.proposed(&self.parameters.weights(sample.thread()), index, sample)
    }
}

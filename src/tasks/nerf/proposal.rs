//! The proposal sampler (Barron et al. 2022): small density fields, each of which tells the next where to look.

use hashfield_core::Result;
use hashfield_core::field::Array;
use hashfield_core::kernel::Real;
use hashfield_core::model::{self, Encoder, Layout, Mlp};
use hashfield_core::optimize::State;
use hashfield_core::spec::{Encoding, GridSpec, Network};

use super::Nerf;
use super::settings::Settings;
use crate::rays::{Opacity, Rays, Sample, Samples, Spacing, Triple, Weights};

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

    /// The samples for the field, and the proposals that led to them. The parameters are bound where `rays` are recorded.
    pub(super) fn propose(&self, rays: &Rays) -> Result<(Samples, Vec<Proposal>)> {
        let settings = &self.recipe.settings;
        let mut samples = rays.stratified(settings.samples_at(0) as usize, self.spacing())?;
        let mut proposals = Vec::new();
        for index in 0..settings.proposals {
            let thickness = samples.map("proposal_forward", &[], |sample, _| vec![self.proposed(index, sample)])?;
            let weights = samples.weights(&thickness, Opacity::Thickness)?;
            let padding = settings.proposal_padding / settings.samples_at(index) as f32;
            let padded = samples.map("proposal_pad", &[weights.array()], |_, weight| vec![weight[0] + padding])?;
            let next = samples.resample(&padded, settings.samples_at(index + 1) as usize)?;
            proposals.push(Proposal { samples: std::mem::replace(&mut samples, next), weights });
        }
        Ok((samples, proposals))
    }

    /// Adds to each proposal network's gradients, so that it bounds the `weights` that the field gave its `samples`.
    pub(super) fn teach(&self, proposals: &[Proposal], samples: &Samples, weights: &Array) -> Result<()> {
        (0..).zip(proposals).try_for_each(|(index, proposal)| {
            let loss = proposal.samples.proposal_loss(proposal.weights.array(), samples, weights)?;
            let slopes = proposal.weights.backward(loss.gradient())?;
            proposal.samples.for_each("proposal_backward", &[&slopes], |sample, _, slope| {
                State::on(sample.tape()).backward(&[(self.proposed(index, sample), LOSS_WEIGHT * slope[0])], &[]);
            })
        })
    }

    fn proposed<'t>(&self, index: u32, sample: Sample<'t>) -> Real<'t> {
        self.radiance.proposed(&self.parameters.on(sample.tape()), index, sample)
    }
}

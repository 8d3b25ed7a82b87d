//! What changes as training goes on.

use super::settings::Settings;
use crate::rays::Round;

/// The share of what depth maps weigh that remains at the horizon. By then the photos know better.
const FINAL_DEPTH: f32 = 0.3;

impl Settings {
    /// What multiplies the learning rate at `step`, a `fraction` of the way to the horizon.
    pub fn rate_at(&self, step: u64, fraction: f32) -> f32 {
        let warm = ((step + 1) as f32 / self.rate_warmup.max(1) as f32).min(1.0);
        let left = ((1.0 - fraction) / (1.0 - self.anneal_start).max(f32::EPSILON)).min(1.0);
        self.rate * warm * (self.final_rate + (1.0 - self.final_rate) * left.powf(self.anneal_power))
    }

    /// The share of the batch to use a `fraction` of the way to the horizon.
    pub fn batch_share_at(&self, fraction: f32) -> f32 {
        self.first_batch.powf(1.0 - fraction)
    }

    /// The weights of the depth prior, of the spread and of the depth maps at `step`, a `fraction` of the way to the
    /// horizon.
    pub fn penalties_at(&self, step: u64, fraction: f32) -> [f32; 3] {
        let warm = ((step + 1) as f32 / self.spread_warmup.max(1) as f32).min(1.0);
        let [prior, depth] = [self.final_prior, FINAL_DEPTH].map(|share| share.powf(fraction));
        [self.depth_prior * prior, self.spread * warm, self.depth_weight * depth]
    }

    /// The occupancy update that comes before `step`, if one does.
    pub fn round_before(&self, step: u64, seed: u32) -> Option<Round> {
        let (slow, warmup) = (u64::from(self.occupancy_interval), u64::from(self.occupancy_warmup));
        let interval = if step < warmup { slow.div_ceil(4) } else { slow };
        (step >= slow && step.is_multiple_of(interval)).then(|| self.round((step / interval) as u32, seed))
    }

    pub fn round(&self, number: u32, seed: u32) -> Round {
        let threshold = self.occupancy_threshold * self.occupancy_resolution as f32;
        let mut round = Round::new(number, threshold);
        (round.seed, round.revisit, round.decay) = (seed, self.occupancy_revisit, self.occupancy_decay);
        round
    }
}

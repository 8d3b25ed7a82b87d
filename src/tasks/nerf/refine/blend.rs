//! The exposure and white balance of a new view.
//!
//! A camera that sets them by itself does so by what it sees, so a new view takes those of the photos near it (with the
//! weights of Buehler et al. 2001). Where they changed by chance, the mean serves better. Predicting each photo from
//! its neighbours tells which it is.

use glam::DVec3;

use super::corrections::{CALIBRATION, EXPOSURE};
use crate::Pose;

/// How many photos a view blends.
const NEIGHBOURS: usize = 4;

/// A photo's corrections of colour.
pub(in crate::tasks::nerf) type Colors = [f32; COLOR_VALUES];
pub(in crate::tasks::nerf) const COLOR_VALUES: usize = CALIBRATION - EXPOSURE;

/// The photos' corrections of colour, on the host.
pub(super) struct Blend {
    /// In grid space.
    poses: Vec<Pose>,
    /// For each photo, the weights with which the others predict it.
    others: Vec<Vec<(usize, f32)>>,
    colors: Vec<Colors>,
}

impl Blend {
    pub fn new(poses: Vec<Pose>, colors: Vec<Colors>) -> Self {
        let others = (0..poses.len()).map(|own| weights(&poses, poses[own], Some(own))).collect();
        Self { poses, others, colors }
    }

    pub fn set_colors(&mut self, colors: Vec<Colors>) {
        self.colors = colors;
    }

    /// The corrections for a view from `pose`, in grid space.
    pub fn at(&self, pose: Pose) -> Colors {
        let trust = self.trust();
        self.mix(&weights(&self.poses, pose, None)).map(|value| trust * value)
    }

    /// Each photo's pose, and what it adds to a view at full weight. `web/player/source.js` has the [`weights`] too.
    pub fn photos(&self) -> Vec<(Pose, Vec<f32>)> {
        let trust = self.trust();
        self.poses.iter().zip(&self.colors).map(|(&pose, colors)| (pose, colors.map(|it| trust * it).into())).collect()
    }

    /// The factor from 0 to 1 with which the neighbours' corrections come closest to each photo's own.
    fn trust(&self) -> f32 {
        let dot = |a: &Colors, b: &Colors| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let (agreement, size) = self.others.iter().zip(&self.colors).fold((0.0, 0.0), |sums, (others, own)| {
            let predicted = self.mix(others);
            (sums.0 + dot(&predicted, own), sums.1 + dot(&predicted, &predicted))
        });
        (agreement / size.max(f32::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    fn mix(&self, weights: &[(usize, f32)]) -> Colors {
        std::array::from_fn(|value| weights.iter().map(|&(photo, weight)| weight * self.colors[photo][value]).sum())
    }
}

/// The photos nearest to `pose`, but for one that is `left_out`, and weights that sum to 1. A photo's weight falls to
/// nothing as another takes its place, so a moving camera sees no jump.
fn weights(poses: &[Pose], pose: Pose, left_out: Option<usize>) -> Vec<(usize, f32)> {
    let nearness = |other: &Pose| {
        let gap = DVec3::distance_squared(other.eye(), pose.eye()) + other.forward().distance_squared(pose.forward());
        (gap + 1e-12).sqrt().recip()
    };
    let mut nearest: Vec<_> = poses.iter().map(nearness).enumerate().filter(|it| Some(it.0) != left_out).collect();
    let floor = match nearest.len() > NEIGHBOURS {
        true => nearest.select_nth_unstable_by(NEIGHBOURS, |a, b| b.1.total_cmp(&a.1)).1.1,
        false => 0.0,
    };
    let nearest = &nearest[..NEIGHBOURS.min(nearest.len())];
    let total = nearest.iter().map(|it| it.1 - floor).sum::<f64>().max(f64::MIN_POSITIVE);
    nearest.iter().map(|&(photo, nearness)| (photo, ((nearness - floor) / total) as f32)).collect()
}

//! Scenes that move: a field says where each point's matter is at the middle of the time, and the radiance field holds that
//! moment (Pumarola et al. 2021). It also passes a few features on, for what a shift cannot explain (Fang et al. 2022).
//!
//! A *moment* is a time from 0, at the first photo, to 1 at the last.

use serde_json::Value;

use super::Nerf;
use super::radiance::State;
use crate::config::Section;
use crate::graph::Thread;
use crate::model::{Encoder, Layout, Mlp, Weights};
use crate::rays::Triple;
use crate::spec::{Encoding, Network};
use crate::tasks::settings::settings;
use crate::{Camera, Error, Real, Result};

/// The moment that is not shifted.
pub(super) const MIDDLE: f32 = 0.5;

/// The share of the photos that training starts with: those nearest the middle.
const FIRST_PHOTOS: f32 = 0.1;

settings! {
    /// How many features the density network gets besides.
    features: u32 = 0..=13,
    /// What a network's output of 1 shifts by, over the whole time.
    reach: f32 = 1e-3..=100.0,
    /// The weight of the penalty on shifts, which holds still what can be.
    stillness: f32 = 0.0..=10.0,
    /// Multiplies the learning rate of the motion's network.
    rate: f32 = 0.0..=1000.0,
    /// The share of the horizon over which the grids' levels come in, and the photos further from the middle.
    ramp: f32 = 0.0..=1.0,
}

/// The sections `motion`, `motion_encoding` and `motion_network` of a config.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Motion {
    pub settings: Settings,
    encoding: Encoding,
    network: Network,
}

impl Motion {
    pub fn suiting(is_gpu: bool) -> Self {
        Self {
            settings: Settings { features: 4, reach: 0.5, stillness: 0.0, rate: 0.15, ramp: 0.5 },
            encoding: Encoding::Frequency(4),
            network: if is_gpu { Network::new(64, 3) } else { Network::new(32, 2) },
        }
    }

    /// `base` with what the config says instead. `"motion": false` has none.
    pub fn read(root: &mut Section, base: Option<Self>, is_gpu: bool) -> Result<Option<Self>> {
        let motion = match root.raw("motion") {
            Some((Value::Bool(false), _)) => None,
            Some((value, place)) => {
                let base = base.unwrap_or(Self::suiting(is_gpu));
                Some(Self { settings: place.object(value, |section| base.settings.read_keys(section))?, ..base })
            }
            None => base,
        };
        let (encoding, network) = (root.get("motion_encoding")?, root.get("motion_network")?);
        Ok(motion.map(|it| Self {
            encoding: encoding.unwrap_or(it.encoding),
            network: network.unwrap_or(it.network),
            ..it
        }))
    }

    pub fn write(&self, config: &mut Value) {
        config["motion"] = self.settings.write();
        config["motion_encoding"] = serde_json::json!(self.encoding);
        config["motion_network"] = serde_json::json!(self.network);
    }
}

/// A [`Motion`], laid out.
pub(super) struct Warp {
    encoding: Encoder,
    network: Mlp,
    reach: f32,
}

impl Warp {
    pub fn new(layout: &mut Layout, Motion { settings, encoding, network }: &Motion) -> Result<Self> {
        let encoding = layout.encoding("motion_encoding", encoding, 4, 16)?;
        let network = layout.network("motion_network", network, encoding.width(), 3 + settings.features as usize)?;
        Ok(Self { encoding, network, reach: settings.reach })
    }

    /// The shift at a point of the encodings' unit cube, and the features.
    pub fn trace<'t>(
        &self,
        weights: &Weights<'_, 't>,
        [x, y, z]: Triple<'t>,
        moment: Real<'t>,
    ) -> (Triple<'t>, Vec<Real<'t>>) {
        let mut outputs = self.network.trace(weights, &self.encoding.trace(weights, &[x, y, z, moment]));
        let features = outputs.split_off(3);
        ([0, 1, 2].map(|axis| outputs[axis] * (self.reach * (moment - MIDDLE))), features)
    }
}

/// How far from the middle the photos at these `moments` are trained on, `progress` of the way through the ramp.
pub(super) fn window(moments: &[f32], progress: f32) -> f32 {
    let mut offsets: Vec<_> = moments.iter().map(|moment| (moment - MIDDLE).abs()).collect();
    let count = ((FIRST_PHOTOS + (1.0 - FIRST_PHOTOS) * progress) * offsets.len() as f32) as usize;
    *offsets.select_nth_unstable_by(count.min(moments.len() - 1), f32::total_cmp).1
}

impl Nerf {
    /// The times of its first and last photos, if it moves. A view is of its [camera's time](Camera::time), or of the nearest
    /// of these.
    pub fn times(&self) -> Option<[f64; 2]> {
        self.recipe.architecture.motion.as_ref().and(self.orbit.times)
    }

    /// Sets the time of meshes, of queries, and of cameras that have none. It starts in the middle.
    ///
    /// # Errors
    /// If the model does not move, or `time` is not finite.
    pub fn set_time(&mut self, time: f64) -> Result<()> {
        if self.times().is_none() || !time.is_finite() {
            return Err(Error::invalid(format!(
                "a time of {time} was given; it must be finite, and the model must move"
            )));
        }
        self.moment = self.moment_of(&self.orbit.camera(0.0).at_time(time));
        Ok(())
    }

    /// The model at a moment, in a kernel.
    pub(super) fn at_moment<'t>(&self, moment: Real<'t>) -> State<'_, 't> {
        State { weights: self.parameters.weights(moment.thread()), moment }
    }

    /// The same at the [time that is set](Self::set_time).
    pub(super) fn state<'t>(&self, thread: Thread<'t>) -> State<'_, 't> {
        self.at_moment(thread.real(self.moment))
    }

    pub(super) fn moment_of(&self, camera: &Camera) -> f32 {
        let within = |(time, [first, last]): (f64, [f64; 2])| ((time - first) / (last - first)).clamp(0.0, 1.0) as f32;
        camera.time.zip(self.times()).map_or(self.moment, within)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_describes_every_setting() {
        let manual = include_str!("../../../docs/nerf.md");
        super::Settings::KEYS.iter().for_each(|key| assert!(manual.contains(&format!("| `{key}` |")), "{key}"));
    }
}

//! Learning what was wrong with each photo along with the scene: its pose, its lens, its exposure and its colours.

mod blend;
mod corrections;
mod kernels;
mod refined;

use crate::Result;
use serde::Serialize;

pub(super) use blend::COLOR_VALUES;
pub(super) use corrections::{Corrections, Learnt};
pub(super) use kernels::{Refiner, tinted};

use crate::Camera;
use crate::tasks::settings::settings;

/// Something about each training photo that can be [learnt](super::NerfOptions::refine) along with the scene.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refine {
    /// Where its camera stood, and how it was turned.
    Poses,
    /// The focal length, principal point, distortion and [shutter](crate::Shutter)'s sweep of its physical camera,
    /// which all photos that were given the same ones share.
    Intrinsics,
    /// How bright it is.
    Exposure,
    /// An affine map of its colours, which takes up white balance, tint and haze.
    Appearance,
}

/// What was learnt about one training photo.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RefinedView {
    /// Its frame's name.
    pub name: String,
    /// Its refined camera, in the input's frame.
    pub camera: Camera,
    /// That of its depth map, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_camera: Option<Camera>,
    /// How many stops brighter it is than the model.
    pub exposure: f64,
    /// For each of its sRGB channels before `exposure`: the weights of the model's red, green and blue, and an offset.
    pub appearance: [[f64; 4]; 3],
}

settings! {
    /// Whether each kind of correction is learnt.
    poses: bool = false..=true,
    intrinsics: bool = false..=true,
    exposure: bool = false..=true,
    appearance: bool = false..=true,
    /// Their learning rates: in radians and lengths, in shares of the picture, in stops, and in sRGB values.
    pose_rate: f32 = 0.0..=1.0,
    intrinsics_rate: f32 = 0.0..=1.0,
    exposure_rate: f32 = 0.0..=1.0,
    appearance_rate: f32 = 0.0..=1.0,
    /// The share of the horizon over which the rates rise from zero.
    warmup: f32 = 0.0..=1.0,
    /// The rates fall geometrically, to this share at the horizon.
    final_rate: f32 = 1e-6..=1.0,
    /// While poses are learnt, the share of the horizon over which the grid's levels come in, coarse to fine. Intrinsics
    /// alone are found without that, and it would cost a brief forward-facing run 3 dB.
    level_ramp: f32 = 0.0..=1.0,
    /// Whether the corrections are kept at a mean of nothing, so that the model keeps the input's frame and colours.
    anchor: bool = false..=true,
    /// Whether a new view takes its exposure and appearance from the photos near it, and not the mean of all.
    blend: bool = false..=true,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            poses: false,
            intrinsics: false,
            exposure: false,
            appearance: false,
            pose_rate: 1e-3,
            intrinsics_rate: 2e-3,
            exposure_rate: 2e-2,
            appearance_rate: 1e-3,
            warmup: 0.05,
            final_rate: 0.01,
            level_ramp: 0.3,
            anchor: true,
            blend: false,
        }
    }
}

impl Settings {
    pub fn with(self, what: Refine) -> Self {
        match what {
            Refine::Poses => Self { poses: true, ..self },
            Refine::Intrinsics => Self { intrinsics: true, ..self },
            Refine::Exposure => Self { exposure: true, ..self },
            Refine::Appearance => Self { appearance: true, ..self },
        }
    }

    pub fn is_on(&self) -> bool {
        self.moves_rays() || self.exposure || self.appearance
    }

    pub fn moves_rays(&self) -> bool {
        self.poses || self.intrinsics
    }

    /// The rates of poses, exposure, appearance and intrinsics, a `fraction` of the way to the horizon.
    fn rates_at(&self, fraction: f32) -> [f32; 4] {
        let warm = if fraction < self.warmup { fraction / self.warmup } else { 1.0 };
        [
            (self.poses, self.pose_rate),
            (self.exposure, self.exposure_rate),
            (self.appearance, self.appearance_rate),
            (self.intrinsics, self.intrinsics_rate),
        ]
        .map(|(is_on, rate)| if is_on { rate * warm * self.final_rate.powf(fraction) } else { 0.0 })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_describes_every_setting() {
        let manual = include_str!("../../../../docs/data.md");
        for key in super::Settings::KEYS {
            assert!(manual.contains(&format!("| `{key}` |")), "{key}");
        }
    }
}

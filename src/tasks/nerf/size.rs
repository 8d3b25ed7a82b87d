//! The encoding for a compact file of a given size.

use super::config::Recipe;
use super::radiance::{Architecture, Radiance};
use super::refine;
use crate::spec::{Encoding, GridSpec};
use crate::tasks::sizing::Sizing;
use crate::{Bounds, DeviceInfo, Result, Scene};

/// On lego, 2 bits are better than 1 or 4 in the same bytes, and two features better than four.
const BITS: u32 = 2;

/// What a file holds at most of the config and the thumbnails; of each photo, besides its name; and of its corrections.
const FIXED_BYTES: u64 = 8000;
const PHOTO_BYTES: u64 = 100;
const CORRECTION_BYTES: u64 = 1000;

impl Recipe {
    pub(super) fn sized_encoding(
        &self,
        device: &DeviceInfo,
        scene: &Scene,
        bounds: &Bounds,
        bytes: u64,
    ) -> Result<Encoding> {
        let per_photo = PHOTO_BYTES + if self.refine == refine::Settings::default() { 0 } else { CORRECTION_BYTES };
        let photos = scene
            .train()
            .iter()
            .chain(scene.test())
            .map(|frame| (per_photo + 2 * frame.name().len() as u64) << u32::from(frame.depth_camera().is_some()));
        // lego's occupancy grid deflates to a thirtieth, and fox's to an eighth.
        let bits = u64::from(self.settings.cells(bounds.cascades())?.count()) / 8;
        let side = self.settings.encoded_side(bounds.aabb_scale());
        let grid = GridSpec::hash().levels(if device.is_gpu { 18 } else { 8 }).features(2).bits(BITS);
        let sizing = Sizing {
            grid: grid.base_resolution(16 << (side.ilog2() / 2)),
            dimensions: 3,
            resolution: f64::from(self.settings.finest_resolution) * f64::from(side),
            other_bytes: FIXED_BYTES + photos.sum::<u64>() + bits.min(4096 + bits / 6),
        };
        sizing.fill(bytes, Encoding::from, |encoding| {
            Ok(Radiance::new(&Architecture { encoding: encoding.clone(), ..self.architecture.clone() })?.parameters())
        })
    }
}

//! What pictures and volumes have in common: channels sampled at the centres of a regular grid's cells.

use std::borrow::Cow;

use hashfield_core::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What a field can be fitted to: a [`FloatPicture`](crate::FloatPicture), whose `Size` is `[u32; 2]`, or a
/// [`Volume`](crate::Volume), whose `Size` is `[u32; 3]`.
pub trait Signal: Raster {}

/// The workings of a [`Signal`]. No other crate can name it, and so none can add a signal.
pub trait Raster: Sized {
    /// The task's name, and the kind of its checkpoints.
    const KIND: &'static str;
    /// Whether each channel is stretched to [0, 1] for the field.
    const IS_NORMALISED: bool;
    /// The samples along each axis, the fastest first.
    type Size: Copy + AsRef<[u32]> + Serialize + DeserializeOwned;
    /// What a rendering takes over from the original.
    type Label: Copy + Serialize + DeserializeOwned;

    /// Its size, channels and label.
    fn shape(&self) -> (Self::Size, usize, Self::Label);

    /// The number of samples at a size, if a signal can have it.
    fn count(size: Self::Size, channels: usize) -> Result<usize>;

    /// The values to fit, all finite.
    fn samples(&self) -> Result<Cow<'_, [f32]>>;

    /// The signal that has these [`samples`](Self::samples).
    fn assemble(size: Self::Size, channels: usize, label: Self::Label, samples: Vec<f32>) -> Result<Self>;

    /// PSNR and SSIM against a signal of the same shape.
    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)>;
}

/// How a field's outputs become the signal that it was trained on.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Domain<S: Raster> {
    pub size: S::Size,
    pub label: S::Label,
    /// Each channel's least and greatest sample.
    pub ranges: Vec<[f32; 2]>,
}

impl<S: Raster> Domain<S> {
    pub fn new(signal: &S, samples: &[f32]) -> Self {
        let (size, channels, label) = signal.shape();
        Self { size, label, ranges: ranges(samples, channels) }
    }

    /// What the field should give for whole rows of `samples`.
    pub fn targets(&self, samples: &[f32]) -> Vec<f32> {
        let target = |(&sample, &range)| {
            let (offset, span) = Self::scale(range);
            ((f64::from(sample) - offset) / span) as f32
        };
        samples.iter().zip(self.ranges.iter().cycle()).map(target).collect()
    }

    /// The samples that whole rows of `outputs` stand for.
    pub fn restore(&self, outputs: &[f32]) -> impl Iterator<Item = f32> {
        outputs.iter().zip(self.ranges.iter().cycle()).map(|(&output, &range @ [least, greatest])| {
            let (offset, span) = Self::scale(range);
            ((offset + span * f64::from(output)) as f32).clamp(least, greatest)
        })
    }

    fn scale(range: [f32; 2]) -> (f64, f64) {
        if S::IS_NORMALISED { (range[0].into(), span(range)) } else { (0.0, 1.0) }
    }
}

/// Each channel's least and greatest value.
pub(super) fn ranges(values: &[f32], channels: usize) -> Vec<[f32; 2]> {
    let mut ranges = vec![[f32::INFINITY, f32::NEG_INFINITY]; channels];
    for row in values.chunks_exact(channels) {
        for ([least, greatest], &value) in ranges.iter_mut().zip(row) {
            (*least, *greatest) = (least.min(value), greatest.max(value));
        }
    }
    ranges
}

/// The length of a range, or 1 for that of a constant.
pub(super) fn span([least, greatest]: [f32; 2]) -> f64 {
    if least < greatest { f64::from(greatest) - f64::from(least) } else { 1.0 }
}

/// Where the sample with this index is, from 0 to 1 along each axis.
pub(super) fn centre(index: usize, sides: &[u32]) -> impl Iterator<Item = f32> {
    sides.iter().scan(index, |rest, &side| {
        let cell = *rest % side as usize;
        *rest /= side as usize;
        Some((cell as f32 + 0.5) / side as f32)
    })
}

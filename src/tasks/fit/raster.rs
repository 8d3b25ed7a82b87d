//! What pictures and volumes have in common: channels sampled at the centres of a regular grid's cells.

use std::borrow::Cow;

use crate::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::domain::{Coding, Domain, Spread};
use super::shown::Shown;
use crate::spec::{Encoding, GridSpec};

/// What a field can be fitted to: a [`FloatPicture`](crate::FloatPicture), whose `Size` is `[u32; 2]`, or a
/// [`Volume`](crate::Volume) or a [`Material`](crate::Material), whose `Size` is `[u32; 3]`; or a
/// [`Series`](crate::Series), with `[u32; 4]`.
pub trait Signal: Raster {}

/// The workings of a [`Signal`]. No other crate can name it, and so none can add a signal.
pub trait Raster: Sized {
    /// The task's name, and the kind of its checkpoints.
    const KIND: &'static str;
    /// How many of its axes, from the first, the grid covers.
    const GRID_AXES: usize;
    /// The samples along each axis, the fastest first.
    type Size: Copy + AsRef<[u32]> + Serialize + DeserializeOwned;
    /// What a rendering takes over from the original.
    type Label: Clone + Serialize + DeserializeOwned;

    fn shape(&self) -> (Self::Size, Self::Label);

    /// The number of samples at a size, if a signal can have it.
    fn count(size: Self::Size, channels: usize) -> Result<usize>;

    /// The default encoding, with this grid.
    fn encoding(_label: &Self::Label, _size: Self::Size, grid: GridSpec) -> Encoding {
        grid.into()
    }

    /// The values for a model with this label to fit.
    fn samples(&self, label: &Self::Label) -> Values<'_>;

    /// Whether far outliers among such values are taken for fill values.
    fn may_have_fills(label: &Self::Label) -> bool;

    /// How a field is to give a channel.
    fn coding(label: &Self::Label, channel: usize, spread: Spread) -> Coding;

    /// The signal that has these [`samples`](Self::samples).
    fn assemble(size: Self::Size, label: &Self::Label, samples: Values) -> Result<Self>;

    /// PSNR and SSIM against a signal of the same shape.
    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)>;

    /// How a row of samples is shown.
    fn shown(domain: &Domain<Self>) -> Shown {
        Shown::shares(domain.ranges.len())
    }
}

/// A signal's samples, with each one's channels side by side.
pub struct Values<'a> {
    pub channels: usize,
    pub numbers: Numbers<'a>,
}

pub enum Numbers<'a> {
    Single(Cow<'a, [f32]>),
    Double(Cow<'a, [f64]>),
}

impl Values<'_> {
    pub fn count(&self) -> usize {
        match &self.numbers {
            Numbers::Single(numbers) => numbers.len(),
            Numbers::Double(numbers) => numbers.len(),
        }
    }

    pub fn get(&self, index: usize) -> f64 {
        match &self.numbers {
            Numbers::Single(numbers) => numbers[index].into(),
            Numbers::Double(numbers) => numbers[index],
        }
    }

    pub fn channel(&self, channel: usize) -> impl Iterator<Item = f64> {
        (channel..self.count()).step_by(self.channels).map(|index| self.get(index))
    }
}

impl Numbers<'_> {
    pub fn extend(&mut self, values: Vec<f64>) {
        match self {
            Self::Single(numbers) => numbers.to_mut().extend(values.into_iter().map(|value| value as f32)),
            Self::Double(numbers) => numbers.to_mut().extend(values),
        }
    }

    pub fn into_singles(self) -> Vec<f32> {
        match self {
            Self::Single(numbers) => numbers.into_owned(),
            Self::Double(numbers) => numbers.iter().map(|&value| value as f32).collect(),
        }
    }
}

/// Where the sample with this index is, from 0 to 1 along each axis.
pub(super) fn centre(index: usize, sides: &[u32]) -> impl Iterator<Item = f32> {
    sides.iter().scan(index, |rest, &side| {
        let cell = *rest % side as usize;
        *rest /= side as usize;
        Some((cell as f32 + 0.5) / side as f32)
    })
}

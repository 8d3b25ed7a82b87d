//! How a signal's values become what a field can learn, numbers near 0 to 1, and come back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fills::{Fills, Patches, bulk};
use super::raster::{Raster, Values};
use crate::data::volume::needs_f64;

/// How a field gives one channel: its output is (value − `offset`) / `span`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coding {
    /// Whether the value is linear light, which the sRGB curve is applied to first.
    pub is_light: bool,
    /// What an output of 0 stands for.
    pub offset: f64,
    /// What an output of 1 adds to that.
    pub span: f64,
}

/// A channel's values, without its fill values.
#[derive(Clone, Copy)]
pub struct Spread {
    pub range: [f64; 2],
    pub mean: f64,
}

impl Coding {
    pub(super) const IDENTITY: Self = Self { is_light: false, offset: 0.0, span: 1.0 };

    /// Stretches a range to 0 and 1.
    pub(super) fn stretching([least, greatest]: [f64; 2]) -> Self {
        Self { is_light: false, offset: least, span: if least < greatest { greatest - least } else { 1.0 } }
    }

    /// A value under the curve, if there is one. It is that of `picture::linear_to_srgb`, in `f64`.
    pub(super) fn curved(self, value: f64) -> f64 {
        match value {
            _ if !self.is_light => value,
            ..=0.003_130_8 => value * 12.92,
            _ => 1.055 * value.powf(1.0 / 2.4) - 0.055,
        }
    }

    pub(super) fn encode(self, value: f64) -> f64 {
        (self.curved(value) - self.offset) / self.span
    }

    fn decode(self, output: f32) -> f64 {
        match self.offset + self.span * f64::from(output) {
            curved if !self.is_light => curved,
            curved @ ..=0.04045 => curved / 12.92,
            curved => ((curved + 0.055) / 1.055).powf(2.4),
        }
    }
}

/// How a field's outputs become the signal that it was trained on.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Domain<S: Raster> {
    pub size: S::Size,
    pub label: S::Label,
    /// Each channel's least and greatest sample, without the fill values.
    pub ranges: Vec<[f64; 2]>,
    /// The first release saved none, and had those that follow from its labels and ranges.
    #[serde(default)]
    pub codings: Vec<Coding>,
    #[serde(skip)]
    pub(super) fills: Option<Fills>,
}

impl<S: Raster> Domain<S> {
    pub fn new(size: S::Size, label: S::Label, samples: &Values) -> Self {
        let spread = |channel| {
            let [low, high] =
                if S::may_have_fills(&label) { bulk(samples.channel(channel)) } else { [f64::MIN, f64::MAX] };
            let (mut range, mut sum, mut count) = ([f64::INFINITY, f64::NEG_INFINITY], 0.0, 0.0);
            for value in samples.channel(channel).filter(|value| (low..=high).contains(value)) {
                (range, sum, count) = ([range[0].min(value), range[1].max(value)], sum + value, count + 1.0);
            }
            if count > 0.0 { Spread { range, mean: sum / count } } else { Spread { range: [0.0; 2], mean: 0.0 } }
        };
        let spreads: Vec<_> = (0..samples.channels).map(spread).collect();
        let codings = spreads.iter().enumerate().map(|(channel, &spread)| S::coding(&label, channel, spread)).collect();
        let ranges: Vec<_> = spreads.iter().map(|spread| spread.range).collect();
        Self { fills: Fills::outside(&ranges, size.as_ref(), samples), size, label, ranges, codings }
    }

    /// The domain of a model that goes on with these `samples` of its signal, at this `size`. What the field has learnt
    /// keeps its meaning, but the ranges must cover the peaks of a finer copy.
    pub fn continued(self, size: S::Size, samples: &Values) -> Self {
        let widened = |(old, new): (&[f64; 2], [f64; 2])| [old[0].min(new[0]), old[1].max(new[1])];
        let ranges: Vec<_> =
            self.ranges.iter().zip(Self::new(size, self.label.clone(), samples).ranges).map(widened).collect();
        Self { fills: Fills::outside(&ranges, size.as_ref(), samples), ranges, ..self }
    }

    /// Whether it can be that of a field with so many `outputs`.
    pub fn is_sound(&self, outputs: usize) -> bool {
        (self.ranges.len(), self.codings.len()) == (outputs, outputs)
            && self.ranges.iter().all(|[least, greatest]| least <= greatest)
            && self.codings.iter().all(|coding| coding.offset.is_finite() && coding.span.is_normal())
    }

    /// Whether `f32` would lose how some channel varies, or change a fill value.
    pub fn needs_f64(&self) -> bool {
        let steps =
            |[least, greatest]: [f64; 2]| (0..=7).map(move |step| least + (greatest - least) * f64::from(step) / 7.0);
        self.ranges.iter().any(|&range| needs_f64(steps(range))) || self.fills.as_ref().is_some_and(Fills::needs_f64)
    }

    /// What the field should give for any range of the `samples`, which are the ones that the fill values were found in.
    pub fn targets(&self, samples: &Values) -> impl Fn(Range<usize>) -> Vec<f32> {
        let target = move |index: usize| match self.fills.as_ref().and_then(|fills| fills.get(index)) {
            Some(_) => f32::NAN,
            None => self.codings[index % samples.channels].encode(samples.get(index)) as f32,
        };
        let patches = self.fills.as_ref().map(|fills| Patches::new(fills.sides(), samples.channels, &target));
        move |range| {
            let patched = |index| match (target(index), &patches) {
                (target, Some(patches)) if target.is_nan() => patches.get(index),
                (target, _) => target,
            };
            range.map(patched).collect()
        }
    }

    /// The samples that whole rows of `outputs` stand for, at these `positions`.
    pub fn restore(&self, positions: &[f32], outputs: &[f32]) -> Vec<f64> {
        let restore = |(&output, (coding, &[least, greatest])): (_, (&Coding, &[f64; 2]))| {
            coding.decode(output).clamp(least, greatest)
        };
        let mut samples: Vec<_> =
            outputs.iter().zip(self.codings.iter().zip(&self.ranges).cycle()).map(restore).collect();
        if let Some(fills) = &self.fills {
            let rows = samples.chunks_exact_mut(self.ranges.len()).zip(positions.chunks(self.size.as_ref().len()));
            rows.for_each(|(row, position)| fills.restore(position, row));
        }
        samples
    }

    /// A value of some rendering and of the `truth` that this domain was made from, coded, to score the one by the other.
    /// A fill value is no part of the score where it is right, and a whole span off where it is wrong.
    pub fn compare(&self, rendered: &Values, truth: &Values, index: usize) -> Option<[f64; 2]> {
        let pair @ [a, b] = [rendered.get(index), truth.get(index)];
        match self.fills.as_ref().and_then(|fills| fills.get(index)) {
            Some(_) if a as f32 == b as f32 || (a.is_nan() && b.is_nan()) => None,
            None if a.is_finite() => Some(pair.map(|value| self.codings[index % truth.channels].encode(value))),
            _ => Some([0.0, 1.0]),
        }
    }
}

/// The PSNR of coded pairs, whose peak is 1.
pub(super) fn psnr(pairs: impl Iterator<Item = [f64; 2]>) -> f64 {
    let (sum, count) = pairs.fold((0.0, 0.0f64), |(sum, count), [a, b]| (sum + (a - b) * (a - b), count + 1.0));
    -10.0 * (sum / count.max(1.0)).log10()
}

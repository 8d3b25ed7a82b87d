//! Which of a signal's channels are shown, and how.

use super::domain::Domain;
use super::{Fit, Signal};
use crate::camera::device::CAMERA_WORDS;
use crate::graph::Thread;
use crate::rays::{DeviceCamera, LensKinds};
use crate::tasks::replay::{Replay, Slots};
use crate::{Array, Camera, Graph, Real, Result};

/// The words of a replay are the camera, then these.
const SLICE: u32 = CAMERA_WORDS;
const TIME: u32 = CAMERA_WORDS + 1;

/// How a row of samples becomes premultiplied sRGB and alpha.
pub struct Shown {
    /// The channels for red, green and blue, and a factor for them.
    pub colors: [usize; 3],
    pub gain: f64,
    /// Whether they are shown as the field gives them, and not in their own units.
    pub is_coded: bool,
    pub alpha: Option<usize>,
    /// Whether they are yet to be multiplied by alpha.
    pub is_straight: bool,
}

impl Shown {
    /// The first channel's share of its range in grey, or the first three's in colour.
    pub(super) fn shares(channels: usize) -> Self {
        let colors = if channels >= 3 { [0, 1, 2] } else { [0; 3] };
        Self { colors, gain: 1.0, is_coded: true, alpha: None, is_straight: false }
    }

    pub(super) fn color<S: Signal>(&self, domain: &Domain<S>, row: &[f64]) -> [f32; 4] {
        let alpha = self.alpha.map_or(1.0, |channel| row[channel]);
        let [red, green, blue] = self.colors.map(|channel| {
            let color = if self.is_coded { domain.codings[channel].encode(row[channel]) } else { row[channel] };
            self.gain * color * if self.is_straight { alpha } else { 1.0 }
        });
        [red, green, blue, alpha].map(|value| value as f32)
    }

    /// The same in a kernel, from the field's `outputs`. That knows nothing of fill values.
    fn trace<'t, S: Signal>(&self, domain: &Domain<S>, outputs: &[Real<'t>]) -> [Real<'t>; 4] {
        let value = |channel: usize, is_coded: bool| {
            let coding = domain.codings[channel];
            let [least, greatest] = domain.ranges[channel].map(|value| coding.encode(value) as f32);
            let coded = outputs[channel].clamp(least, greatest);
            if is_coded { coded } else { coded * coding.span as f32 + coding.offset as f32 }
        };
        let alpha = self.alpha.map_or(outputs[0].constant(1.0), |channel| value(channel, false));
        let colors = self.colors.map(|channel| value(channel, self.is_coded) * self.gain as f32);
        let [red, green, blue] = colors.map(|color| if self.is_straight { color * alpha } else { color });
        [red, green, blue, alpha]
    }
}

impl<S: Signal> Fit<S> {
    /// An image, or a slice of a volume. It lies in the plane z = 0 with a unit for each sample, and the camera faces it
    /// squarely.
    pub(crate) fn replay(&self, pixels: u32) -> Result<Replay> {
        let (device, axes) = (self.field.device(), self.field.inputs());
        let (graph, words) = (Graph::new(device), Array::zeros(device, 1, TIME as usize + 1)?);
        let pixels = graph.map("fit_show", pixels as usize, |thread| self.show(thread, &words))?;
        let slots = Slots { slice: (axes > 2).then_some(SLICE), time: (axes > 3).then_some(TIME), ..Slots::default() };
        let program = graph.compile()?;
        Ok(Replay { words, slots, pixels, run: Box::new(move || program.run()) })
    }

    /// Per pixel: its colour, and no distance.
    fn show<'t>(&self, thread: Thread<'t>, words: &Array) -> Vec<Real<'t>> {
        let (words, domain) = (thread.first(words), &self.account.domain);
        let camera = DeviceCamera::load(words, &LensKinds::of([&Camera::pinhole([1, 1], 1.0)]));
        let (pixel, width) = (thread.index(), camera.size[0].to_int());
        let (direction, _) = camera.ray([pixel % width, pixel / width].map(|i| i.to_real() + 0.5));
        let [x, y] = [0, 1].map(|axis| {
            let place = camera.position[axis] - camera.position[2] * direction[axis] / direction[2];
            place / domain.size.as_ref()[axis] as f32
        });
        let is_covered = x.ge(0.0) & x.le(1.0) & y.ge(0.0) & y.le(1.0);
        let position = [x.clamp(0.0, 1.0), y.clamp(0.0, 1.0), words.real(SLICE), words.real(TIME)];
        let color = S::shown(domain).trace(domain, &self.field.at(&position[..self.field.inputs()]));
        color.into_iter().map(|value| is_covered.select(value, 0.0)).chain([thread.real(0.0)]).collect()
    }
}

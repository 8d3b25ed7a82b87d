//! Pictures are fitted in sRGB, where equal errors look about equal. Light above 1 follows the same curve. Channels that
//! hold something else than a picture to look at are stretched as a volume's are.

use std::borrow::Cow;

use crate::{Error, Result};
use serde::{Deserialize, Serialize};

use super::domain::{Coding, Domain, Spread, psnr};
use super::raster::{Numbers, Raster, Signal, Values};
use super::shown::Shown;
use crate::data::picture::{Depth, Layout, check_size};
use crate::{ColorSpace, FloatPicture, metrics};

/// The largest f16. An EXR holds infinity where something was brighter still.
const BRIGHTEST: f32 = 65_504.0;

/// A channel is fitted as it is if it spans at least this much of 0 to 1, and reaches no farther below 0.
const USUAL: f64 = 0.25;

/// What a model's channels are.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Label {
    Current(Layout),
    /// The first release fitted only colour and alpha, premultiplied in sRGB, and converted them to this space.
    Version1(ColorSpace),
}

impl Signal for FloatPicture {}

impl Raster for FloatPicture {
    const KIND: &'static str = "image";
    const GRID_AXES: usize = 2;
    type Size = [u32; 2];
    type Label = Label;

    fn shape(&self) -> ([u32; 2], Label) {
        (self.size(), Label::Current(self.layout()))
    }

    fn count(size: [u32; 2], _: usize) -> Result<usize> {
        check_size(size).map_err(Error::invalid)?;
        Ok(size[0] as usize * size[1] as usize)
    }

    fn samples(&self, label: &Label) -> Values<'_> {
        let (channels, numbers) = match (bounded(self), label) {
            (Cow::Borrowed(picture), Label::Current(layout)) => picture.rows(layout),
            (Cow::Owned(picture), Label::Current(layout)) => {
                let (channels, numbers) = picture.rows(layout);
                (channels, numbers.into_owned().into())
            }
            (picture, Label::Version1(_)) => {
                (self.channels(), picture.to_space(ColorSpace::Srgb).values().to_vec().into())
            }
        };
        Values { channels, numbers: Numbers::Single(numbers) }
    }

    fn may_have_fills(label: &Label) -> bool {
        matches!(label, Label::Current(layout) if !is_plain(layout))
    }

    fn coding(label: &Label, channel: usize, Spread { range, mean }: Spread) -> Coding {
        let layout = match label {
            Label::Current(layout) if !is_plain(layout) => layout,
            _ => return Coding::IDENTITY,
        };
        // The curve is steep below 0, and would give a channel that is mostly data there most of its range.
        let light = Coding { is_light: true, ..Coding::IDENTITY };
        let is_light = layout.space == ColorSpace::Linear
            && channel < layout.colors()
            && light.curved(range[0]) >= -USUAL * light.curved(range[1]);
        let [least, greatest, mean] =
            [range[0], range[1], mean].map(|value| if is_light { light.curved(value) } else { value });
        let is_wide = greatest - least >= USUAL || least == greatest;
        if is_wide && least >= -USUAL && (if is_light { mean } else { greatest }) <= 1.0 {
            return Coding { is_light, ..Coding::IDENTITY };
        }
        // A sun must not squeeze the rest of its sky.
        let top = if is_light { greatest.min(least + (mean - least) / USUAL) } else { greatest };
        Coding { is_light, ..Coding::stretching([least, top]) }
    }

    fn assemble(size: [u32; 2], label: &Label, Values { channels, numbers }: Values) -> Result<Self> {
        match label {
            Label::Current(layout) => Self::from_rows(size, layout, numbers.into_singles()),
            Label::Version1(space) => {
                Ok(Self::new(size, channels, ColorSpace::Srgb, numbers.into_singles())?.to_space(*space))
            }
        }
    }

    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)> {
        let mut layout = Layout { is_straight: false, ..truth.layout() };
        if self.extra_channels().next().is_none() {
            layout.format.extras.clear();
        }
        let (size, colors, alpha) = (truth.size(), layout.colors(), layout.colors()..layout.channels);
        let (is_bounded, label) = (layout.space == ColorSpace::Srgb, Label::Current(layout));
        let (rendered, truth) = (self.samples(&label), truth.samples(&label));
        let mut domain = Domain::<Self>::new(size, label, &truth);
        // The colours share one peak, which is white where the file has one.
        let peak = domain.codings[..colors].iter().map(|coding| coding.span).fold(0.0, f64::max);
        for coding in &mut domain.codings[..colors] {
            *coding = if is_bounded { Coding::IDENTITY } else { Coding { span: peak, ..*coding } };
        }

        let pairs = |is_used: &dyn Fn(usize) -> bool| -> Vec<_> {
            let indices = (0..truth.count()).filter(|index| is_used(index % truth.channels));
            indices.map(|index| domain.compare(&rendered, &truth, index).map(|pair| pair.map(|x| x as f32))).collect()
        };
        let psnr =
            psnr(pairs(&|channel| !alpha.contains(&channel)).into_iter().flatten().map(|pair| pair.map(f64::from)));
        let pairs = pairs(&|channel| channel < colors);
        let [a, b] = [0, 1].map(|side| {
            Self::new(
                size,
                colors,
                ColorSpace::Data,
                pairs.iter().map(|pair| pair.map_or(0.0, |pair| pair[side])).collect(),
            )
        });
        Ok((psnr, Some(metrics::ssim(&a?, &b?)?)))
    }

    fn shown(domain: &Domain<Self>) -> Shown {
        let (channels, is_straight, is_srgb) = match &domain.label {
            Label::Current(layout) => {
                (layout.channels.min(domain.ranges.len()), layout.is_straight, layout.space == ColorSpace::Srgb)
            }
            Label::Version1(_) => (domain.ranges.len(), false, true),
        };
        let alpha = (channels % 2 == 0).then_some(channels.max(1) - 1);
        Shown { is_coded: !is_srgb, alpha, is_straight, ..Shown::shares(channels) }
    }
}

/// Whether the values are sRGB with no more precision than a field has anyway.
fn is_plain(layout: &Layout) -> bool {
    layout.space == ColorSpace::Srgb && matches!(layout.format.depth, Depth::Eight | Depth::Unknown)
}

/// The picture with finite colours. In RGB, NaN and infinity are a renderer's slips; in grey, they mark missing data.
fn bounded(picture: &FloatPicture) -> Cow<'_, FloatPicture> {
    let is_color = picture.channels() >= 3 && picture.space() != ColorSpace::Data;
    let slips = picture.values().iter().filter(|value| is_color && !value.is_finite()).count();
    if slips == 0 {
        return Cow::Borrowed(picture);
    }
    log::warn!("{slips} of the picture's values are NaN or infinite, and are taken as 0 or ±{BRIGHTEST}");
    Cow::Owned(picture.map(|value| match value {
        _ if value.is_nan() => 0.0,
        _ if value.is_infinite() => BRIGHTEST.copysign(value),
        _ => value,
    }))
}

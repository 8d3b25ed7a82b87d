//! Volumes come in any units, so each channel is fitted as a share of its range.

use crate::Result;

use super::domain::{Coding, Domain, Spread, psnr};
use super::raster::{Numbers, Raster, Signal, Values};
use crate::Volume;

impl Signal for Volume {}

impl Raster for Volume {
    const KIND: &'static str = "volume";
    const GRID_AXES: usize = 3;
    type Size = [u32; 3];
    /// Its bounds.
    type Label = [[f32; 3]; 2];

    fn shape(&self) -> ([u32; 3], Self::Label) {
        (self.size(), self.bounds())
    }

    fn count(size: [u32; 3], channels: usize) -> Result<usize> {
        Ok(Volume::count(size, channels)? / channels)
    }

    fn samples(&self, _: &Self::Label) -> Values<'_> {
        let numbers =
            self.values_f64().map_or(Numbers::Single(self.values().into()), |all| Numbers::Double(all.into()));
        Values { channels: self.channels(), numbers }
    }

    fn may_have_fills(_: &Self::Label) -> bool {
        true
    }

    fn coding(_: &Self::Label, _: usize, spread: Spread) -> Coding {
        Coding::stretching(spread.range)
    }

    fn assemble(size: [u32; 3], &bounds: &Self::Label, Values { channels, numbers }: Values) -> Result<Self> {
        let volume = match numbers {
            Numbers::Single(values) => Self::new(size, channels, values.into_owned()),
            Numbers::Double(values) => Self::from_f64(size, channels, values.into_owned()),
        };
        volume?.with_bounds(bounds)
    }

    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)> {
        let (size, label) = truth.shape();
        let (rendered, truth) = (self.samples(&label), truth.samples(&label));
        let domain = Domain::<Self>::new(size, label, &truth);
        Ok((psnr((0..truth.count()).filter_map(|index| domain.compare(&rendered, &truth, index))), None))
    }
}

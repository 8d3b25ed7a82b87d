//! Volumes come in any units, so each channel is fitted as a share of its range.

use std::borrow::Cow;

use hashfield_core::Result;

use super::raster::{Raster, Signal, ranges, span};
use crate::Volume;

impl Signal for Volume {}

impl Raster for Volume {
    const KIND: &'static str = "volume";
    const IS_NORMALISED: bool = true;
    type Size = [u32; 3];
    type Label = [[f32; 3]; 2];

    fn shape(&self) -> ([u32; 3], usize, Self::Label) {
        (self.size(), self.channels(), self.bounds())
    }

    fn count(size: [u32; 3], channels: usize) -> Result<usize> {
        Ok(Volume::count(size, channels)? / channels)
    }

    fn samples(&self) -> Result<Cow<'_, [f32]>> {
        Ok(self.values().into())
    }

    fn assemble(size: [u32; 3], channels: usize, bounds: Self::Label, samples: Vec<f32>) -> Result<Self> {
        Self::new(size, channels, samples)?.with_bounds(bounds)
    }

    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)> {
        let peaks: Vec<_> = ranges(truth.values(), truth.channels()).into_iter().map(span).collect();
        let pairs = self.values().iter().zip(truth.values()).zip(peaks.iter().cycle());
        let squares = pairs.map(|((&a, &b), peak)| ((f64::from(a) - f64::from(b)) / peak).powi(2));
        Ok((-10.0 * (squares.sum::<f64>() / truth.values().len() as f64).log10(), None))
    }
}
